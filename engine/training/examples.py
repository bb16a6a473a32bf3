"""Training data: the `Examples` protocol, arrays in memory, and where a project can read them again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.errors import InputError
from netloupe.engine.training.scan_setup import ScanSetup


@dataclass(frozen=True)
class DataSource:
    """Where examples can be read again."""

    path: Path | None = None
    """None for the inputs and targets that the model remembers."""
    preparations: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each input, the text of each step."""
    scans: ScanSetup | None = None
    """Set if `path` holds whole scans to take patches from."""


class Examples(Protocol):
    """Samples of arrays that are named as the model's inputs and outputs.

    They may have a `source`, a `DataSource`, and `losses`: for each target, the loss that it is read for.
    """

    @property
    def names(self) -> Collection[str]: ...

    def __len__(self) -> int: ...

    def take(self, samples: Sequence[int]) -> Mapping[str, Array]:
        """For each name, these samples along axis 0."""


class ArrayExamples:
    """Examples in memory, with the samples along axis 0."""

    def __init__(self, arrays: Mapping[str, Array], source: DataSource | None = None) -> None:
        self.source = source
        self._arrays = {name: np.asarray(array) for name, array in arrays.items()}
        counts = {name: len(array) if array.ndim else 0 for name, array in self._arrays.items()}
        if len(set(counts.values())) != 1 or not all(counts.values()):
            listed = ", ".join(f"'{name}' has {count}" for name, count in counts.items()) or "there are no arrays"
            raise InputError(f"Every array needs the same number of samples along axis 0, one or more, but {listed}.")

    @property
    def names(self) -> Collection[str]:
        return self._arrays.keys()

    def __len__(self) -> int:
        return len(next(iter(self._arrays.values())))

    def take(self, samples: Sequence[int]) -> Mapping[str, Array]:
        return {name: array[list(samples)] for name, array in self._arrays.items()}
