"""The open model: opening, editing, undoing and saving it, all off the GUI thread."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from netloupe.engine import Control, Graph, Model, Revision, SavedRun
from netloupe.engine.editing import apply_expression, parse_index
from netloupe.gui.state.workers import Job, Workers
from netloupe.io import load, save
from netloupe.io.loading import keys_on_offer

PROJECT_SUFFIX = ".sqlite"
MOST_WARNINGS = 8


class Document(QObject):
    replacing = Signal()
    """Another model is about to be opened."""
    opened = Signal()
    changed = Signal()
    """Its tensors, its history, or what of them is saved."""
    news = Signal(str)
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
        self.destination: Path | None = None
        """Where Save writes without asking. A file of another format is only overwritten by Save As."""
        # Edits, undos and saves share a lane, so that they happen in the order in which they were asked for.
        self._loader, self._writer = workers.lane("load"), workers.lane("edit")
        self._preparer = workers.lane("prepare")
        self._ready: threading.Event | None = None
        self._holder: Job | None = None
        self._touched.connect(self._announce, Qt.ConnectionType.QueuedConnection)
        self._writer.changed.connect(self._release)

    @property
    def held(self) -> bool:
        return self._holder is not None

    @property
    def graph(self) -> Graph | None:
        return self.model.graph if self.model else None

    @property
    def path(self) -> Path | None:
        return self.destination or (self.model.path if self.model else None)

    @property
    def writing(self) -> bool:
        return self._writer.busy

    @property
    def unsaved_edits(self) -> int:
        if not (model := self.model) or not model.modified:
            return 0
        history, revision = model.history, model.revision
        place = history.index(revision) if revision in history else len(history)
        return max(1, abs(place - history.index(model.saved)) if model.saved in history else place)

    def wait_for(self, ready: threading.Event, prepare: Callable[[], object], then: Callable[[Any], object]) -> None:
        """No model opens until `ready` is set. `prepare` is called on a lane, and `then` with its answer."""
        self._ready = ready
        self._preparer.submit(lambda _: prepare(), then)
        self._preparer.submit(self._wait)

    def open(
        self, path: Path, weights: Path | None = None, then: Callable[[], object] = lambda: None, key: str | None = None
    ) -> None:
        """The model that is open stays so, if this one cannot be."""

        def adopt(model: Model) -> None:
            self.interrupt()
            self.replacing.emit()
            self.model, self.files, self.key, self.keys = model, (path, weights), key, keys_on_offer(model)
            self.destination = path if path.suffix.lower() == PROJECT_SUFFIX else None
            model.watch(self._touched.emit)
            self.opened.emit()
            then()

        def read(control: Control) -> Model:
            model = load(path, weights, key)
            self._wait(control)
            return model

        self._loader.replace(read, adopt, activity=f"Opening {path.name}")

    def change(self, work: Callable[[Model, Control], object], activity: str = "") -> None:
        """`work` runs on the editing lane, after the edits and saves that were asked for before it."""
        if model := self.model:
            self.interrupt()
            self.news.emit("")
            self._writer.submit(lambda control: work(model, control), activity=activity)

    def edit(self, name: str, index: str, expression: str) -> None:
        """`index` is written as between NumPy's brackets, and is empty for the whole tensor."""

        def apply(model: Model, _: Control) -> None:
            cells = f"[{index.strip().removeprefix('[').removesuffix(']')}]" if index.strip() else ""
            apply_expression(model, name, expression, parse_index(index), label=f"{name}{cells} = {expression}")

        self.change(apply, f"Editing {name}")

    def keep_run(self, make: Callable[[Control], SavedRun], then: Callable[[], object]) -> None:
        if model := self.model:
            self.interrupt()
            self._writer.submit(
                lambda control: model.keep_run(make(control)), lambda _: then(), activity="Gathering the run"
            )

    def delete_run(self, name: str) -> None:
        self.change(lambda model, _: model.delete_run(name))

    def undo(self) -> None:
        self.change(lambda model, _: model.undo())

    def redo(self) -> None:
        self.change(lambda model, _: model.redo())

    def go_to(self, revision: Revision) -> None:
        self.change(lambda model, _: model.go_to(revision) if revision in model.history else None)

    def save(self, path: Path, then: Callable[[], object] = lambda: None, *, edits: bool = True) -> None:
        if not (model := self.model):
            return

        warnings: list[str] = []

        def saved(written: list[Path]) -> None:
            if model is self.model:
                self.destination = path
                self.changed.emit()
            self.news.emit(f"Saved {' and '.join(each.name for each in written)}")
            if warnings:
                more = [f"And {len(warnings) - MOST_WARNINGS} more."] if len(warnings) > MOST_WARNINGS else []
                self.warned.emit("\n\n".join([f"Saved {path.name}.", *warnings[:MOST_WARNINGS], *more]), then)
            else:
                then()

        self.interrupt()
        self._writer.submit(
            lambda control: save(model, path, control=control, warn=warnings.append, edits=edits),
            saved,
            activity=f"Saving {path.name}",
        )

    def when_settled(self, then: Callable[[], object]) -> None:
        """Call `then` once the edits and saves that are under way are done."""
        self.interrupt()
        if self.writing:
            self._writer.submit(lambda _: None, lambda _: then())
        else:
            then()

    def hold(self, work: Callable[[Control], None], failed: Callable[[BaseException], object], activity: str) -> None:
        """Let long work change the model again and again. `changed` waits for its end; any other edit stops it."""
        self.news.emit("")
        self._holder = self._writer.submit(work, failed=failed, activity=activity)

    def interrupt(self) -> None:
        if self._holder:
            self._holder.control.stop()

    def _wait(self, control: Control) -> None:
        while self._ready and not self._ready.wait(0.01):
            control.check()

    def _announce(self) -> None:
        if not self.held:
            self.changed.emit()

    def _release(self) -> None:
        if self.held and not self._writer.holds(self._holder):
            self._holder = None
            self.released.emit()
            self.changed.emit()
