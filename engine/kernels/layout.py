"""Moving arrays between memory layouts. Shapes stay logical, channels second; only the strides say where they lie."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from netloupe.engine.arrays import Array, memory_order, read_only
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.simd import LANES, kernel, pointer, take_jobs
from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic
from netloupe.engine.kernels.simd.pointers import FLOATS, Address
from netloupe.engine.kernels.simd.vectors import WORDS, emit_load, emit_store
from netloupe.engine.kernels.workers import for_each, share

JOB_ELEMENTS = 1 << 16
"""What a job of a pass over memory takes on: enough to hide its start, little enough to stay in the L2 cache."""


def channels_last_order(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def channels_last(x: Array) -> Array:
    return arranged(x, channels_last_order(x.ndim))


def contiguous(x: Array) -> Array:
    return arranged(x, range(x.ndim))


def arranged(x: Array, order: Sequence[int]) -> Array:
    """`x`, copied if need be so that it is dense with its axes in `order`."""
    if x.transpose(order).flags.c_contiguous:
        return x
    result = buffers.empty(x.shape, x.dtype, order)
    copy(result, x)
    return result


def flat(x: Array, order: Sequence[int] | None = None) -> Array:
    """The elements in the order of these axes (by default as they lie), as kernels take their inputs: read-only."""
    order = memory_order(x) if order is None else order
    return read_only(arranged(x, order).transpose(order).reshape(-1))


def slices(shape: Sequence[int], elements: int = JOB_ELEMENTS) -> list[tuple[slice, ...]]:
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
    order = memory_order(target)
    target, source = target.transpose(order), np.broadcast_to(source, target.shape).transpose(order)
    if target.size > 1024 and (split := _as_transposition(target, source)):
        matrices, rows, columns = split
        band = max(LANES, JOB_ELEMENTS // min(rows, columns) // LANES * LANES)
        jobs = matrices * -(-max(rows, columns) // band)
        share(lambda counter: _transpose(counter, flat(source), target.reshape(-1), rows, columns, band), jobs)
    elif target.size <= 2 * JOB_ELEMENTS:
        target[...] = source
    else:
        parts = slices(target.shape, 2 * JOB_ELEMENTS)
        for_each(lambda job: np.copyto(target[parts[job]], source[parts[job]], "unsafe"), len(parts))


def join(target: Array, sources: Sequence[Array], axis: int) -> None:
    """Concatenate into `target`. Each job fills one stretch of it from every source, so memory is written once."""
    pieces = np.split(target, np.cumsum([source.shape[axis] for source in sources[:-1]], dtype=np.int64), axis)
    order = memory_order(target)
    outside = order[: order.index(axis)]
    if math.prod(target.shape[each] for each in outside) < 64:
        for piece, source in zip(pieces, sources, strict=True):
            copy(piece, source)
        return
    pairs = [(piece.transpose(order), source.transpose(order)) for piece, source in zip(pieces, sources, strict=True)]
    inside = target.size // math.prod(target.shape[each] for each in outside)
    parts = slices([target.shape[each] for each in outside], max(1, 2 * JOB_ELEMENTS // inside))

    def fill(job: int) -> None:
        for piece, source in pairs:
            piece[parts[job]] = source[parts[job]]

    for_each(fill, len(parts))


def _as_transposition(target: Array, source: Array) -> tuple[int, int, int] | None:
    """How many matrices of how many rows and columns `source` is, if `target` is their transposes."""
    if not (target.dtype == source.dtype == np.float32 and target.flags.c_contiguous):
        return None
    source = source.squeeze()
    order = memory_order(source)
    first = next((place for place, axis in enumerate(order) if place != axis), None)
    if first is None or not source.transpose(order).flags.c_contiguous:
        return None
    middle, shape = order[first], source.shape
    if order[first:] != [*range(middle, source.ndim), *range(first, middle)]:
        return None
    return math.prod(shape[:first]), math.prod(shape[middle:]), math.prod(shape[first:middle])


@intrinsic
def _transpose_square(_: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(start: Any, step: Any, number: int) -> Any:
            return Address(context, builder, start) + builder.mul(step, INDEX(number))

        vectors = [emit_load(row(args[0], args[1], number)) for number in range(LANES)]
        # Each round swaps the off-diagonal blocks of one size.
        for size in (1 << power for power in range(LANES.bit_length() - 1)):
            upper = ir.Constant(WORDS, [LANES + place - size if place & size else place for place in range(LANES)])
            lower = ir.Constant(WORDS, [LANES + place if place & size else place + size for place in range(LANES)])
            vectors = [
                builder.shuffle_vector(
                    vectors[number & ~size], vectors[number | size], lower if number & size else upper
                )
                for number in range(LANES)
            ]
        for number, vector in enumerate(vectors):
            emit_store(row(args[2], args[3], number), vector)

    return types.void(FLOATS, types.int64, FLOATS, types.int64), emit


@kernel
def _transpose(counter: Array, sources: Array, targets: Array, rows: int, columns: int, band: int) -> None:
    """A job is a band across the matrix's longer side."""
    bands = -(-max(rows, columns) // band)
    for job in take_jobs(counter):
        source = pointer(sources) + job // bands * rows * columns
        target = pointer(targets) + job // bands * rows * columns
        start = job % bands * band
        top, bottom = (start, min(start + band, rows)) if rows > columns else (0, rows)
        left, right = (0, columns) if rows > columns else (start, min(start + band, columns))
        for i in range(top, bottom, LANES):
            for j in range(left, right, LANES):
                if i + LANES <= bottom and j + LANES <= right:
                    _transpose_square(source + (i * columns + j), columns, target + (j * rows + i), rows)
                else:
                    for row in range(i, min(i + LANES, bottom)):
                        for column in range(j, min(j + LANES, right)):
                            target[column * rows + row] = source[row * columns + column]
