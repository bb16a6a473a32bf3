"""A walk through several arrays of one shape together, in blocks of rows that lie well in the caches."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.simd import LANES, Pointer, bulky, inlined, load, load_part, splat, store, store_part
from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic
from netloupe.engine.kernels.simd.pointers import CACHE_LINE, FLOATS, Address
from netloupe.engine.kernels.simd.vectors import WORDS, emit_load, emit_store


class Walk(NamedTuple):
    shape: Array
    """With the axes merged where all the arrays allow. A block is `rows` × `length` of the last two."""
    steps: Array
    """[array, axis], in floats."""
    rows: int
    length: int
    blocks: int

    @classmethod
    def of(cls, shape: Sequence[int], steps: Sequence[Sequence[int]], floats: int, unit: int = 1) -> "Walk":
        """In the order in which the last array lies, in blocks of up to `floats`, if possible a multiple of `unit`."""
        axes: list[tuple[int, Sequence[int]]] = []
        for size, along in sorted(
            zip(shape, zip(*steps, strict=True), strict=True), key=lambda axis: -abs(axis[1][-1])
        ):
            if axes and all(outer == inner * size for outer, inner in zip(axes[-1][1], along, strict=True)):
                axes[-1] = axes[-1][0] * size, along
            elif size > 1:
                axes.append((size, along))
        axes = [(1, [0] * len(steps))] * (2 - len(axes)) + axes
        length = min(axes[-1][0], floats)
        # An array that lies crosswise is read along the rows, in squares.
        crosswise = [
            place
            for place, (_, along) in enumerate(axes[:-1])
            if (1, True) in zip(along, _is_far(axes[-1][1]), strict=True)
        ]
        if crosswise:
            axes.insert(len(axes) - 2, axes.pop(crosswise[0]))
            length = min(length, max(floats // axes[-2][0], math.isqrt(floats)) // CACHE_LINE * CACHE_LINE)
        if axes[-2][0] * length < 4 * CACHE_LINE:  # Finding so small a block would take longer than working on it.
            axes.insert(
                len(axes) - 2, axes.pop(max(range(len(axes) - 1), key=lambda place: (min(axes[place][0], 16), place)))
            )
        rows, whole = floats // length, math.lcm(unit // math.gcd(length, unit), CACHE_LINE if crosswise else 1)
        rows = min(axes[-2][0], rows - rows % whole or rows)
        sizes = [size for size, _ in axes]
        blocks = math.prod(sizes[:-2]) * -(-sizes[-2] // rows) * -(-sizes[-1] // length)
        return cls(
            np.array(sizes, np.int64), np.array([along for _, along in axes], np.int64).T.copy(), rows, length, blocks
        )


def _is_far(steps: Sequence[int]) -> list[bool]:
    return [abs(step) > 1 for step in steps]


def steps_of(shape: Sequence[int], own_shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """Of a float32 array that is broadcast to `shape`."""
    own = (stride // 4 if size > 1 else 0 for size, stride in zip(own_shape, strides, strict=True))
    return (*[0] * (len(shape) - len(own_shape)), *own)


@inlined
def locate(walk: Walk, block: int, offsets: Pointer) -> tuple[int, int]:
    """Set where the block starts in each array, and return its rows and their length."""
    last = len(walk.shape) - 1
    block, piece = divmod(block, -(-walk.shape[last] // walk.length))
    block, band = divmod(block, -(-walk.shape[last - 1] // walk.rows))
    for array in range(len(walk.steps)):
        offsets[array] = piece * walk.length * walk.steps[array, last] + band * walk.rows * walk.steps[array, last - 1]
    for axis in range(last - 2, -1, -1):
        block, place = divmod(block, walk.shape[axis])
        for array in range(len(walk.steps)):
            offsets[array] += place * walk.steps[array, axis]
    return min(walk.rows, walk.shape[last - 1] - band * walk.rows), min(
        walk.length, walk.shape[last] - piece * walk.length
    )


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


@bulky
def copy_block(target: Pointer, pitch: int, source: Pointer, row_step: int, step: int, rows: int, length: int) -> None:
    """Into rows that are `pitch` apart, from a source with any steps."""
    whole = length - length % LANES
    if step == 1 or step == 0:
        for _ in range(rows):
            at = 0
            while at < whole:
                store(target + at, load(source + at) if step else splat(source[0]))
                at += LANES
            if whole < length:
                store_part(target + at, load_part(source + at, length - at) if step else splat(source[0]), length - at)
            target, source = target + pitch, source + row_step
    elif row_step == 1 and min(rows, length) >= LANES:
        # Whole cache lines are finished on both sides, from few streams at a time. The last squares overlap.
        for band in range(0, length, CACHE_LINE):
            for top in range(0, rows, CACHE_LINE):
                for left in range(band, min(band + CACHE_LINE, length), LANES):
                    j = min(left, length - LANES)
                    for down in range(top, min(top + CACHE_LINE, rows), LANES):
                        i = min(down, rows - LANES)
                        _transpose_square(source + (j * step + i), step, target + (i * pitch + j), pitch)
    elif length < min(rows, LANES):
        for j in range(length):
            _copy_singly(target + j, pitch, source + j * step, row_step, rows)
    else:
        for i in range(rows):
            _copy_singly(target + i * pitch, 1, source + i * row_step, step, length)


@inlined
def _copy_singly(target: Pointer, target_step: int, source: Pointer, step: int, count: int) -> None:
    for at in range(count):
        target[at * target_step] = source[at * step]
