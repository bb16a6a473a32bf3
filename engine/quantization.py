"""From quantised levels to the real values that they stand for. It is plain NumPy, so it needs no compiling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array, limits, shape_text


def dequantized(levels: Array, scale: Array, zero: Array | int = 0) -> Array:
    """The scale and the zero point broadcast against the levels: see `spread`."""
    with np.errstate(all="ignore"):
        return np.asarray((levels.astype(np.float32) - np.asarray(zero, np.float32)) * scale)


def spread(parameter: Array | None, shape: Sequence[int], axis: int, block_size: int = 0) -> Array:
    """A scale or zero point that is per tensor, per axis or per block, as floats that broadcast to `shape`."""
    if parameter is None or parameter.size == 1:
        return np.array(0 if parameter is None else parameter.item(), np.float32)
    if block_size:
        return np.repeat(parameter, block_size, axis).take(np.arange(shape[axis]), axis).astype(np.float32)
    if not -len(shape) <= axis < len(shape) or parameter.size != shape[axis]:
        raise ValueError(f"it has {parameter.size} scales or zero points for an operand of {shape_text(shape)}")
    return parameter.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape))).astype(np.float32)


class Quantization(NamedTuple):
    """One scale and zero point for a whole activation. The zero point has its type."""

    scale: Array
    zero: Array

    @property
    def span(self) -> Array:
        """The lowest and the highest real value."""
        return self.real(np.array(limits(self.zero.dtype)))

    def real(self, levels: Array) -> Array:
        return dequantized(levels, self.scale, self.zero)

    def levels(self, real: Array) -> Array:
        nearest = np.rint(np.nan_to_num(real.astype(np.float32)) / self.scale) + self.zero
        return np.asarray(nearest.clip(*limits(self.zero.dtype)).astype(self.zero.dtype))
