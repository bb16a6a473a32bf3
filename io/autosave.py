"""Saving a training every few minutes, and somewhere else if its destination fails."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from netloupe.engine import Control, InputError, Model, NetloupeError
from netloupe.io.errors import SourceChanged
from netloupe.io.formats.registry import split_name
from netloupe.io.journal.writing import journals_folder
from netloupe.io.saving import check_destination, keeps_project, save

CHECKPOINT_SECONDS = 180.0
LEAST_WORK_PER_SAVE = 10
"""A slow save is made less often, so that at most a tenth of the time goes on saving."""


class Autosave:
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
