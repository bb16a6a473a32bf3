"""The statistics of a kernel's result, taken while it is being made. That spares a stepped run reading it again.

Such a run keeps every value, so it writes each to memory that is in no cache. A large result is therefore made piece by
piece in scratch memory, and streamed from there.
"""

from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.settings import settings
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    Vec,
    bulky,
    first_lanes,
    fma,
    greater,
    greatest_lane,
    inlined,
    lane,
    lanes_to_boundary,
    load,
    load_part,
    prefetch,
    splat,
    store_part,
    stream,
    sum_of_lanes,
    where,
)
from netloupe.engine.kernels.simd.pointers import floats_at

BLOCK = 4096
"""Short enough to be read twice from the L1 cache, and for float32 sums to stay accurate."""
SMALLEST_STREAMED = 1 << 21
"""A result of fewer floats is left in the cache, for the next kernel. A larger one is from the pool, and so always
aligned alike, on which the rounding of its statistics depends."""
LARGEST_PIECE = 1 << 15
"""One that is streamed stays in the L2 cache until then."""
COUNT, ZEROS, LOW, HIGH, MEAN, SQUARES = range(6)


class Tally(NamedTuple):
    figures: Array
    """A row for each job, with the columns above. The squares are about the mean."""
    streams: bool

    @classmethod
    def of(cls, jobs: int, streams: bool = False) -> "Tally":
        return cls(np.zeros((jobs, 6)), streams)


NO_TALLY = Tally.of(0)


def wants_streaming(floats: int) -> bool:
    return floats >= SMALLEST_STREAMED and settings().tallies is not None


def tally_for(result: Array, jobs: int, streams: bool) -> Tally:
    """For the kernel that is about to make all of `result`."""
    if (tallies := settings().tallies) is None:
        return NO_TALLY
    result.setflags(write=False)  # A change would outdate the tally.
    tallies.append((result, (tally := Tally.of(jobs, streams)).figures))
    return tally


@bulky
def piece_rows(length: int) -> int:
    """So many rows of this length are delivered at a time."""
    return max(1, BLOCK // length)


def tally_by_rows(result: Array, jobs: int, length: int) -> tuple[Tally, int]:
    """And the floats of scratch memory that a piece then needs."""
    piece = piece_rows(length) * length
    tally = tally_for(result, jobs, piece <= LARGEST_PIECE and wants_streaming(result.size))
    return tally, piece * tally.streams


@inlined
def deliver(tally: Tally, job: int, piece: Pointer, count: int, target: Pointer, ahead: Pointer) -> None:
    """Measure a piece, and stream it to `target` if the tally says so. As many floats are fetched from `ahead`."""
    for at in range(0, count if len(tally.figures) else 0, BLOCK):
        to = target + at if tally.streams else floats_at(0, 0)
        _measure_block(tally.figures, job, piece + at, min(BLOCK, count - at), to, ahead + at)


@inlined
def _add(
    figures: Array, job: int, count: int, zeros: float, low: float, high: float, mean: float, squares: float
) -> None:
    before, distance = figures[job, COUNT], mean - figures[job, MEAN]
    figures[job, LOW] = min(figures[job, LOW], low) if before else low
    figures[job, HIGH] = max(figures[job, HIGH], high) if before else high
    figures[job, COUNT], part = before + count, count / (before + count)
    figures[job, ZEROS] += zeros
    figures[job, MEAN] += distance * part
    figures[job, SQUARES] += squares + distance * distance * before * part


@inlined
def total(vector: Vec) -> float:
    return float(np.float64(lane(sum_of_lanes(vector), 0)))


@inlined
def _moments_about(x: Pointer, count: int, guess: float, width: float) -> tuple[float, float]:
    """Centred and scaled, squares neither cancel, overflow nor vanish."""
    centre, scale = np.float64(np.float32(guess)), np.float64(np.float32(1 / width))
    sums = squares = splat(0)
    for at in range(0, count, LANES):
        value = where(first_lanes(count - at), (load_part(x + at, count - at) - splat(centre)) * splat(scale), splat(0))
        sums, squares = sums + value, fma(value, value, squares)
    error = total(sums) / count
    return centre + error / scale, max(total(squares) - error * error * count, 0) / scale / scale


@bulky
def _measure_block(figures: Array, job: int, x: Pointer, count: int, target: Pointer, ahead: Pointer) -> None:
    zero, one, first = splat(0), splat(1), splat(x[0])
    lows = highs = first
    zeros = sums = squares = zero
    head = min(lanes_to_boundary(target), count)
    end = head + (count - head) // (2 * LANES) * (2 * LANES)
    for at in range(head, end, 2 * LANES):
        a, b = load(x + at), load(x + (at + LANES))
        if target:
            stream(target + at, a)
            stream(target + (at + LANES), b)
        prefetch(ahead + at)
        prefetch(ahead + (at + LANES))
        lesser = where(a < b, a, b)
        lows, highs = where(lesser < lows, lesser, lows), greater(greater(a, b), highs)
        zeros += where(a == zero, one, zero) + where(b == zero, one, zero)
        sums, squares = sums + (a + b), squares + fma(a, a, b * b)
    at = 0 if head else end
    while at < count:
        lanes = head if at < head else min(LANES, count - at)
        a = load_part(x + at, lanes)
        if target:
            store_part(target + at, a, lanes)
        b = where(first_lanes(lanes), a, first)
        lows, highs = where(b < lows, b, lows), greater(b, highs)
        zeros += where(first_lanes(lanes), where(a == zero, one, zero), zero)
        sums, squares = sums + a, fma(a, a, squares)
        at = end if at < head else at + lanes
    low, high = -np.float64(lane(greatest_lane(lows * splat(-1)), 0)), np.float64(lane(greatest_lane(highs), 0))
    mean = total(sums) / count
    centred = total(squares) - mean * mean * count
    if not (1e-15 < high - low < 1e15 and mean * mean * count < 4 * centred):
        mean, centred = _moments_about(x, count, min(max(mean, low), high), high - low if high > low else 1.0)
    _add(figures, job, count, total(zeros), low, high, mean, centred)
