"""The training of the open model: started, paused and stopped here, and carried out on the document's queue."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from netloupe.engine import Control, Diverged, FineTuner, InputError, NetloupeError, Trainer
from netloupe.engine.debugging.session import UpdateSettings
from netloupe.engine.model.model import Revision
from netloupe.engine.objectives.state import resumable, steps_taken
from netloupe.engine.pipeline.description import TOPIC as PIPELINE
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.training.examples import DataSource
from netloupe.engine.training.fine_tuner import USUAL_BATCH
from netloupe.engine.training.held_out import HeldOutScores
from netloupe.engine.training.scan_setup import ScanSetup
from netloupe.engine.training.setup import TOPIC, TrainingSetup
from netloupe.engine.training.trainer import TrainingStep
from netloupe.gui.state.debugger import Debugger
from netloupe.gui.state.document import Document
from netloupe.gui.state.workers import Workers
from netloupe.io.fine_tuning import holds_scans
from netloupe.io.training import trainer_for

UNDECIDED = "This project does not record what it was trained on. Choose Data first."


@dataclass(frozen=True)
class TrainingData:
    """What a training goes through."""

    path: Path | None = None
    """None for the present input and target."""
    loss: str | None = None
    """None for the one that is chosen with the inputs, or else the one that the data calls for."""
    batch: int | None = 1
    """None for all the samples."""
    shuffle: int | None = None
    preparations: Mapping[str, Mapping[str, str]] | None = None
    """For a folder's files. None for those of the present inputs."""
    is_undecided: bool = False
    """The model was trained on data that it does not record, which the present input must not stand in for unasked."""
    scans: ScanSetup | None = None
    """Set if the folder holds whole scans to take patches from."""


class Stage(Enum):
    READY = auto()
    RUNNING = auto()
    PAUSED = auto()
    OVER = auto()


@dataclass
class TrainingProgress:
    """One training, across its pauses. The worker writes it, and the views only read."""

    taken: int = 0
    latest: TrainingStep | None = None
    revision: Revision | None = None
    """The model after the latest step."""
    trainer: Trainer | None = None
    made_for: object = None
    """The choices that a trainer cannot change."""

    def add(self, step: TrainingStep, revision: Revision) -> None:
        self.taken, self.latest, self.revision = self.taken + 1, step, revision


