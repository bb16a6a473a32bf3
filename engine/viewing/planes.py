"""Reading a plane or a line of any size as no more cells than a screen has."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from netloupe.engine.arrays import Array, DType, is_number, memory_order
from netloupe.engine.cancellation import Control
from netloupe.engine.model.boxes import Box, part_of, pieces, sides, slices, whole
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.viewing.axes import Plane

BLOCK = 1 << 20
QUICK = 1 << 21
"""So many cells in memory take no time worth a draft."""
DRAFT_BANDS = 32
SHORT_RUN = 8


def is_drawable(dtype: DType) -> bool:
    return is_number(dtype) or dtype.kind == "c"


def real(values: Array) -> Array:
    """In a type that NumPy computes with quickly. Complex numbers count by their magnitude."""
    if values.dtype.kind == "c":
        return np.asarray(abs(values))
    if values.dtype.kind in "iu" or values.dtype in (np.float32, np.float64):
        return values
    with np.errstate(invalid="ignore"):
        return values.astype(np.float32)


def blocks(tensor: Tensor, box: Box, control: Control) -> Iterator[tuple[Box, Array]]:
    """The real values of a box, a little at a time and in the order in which they lie."""
    parts = pieces(box, BLOCK, memory_order(tensor.array) if isinstance(tensor, ArrayTensor) else None)
    with tensor.held_open():
        for number, part in enumerate(parts):
            control.report(number, len(parts))
            yield part, real(tensor.read(slices(part)))


@dataclass(frozen=True, eq=False)
class Blocks:
    """Each stands for a block of elements, of which it keeps the least and the greatest. NaN wins over both."""

    low: Array
    high: Array
    covered: tuple[range, ...]
    """The indices along the plane's axes. The last block may reach past the end."""
    exact: bool = True
    unread: Array | None = None

    @property
    def values(self) -> Array:
        """The most extreme element of each block, so that no outlier is lost."""
        return self.low if self.low is self.high else np.where(-self.low > self.high, self.low, self.high)


def read_plane(
    tensor: Tensor, box: Box, plane: Plane, control: Control, most: Sequence[int], deadline: float | None = None
) -> Blocks:
    """As at most `most` cells along each axis of the plane.

    With a deadline, by `time.monotonic`, what would take long is drafted from some of its elements.
    """
    limits = dict(zip(plane, most, strict=True))
    steps = [-(-len(span) // max(1, limits.get(axis, 1))) for axis, span in enumerate(box)]
    coarse = tuple(span[::step] for span, step in zip(box, steps, strict=True))
    covered = tuple(range(box[axis].start, box[axis].start + len(coarse[axis]) * steps[axis]) for axis in plane)
    order = [*plane, *(axis for axis in range(len(box)) if axis not in plane)]

    def flat(values: Array) -> Array:
        return values.transpose(order).reshape([len(coarse[axis]) for axis in plane])

    quick = isinstance(tensor, ArrayTensor) and math.prod(sides(box)) <= QUICK
    if deadline is not None and not quick:
        values, unread = _draft(tensor, coarse, deadline)
        values, complete = flat(values), not unread.any()
        return Blocks(values, values, covered, complete and max(steps) == 1, None if complete else flat(unread))
    if quick and max(steps) == 1:
        values = flat(real(tensor.read(slices(box))).astype(float))
        return Blocks(values, values, covered)
    low, high = _extremes(tensor, box, steps, sides(coarse), control)
    return Blocks(flat(low), flat(high), covered)


def _draft(tensor: Tensor, box: Box, deadline: float) -> tuple[Array, Array]:
    values, unread = np.zeros(sides(box)), np.ones(sides(box), bool)
    with tensor.held_open():
        for band in pieces(whole(values.shape), max(1, values.size // DRAFT_BANDS)):
            values[slices(band)], unread[slices(band)] = real(tensor.read(slices(part_of(box, band)))), False
            if time.monotonic() > deadline:
                break
    return values, unread


def _extremes(tensor: Tensor, box: Box, steps: list[int], shape: tuple[int, ...], control: Control) -> list[Array]:
    results = [np.full(shape, np.inf), np.full(shape, -np.inf)]
    for part, values in blocks(tensor, box, control):
        offsets = [span.start - outer.start for span, outer in zip(part, box, strict=True)]
        bins = tuple(
            range(offset // step, (offset + len(span) - 1) // step + 1)
            for offset, span, step in zip(offsets, part, steps, strict=True)
        )
        values = np.ascontiguousarray(values)
        for result, keep in zip(results, (np.minimum, np.maximum), strict=True):
            kept = values
            with np.errstate(invalid="ignore"):
                for axis, span in reversed(list(enumerate(bins))):
                    edges = np.arange(span.start, span.stop + 1) * steps[axis] - offsets[axis]
                    kept = _runs(keep, kept, axis, edges.clip(0, len(part[axis])), steps[axis])
                result[slices(bins)] = keep(result[slices(bins)], kept)
    return results


def _runs(keep: np.ufunc, values: Array, axis: int, edges: Array, longest: int) -> Array:
    """One element of each run between the edges. `reduceat` pays for every run, which is slow for short ones."""
    if longest == 1:
        return values
    if longest > SHORT_RUN and axis == values.ndim - 1:
        return keep.reduceat(values, edges[:-1], axis)
    if longest > len(edges):
        return np.concatenate(
            [keep.reduce(run, axis, keepdims=True) for run in np.split(values, edges[1:-1], axis)], axis
        )
    nths = (values.take(np.minimum(edges[:-1] + n, edges[1:] - 1), axis) for n in range(longest))
    return np.asarray(reduce(keep, nths))
