"""Statistics of float32 arrays at the speed of memory, so that a stepped run can afford them for every value."""

import math
from itertools import repeat

import numpy as np

from netloupe.engine.arrays import Array, is_dense
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.settings import settings
from netloupe.engine.kernels.simd import Pointer, bulky, inlined, kernel, take_jobs
from netloupe.engine.kernels.tallies import BLOCK, COUNT, HIGH, LOW, MEAN, SQUARES, ZEROS, Tally, deliver
from netloupe.engine.kernels.workers import share
from netloupe.engine.model.statistics import FEW, Statistics, statistics

JOB_BLOCKS = 8
JOB = JOB_BLOCKS * BLOCK


def quick_statistics(array: Array) -> Statistics:
    """What `statistics` gives, to rounding."""
    if not is_tallied(array):
        is_broadcast = array.size > FEW and (once := _unbroadcast(array)).size < array.size
        return quick_statistics(once).repeated(array.size // once.size) if is_broadcast else statistics(array)
    if (kept := _kept_figures(array)) is not None and (usual := summed(kept)).count == array.size:
        return usual
    figures = _measured(flat := _flat(array), blind=False)
    if (usual := summed(figures)).count == array.size:
        return usual
    # Jobs that met NaN, Inf or extreme magnitudes take the slow way.
    unusual = np.repeat(~np.isfinite(figures).all(1), JOB)[: flat.size]
    return Statistics.merged([usual, statistics(flat[unusual])])


def is_tallied(array: Array) -> bool:
    is_broadcast = 0 in array.strides and _unbroadcast(array).size < array.size
    return array.size > FEW and array.dtype == np.float32 and not is_broadcast


def figures_of(array: Array) -> Array:
    """For a recording, which may launch the measuring again. They are kept as its tally."""
    if (figures := _kept_figures(array)) is None:
        figures = _measured(_flat(array), blind=True)
        if (tallies := settings().tallies) is not None:
            tallies.append((array, figures))
    return figures


def _kept_figures(array: Array) -> Array | None:
    """Those of the kernel that made it, if that kept a tally."""
    for result, figures in settings().tallies or ():
        is_all = buffers.owner(result) is (whole := buffers.owner(array)) and whole.size == array.size == result.size
        if result is array or is_all:
            return figures
    return None


def summed(figures: Array) -> Statistics:
    """Of the jobs whose figures are finite."""
    return Statistics(*_merge.call(figures))


def summed_spans(figures: Array, spans: Array) -> list[Statistics]:
    """The same for each (first, end) of the rows."""
    counts, rest = np.empty((2, len(spans)), np.int64), np.empty((4, len(spans)))
    _merge_spans.call(figures, spans, counts, rest)
    sizes, zeros = counts.tolist()
    return [*map(Statistics, sizes, repeat(0), repeat(0), zeros, *rest.tolist())]


def _flat(array: Array) -> Array:
    return array.ravel("K") if is_dense(array) else layout.flat(array)


def _measured(flat: Array, *, blind: bool) -> Array:
    tally = Tally.of(jobs := -(-flat.size // JOB))
    share(_measure, jobs, flat, flat.size, tally, blind=blind)
    return tally.figures


def _unbroadcast(array: Array) -> Array:
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def all_finite(array: Array) -> bool:
    if array.size < 64 * BLOCK:
        return bool(np.isfinite(array).all())
    return quick_statistics(array).finite == array.size


@kernel
def _measure(seat: int, flat: Pointer, size: int, tally: Tally) -> None:
    for job in take_jobs(seat):
        piece = flat + job * JOB
        deliver(tally, job, piece, min(JOB, size - job * JOB), piece, piece + BLOCK)


@kernel
def _merge(figures: Array) -> tuple[int, int, int, int, float, float, float, float]:
    count, zeros, low, high, mean, std = _merged(figures, 0, len(figures))
    return int(count), 0, 0, int(zeros), low, high, mean, std


@kernel
def _merge_spans(figures: Array, spans: Array, counts: Array, rest: Array) -> None:
    for at in range(len(spans)):
        merged = _merged(figures, spans[at, 0], spans[at, 1])
        counts[0, at], counts[1, at], rest[0, at], rest[1, at], rest[2, at], rest[3, at] = merged


@bulky
def _merged(figures: Array, first: int, end: int) -> tuple[float, float, float, float, float, float]:
    count = zeros = total = squares = 0.0
    low, high = math.inf, -math.inf
    for job in range(first, end):
        if _is_finite(figures, job):
            low, high = min(low, figures[job, LOW]), max(high, figures[job, HIGH])
            count, zeros = count + figures[job, COUNT], zeros + figures[job, ZEROS]
            total += figures[job, COUNT] * figures[job, MEAN]
    mean = min(max(total / count, low), high)
    for job in range(first, end):
        if _is_finite(figures, job):
            squares += figures[job, SQUARES] + figures[job, COUNT] * (figures[job, MEAN] - mean) ** 2
    return count, zeros, low, high, mean, math.sqrt(squares / count)


@inlined
def _is_finite(figures: Array, job: int) -> bool:
    return math.isfinite(figures[job, LOW] + figures[job, HIGH] + figures[job, MEAN] + figures[job, SQUARES])
