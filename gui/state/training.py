"""The training of the open model: started, paused and stopped here, and carried out on the document's lane."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from netloupe.engine import Control, Diverged, Trainer, TrainingStep
from netloupe.engine.model.model import Revision
from netloupe.engine.training.state import steps_taken
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.document import Document
from netloupe.gui.state.recipe import Course
from netloupe.gui.state.workers import Workers


class Stage(Enum):
    READY = auto()
    RUNNING = auto()
    PAUSED = auto()
    OVER = auto()


@dataclass
class Progress:
    """One training, across its pauses. The worker writes it, and the views only read."""

    numbers: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    latest: TrainingStep | None = None
    revision: Revision | None = None
    """The model after the latest step."""
    trainer: Trainer | None = None
    made_for: object = None
    """The choices that a trainer cannot change."""

    def add(self, step: TrainingStep, revision: Revision) -> None:
        self.numbers.append(step.number)
        self.losses.append(step.loss)
        self.latest, self.revision = step, revision


class Training(QObject):
    changed = Signal()
    """Also sent now and then while it runs."""

    def __init__(self, workers: Workers, document: Document, debugger: Debugger) -> None:
        super().__init__(workers)
        self.course, self.steps = Course(), 100
        self.stage, self.progress = Stage.READY, Progress()
        self.problem = ""
        """Why it paused by itself."""
        self._workers, self._document, self._debugger = workers, document, debugger
        self._ticker = QTimer(self, interval=200)
        self._ticker.timeout.connect(self.changed)
        document.released.connect(self._rest)
        document.changed.connect(self.changed)
        debugger.fed.connect(self._follow_loss)
        debugger.recipe_changed.connect(self.changed)

    @property
    def running(self) -> bool:
        return self.stage is Stage.RUNNING

    @property
    def under_way(self) -> bool:
        return self.stage in (Stage.RUNNING, Stage.PAUSED)

    @property
    def steps_in_model(self) -> int:
        """Those that the chosen minimizer goes on from."""
        model = self._document.model
        return steps_taken(model.revision, self._debugger.recipe.minimizer) if model else 0

    def reset(self) -> None:
        self.course, self.stage, self.progress, self.problem = Course(), Stage.READY, Progress(), ""
        self.changed.emit()

    def choose(self, **choices: Any) -> None:
        self.course = replace(self.course, **choices)
        self.changed.emit()

    def set_steps(self, steps: int) -> None:
        self.steps = steps
        self.changed.emit()

    def start_or_pause(self) -> None:
        if self.running:
            self._document.interrupt()
        else:
            self._train(None)

    def one_step(self) -> None:
        self._train(1)

    def stop(self) -> None:
        """The weights stay as trained so far."""
        self.stage, self.problem = Stage.OVER, ""
        self._document.interrupt()
        self.changed.emit()

    def _train(self, count: int | None) -> None:
        if self._document.held or not (driver := self._debugger.driver):
            return
        model, course, recipe, feeds = driver.model, self.course, self._debugger.recipe, driver.feeds
        # Another edit has come between, or another kind of minimizer starts its count afresh.
        broken_off = self.progress.revision is not model.revision or not self.steps_in_model
        if self.stage is not Stage.PAUSED or broken_off:
            self.progress = Progress()
        progress, left = self.progress, count or max(1, self.steps - len(self.progress.losses))
        choices = course, recipe.frozen, recipe.batch_statistics, feeds.preparations if course.data else feeds

        def work(control: Control) -> None:
            with self._debugger.kernels.turn(control):
                control.report(0, 1, "Training")
                if progress.trainer is None or progress.made_for != choices:
                    progress.trainer, progress.made_for = course.trainer(model, recipe, feeds), choices
                progress.trainer.minimizer = recipe.minimizer
                for step in progress.trainer.train(left, control):
                    progress.add(step, model.revision)
                    control.activity = "Training"

        self.stage, self.problem = Stage.RUNNING, ""
        self._document.hold(work, self._failed, "Training")
        self._ticker.start()
        self.changed.emit()

    def _failed(self, error: BaseException) -> None:
        if isinstance(error, Diverged):
            self.problem = str(error)
        else:
            self._workers.failed.emit(error)

    def _rest(self) -> None:
        self._ticker.stop()
        if self.running:
            taken = len(self.progress.losses)
            self.stage = Stage.OVER if taken >= self.steps else Stage.PAUSED if taken or self.problem else Stage.READY
        self.changed.emit()

    def _follow_loss(self) -> None:
        if (driver := self._debugger.driver) and driver.chosen_loss and not self.under_way:
            self.choose(loss=driver.chosen_loss)