class Training(QObject):
    changed = Signal()
    """Also sent now and then while it runs."""

    def __init__(self, workers: Workers, document: Document, debugger: Debugger) -> None:
        super().__init__(workers)
        self.data, self.steps = TrainingData(), 100
        self.stage, self.progress = Stage.READY, TrainingProgress()
        self.problem = ""
        """Why it paused by itself."""
        self._workers, self._document, self._debugger = workers, document, debugger
        self._feeder = debugger.feeder
        self._ticker = QTimer(self, interval=200)
        self._ticker.timeout.connect(self.changed)
        document.released.connect(self._rest)
        for signal in (document.changed, self._feeder.fed, debugger.settings_changed):
            signal.connect(self.changed)
        debugger.settings_chosen.connect(self._remember)

    @property
    def running(self) -> bool:
        return self.stage is Stage.RUNNING

    @property
    def can_start(self) -> bool:
        return self._debugger.session is not None and not self.running

    @property
    def under_way(self) -> bool:
        return self.stage in (Stage.RUNNING, Stage.PAUSED)

    @property
    def steps_in_model(self) -> int:
        """Those that the chosen minimizer goes on from."""
        model = self._document.model
        return steps_taken(model.revision, self._debugger.update_settings.minimizer) if model else 0

    @property
    def losses(self) -> list[float]:
        """Of the latest of those steps, also from before the project was opened."""
        model = self._document.model
        state = model and resumable(model.revision, self._debugger.update_settings.minimizer)
        return list(state.losses) if state else []

    @property
    def held_out(self) -> HeldOutScores:
        """Of the steps that the model has behind it."""
        model = self._document.model
        return HeldOutScores.of(model).until(self.steps_in_model) if model and self.data.scans else HeldOutScores()

    @property
    def leaves_folds_out(self) -> bool:
        with suppress(InputError):  # A damaged pipeline is told of when the training starts.
            pipeline = Pipeline.of(model) if (model := self._document.model) and self.data.scans else None
            return bool(pipeline and any(fold.prefix for fold in pipeline.folds))
        return False

    @property
    def can_take_patches(self) -> bool:
        model, path = self._document.model, self.data.path
        return bool(model and PIPELINE in model.settings and path and path.is_dir())

    @property
    def setup(self) -> TrainingSetup:
        data, settings, inputs = self.data, self._debugger.update_settings, self._feeder.inputs
        preparations = data.preparations
        if preparations is None:
            is_folder = data.path and data.path.is_dir()
            preparations = {name: each.texts() for name, each in self._feeder.feeds.preparations.items() if is_folder}
        # Other data need not call for the loss that the present target got by default.
        chosen = next((goal.loss for goal in self._feeder.feeds.losses.values()), None)
        loss = inputs.chosen_loss if inputs and not data.path else chosen
        return TrainingSetup(
            settings.minimizer,
            data.loss or (None if data.scans else loss),
            data.batch if data.path else None,
            data.shuffle,
            settings.frozen,
            settings.batch_statistics,
            None if data.is_undecided else DataSource(data.path, {} if data.scans else preparations, data.scans),
        )

    def reset(self) -> None:
        """Go on as the model remembers."""
        model, settings = self._document.model, UpdateSettings()
        self.data, self.stage, self.progress, self.problem = TrainingData(), Stage.READY, TrainingProgress(), ""
        try:
            if model and (kept := TrainingSetup.of(model)):
                settings = UpdateSettings(kept.minimizer, kept.frozen, kept.batch_statistics)
                source = kept.data or DataSource()
                batch = kept.batch if source.path or not kept.data else 1
                self.data = TrainingData(
                    source.path, kept.loss, batch, kept.shuffle, source.preparations, not kept.data, source.scans
                )
                self.data = self.data if TOPIC in model.settings else TrainingData(is_undecided=True)
        except NetloupeError as error:
            self.data, self.problem = TrainingData(is_undecided=True), str(error)
        self._debugger.update_settings = settings
        self._debugger.settings_changed.emit()

    def choose(self, **choices: Any) -> None:
        if "path" in choices:
            keeps = self.data.path and self.data.path.is_dir() and choices["path"] and choices["path"].is_dir()
            choices |= {"is_undecided": False, "preparations": self.data.preparations if keeps else None}
            model, path = self._document.model, choices["path"]
            are_scans = model and PIPELINE in model.settings and path and holds_scans(path)
            choices["scans"] = (self.data.scans or ScanSetup()) if are_scans else None
            choices |= {"batch": USUAL_BATCH, "loss": None} if are_scans and not self.data.scans else {}
        if (data := replace(self.data, **choices)) != self.data:
            self.data = data
            self._remember()

    def forget_trainer(self) -> None:
        """The next step is taken with another activation."""
        self.progress.made_for = None

    def _remember(self) -> None:
        if (model := self._document.model) and model.graph:
            self.setup.remember(model)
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
        if self._document.held or not (inputs := self._feeder.inputs):
            return
        if self.data.is_undecided:
            self._workers.failed.emit(InputError(UNDECIDED))
            return
        if inputs.window and not self.data.path:
            self._workers.failed.emit(InputError("One window of a scan is no training data. Choose a folder as Data."))
            return
        model, setup, feeds = inputs.model, self.setup, inputs.feeds
        # From now on, another scan on show changes nothing about a folder's training.
        if setup.data and setup.data.path:
            self.data = replace(self.data, loss=setup.loss, preparations=setup.data.preparations)
        # Another edit has come between, or another kind of minimizer starts its count afresh.
        broken_off = self.progress.revision is not model.revision or not self.steps_in_model
        if self.stage is not Stage.PAUSED or broken_off:
            self.progress = TrainingProgress()
        progress, left = self.progress, count or max(1, self.steps - self.progress.taken)
        choices = self._choices(setup)

        def work(control: Control) -> None:
            with self._debugger.kernels.turn(control):
                control.report(0, 1, "Training")
                if progress.trainer is None or progress.made_for != choices:
                    progress.trainer, progress.made_for = trainer_for(model, setup, feeds, control=control), choices
                (trainer := progress.trainer).minimizer = setup.minimizer
                # A single step is no whole training, to be scored and to end with the best weights.
                for step in [trainer.step(control)] if count else trainer.train(left, control):
                    progress.add(step, model.revision)
                    control.activity = "Training"

        self.stage, self.problem = Stage.RUNNING, ""
        self._document.hold(work, self._failed, "Training")
        self._ticker.start()
        self.changed.emit()

    def _choices(self, setup: TrainingSetup) -> object:
        model, trainer = self._document.model, self.progress.trainer
        pipeline = model.settings.get(PIPELINE) if model and self.data.scans else None
        if isinstance(trainer, FineTuner) and pipeline == trainer.pipeline.to_json():  # As its own steps left it.
            pipeline = trainer.given.to_json()
        feeds = None if self.data.path else self._feeder.feeds
        return replace(setup, minimizer=UpdateSettings().minimizer), feeds, pipeline

    def _failed(self, error: BaseException) -> None:
        if isinstance(error, Diverged):
            self.problem = str(error)
        else:
            self._workers.failed.emit(error)

    def _rest(self) -> None:
        self._ticker.stop()
        trainer, data = self.progress.trainer, self.data
        if trainer and data.path and self.progress.made_for == self._choices(self.setup) and not data.loss:
            self.data = replace(data, loss=trainer.loss)  # The data has settled it.
            self.progress.made_for = self._choices(self.setup)
        if self.running:
            taken = self.progress.taken
            self.stage = Stage.OVER if taken >= self.steps else Stage.PAUSED if taken or self.problem else Stage.READY
        self.changed.emit()
