"""Moving arrays between memory layouts. Shapes stay logical, channels second; only the strides say where they lie."""

import math
import operator
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, memory_order
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.blocks import Walk, copy_block, locate, steps_of
from netloupe.engine.kernels.settings import is_noting, note_python
from netloupe.engine.kernels.simd import Pointer, kernel, scratch_indices, take_jobs
from netloupe.engine.kernels.workers import for_each, share

JOB_ELEMENTS = 1 << 14
"""What a job of a kernel's pass over memory takes on: enough to hide its start."""
NUMPY_JOB_ELEMENTS = 1 << 16
"""The same for a NumPy call: little enough for its temporary arrays to stay in the L2 cache."""
SMALLEST_FOR_KERNELS = 1 << 12
"""With fewer elements, NumPy is done before a kernel has started."""


def channels_last_order(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def channels_last(x: Array) -> Array:
    return arranged(x, channels_last_order(x.ndim))


def contiguous(x: Array) -> Array:
    return arranged(x, range(x.ndim))


def is_arranged(x: Array, order: Sequence[int]) -> bool:
    return x.transpose(order).flags.c_contiguous


def arranged(x: Array, order: Sequence[int]) -> Array:
    """`x`, copied if need be so that it is dense with its axes in `order`."""
    if is_arranged(x, order):
        return x
    result = buffers.empty(x.shape, x.dtype, order)
    copy(result, x)
    return result


def reshaped(x: Array, shape: Sequence[int]) -> Array:
    """If that takes a copy, what lay innermost stays there: shuffled channels are still last."""
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        if not x.size:
            raise
    # Cut where both shapes have an edge between axes, into runs that can each move as one.
    edges = set(accumulate(np.broadcast_to(False, x.size).reshape(shape).shape, operator.mul))
    runs: list[list[int]] = [[]]
    for axis, count in enumerate(accumulate(x.shape, operator.mul)):
        runs[-1].append(axis)
        runs += [[]] * (count in edges)
    runs.sort(key=lambda run: -min((abs(x.strides[axis]) for axis in run if x.shape[axis] > 1), default=math.inf))
    return arranged(x, [axis for run in runs for axis in run]).reshape(shape)


def filled(shape: Sequence[int], like: Array, value: Any = 0) -> Array:
    """Of the type of `like`, and with its axes in the same order in memory."""
    result = buffers.empty(shape, like.dtype, memory_order(like))
    copy(result, np.array(value, like.dtype))
    return result


def flat(x: Array, order: Sequence[int] | None = None) -> Array:
    """The elements in the order of these axes, by default as they lie."""
    order = memory_order(x) if order is None else order
    return arranged(x, order).transpose(order).reshape(-1)


def as_rows(x: Array, axis: int) -> tuple[Array, int]:
    """Float32, copied if need be so that it is evenly spaced rows along `axis`; and the floats from row to row.

    The rows come in the order of the other axes. A slice of the channels of a channels-last array will do.
    """
    if (pitch := _pitch(x.shape, x.strides, axis)) is None:
        return arranged(x, _rows_order(x.ndim, axis)), x.shape[axis]
    return x, pitch


def result_rows(shape: tuple[int, ...], axis: int, into: Array | None = None) -> tuple[Array, int]:
    """Room for such rows: `into` if it will do."""
    if into is not None and into.shape == shape and (pitch := _pitch(shape, into.strides, axis)):
        return into, pitch
    return buffers.empty(shape, np.float32, _rows_order(len(shape), axis)), shape[axis]


@cache
def _rows_order(rank: int, axis: int) -> tuple[int, ...]:
    return (*(each for each in range(rank) if each != axis % rank), axis % rank)


@lru_cache(maxsize=4096)
def _pitch(shape: tuple[int, ...], strides: tuple[int, ...], axis: int) -> int | None:
    outer = [(shape[each], strides[each]) for each in _rows_order(len(shape), axis)[:-1] if shape[each] > 1]
    even = all(stride == size * inner for (_, stride), (size, inner) in pairwise(outer))
    pitch = outer[-1][1] // 4 if outer else shape[axis]
    return pitch if even and pitch >= 0 and (shape[axis] == 1 or strides[axis] == 4) else None


def slices(shape: Sequence[int], elements: int = NUMPY_JOB_ELEMENTS) -> list[tuple[slice, ...]]:
    """Indices that cut an array into runs of roughly so many elements."""
    axis = next(axis for axis in range(len(shape) + 1) if math.prod(shape[axis:]) <= elements or axis == len(shape))
    if axis == 0:
        return [()]
    step = elements // math.prod(shape[axis:])
    return [
        (*(slice(place, place + 1) for place in outer), slice(start, start + step))
        for outer in np.ndindex(*shape[: axis - 1])
        for start in range(0, shape[axis - 1], step)
    ]


def copy(target: Array, source: Array) -> None:
    """`target[...] = source`, on the pool."""
    # However small, only a kernel can be recorded.
    is_worthwhile = target.size >= SMALLEST_FOR_KERNELS or (target.size > 1 and is_noting())
    has_kernel = is_worthwhile and target.dtype == source.dtype == np.float32
    if has_kernel and (plan := _plan(target.shape, target.strides, source.shape, source.strides)):
        share(_copy, -(-plan[0].blocks // plan[1]), *plan, source, target, scratch=(4,), blind=True)
    elif target.size < SMALLEST_FOR_KERNELS:
        note_python()
        target[...] = source
    else:
        order = memory_order(target)
        target, source = target.transpose(order), np.broadcast_to(source, target.shape).transpose(order)
        parts = slices(target.shape, 2 * NUMPY_JOB_ELEMENTS)
        for_each(lambda job: np.copyto(target[parts[job]], source[parts[job]], "unsafe"), len(parts))


def join(target: Array, parts: Sequence[Array], axis: int) -> None:
    """Concatenate. A part may have been made in its place already."""
    start, before = 0, (slice(None),) * axis
    for part in parts:
        place = target[*before, start : (start := start + part.shape[axis])]
        if not is_same_place(part, place):
            copy(place, part)


def is_same_place(a: Array, b: Array) -> bool:
    if a.shape != b.shape or buffers.address(a) != buffers.address(b):
        return False
    return a.strides == b.strides or steps_of(a.shape, a.shape, a.strides) == steps_of(a.shape, a.shape, b.strides)


@lru_cache(maxsize=4096)
def _plan(
    shape: tuple[int, ...], strides: tuple[int, ...], source_shape: tuple[int, ...], source_strides: tuple[int, ...]
) -> tuple[Walk, int] | None:
    """And the blocks of a job. None if the target has no runs of neighbours."""
    if np.broadcast_shapes(shape, source_shape) != shape:
        return None
    walk = Walk.of(
        shape, [steps_of(shape, source_shape, source_strides), steps_of(shape, shape, strides)], JOB_ELEMENTS
    )
    return (walk, JOB_ELEMENTS // (walk.rows * walk.length)) if walk.steps[1, -1] == 1 else None


@kernel
def _copy(seat: int, sizes: tuple[int], walk: Walk, job_blocks: int, source: Pointer, target: Pointer) -> None:
    offsets, steps = scratch_indices(seat, sizes, 0), walk.steps
    for job in take_jobs(seat):
        for block in range(job * job_blocks, min((job + 1) * job_blocks, walk.blocks)):
            rows, length = locate(walk, block, offsets)
            copy_block(target + offsets[1], steps[1, -2], source + offsets[0], steps[0, -2], steps[0, -1], rows, length)
