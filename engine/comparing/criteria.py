"""The tolerances by which two values agree."""

import math
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, is_number
from netloupe.engine.comparing.measures import Difference
from netloupe.engine.errors import InputError

NUMPY_RTOL, NUMPY_ATOL = 1e-5, 1e-8


@dataclass(frozen=True)
class Criteria:
    """What counts as agreement. By default every value counts, within a tolerance set by the coarser precision."""

    tolerance: float | None = None
    outputs_only: bool = False
    atol: float | None = None
    rtol: float | None = None
    cosine: float | None = None
    """Like `atol` and `rtol`, it judges the outputs alone."""

    def __post_init__(self) -> None:
        for name in ("tolerance", "atol", "rtol"):
            if (number := getattr(self, name)) is not None and not 0 <= number < math.inf:
                raise InputError(f"The {name} is a number from 0 up, not {number}.")
        if self.cosine is not None and not -1 <= self.cosine <= 1:
            raise InputError(f"A cosine lies between -1 and 1, unlike {self.cosine}.")
        if self.is_explicit:
            if self.tolerance is not None:
                raise InputError("A tolerance does not go with atol, rtol or cosine. Leave one out.")
            object.__setattr__(self, "outputs_only", True)

    @property
    def is_explicit(self) -> bool:
        return (self.atol, self.rtol, self.cosine) != (None, None, None)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """rtol and atol, with NumPy's default for the one that is not given."""
        if self.atol is None and self.rtol is None:
            return None
        return NUMPY_RTOL if self.rtol is None else self.rtol, NUMPY_ATOL if self.atol is None else self.atol

    def admit(self, a: Array, b: Array, found: Difference) -> bool:
        """By the explicit ones. As for `numpy.allclose`, NaN is close to nothing."""
        if not (is_number(a.dtype) and is_number(b.dtype)):
            return not found.unequal
        x, y = a.astype(np.float64), b.astype(np.float64)
        if self.bounds and not np.allclose(x, y, *self.bounds):
            return False
        return self.cosine is None or (found.cosine >= self.cosine and not found.faults and not np.isnan(x).any())

    def text(self, tolerance: float) -> str:
        """What values that agree are."""
        parts = [f"within atol {self.bounds[1]:g} and rtol {self.bounds[0]:g}"] if self.bounds else []
        parts += [f"at a cosine of {self.cosine:g} or more"] if self.cosine is not None else []
        return " and ".join(parts) or f"within {tolerance:g} of the magnitude"
