"""The conversations around saving: where to, in which format, and what to do if it fails or has not been done."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from netloupe.engine import NetloupeError
from netloupe.gui.look import theme
from netloupe.gui.look.wording import counted
from netloupe.gui.state.document import PROJECT_SUFFIX, Document, Target
from netloupe.gui.window.dialogs import ask, ask_to_save, show_error
from netloupe.gui.window.recent import Recent
from netloupe.gui.window.save_dialog import SaveDialog
from netloupe.io.ccv import Checkpoint
from netloupe.io.errors import FileChanged
from netloupe.io.format import Format
from netloupe.io.formats import FORMATS, format_named
from netloupe.io.saving import losses

Then = Callable[[], object]
TENSOR_FORMATS = [format for format in FORMATS if format.holds(None)]


def _nothing() -> None:
    pass


class Saving:
    def __init__(self, window: QWidget, document: Document, recent: Recent) -> None:
        self._window, self._document, self._recent = window, document, recent

    def save(self, then: Then = _nothing) -> None:
        if not ((model := self._document.model) and (path := self._document.path)):
            return
        if target := self._document.target:
            self._write(target, then)
        elif format_named(model.format) in self._formats and theme.RESOURCES not in path.parents:
            self._document.consult(lambda model: losses(model, path), partial(self._ask_for_format, path, then))
        else:
            self._save_under(PROJECT_SUFFIX, then)

    def save_as(self, then: Then = _nothing) -> None:
        """It starts as a copy in the file's own format, where that can be written."""
        suffix = self._own_suffix(self._formats)
        self._save_under(f"-edited{suffix}" if suffix else PROJECT_SUFFIX, then)

    def save_shelf(self) -> None:
        """Write the saved runs and snapshots, and leave unsaved edits unsaved. Without a project, ask for one."""
        document = self._document
        if not ((model := document.model) and (basis := document.basis)):
            return
        # Weights that were bound from another file must not replace the project's own unasked.
        if document.target and document.in_project and not basis.weights:
            self._write(document.target, edits=False)
        elif model.runs or model.snapshots:
            self._save_project(edits=False)

    def export(self, names: list[str]) -> None:
        def write(target: Target) -> None:
            ways = {"Export as…": partial(self.export, names), "Try again": partial(write, target)}
            self._document.export(target, names, partial(self._tell_of_failure, ways))

        ending = f"-tensors{self._own_suffix(TENSOR_FORMATS) or PROJECT_SUFFIX}"
        self.choose(f"Export {counted(len(names), 'tensor')}", ending, TENSOR_FORMATS, write)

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
        then: Callable[[Target], object],
        beside: Path | None = None,
    ) -> None:
        """Ask for a file to write. Its name starts out as the model's, with this ending."""

        def chosen(target: Target) -> None:
            self._recent.visit(target.path)
            then(target)

        path = beside or self._document.path
        start = self._recent.folder_beside(path) / f"{path.stem if path else 'model'}{ending}"
        SaveDialog(self._window, title, start, formats, chosen).open()

    @property
    def _formats(self) -> list[Format]:
        graph = self._document.graph
        return [format for format in FORMATS if format.holds(graph.source if graph else None)]

    def _own_suffix(self, formats: Sequence[Format]) -> str | None:
        suffix = self._document.path.suffix.lower() if self._document.path else None
        return suffix if any(suffix in format.suffixes for format in formats) else None

    def _save_under(self, ending: str, then: Then) -> None:
        self.choose("Save as", ending, self._formats, partial(self._write, then=then))

    def _save_project(self, then: Then = _nothing, *, edits: bool = True) -> None:
        write = partial(self._write, then=then, edits=edits)
        self.choose(
            "Save a project, to keep runs and snapshots", PROJECT_SUFFIX, [format_named(Checkpoint.name)], write
        )

    def _ask_for_format(self, path: Path, then: Then, lost: list[str]) -> None:
        if not (model := self._document.model):
            return
        title = format_named(model.format).title
        lost = lost or [f"The {title} format holds every weight, but no runs, snapshots, inputs or breakpoints."]
        question = f"Write over {path.name}, or save a copy or a project beside it?"
        text = "\n\n".join([question, *lost, f"A project keeps everything, and leaves {path.name} as it is."])
        ways: dict[str, Then] = {
            "Save as a project…": partial(self._save_under, PROJECT_SUFFIX, then),
            "Save a copy…": partial(self.save_as, then),
            f"Write {path.suffix.replace('&', '&&') or 'the file'}": partial(self._write, Target(path), then),
        }
        ask(self._window, text, ways, "content-save-outline", theme.current().accent).open()

    def _write(self, target: Target, then: Then = _nothing, *, edits: bool = True, overwrite: bool = False) -> None:
        def saved() -> None:
            if elsewhere:
                self._recent.add(target.path)
            then()

        def failed(error: BaseException) -> None:
            changed = isinstance(error, FileChanged)
            again = partial(self._write, target, then, edits=edits, overwrite=overwrite or changed)
            other: Then = partial(self.save_as, then) if edits else partial(self._save_project, then, edits=False)
            self._tell_of_failure({"Save as…": other, "Overwrite" if changed else "Try again": again}, error)

        elsewhere = target.path != self._document.path
        self._document.save(target, saved, failed, edits=edits, overwrite=overwrite)

    def _tell_of_failure(self, ways: Mapping[str, Then], error: BaseException) -> None:
        if isinstance(error, NetloupeError):
            text = f"{error}\n\nNothing was saved. Your edits are still here."
            ask(self._window, text, ways, "alert-circle-outline", theme.current().error).open()
        else:
            show_error(self._window, error, next(iter(ways.items())))
