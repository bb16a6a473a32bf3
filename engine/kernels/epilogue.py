"""What a kernel may do to its result while that is still in a register."""

import math
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.simd import Vec, inlined, splat, where


class Epilogue(NamedTuple):
    """Add `addend`, multiply what is negative by `slope`, then clamp: Add, and LeakyRelu, Relu, ReLU6 or Clip."""

    addend: Array | None = None
    slope: float = 1.0
    low: float = -math.inf
    high: float = math.inf

    @property
    def rectifier(self) -> tuple[float, float, float]:
        return float(self.slope), float(self.low), float(self.high)

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether the addend leaves the result this shape."""
        return (
            self.addend is None or self.addend.shape == shape or np.broadcast_shapes(self.addend.shape, shape) == shape
        )

    def apply(self, y: Array) -> Array:
        """The same in NumPy, for the paths that have no kernel."""
        y = y if self.addend is None else y + self.addend
        y = y if self.slope == 1 else np.where(y < 0, y * self.slope, y)
        return np.minimum(np.maximum(y, self.low), self.high)


NOTHING = Epilogue()


@inlined
def rectified(value: Vec, rectifier: tuple[float, float, float]) -> Vec:
    """Every comparison with NaN is false, so NaN passes through."""
    slope, low, high = splat(rectifier[0]), splat(rectifier[1]), splat(rectifier[2])
    value = where(value < splat(0), value * slope, value)
    value = where(value < low, low, value)
    return where(value > high, high, value)
