"""The conversations around saving: where to, in which format, and what to do if it fails or has not been done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from netloupe.engine import NetloupeError
from netloupe.engine.wording import counted
from netloupe.gui.dialogs import ask, ask_to_save, show_error
from netloupe.gui.files.recent import Recent, is_users
from netloupe.gui.files.save_dialog import SaveDialog
from netloupe.gui.state.document import PROJECT_SUFFIX, SaveTarget
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets import theme
from netloupe.io.errors import DataLoss, FileChanged, NeedsCodec, SourceChanged
from netloupe.io.format import Format
from netloupe.io.formats.ccv import Ccv
from netloupe.io.formats.hugging_face.layout import folder_of
from netloupe.io.formats.registry import format_named, formats, split_name
from netloupe.io.formats.shards import ShardIndex
from netloupe.io.saving import export_warnings
from netloupe.io.saving.plan import writable_formats

Then = Callable[[], object]
REOPEN = "Open it again, with my edits"


def tensor_formats() -> list[Format]:
    return [format for format in formats() if format.holds(None) and not format.needs_original]


def _nothing() -> None:
    pass


class Saving:
    def __init__(self, window: QWidget, workspace: Workspace, recent: Recent) -> None:
        self._window, self._workspace, self._document, self._recent = window, workspace, workspace.document, recent

    def save(self, then: Then = _nothing) -> None:
        if not ((model := self._document.model) and (path := self._document.path)):
            return
        if target := self._document.target:
            self._write(target, then)
        elif format_named(model.format) in self._formats and is_users(path):
            self._document.consult(
                lambda model: export_warnings(model, path), partial(self._ask_for_format, path, then)
            )
        else:
            self._save_under(PROJECT_SUFFIX, then)

    def save_as(self, then: Then = _nothing) -> None:
        """It starts as a copy in the file's own format, where that can be written."""
        suffix = self._own_suffix(self._formats)
        is_folder = (path := self._document.path) and folder_of(path).is_dir()
        self._save_under("-edited" if is_folder else f"-edited{suffix}" if suffix else PROJECT_SUFFIX, then)

    def save_saved_items(self) -> None:
        """Write the saved runs, snapshots and scores, but no unsaved edit. Without a project, ask for one."""
        document = self._document
        if not ((model := document.model) and (basis := document.basis)):
            return
        # Weights that were bound from another file must not replace the project's own unasked.
        if document.target and document.in_project and not basis.weights:
            self._write(document.target, edits=False)
        elif model.runs or model.snapshots or model.evaluations:
            self._save_project(edits=False)

    def export(self, names: list[str]) -> None:
        def write(target: SaveTarget, overwrite: bool = False) -> None:
            failed = partial(self._tell_of_failure, {"Export as…": partial(self.export, names)}, partial(write, target))
            self._document.export(target, names, failed, overwrite=overwrite)

        ending = f"-tensors{self._own_suffix(tensor_formats()) or PROJECT_SUFFIX}"
        self.choose(f"Export {counted(len(names), 'tensor')}", ending, tensor_formats(), write)

    def unless_unsaved(self, then: Then) -> None:
        """Go on once there is nothing to lose: at once, after a save, or after the user has let the edits go."""
        document = self._document

        def save() -> None:
            again = partial(self.unless_unsaved, then)  # There may have been an edit during the save.
            (self.save if document.unsaved_edits or document.in_project else self._save_project)(again)

        def check() -> None:
            if (unsaved := document.unsaved) and (path := document.path):
                ask_to_save(
                    self._window, f"{path.name} has {', and '.join(unsaved)}. Save before going on?", save, then
                )
            else:
                then()

        document.when_settled(check)

    def choose(
        self,
        title: str,
        ending: str,
        formats: Sequence[Format],
        then: Callable[[SaveTarget], object],
        beside: Path | None = None,
    ) -> None:
        """Ask for a file to write. Its name starts out as the model's, with this ending."""

        def chosen(target: SaveTarget) -> None:
            self._recent.visit(target.path)
            then(target)

        path = beside or self._document.path
        start = self._recent.folder_beside(path) / f"{split_name(path)[0] if path else 'model'}{ending}"
        SaveDialog(self._window, title, start, formats, chosen).open()

    @property
    def _formats(self) -> list[Format]:
        return writable_formats(model) if (model := self._document.model) else []

    def _own_suffix(self, formats: Sequence[Format]) -> str | None:
        suffix = split_name(self._document.path)[1].lower() if self._document.path else None
        return suffix if any(suffix in format.suffixes for format in formats) else None

    def _save_under(self, ending: str, then: Then) -> None:
        self.choose("Save as", ending, self._formats, partial(self._write, then=then))

    def _save_project(self, then: Then = _nothing, *, edits: bool = True) -> None:
        write = partial(self._write, then=then, edits=edits)
        self.choose("Save a project, to keep runs and snapshots", PROJECT_SUFFIX, [format_named(Ccv.name)], write)

    def _ask_for_format(self, path: Path, then: Then, lost: list[str]) -> None:
        if not (model := self._document.model):
            return
        title = format_named(model.format).title
        lost = lost or [f"The {title} format holds every weight, but no runs, snapshots, inputs or breakpoints."]
        question = f"Write over {path.name}, or save a copy or a project beside it?"
        over = partial(self._write, SaveTarget(path), then)
        ways: dict[str, Then] = {
            "Save as a project…": partial(self._save_under, PROJECT_SUFFIX, then),
            "Save a copy…": partial(self.save_as, then),
        }
        if model.format == ShardIndex.name:
            question = f"Write the edits back into the shards of {path.name}? Only those that changed are rewritten."
            ways = {"Write the shards": over, **ways}
        else:
            what = "the folder" if folder_of(path).is_dir() else path.suffix.replace("&", "&&") or "the file"
            ways[f"Write {what}"] = over
        text = "\n\n".join([question, *lost, f"A project keeps everything, and leaves {path.name} as it is."])
        ask(self._window, text, ways, "content-save-outline", theme.current().accent).open()

    def _write(self, target: SaveTarget, then: Then = _nothing, *, edits: bool = True, overwrite: bool = False) -> None:
        def saved() -> None:
            if elsewhere:
                self._recent.add(target.path)
            then()

        def again(allowed: bool = False) -> None:
            self._write(target, then, edits=edits, overwrite=overwrite or allowed)

        other: Then = partial(self.save_as, then) if edits else partial(self._save_project, then, edits=False)
        elsewhere = target.path != self._document.path

        def failed(error: BaseException) -> None:
            if isinstance(error, NeedsCodec):
                self._ask_for_codec(
                    error,
                    lambda codec: self._write(replace(target, codec=codec), then, edits=edits, overwrite=overwrite),
                )
            else:
                self._tell_of_failure({"Save as…": other}, again, error)

        self._document.save(target, saved, failed, edits=edits, overwrite=overwrite)

    def _ask_for_codec(self, error: NeedsCodec, write: Callable[[str], object]) -> None:
        advice = "Choose a type that holds the edit. A wider one rounds less, and takes more room."
        text = f"{error.reason[0].upper()}{error.reason[1:]}.\n\n{advice}"
        ways = {f"Store as {codec}": partial(write, codec) for codec in error.codecs}
        ask(self._window, text, ways, "content-save-outline", theme.current().accent).open()

    def _tell_of_failure(
        self, other: Mapping[str, Then], again: Callable[[bool], object], error: BaseException
    ) -> None:
        """`again` is told whether the user allows the loss."""
        if not isinstance(error, NetloupeError):
            show_error(self._window, error, next(iter(other.items())))
            return
        reopen: dict[str, Then] = {REOPEN: self._workspace.reopen}
        model = self._document.model
        if isinstance(error, SourceChanged) and model:
            ways = reopen | {"Export the edited tensors…": partial(self.export, model.edited)}
        elif isinstance(error, DataLoss):
            is_source = isinstance(error, FileChanged) and error.path in (self._document.files or ())
            ways = {**other, **(reopen if is_source and error.path and error.path.exists() else {})}
            ways["Overwrite"] = partial(again, True)
        else:
            ways = {**other, "Try again": partial(again, False)}
        text = f"{error}\n\nNothing was saved. Your edits are still here."
        ask(self._window, text, ways, "alert-circle-outline", theme.current().error).open()
