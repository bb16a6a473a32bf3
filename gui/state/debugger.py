"""The run of the open model: its commands, carried out on a lane, and where it stands."""

import threading
from collections.abc import Callable
from enum import Enum, auto
from functools import cache

from PySide6.QtCore import QObject, QTimer, Signal

from netloupe.engine import SGD, Control, Key, NodeError, Phase, Run
from netloupe.engine.warmup import compile_kernels, is_warm, warm_up
from netloupe.gui.state.document import Document
from netloupe.gui.state.driver import Destination, Driver
from netloupe.gui.state.feeds import Feeds
from netloupe.gui.state.selection import Selection
from netloupe.gui.state.workers import Workers


class Show(Enum):
    """What to select once a command is done."""

    SAME = auto()
    LAST_STEP = auto()
    GRADIENT = auto()


class Debugger(QObject):
    changed = Signal()
    """The run is at rest, with other values than before."""
    progressed = Signal()
    """The cursor may have moved. Also sent while the run is under way."""
    fed = Signal()
    news = Signal(str)

    def __init__(self, workers: Workers, document: Document, selection: Selection) -> None:
        super().__init__(workers)
        self.driver: Driver | None = None
        self.minimizer = SGD(rate=0.01)
        self.interruption = ""
        """Why the last command did not get where it was going."""
        self._workers, self._document, self._selection = workers, document, selection
        self._compiler, self._lane = workers.lane("compiler"), workers.lane("run")
        self._compiled = threading.Event()
        self._ticker = QTimer(self, interval=100)
        self._ticker.timeout.connect(self.progressed)
        self._lane.changed.connect(self._lane_changed)
        document.changed.connect(self._refresh)

    @property
    def run(self) -> Run | None:
        return self.driver.run if self.driver else None

    @property
    def feeds(self) -> Feeds:
        return self.driver.feeds if self.driver else Feeds()

    @property
    def cursor(self) -> int:
        return self.run.cursor if self.run else 0

    @property
    def busy(self) -> bool:
        return self._lane.busy

    @property
    def can_step(self) -> bool:
        return self.driver is not None and (self.run is None or self.run.next_step is not None)

    @property
    def can_continue(self) -> bool:
        return self.can_step and (self.run is None or _end_of_pass(self.run) > self.cursor)

    def start_compiler(self) -> None:
        def work(control: Control) -> None:
            try:
                warm_up(control)
            finally:
                self._compiled.set()

        self._compiler.submit(work, activity="Starting")

    def reset(self) -> None:
        """Begin afresh with the document's model. If no input can be made up, that is said once it is run."""
        self._lane.stop()
        model, self.interruption = self._document.model, ""
        self.driver = driver = Driver(model, Feeds()) if model and model.graph else None
        if driver:
            self._lane.submit(lambda _: driver.start(), lambda _: self.fed.emit(), lambda _: self.fed.emit())
        self.fed.emit()
        self.changed.emit()

    def feed(self, feeds: Feeds) -> None:
        """Use other inputs or targets, and come back to the same step. If they do not fit, nothing changes."""
        if not self.driver:
            return
        driver = Driver(self.driver.model, feeds)

        def adopt(_: Run) -> None:
            cursor, self.driver, self.interruption = self.cursor, driver, ""
            self._lane.stop()
            self.news.emit("")
            self.fed.emit()
            if cursor:
                self._move(lambda run: min(cursor, run.end_of(Phase.BACKWARD)), Show.SAME)

        self._lane.replace(lambda _: driver.start(), adopt, activity="Reading the inputs")

    def set_rate(self, rate: float) -> None:
        self.minimizer = SGD(rate=rate)

    def resume(self) -> None:
        self._move(_end_of_pass)

    def step(self) -> None:
        self._move(lambda run: run.cursor + 1)

    def step_back(self) -> None:
        self._move(lambda run: run.cursor - 1)

    def go_to(self, cursor: int) -> None:
        self._move(lambda _: cursor)

    def backward(self) -> None:
        self._move(lambda run: run.end_of(Phase.BACKWARD), Show.GRADIENT, needs_loss=True)

    def minimize(self) -> None:
        self._move(lambda run: len(run.steps), Show.SAME, needs_loss=True)

    def restart(self) -> None:
        self._lane.stop()
        self.go_to(0)

    def stop(self) -> None:
        self.interruption = "Stopped"
        self._lane.stop()

    def _move(self, destination: Destination, show: Show = Show.LAST_STEP, *, needs_loss: bool = False) -> None:
        if not (driver := self.driver):
            return
        minimizer, self.interruption = self.minimizer, ""

        def work(control: Control) -> str:
            control.report(0, 1, "Waiting for the kernels")
            while not self._compiled.wait(0.05):
                control.check()
            control.report(0, 1, "Preparing the run")
            _load_kernels()
            return driver.move(destination, minimizer, needs_loss, control)

        def arrived(news: str) -> None:
            self.news.emit(news)
            self._show(driver, show)

        self._submit(work, arrived)

    def _refresh(self) -> None:
        if self.driver and (self.cursor or self.busy):
            self._submit(self.driver.refresh, lambda news: self.news.emit(news) if news else None)

    def _submit(self, work: Callable[[Control], str], done: Callable[[str], object]) -> None:
        self._lane.submit(work, done, self._failed, "Running")

    def _show(self, driver: Driver, show: Show) -> None:
        if not (run := driver.run) or show is Show.SAME:
            return
        selected = [self._selection.key.name] if self._selection.key else []
        if show is Show.GRADIENT:
            gradients = (Key(name, "gradient") for name in (*selected, *driver.graph.inputs, *driver.graph.weights))
            if key := next(filter(run.reached, gradients), None):
                self._selection.select_value(key.name, driver.graph)
                self._selection.show_gradient(True)
        elif run.cursor:
            self._selection.select_step(run.steps[run.cursor - 1], driver.graph)
        elif driver.graph.inputs:
            self._selection.set(Key(driver.graph.inputs[0]), None)

    def _failed(self, error: BaseException) -> None:
        # The commands that are queued behind this one would only fail in the same way.
        self._lane.stop()
        self.interruption = "Failed"
        if isinstance(error, NodeError) and self.driver and (node := self.driver.graph.by_name.get(error.node)):
            self._selection.select_node(node)
        self._workers.failed.emit(error)

    def _lane_changed(self) -> None:
        self.progressed.emit()
        if not self.busy:
            self._ticker.stop()
            self.changed.emit()
        elif not self._ticker.isActive():
            self._ticker.start()


@cache
def _load_kernels() -> None:
    """Or else the first node to use each kernel would be charged for reading it from the cache."""
    if is_warm():
        compile_kernels()


def _end_of_pass(run: Run) -> int:
    """Continue never starts on the updates by itself, since they change the weights."""
    ends = (run.end_of(Phase.FORWARD), run.end_of(Phase.BACKWARD))
    return next((end for end in ends if end > run.cursor), run.cursor if run.cursor == ends[1] else len(run.steps))
