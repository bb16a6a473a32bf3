"""The errors between two float32 arrays at the speed of memory, which a comparison can afford for every value."""

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.moments import JOB_BLOCKS
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    Vec,
    fma,
    greater,
    inlined,
    kernel,
    lane,
    load,
    splat,
    take_jobs,
    where,
)
from netloupe.engine.kernels.tallies import BLOCK, total
from netloupe.engine.kernels.workers import share


def block_errors(x: Array, y: Array, scale: float) -> Array:
    """A row for each whole block of two vectors.

    It holds the largest magnitude; the largest error; the largest error relative to its own elements, or to `scale` if
    that is more; the number of unequal elements; and the sums of the squares of x, of y and of the errors.
    """
    found = np.empty((len(x) // BLOCK, 7))
    share(_measure, -(-len(found) // JOB_BLOCKS), np.ascontiguousarray(x), np.ascontiguousarray(y), float(scale), found)
    return found


@inlined
def _highest(vector: Vec) -> float:
    high = lane(vector, 0)
    for place in range(LANES):
        high = max(high, lane(vector, place))
    return float(high)


@kernel
def _measure(seat: int, first: Pointer, second: Pointer, scale: float, found: Array) -> None:
    zero, one, least = splat(0), splat(1), splat(scale)
    for job in take_jobs(seat):
        for block in range(job * JOB_BLOCKS, min((job + 1) * JOB_BLOCKS, len(found))):
            x, y = first + block * BLOCK, second + block * BLOCK
            magnitudes = errors = shares = unequal = xx = yy = ee = zero
            for at in range(0, BLOCK, LANES):
                a, b = load(x + at), load(y + at)
                size, error = greater(abs(a), abs(b)), abs(a - b)
                magnitudes, errors = greater(size, magnitudes), greater(error, errors)
                shares = greater(error / greater(size, least), shares)
                unequal += where(a == b, zero, one)
                xx, yy, ee = fma(a, a, xx), fma(b, b, yy), fma(error, error, ee)
            found[block, 0], found[block, 1], found[block, 2] = _highest(magnitudes), _highest(errors), _highest(shares)
            found[block, 3], found[block, 4] = total(unequal), total(xx)
            found[block, 5], found[block, 6] = total(yy), total(ee)
