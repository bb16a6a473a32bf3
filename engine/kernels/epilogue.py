"""What a kernel may do to its result while that is still in a register, or at least in the cache."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.elementwise.functions import Function
from netloupe.engine.kernels.elementwise.instructions import NUMBERS, apply_curve
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    Vec,
    fma,
    inlined,
    load_part,
    prefetch,
    splat,
    store_part,
    where,
)

NO_ADDEND, ADDEND_FIRST, ADDEND_LAST = range(3)


class Activation(NamedTuple):
    """The last stages of an epilogue, for a kernel."""

    slope: float
    low: float
    high: float
    curve: int
    """An instruction's number, or 0."""
    addend: int


class Epilogue(NamedTuple):
    """In order: scale and shift each channel, add `addend`, multiply negatives by `slope`, clamp, apply `curve`."""

    addend: Array | None = None
    """Of the result's shape, or one that broadcasts to it."""
    slope: float = 1.0
    low: float = -math.inf
    high: float = math.inf
    curve: Function | None = None
    addend_last: bool = False
    """The addend comes after all else."""
    scale: Array | None = None
    shift: Array | None = None
    into: Array | None = None
    """Where the result is wanted. A kernel that cannot write there puts it elsewhere."""

    @property
    def activation(self) -> Activation:
        when = NO_ADDEND if self.addend is None else ADDEND_LAST if self.addend_last else ADDEND_FIRST
        return _activation(self.slope, self.low, self.high, self.curve and self.curve.instruction, when)

    def then(self, stage: "Epilogue") -> "Epilogue":
        """With a later stage added. Scales and shifts merge."""
        if stage.scale is None and stage.shift is None:
            return self._replace(slope=stage.slope, low=stage.low, high=stage.high, curve=stage.curve)
        scale, shift = self.scale, self.shift
        if stage.scale is not None:
            scale, shift = stage.scale * (1 if scale is None else scale), None if shift is None else shift * stage.scale
        if stage.shift is not None:
            shift = stage.shift + (0 if shift is None else shift)
        return self._replace(scale=scale, shift=shift)

    def of_channels(self, channels: slice) -> "Epilogue":
        scale, shift = (None if each is None else each[channels] for each in (self.scale, self.shift))
        return self._replace(scale=scale, shift=shift)

    def factors(self, bias: Array | None, channels: int) -> tuple[Array, Array]:
        """A dense scale and shift for sums that still lack their own bias."""
        scale, shift = self.scale, self.shift
        if bias is not None:
            bias = np.ascontiguousarray(bias) if scale is None else bias * scale
            shift = bias if shift is None else bias + shift
        return _filled(channels, 1) if scale is None else scale, _filled(channels, 0) if shift is None else shift

    def apply(self, y: Array, axis: int = 1) -> Array:
        """The same in NumPy, for the paths that have no kernel. The channels lie along `axis`."""
        if self is NOTHING:
            return y
        along = (-1, *[1] * (y.ndim - 1 - axis % y.ndim))
        y = y if self.scale is None else y * self.scale.reshape(along)
        y = y if self.shift is None else y + self.shift.reshape(along)
        y = y if self.addend is None or self.addend_last else y + self.addend
        y = y if self.slope == 1 else np.where(y < 0, y * self.slope, y)
        y = np.minimum(np.maximum(y, self.low), self.high)
        y = self.curve(y) if self.curve else y
        return y + self.addend if self.addend is not None and self.addend_last else y


NOTHING = Epilogue()


@lru_cache(maxsize=1024)
def _activation(slope: float, low: float, high: float, curve: str | None, addend: int) -> Activation:
    return Activation(float(slope), float(low), float(high), NUMBERS[curve] if curve else 0, addend)


@lru_cache(maxsize=256)
def _filled(count: int, value: int) -> Array:
    return np.full(count, value, np.float32)


@inlined
def activated(value: Vec, activation: Activation, addend: Pointer, lanes: int) -> Vec:
    """All but the curve and what follows it. Every comparison with NaN is false, so NaN passes through."""
    low, high = splat(activation.low), splat(activation.high)
    if activation.addend == ADDEND_FIRST:
        value += load_part(addend, lanes)
    if activation.slope != 1:
        value = where(value < splat(0), value * splat(activation.slope), value)
    value = where(value < low, low, value)
    value = where(value > high, high, value)
    if activation.addend == ADDEND_LAST and not activation.curve:
        value += load_part(addend, lanes)
    return value


@inlined
def bend_rows(
    activation: Activation, y: Pointer, pitch: int, rows: int, length: int, addend: Pointer, addend_pitch: int
) -> None:
    """What `activated` has left."""
    if activation.curve:
        apply_curve(
            activation.curve, y, pitch, rows, length, addend, addend_pitch if activation.addend == ADDEND_LAST else -1
        )


class Rows(NamedTuple):
    start: Pointer
    pitch: int


@inlined
def write_rows(
    sums: Rows, y: Rows, addend: Rows, scale: Pointer, shift: Pointer, activation: Activation, rows: int, length: int
) -> Vec:
    """All of an epilogue but `bend_rows`. Returns zeros, or NaN where a sum was not finite."""
    poison = splat(0)
    for c in range(0, length, LANES):
        lanes, found = length - c, splat(0)
        factor, term = load_part(scale + c, lanes), load_part(shift + c, lanes)
        source, target, extra = sums.start + c, y.start + c, addend.start + c
        for _ in range(rows):
            prefetch(target + rows * y.pitch)  # What continues these rows is written soon.
            value = load_part(source, lanes)
            found = fma(value, splat(0), found)
            store_part(target, activated(fma(value, factor, term), activation, extra, lanes), lanes)
            source, target, extra = source + sums.pitch, target + y.pitch, extra + addend.pitch
        poison += found
    return poison
