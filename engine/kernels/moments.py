"""Statistics of float32 arrays at the speed of memory, so that a stepped run can afford them for every value."""

import math

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    Vec,
    fma,
    inlined,
    kernel,
    lane,
    load,
    prefetch,
    splat,
    take_jobs,
    where,
)
from netloupe.engine.kernels.workers import share
from netloupe.engine.model.statistics import Statistics, statistics

BLOCK = 4096
"""Short enough to be read twice from the L1 cache, and for float32 sums to stay accurate."""
JOB_BLOCKS = 8
PAIR = 2 * LANES


def quick_statistics(array: Array) -> Statistics:
    """What `statistics` gives, to rounding."""
    if array.size < PAIR:
        return statistics(array)
    if 0 in array.strides and (once := _unbroadcast(array)).size < array.size:
        return quick_statistics(once).repeated(array.size // once.size)
    if array.dtype != np.float32:
        return statistics(array)
    flat = array.ravel("K") if buffers.owner(array).nbytes == array.nbytes else layout.flat(array)
    paired = flat[: flat.size // PAIR * PAIR]
    found = np.empty((-(-paired.size // BLOCK), 6))
    share(_measure, -(-len(found) // JOB_BLOCKS), paired, paired.size, found)
    count, zeros, *figures = _merge.call(found)
    usual = Statistics(int(count), 0, 0, int(zeros), *figures)
    if count == flat.size:
        return usual
    # The last few elements, and blocks with NaN, Inf or extreme magnitudes, take the slow way.
    unusual = np.repeat(~np.isfinite(found).all(1), BLOCK)[: paired.size] if count < paired.size else slice(0)
    return Statistics.merged([usual, statistics(paired[unusual]), statistics(flat[paired.size :])])


def _unbroadcast(array: Array) -> Array:
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def all_finite(array: Array) -> bool:
    if array.size < 64 * BLOCK:
        return bool(np.isfinite(array).all())
    return quick_statistics(array).finite == array.size


@inlined
def total(vector: Vec) -> float:
    result = 0.0
    for place in range(LANES):
        result += lane(vector, place)
    return result


@kernel
def _measure(seat: int, flat: Pointer, size: int, found: Array) -> None:
    """A row of `found` is a block's count, zeros, minimum, maximum, mean and variance."""
    zero, one = splat(0), splat(1)
    for job in take_jobs(seat):
        for block in range(job * JOB_BLOCKS, min((job + 1) * JOB_BLOCKS, len(found))):
            x, count = flat + block * BLOCK, min(BLOCK, size - block * BLOCK)
            lows = highs = load(x)
            zeros = sums = zero
            for at in range(0, count, PAIR):
                a, b = load(x + at), load(x + (at + LANES))
                lesser, greater = where(a < b, a, b), where(a > b, a, b)
                lows, highs = where(lesser < lows, lesser, lows), where(greater > highs, greater, highs)
                zeros += where(a == zero, one, zero) + where(b == zero, one, zero)
                sums += a + b
            low, high = lane(lows, 0), lane(highs, 0)
            for place in range(LANES):
                low, high = min(low, lane(lows, place)), max(high, lane(highs, place))
            # The second pass is centred and scaled: squares neither cancel, overflow nor vanish.
            guess = np.float32(min(max(total(sums) / count, low), high))
            scale = np.float32(1 / (high - low) if high > low else 1)
            centre, factor = splat(guess), splat(scale)
            errors = first = second = zero
            for at in range(0, count, PAIR):
                prefetch(x + (BLOCK + at))  # Or else memory would be idle during this pass.
                prefetch(x + (BLOCK + LANES + at))
                a, b = (load(x + at) - centre) * factor, (load(x + (at + LANES)) - centre) * factor
                errors, first, second = errors + (a + b), fma(a, a, first), fma(b, b, second)
            error = total(errors) / count
            found[block, 0], found[block, 1], found[block, 2], found[block, 3] = count, total(zeros), low, high
            found[block, 4] = guess + error / scale
            found[block, 5] = max(total(first + second) / count - error * error, 0) / scale / scale


@kernel
def _merge(found: Array) -> tuple[float, float, float, float, float, float]:
    """The same figures, with the deviation for the variance, of all the blocks whose own are finite."""
    count = zeros = mean = squares = 0.0
    low, high = math.inf, -math.inf
    for block in range(len(found)):
        size, own_mean, variance = found[block, 0], found[block, 4], found[block, 5]
        if math.isfinite(found[block, 2] + found[block, 3] + own_mean + variance):
            low, high = min(low, found[block, 2]), max(high, found[block, 3])
            squares += size * variance + (own_mean - mean) ** 2 * count * size / (count + size)
            count, zeros = count + size, zeros + found[block, 1]
            mean += (own_mean - mean) * size / count
    return count, zeros, low, high, mean, math.sqrt(squares / count)
