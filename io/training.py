"""A training and its files: taking it up from what a project remembers, and getting it onto a disk whatever happens."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from netloupe.engine import Control, FineTuner, InputError, Model, NetloupeError, Trainer
from netloupe.engine.training.examples import Examples
from netloupe.engine.training.setup import TrainingSetup
from netloupe.io.errors import SourceChanged
from netloupe.io.fine_tuning import load_scans
from netloupe.io.formats.registry import split_name
from netloupe.io.inputs.batch import batch_of
from netloupe.io.inputs.examples import load_examples
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.preparation import Preparation
from netloupe.io.inputs.remembering import recalled
from netloupe.io.journal.writing import journals_folder
from netloupe.io.saving import check_destination, keeps_project, save

CHECKPOINT_SECONDS = 180.0
LEAST_WORK_PER_SAVE = 10
"""A slow save is made less often, so that at most a tenth of the time goes on saving."""


def resume_training(model: Model, *, threads: int | None = None) -> Trainer:
    """A trainer that goes on with the data and the settings that the model's project stores."""
    return trainer_for(model, TrainingSetup.of(model) or TrainingSetup(), threads=threads)


def trainer_for(
    model: Model,
    setup: TrainingSetup,
    feeds: Feeds | None = None,
    threads: int | None = None,
    activation: Mapping[str, str] | None = None,
    control: Control | None = None,
) -> Trainer:
    """`feeds` are the present inputs and targets. By default they are those that the model remembers."""
    examples: Examples
    if not (data := setup.data):
        name = model.path.name if model.path else "The model"
        raise InputError(f"{name} does not record any training data. Name it with --data.")
    if data.path and data.scans:
        return FineTuner(
            model,
            load_scans(data.path, model, control),
            setup.minimizer,
            setup.loss,
            data.scans,
            batch=setup.batch,
            frozen=setup.frozen,
            batch_statistics=setup.batch_statistics,
            shuffle=setup.shuffle,
            threads=threads,
            source=data,
            control=control,
        )
    if data.path:
        preparations = {name: Preparation.parse(texts) for name, texts in data.preparations.items()}
        examples = load_examples(data.path, model, setup.loss, preparations)
    else:
        examples = batch_of(feeds or recalled(model.graph, model.settings)[0], model, setup.loss)
    return Trainer(
        model,
        examples,
        setup.minimizer,
        setup.loss,
        activation=activation,
        batch=setup.batch if data.path else None,
        frozen=setup.frozen,
        batch_statistics=setup.batch_statistics,
        shuffle=setup.shuffle,
        threads=threads,
    )


class Checkpoints:
    """Saves a training as it goes. Where the destination cannot keep all of it, or fails, a spare project does."""

    def __init__(
        self,
        model: Model,
        out: Path,
        weights: Path | None,
        warn: Callable[[str], object],
        *,
        overwrite: bool,
        inputs: Iterable[Path],
    ) -> None:
        """Refuses a destination that cannot be saved to."""
        self._model, self._out, self._weights, self._warn = model, out, weights, warn
        self._overwrite, self._inputs = overwrite, list(inputs)
        check_destination(model, out, weights, overwrite=overwrite, inputs=self._inputs)
        self._is_project = keeps_project(model, out, weights)
        self._due = time.monotonic() + CHECKPOINT_SECONDS
        self.spare: Path | None = None

    def save_if_due(self, control: Control) -> None:
        if (start := time.monotonic()) < self._due:
            return
        try:
            if self._is_project:
                self._save(control, lambda _: None)
            else:
                self._save_spare(control)
        except NetloupeError as error:
            had = self.spare
            with suppress(NetloupeError):
                self._save_spare(control)
            if not had:
                self._warn(f"{error} Training goes on{f', and is kept in {self.spare}' if self.spare else ''}.")
        self._due = (now := time.monotonic()) + max(CHECKPOINT_SECONDS, LEAST_WORK_PER_SAVE * (now - start))

    def finish(self, control: Control, *, is_complete: bool) -> list[Path]:
        """Gives the files that were written. If the destination fails, the error says where the training is."""
        try:
            written = self._save(control, self._warn)
        except NetloupeError as error:
            raise InputError(f"{error} The training is saved as {self._save_spare(control)} instead.") from error
        if not (is_complete or self._is_project):
            self._warn(f"To go on where this has stopped, train {self._save_spare(control)}.")
        elif self.spare:
            self.spare.unlink(missing_ok=True)
        return written

    def _save(self, control: Control, warn: Callable[[str], object]) -> list[Path]:
        written = save(
            self._model, self._out, self._weights, control, warn=warn, overwrite=self._overwrite, inputs=self._inputs
        )
        self._overwrite = False  # It allowed the loss of what was there at the start, not of what others add.
        return written

    def _save_spare(self, control: Control) -> Path:
        for path in self._spare_paths():
            try:
                try:
                    save(self._model, path, None, control)
                except SourceChanged:
                    save(self._trained_part(), path, None, control, overwrite=path == self.spare)
                    self._warn(f"The model's file has changed, so {path} holds only the trained weights.")
            except NetloupeError as error:
                failure = error
            else:
                self.spare = path
                return path
        raise failure

    def _trained_part(self) -> Model:
        model, opened = self._model, self._model.opened.tensors
        trained = {name: each for name, each in model.tensors.items() if each is not opened.get(name)}
        return Model(None, trained, training=model.training, settings=model.settings)

    def _spare_paths(self) -> Iterator[Path]:
        yield from filter(None, [self.spare])
        stem, own = split_name(self._out)[0][:100], journals_folder().parent
        for folder in (self._out.parent, Path(), own, Path(tempfile.gettempdir())):
            with suppress(OSError):
                if folder is own:
                    own.mkdir(0o700, parents=True, exist_ok=True)
                names = (f"{stem}-recovered{f'-{number}' if number > 1 else ''}.sqlite" for number in count(1))
                yield next(folder / name for name in names if not (folder / name).exists())
