"""Telling where Winograd's rounding has drowned a result.

A tile's results are differences of its transformed sums, so each is off by about 10⁻⁷ of the peak of those, whatever
it reads itself. That is harmless until one huge value makes the peak far larger than some of the results.
"""

from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.conv.patches import Schemes
from netloupe.engine.kernels.conv.volumes import Triple
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    Vec,
    any_lane,
    fma,
    greater,
    greatest_lane,
    inlined,
    load,
    pointer,
    routine,
    splat,
    store,
    where,
)

VOXEL_SHARE = 2.0**-8
"""A voxel is drowned if none of its channels reaches this share of the tile's peak."""
CHANNEL_SHARE = 2.0**-15
"""One result is drowned below this share of its channel's peak. That is far less, since it can be small by chance."""
TAP_SHARE = 2.0**-12
"""A tap of a weight gradient is quiet below this share of its filter's peak."""
LOUD = 32
"""Times the others, for a filter or a voxel to stand out."""
ROWS_AT_ONCE = 1 << 12


class Quirks(NamedTuple):
    """Of a layer's filters. Each calls for a closer look, which other layers are spared."""

    pruned: bool
    """Some filter has taps of zero beside others, so one channel can miss a value that the rest read."""
    lopsided: bool
    """A few taps dwarf the rest. What they give may cancel by chance in a few sums, so all are probed, and strictly."""

    @classmethod
    def of(cls, filters: Array) -> "Quirks":
        """The taps lie along the last axis."""
        pruned, largest, total, rows = False, 0.0, 0.0, filters.reshape(-1, filters.shape[-1])
        # In pieces, since a copy of the largest layer would set the peak of memory.
        for first in range(0, len(rows), ROWS_AT_ONCE):
            zeros = (magnitudes := np.abs(rows[first : first + ROWS_AT_ONCE])) == 0
            pruned |= bool(zeros.any() and (zeros.any(-1) != zeros.all(-1)).any())
            largest, total = max(largest, float(magnitudes.max())), total + float(magnitudes.sum())
        return cls(pruned, largest * VOXEL_SHARE > total / filters.size)


class Gauge(NamedTuple):
    """Where a tile's numbers lie, in floats from its first."""

    sums: Array
    probes: Array
    """The sums in which the peak is looked for. Without a stride, the two ends and one more see every input and tap."""
    results: Array
    cells: Array
    """For each of the results, a row of its (d, h, w) in the tile."""

    @classmethod
    def of(cls, schemes: Schemes, sums_plane: int, results: list[int], results_plane: int) -> "Gauge":
        points = np.arange(np.prod(sides := [each.points for each in schemes])).reshape(sides)
        seeing = (
            range(each.points) if each.stride > 1 else {0, min(1, each.points - 1), each.points - 1} for each in schemes
        )
        probes = points[np.ix_(*map(sorted, seeing))]
        cells = np.array(list(np.ndindex(*results)))
        return cls(points.ravel() * sums_plane, probes.ravel() * sums_plane, points[*cells.T] * results_plane, cells)


@inlined
def _peak(sums: Pointer, probes: Array) -> Vec:
    peak = splat(0)
    for probe in range(len(probes)):
        peak = greater(peak, abs(load(sums + pointer(probes)[probe])))
    return peak


@inlined
def mark_drowned(
    gauge: Gauge, sums: Pointer, results: Pointer, channels: int, quirks: Quirks, corner: Triple, drowned: Array
) -> None:
    """Set a tile's drowned voxels in a D×H×W array."""
    highest, places = splat(0), pointer(gauge.results)
    for c in range(0, channels, LANES):
        peak = _peak(sums + c, gauge.sums if quirks.lopsided else gauge.probes)
        highest = greater(highest, peak)
        for cell in range(len(gauge.results) if quirks.pruned else 0):
            if any_lane(abs(load(results + (places[cell] + c))) < peak * splat(CHANNEL_SHARE)):
                _mark(gauge, cell, corner, drowned)
    floor = greatest_lane(highest) * splat(4 * VOXEL_SHARE if quirks.lopsided else VOXEL_SHARE)
    for cell in range(len(gauge.results)):
        voxel = results + places[cell]
        # The first vector nearly always settles it.
        if not any_lane(abs(load(voxel)) >= floor) and _is_below(voxel, channels, floor):
            _mark(gauge, cell, corner, drowned)


@routine
def _is_below(voxel: Pointer, channels: int, floor: Vec) -> bool:
    highest = splat(0)
    for c in range(0, channels, LANES):
        highest = greater(highest, abs(load(voxel + c)))
    return not any_lane(highest >= floor)


@inlined
def _mark(gauge: Gauge, cell: int, corner: Triple, drowned: Array) -> None:
    d, h, w = corner[0] + gauge.cells[cell, 0], corner[1] + gauge.cells[cell, 1], corner[2] + gauge.cells[cell, 2]
    if d < drowned.shape[0] and h < drowned.shape[1] and w < drowned.shape[2]:
        drowned[d, h, w] = True


@inlined
def count_quiet_taps(gauge: Gauge, sums: Pointer, taps: Pointer, peaks: Pointer, counts: Pointer) -> None:
    """For one vector of filters. A tap that is not finite makes the count NaN."""
    peak, count, poison = _peak(sums, gauge.probes), splat(0), splat(0)
    for cell in range(len(gauge.results)):
        tap = load(taps + pointer(gauge.results)[cell])
        count = where(abs(tap) < peak * splat(TAP_SHARE), count + splat(1), count)
        poison = fma(tap, splat(0), poison)
    store(peaks, peak)
    store(counts, count + poison)


def has_drowned_taps(peaks: Array, counts: Array, taps: int, operands: tuple[Array, Array]) -> bool:
    """`peaks` and `counts` are [partial sum, input, output], for filters of so many taps.

    Many quiet taps are no proof: where channels are nearly dead, their true sums are zero. So the operands decide.
    """
    _, inputs, outputs = counts.shape
    sums, rows, columns = found = np.unravel_index(np.flatnonzero(counts != 0), counts.shape)
    if np.isnan(quiet := counts[found]).any():
        return True
    sample = np.sort(peaks[:, :: inputs // 16 | 1, :: outputs // 16 | 1].reshape(len(peaks), -1))
    medians = sample[:, sample.shape[1] // 2]
    loudness, usual = peaks[found], np.maximum(medians, np.sort(medians)[len(medians) // 2])[sums]
    # A huge value in a few channels makes their filters stand out. One in all of them raises what is usual.
    of_loud = quiet * (loudness / LOUD > usual)
    suspect = (
        bool((loudness / LOUD**2 > usual).any())
        or _beyond_chance(np.bincount(sums * inputs + rows, of_loud), taps * outputs)
        or _beyond_chance(np.bincount(sums * outputs + columns, of_loud), taps * inputs)
        or _beyond_chance(np.bincount(sums, quiet * (loudness >= usual)), taps * inputs * outputs // 2)
    )
    return suspect and any(map(_has_loud_voxel, operands))


def _beyond_chance(quiet: Array, taps: int) -> bool:
    return bool(quiet.max(initial=0) > 3 + taps / 64)


def _has_loud_voxel(volume: Array) -> bool:
    magnitudes = np.abs(volume).max(1)
    return bool(magnitudes.max() / LOUD > magnitudes.min())
