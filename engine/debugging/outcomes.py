"""What a command of a `DebugSession` came to. The window and the command line put these into words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, is_number
from netloupe.engine.comparing.measures import Difference, difference
from netloupe.engine.debugging.scores import class_of, ranked
from netloupe.engine.debugging.watching import Break
from netloupe.engine.model.model import Model, Revision
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.running.steps import Step


@dataclass(frozen=True)
class WeightUpdate:
    minimizer: Minimizer
    losses: tuple[float, float]
    """Before and after."""


@dataclass(frozen=True)
class FirstFault:
    """The latest step holds NaN or Inf, which first shows at this one."""

    step: Step


@dataclass(frozen=True)
class NewLoss:
    value: float


MoveOutcome = Break | WeightUpdate | FirstFault | NewLoss | None


@dataclass(frozen=True)
class OutputChange:
    name: str
    difference: Difference | None = None
    """None unless both are numbers of one shape."""
    is_finite: bool = True
    classes: tuple[int | None, int | None] = (None, None)
    """The best before and after, if it is a row of scores."""
    shapes: tuple[tuple[int, ...], tuple[int, ...]] | None = None
    """Before and after, if they differ."""

    @classmethod
    def of(cls, model: Model, name: str, old: Array, new: Array) -> "OutputChange":
        if not all(isinstance(each, np.ndarray) and is_number(each.dtype) for each in (old, new)):
            return cls(name)
        if old.shape != new.shape:
            return cls(name, shapes=(old.shape, new.shape))
        was, now = (next(map(class_of, ranked(model, name, each)), None) for each in (old, new))
        return cls(name, difference(new, old), bool(np.isfinite(new).all()), (was, now))


@dataclass(frozen=True)
class RunChanges:
    """What an edit or a what-if did to the results that had been computed."""

    outputs: Sequence[OutputChange] = ()
    losses: tuple[float, float] | None = None
    cleared: Break | None = None
    """The break that the run was paused at, if its condition no longer holds."""
    undone: Revision | None = None
