"""The open model: opening, editing, undoing and saving it, all off the GUI thread."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from netloupe.engine import Control, Graph, Model, SavedRun
from netloupe.engine.model.model import Revision
from netloupe.engine.wording import counted
from netloupe.gui.state.workers import Job, Workers
from netloupe.io import load, reopened, save
from netloupe.io.formats.ccv import Ccv
from netloupe.io.formats.hugging_face.layout import variants_around
from netloupe.io.journal.basis import Basis
from netloupe.io.loading.origin import sources_of
from netloupe.io.loading.picking import keys_on_offer

PROJECT_SUFFIX = ".sqlite"
MOST_WARNINGS = 8


@dataclass(frozen=True)
class SaveTarget:
    """Where and how to save."""

    path: Path
    codec: str | None = None
    key: str | None = None

    def write(self, model: Model, control: Control, warnings: list[str], **options: Any) -> list[Path]:
        """`options` are those of `save`."""
        options |= {"key": self.key, "codec": self.codec, "ask_for_codec": True}
        return save(model, self.path, None, control, warn=warnings.append, **options)


def _unsaved_items_text(model: Model) -> str:
    """A lone one is named, since the user may not have made it: fine-tuning keeps its best weights as a snapshot."""
    if not (new := model.saved_items.since(model.items_on_disk)):
        return "an unsaved deletion"
    kinds = {"run": new.runs, "snapshot": new.snapshots, "score table": new.evaluations}
    return " and ".join(
        f"unsaved {kind} '{next(iter(items))}'" if len(items) == 1 else counted(len(items), f"unsaved {kind}")
        for kind, items in kinds.items()
        if items
    )


class Document(QObject):
    replacing = Signal()
    """Another model is about to be opened, or this one closed."""
    opened = Signal()
    """Also sent on closing, with no model."""
    changed = Signal()
    """Its tensors, its history, or what of them is saved."""
    graph_replaced = Signal(object, str)
    """An edit, an undo or a recovery has replaced this graph. With the news of it; `changed` follows."""
    news = Signal(str)
    saved = Signal(str)
    """With the news of it."""
    warned = Signal(str, object)
    """What a saved file does not hold exactly, and what to call once the user has read that."""
    released = Signal()
    """The work that held the model has ended, in whatever way."""
    _touched = Signal()

    def __init__(self, workers: Workers) -> None:
        super().__init__(workers)
        self.model: Model | None = None
        self.files: tuple[Path, Path | None] | None = None
        """The model and the weights that were opened."""
        self.key: str | None = None
        self.keys: list[str] = []
        """Those that could be picked."""
        self.variants: list[Path] = []
        """The files in the model's Hugging Face folder that give a graph."""
        self.target: SaveTarget | None = None
        """What Save writes without asking. A file of another format is only that once the user has said so."""
        self.basis: Basis | None = None
        """The files that were last opened or saved, and what they hold."""
        self.open_again: Callable[..., object] = lambda **_: None
        """Tries the latest opening again, with another `key` or with `partial`."""
        self._lent: Model | None = None
        """A script's model, which keeps its edits when the window lets go of it."""
        self._watcher: Callable[[], None] = self._touched.emit
        self._saved_settings: dict[str, Any] = {}
        # Edits, undos and saves share a queue, so that they happen in the order in which they were asked for.
        self._loader, self._writer = workers.queue("load"), workers.queue("edit")
        self._preparer = workers.queue("prepare")
        self._ready: threading.Event | None = None
        self._waiting: list[Callable[[], object]] = []
        self._holder: Job | None = None
        self._announced: Revision | None = None
        self._touched.connect(self._announce, Qt.ConnectionType.QueuedConnection)
        self._writer.changed.connect(self._release)
        self._writer.changed.connect(self._go_on)

    @property
    def held(self) -> bool:
        return self._holder is not None

    @property
    def graph(self) -> Graph | None:
        """As last announced. The model's own is replaced by another thread, maybe between two looks at it."""
        return self._announced.graph if self._announced else None

    @property
    def path(self) -> Path | None:
        return self.target.path if self.target else self.model.path if self.model else None

    @property
    def in_project(self) -> bool:
        """Whether Save writes a file that keeps runs, snapshots and settings."""
        if not (self.target and self.model and self.model.path):
            return False
        # PyTorch's checkpoints go by .ckpt too.
        suffix = self.target.path.suffix.lower()
        alike = (each.format.keeps_items for each in sources_of(self.model) if each.path.suffix.lower() == suffix)
        return next(alike, suffix in Ccv.suffixes)

    @property
    def writing(self) -> bool:
        return self._writer.busy

    @property
    def unsaved_edits(self) -> int:
        if not (model := self.model) or model.revision is model.saved:
            return 0
        history, revision = model.history, model.revision
        place = history.index(revision) if revision in history else len(history)
        return max(1, abs(place - history.index(model.saved)) if model.saved in history else place)

    @property
    def unsaved(self) -> list[str]:
        """What closing would lose, in words."""
        if not (model := self.model) or model is self._lent:
            return []
        parts = {
            counted(self.unsaved_edits, "unsaved edit"): self.unsaved_edits,
            _unsaved_items_text(model): model.saved_items is not model.items_on_disk,
            "unsaved inputs, breakpoints or training settings": self.in_project
            and model.graph
            and model.settings != self._saved_settings,
        }
        return [words for words, holds in parts.items() if holds]

    def wait_for(self, ready: threading.Event, prepare: Callable[[], object], then: Callable[[Any], object]) -> None:
        """No model opens until `ready` is set. `prepare` is called on a queue, and `then` with its answer."""
        self._ready = ready
        self._preparer.submit(lambda _: prepare(), then)
        self._preparer.submit(self._wait)

    def open(
        self,
        path: Path,
        weights: Path | None = None,
        then: Callable[[], object] = lambda: None,
        key: str | None = None,
        partial: bool = False,
    ) -> None:
        """The model that is open stays so, if this one cannot be."""

        def adopt(basis: Basis) -> None:
            self._adopt(basis)
            then()

        def read(control: Control) -> Basis:
            basis = Basis.opened(load(path, weights, key, partial=partial), path, weights, key)
            self._wait(control)
            return basis

        self.open_again = functools.partial(self.open, path, weights, then, key=key)
        self._loader.replace(read, adopt, activity=f"Opening {path.name}")

    def borrow(self, model: Model, then: Callable[[], object]) -> None:
        """Show a script's own model."""

        def adopt(_: None) -> None:
            self._lent, weights = model, next((each.path for each in sources_of(model)[1:]), None)
            self._adopt(Basis.opened(model, model.path or Path("model"), weights, None))
            then()

        self._loader.replace(self._wait, adopt, activity="Opening the model")

    def reopen(self, then: Callable[[], object]) -> None:
        """Open the files as they are now, and make the edits again."""

        def adopt(basis: Basis) -> None:
            self._adopt(basis)
            then()
            self.changed.emit()

        def begin() -> None:
            model, files, key = self.model, self.files, self.key
            if model and files:
                self._loader.replace(
                    lambda _: Basis.opened(reopened(model), *files, key), adopt, activity="Opening again"
                )

        self.when_settled(begin)

    def close(self) -> None:
        self._loader.stop()
        self._adopt(None)

    def change(
        self,
        work: Callable[[Model, Control], object],
        activity: str = "",
        done: Callable[[Any], object] = lambda _: None,
        failed: Callable[[BaseException], object] | None = None,
    ) -> None:
        """`work` runs on the editing queue, after the edits and saves that were asked for before it."""
        if model := self.model:
            self.interrupt()
            self._begin_edit()
            self._writer.submit(lambda control: work(model, control), done, failed, activity)

    def keep_run(self, make: Callable[[Control], SavedRun], then: Callable[[], object]) -> None:
        """In place of any of its name: the user has been asked."""
        self.change(
            lambda model, control: model.keep_run(make(control), overwrite=True), "Gathering the run", lambda _: then()
        )

    def delete_run(self, name: str) -> None:
        self.change(lambda model, _: model.delete_run(name))

    def undo(self) -> None:
        self.change(lambda model, _: model.undo())

    def redo(self) -> None:
        self.change(lambda model, _: model.redo())

    def go_to(self, revision: Revision) -> None:
        self.change(lambda model, _: model.go_to(revision) if revision in model.history else None)

    def save(
        self,
        target: SaveTarget | Path,
        then: Callable[[], object] = lambda: None,
        failed: Callable[[BaseException], object] | None = None,
        *,
        edits: bool = True,
        overwrite: bool = False,
    ) -> None:
        """`then` is not called if the save fails or is cancelled."""
        if not (model := self.model):
            return
        to = target if isinstance(target, SaveTarget) else SaveTarget(target)
        key, warnings = self.key if to.key is None else to.key, list[str]()

        def write(control: Control) -> tuple[list[Path], Basis, dict[str, Any]]:
            settings = model.settings
            files = to.write(model, control, warnings, edits=edits, overwrite=overwrite)
            return files, Basis.saved(model, to.path, files, key, exact=not warnings), settings

        def saved(outcome: tuple[list[Path], Basis, dict[str, Any]]) -> None:
            if model is self.model:
                self.target, self.basis, self._saved_settings = to, *outcome[1:]
                self.changed.emit()
            left = "" if edits or not self.unsaved_edits else f", without {counted(self.unsaved_edits, 'unsaved edit')}"
            names = [each.name for each in ([to.path] if to.path.is_dir() else outcome[0])]
            news = (
                f"Saved {' and '.join(names) if len(names) < 3 else f'{names[-1]} and {len(names) - 1} shards'}{left}"
            )
            self._tell_of_writing(news, warnings, then)
            self.saved.emit(news)

        self._write(to.path, write, saved, failed)

    def export(
        self,
        to: SaveTarget,
        names: list[str],
        failed: Callable[[BaseException], object] | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write some tensors as they are now. The edits stay unsaved."""
        if not (model := self.model):
            return
        warnings: list[str] = []

        def write(control: Control) -> object:
            return to.write(model, control, warnings, only=names, overwrite=overwrite)

        news = f"Exported {counted(len(names), 'tensor')} to {to.path.name}"
        self._write(to.path, write, lambda _: self._tell_of_writing(news, warnings, lambda: None), failed)

    def consult(self, question: Callable[[Model], Any], then: Callable[[Any], object]) -> None:
        """Ask something slow about the model, once the edits that are under way are done."""
        if model := self.model:
            self.interrupt()
            self._writer.submit(lambda _: question(model), then, activity="Checking what the format holds")

    def when_settled(self, then: Callable[[], object]) -> None:
        """Call `then` once the edits and saves that are under way are done."""
        self.interrupt()
        self._waiting.append(then)
        self._go_on()

    def hold(self, work: Callable[[Control], None], failed: Callable[[BaseException], object], activity: str) -> None:
        """Let long work change the model again and again. `changed` waits for its end; any other edit stops it."""
        self._begin_edit()
        self._holder = self._writer.submit(work, failed=failed, activity=activity)

    def interrupt(self) -> None:
        if self._holder:
            self._holder.control.stop()

    def _adopt(self, basis: Basis | None) -> None:
        self.interrupt()
        self.replacing.emit()
        if self.model:
            self.model.unwatch(self._watcher)
        self.model, self.basis, self.target, self.files, self.key, self.keys = None, basis, None, None, None, []
        self.variants = variants_around(basis.path) if basis else []
        if basis:
            self.model = model = basis.model
            self.files, self.key, self.keys = (basis.path, basis.weights), basis.key, keys_on_offer(model)
            self.target = SaveTarget(basis.path) if model.format == Ccv.name else None
            self._saved_settings = model.settings
            model.watch(self._watcher)
        self._announced = self.model.revision if self.model else None
        self.opened.emit()

    def _begin_edit(self) -> None:
        """A model that is still being opened would take this one's place, and nobody would be asked about the edit."""
        self.news.emit("Opening was cancelled, to keep this edit" if self._loader.busy else "")
        self._loader.stop()

    def _write(
        self,
        path: Path,
        write: Callable[[Control], Any],
        done: Callable[[Any], object],
        failed: Callable[[BaseException], object] | None,
    ) -> None:
        """A stopped job gets no answer, though Cancel may come too late: so the job after it tells how it ended."""
        outcomes: list[Any] = []

        def conclude(_: None) -> None:
            if outcomes:
                done(outcomes[0])
            elif job.control.stopped:
                self.news.emit(f"Cancelled: saving {path.name}. The file is as it was, and no edit is lost")

        self.interrupt()
        activity = f"Saving {path.name}"
        job = self._writer.submit(lambda control: outcomes.append(write(control)), failed=failed, activity=activity)
        self._writer.submit(lambda _: None, conclude)

    def _tell_of_writing(self, news: str, warnings: list[str], then: Callable[[], object]) -> None:
        self.news.emit(news)
        if warnings:
            more = [f"And {len(warnings) - MOST_WARNINGS} more."] if len(warnings) > MOST_WARNINGS else []
            self.warned.emit("\n\n".join([f"{news}.", *warnings[:MOST_WARNINGS], *more]), then)
        else:
            then()

    def _wait(self, control: Control) -> None:
        while self._ready and not self._ready.wait(0.01):
            control.check()

    def _announce(self) -> None:
        if self.held:
            return
        before, self._announced = self._announced, self.model.revision if self.model else None
        if self.model and before and (now := self._announced) and now.graph is not before.graph:
            history = self.model.history
            is_undone = now in history and before in history[history.index(now) :]
            self.graph_replaced.emit(before.graph, f"Undone: {before.label}" if is_undone else now.label)
        self.changed.emit()

    def _go_on(self) -> None:
        while self._waiting and not self.writing:
            self._waiting.pop(0)()

    def _release(self) -> None:
        if self.held and not self._writer.holds(self._holder):
            self._holder = None
            self.released.emit()
            self._announce()
