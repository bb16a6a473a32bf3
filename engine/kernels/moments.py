"""Statistics of float32 arrays at the speed of memory, so that a stepped run can afford them for every value."""

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import layout
from netloupe.engine.kernels.simd import LANES, Vec, fma, inlined, kernel, lane, load, pointer, splat, take_jobs, where
from netloupe.engine.kernels.workers import share
from netloupe.engine.summary import Statistics, statistics

BLOCK = 4096
"""Short enough to be read twice from the L1 cache, and for float32 sums to stay accurate."""
JOB_BLOCKS = 32


def quick_statistics(array: Array) -> Statistics:
    """What `statistics` gives, to rounding."""
    if array.dtype != np.float32 or array.size < BLOCK:
        return statistics(array)
    flat = layout.flat(array)
    blocks = flat[: flat.size // BLOCK * BLOCK].reshape(-1, BLOCK)
    found = np.empty((5, len(blocks)))
    share(lambda counter: _measure(counter, flat, found), -(-len(blocks) // JOB_BLOCKS))
    # Blocks with NaN, Inf or extreme magnitudes take the slow way.
    usual = np.isfinite(found).all(0)
    parts = [statistics(flat[blocks.size :]), statistics(blocks[~usual])]
    if usual.any():
        low, high, zeros, means, variances = found[:, usual]
        spread = float(np.sqrt(variances.mean() + means.var()))
        counts = len(means) * BLOCK, 0, 0, int(zeros.sum())
        parts.append(Statistics(*counts, float(low.min()), float(high.max()), float(means.mean()), spread))
    return Statistics.merged(parts)


def all_finite(array: Array) -> bool:
    if array.size < 64 * BLOCK:
        return bool(np.isfinite(array).all())
    return quick_statistics(array).finite == array.size


@inlined
def _total(vector: Vec) -> float:
    total = 0.0
    for place in range(LANES):
        total += lane(vector, place)
    return total


@kernel
def _measure(counter: Array, flat: Array, found: Array) -> None:
    zero, one = splat(0), splat(1)
    for job in take_jobs(counter):
        for block in range(job * JOB_BLOCKS, min((job + 1) * JOB_BLOCKS, found.shape[1])):
            x = pointer(flat) + block * BLOCK
            lows = highs = load(x)
            zeros = sums = zero
            for at in range(0, BLOCK, 2 * LANES):
                a, b = load(x + at), load(x + (at + LANES))
                lesser, greater = where(a < b, a, b), where(a > b, a, b)
                lows, highs = where(lesser < lows, lesser, lows), where(greater > highs, greater, highs)
                zeros += where(a == zero, one, zero) + where(b == zero, one, zero)
                sums += a + b
            low, high = lane(lows, 0), lane(highs, 0)
            for place in range(LANES):
                low, high = min(low, lane(lows, place)), max(high, lane(highs, place))
            # The second pass is centred and scaled: squares neither cancel, overflow nor vanish.
            guess = np.float32(min(max(_total(sums) / BLOCK, low), high))
            scale = np.float32(1 / (high - low) if high > low else 1)
            centre, factor = splat(guess), splat(scale)
            errors = first = second = zero
            for at in range(0, BLOCK, 2 * LANES):
                a, b = (load(x + at) - centre) * factor, (load(x + (at + LANES)) - centre) * factor
                errors, first, second = errors + (a + b), fma(a, a, first), fma(b, b, second)
            error = _total(errors) / BLOCK
            found[0, block], found[1, block], found[2, block] = low, high, _total(zeros)
            found[3, block] = guess + error / scale
            found[4, block] = max(_total(first + second) / BLOCK - error * error, 0) / scale / scale
