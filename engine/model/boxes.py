"""Rectangular parts of an array, by which a large one is read a little at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from netloupe.engine.arrays import Array, DType, Index

Box = tuple[range, ...]
"""For each axis, rising indices."""

SHORT_SPAN = 1 << 18
"""So many bytes are quicker to read than to skip."""


def whole(shape: Sequence[int]) -> Box:
    return tuple(map(range, shape))


def sides(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop, span.step) for span in box)


def part_of(box: Box, inner: Box) -> Box:
    """`inner` counts from the box's own corner, and in its steps."""
    return tuple(span[each] for span, each in zip(box, slices(inner), strict=True))


def overlap(a: Box, b: Box) -> bool:
    """Whether their extents meet, whatever their steps."""
    return all(one.start < other.stop and other.start < one.stop for one, other in zip(a, b, strict=True))


def indexed_shape(shape: tuple[int, ...], index: Index) -> tuple[int, ...]:
    return tuple(np.broadcast_to(False, shape)[index].shape)


def box_of(index: Index, shape: tuple[int, ...]) -> Box | None:
    """None unless the index is made of integers and forward slices, and takes something."""
    parts = [part for part in (index if isinstance(index, tuple) else (index,)) if part is not None]
    if not all(part is ... or type(part) in (int, slice) or isinstance(part, np.integer) for part in parts):
        return None
    indexed_shape(shape, index)  # NumPy words the errors.
    gap = parts.index(...) if ... in parts else len(parts)
    before, after = parts[:gap], parts[gap + 1 :]
    parts = [*before, *[slice(None)] * (len(shape) - len(before) - len(after)), *after]
    spans = (range(size)[part] for size, part in zip(shape, parts, strict=True))
    box = tuple(span if isinstance(span, range) else range(span, span + 1) for span in spans)
    return box if all(span and span.step > 0 for span in box) else None


def pieces(box: Box, most: int, order: Sequence[int] | None = None) -> list[Box]:
    """The box cut into parts of at most `most` elements. `order` has the axes from slowest to fastest."""
    order = range(len(box)) if order is None else order
    cuts: dict[int, list[range]] = {}
    for axis in reversed(order):
        span = box[axis]
        cuts[axis] = [span[start : start + most] for start in range(0, len(span), most)]
        most = max(1, most // max(1, len(span)))
    places = np.argsort(order).tolist()
    return [tuple(part[place] for place in places) for part in itertools.product(*(cuts[axis] for axis in order))]


def read_box(fetch: Callable[[int, int], bytes], shape: tuple[int, ...], dtype: DType, box: Box) -> Array:
    """Part of a row-major array, whose bytes `fetch(offset, length)` gives."""
    strides = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    result = np.empty(sides(box), dtype)
    steps = [span.step * stride for span, stride in zip(box, strides, strict=True)]

    def runs(part: Array, offset: int) -> Iterator[tuple[Array, int, int]]:
        length = sum((size - 1) * step for size, step in zip(part.shape, steps, strict=True)) + dtype.itemsize
        if length <= max(SHORT_SPAN, part.nbytes):
            yield part, offset, length
            return
        axis = next(axis for axis, size in enumerate(part.shape) if size > 1)
        half, before = part.shape[axis] // 2, (slice(None),) * axis
        yield from runs(part[(*before, slice(half))], offset)
        yield from runs(part[(*before, slice(half, None))], offset + half * steps[axis])

    for part, offset, length in runs(result, sum(s.start * stride for s, stride in zip(box, strides, strict=True))):
        part[...] = np.ndarray(part.shape, dtype, fetch(offset, length), strides=steps)
    return result


def patch(part: Array, box: Box, shape: tuple[int, ...], index: Index, values: Array) -> None:
    """Do to `part`, which is `array[box]`, what `array[index] = values` would."""
    values = np.broadcast_to(values, indexed_shape(shape, index))
    if changed := box_of(index, shape):
        found = [_find(np.arange(s.start, s.stop, s.step), other) for s, other in zip(box, changed, strict=True)]
        here = np.ix_(*(np.flatnonzero(inside) for inside, _ in found))
        part[here] = values.reshape(sides(changed))[np.ix_(*(places[inside] for inside, places in found))]
    else:
        grids = (np.broadcast_to(grid, shape)[index] for grid in np.indices(shape, sparse=True))
        found = [_find(grid, span) for grid, span in zip(grids, box, strict=True)]
        taken = np.logical_and.reduce([inside for inside, _ in found])
        part[tuple(places[taken] for _, places in found)] = values[taken]


def _find(indices: Array, span: range) -> tuple[Array, Array]:
    """Which of the indices are in the span, and where."""
    places, rest = np.divmod(indices - span.start, span.step)
    return (rest == 0) & (places >= 0) & (places < len(span)), places
