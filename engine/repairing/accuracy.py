"""How near a mixture's outputs are to the wide model's, over all outputs and samples."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.comparing.measures import difference
from netloupe.engine.comparing.outputs import top1, total_top1


@dataclass(frozen=True)
class Accuracy:
    errors: tuple[float, ...]
    """For each sample, the power of the error over that of the signal. It is infinite where NaN or Inf has arisen."""
    top1: tuple[int, int] | None = None
    """In how many places both put the same class first, and out of how many."""

    @classmethod
    def of(cls, ours: Mapping[str, Array], theirs: Mapping[str, Array], classes: Collection[str]) -> "Accuracy":
        """On one sample. Each output counts alike, whatever its size, and indices only if there is nothing else."""
        names = [name for name, each in theirs.items() if isinstance(each, np.ndarray)]
        names = [name for name in names if is_float(theirs[name].dtype)] or names
        fitting = [name for name in names if ours[name].shape == theirs[name].shape]
        errors = [difference(ours[name], theirs[name]).rms ** 2 if name in fitting else math.inf for name in names]
        agreeing = [top1(ours[name], theirs[name]) for name in fitting if name in classes]
        return cls((sum(errors) / max(len(errors), 1),), total_top1(agreeing))

    @classmethod
    def over(cls, samples: Sequence["Accuracy"]) -> "Accuracy":
        return cls(
            tuple(error for each in samples for error in each.errors), total_top1([each.top1 for each in samples])
        )

    @property
    def error(self) -> float:
        return sum(self.errors) / len(self.errors)

    @property
    def snr(self) -> float:
        return decibels(self.error)

    def gain_over(self, other: "Accuracy") -> float:
        """In decibels."""
        return 0.0 if self.error == other.error else self.snr - other.snr


def decibels(error: float) -> float:
    return -10 * math.log10(error) if error else math.inf
