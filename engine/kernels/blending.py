"""Summing the outputs of overlapping windows, and turning the sums into labels. Classes lie last, as in memory."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.layout import JOB_ELEMENTS
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    any_lane,
    first_lanes,
    fma,
    greatest_lane,
    kernel,
    lane,
    load,
    load_part,
    scratch,
    splat,
    store,
    store_part,
    take_jobs,
    where,
)
from netloupe.engine.kernels.workers import share

Three = tuple[int, ...]


class Pairs(NamedTuple):
    """Along an axis, the two cells that each result reads, and their weights: int64 and float64, results × 2."""

    cells: Array
    weights: Array


class _Walk(NamedTuple):
    """Through a box of a dense volume, in voxels."""

    first: int
    plane: int
    row: int
    column: int

    @classmethod
    def of(cls, shape: Three, corner: Three, flipped: Collection[int] = ()) -> "_Walk":
        first, steps = 0, [shape[1] * shape[2], shape[2], 1]
        for axis in range(3):
            first += steps[axis] * (shape[axis] - 1 - corner[axis] if axis in flipped else corner[axis])
        return cls(first, *(-step if axis in flipped else step for axis, step in enumerate(steps)))


def accumulate(
    sums: Array,
    totals: Array,
    to: Three,
    output: Array,
    weights: Array,
    at: Three,
    box: Three,
    flipped: Collection[int],
) -> None:
    """Add a box of `output * weights` to `sums`, and of `weights` to `totals`. All are dense.

    The box starts `at` a voxel of the window and goes `to` one of the sums. `output` is mirrored on the `flipped` axes.
    """
    classes, rows = sums.shape[3], max(1, JOB_ELEMENTS // (box[2] * sums.shape[3]))
    walks = _Walk.of(totals.shape, to), _Walk.of(weights.shape, at, flipped), _Walk.of(weights.shape, at)
    share(_accumulate, -(-box[0] * box[1] // rows), sums, totals, output, weights, *walks, box, classes, rows)


def divide(sums: Array, totals: Array) -> bool:
    """In place. Whether all the quotients are finite."""
    classes, faults = sums.shape[3], np.zeros(1, np.float32)
    voxels = max(1, JOB_ELEMENTS // classes)
    share(_divide, -(-totals.size // voxels), sums, totals, totals.size, classes, voxels, faults)
    return not faults[0]


def labelled(scores: Array, pairs: Sequence[Pairs], labels: Sequence[int], threshold: float | None) -> Array:
    """Interpolate dense scores, and give each voxel the label of its first greatest, or its last above `threshold`.

    The interpolated scores are never stored.
    """
    result = np.empty([len(each.cells) for each in pairs], np.uint16)
    classes = scores.shape[3]
    width = -(-classes // LANES) * LANES
    table, numbers = np.array([0, *labels], np.uint16), np.arange(1, width + 1, dtype=np.float32)
    rule = threshold is None, float(threshold or 0)
    arguments = scores, scores.shape, *pairs, numbers, table, *rule, result.reshape(-1)
    share(_label, result.shape[0] * result.shape[1], *arguments, scratch=(scores.shape[2] * classes + LANES,))
    return result


@kernel
def _accumulate(
    seat: int,
    sums: Pointer,
    totals: Pointer,
    output: Pointer,
    weights: Pointer,
    target: _Walk,
    source: _Walk,
    window: _Walk,
    box: Three,
    classes: int,
    rows: int,
) -> None:
    for job in take_jobs(seat):
        for number in range(job * rows, min((job + 1) * rows, box[0] * box[1])):
            plane, row = number // box[1], number % box[1]
            to = target.first + plane * target.plane + row * target.row
            start = source.first + plane * source.plane + row * source.row
            line = weights + (window.first + plane * window.plane + row * window.row)
            for column in range(box[2]):
                totals[to + column] += line[column]
                weight, y = splat(line[column]), sums + (to + column) * classes
                x = output + (start + column * source.column) * classes
                for at in range(0, classes, LANES):
                    left = classes - at
                    store_part(y + at, fma(load_part(x + at, left), weight, load_part(y + at, left)), left)


@kernel
def _divide(seat: int, sums: Pointer, totals: Pointer, count: int, classes: int, voxels: int, faults: Pointer) -> None:
    for job in take_jobs(seat):
        zeros = splat(0.0)
        for voxel in range(job * voxels, min((job + 1) * voxels, count)):
            y, total = sums + voxel * classes, splat(totals[voxel])
            for at in range(0, classes, LANES):
                quotient = load_part(y + at, classes - at) / total
                store_part(y + at, quotient, classes - at)
                zeros = fma(quotient, splat(0.0), zeros)  # Only NaN and infinity leave a trace.
        if any_lane(zeros != zeros):
            faults[0] = 1.0


@kernel
def _label(
    seat: int,
    room: tuple[int],
    scores: Pointer,
    shape: tuple[int, int, int, int],
    planes: Pairs,
    rows: Pairs,
    columns: Pairs,
    numbers: Pointer,
    table: Array,
    greatest_wins: bool,
    threshold: float,
    result: Array,
) -> None:
    line, classes, length = scratch(seat, room, 0), shape[3], shape[2] * shape[3]
    height, width, lowest = len(rows.cells), len(columns.cells), splat(-np.inf)
    for job in take_jobs(seat):
        plane, row = job // height, job % height
        for at in range(0, length, LANES):
            mixed = splat(0.0)
            for i in range(2):
                for j in range(2):
                    x = scores + ((planes.cells[plane, i] * shape[1] + rows.cells[row, j]) * length + at)
                    mixed = fma(
                        load_part(x, length - at), splat(planes.weights[plane, i] * rows.weights[row, j]), mixed
                    )
            store(line + at, mixed)
        for column in range(width):
            left, right = line + columns.cells[column, 0] * classes, line + columns.cells[column, 1] * classes
            near, far = splat(columns.weights[column, 0]), splat(columns.weights[column, 1])
            best, number = lowest if greatest_wins else splat(threshold), splat(0.0)
            for at in range(0, classes, LANES):
                score = where(first_lanes(classes - at), fma(load(left + at), near, load(right + at) * far), lowest)
                number = where(score > best, load(numbers + at), number)
                if greatest_wins:
                    best = where(score > best, score, best)
            if greatest_wins:
                negated = where(best == greatest_lane(best), splat(0.0) - number, lowest)
                result[job * width + column] = table[int(-lane(greatest_lane(negated), 0))]
            else:
                result[job * width + column] = table[int(lane(greatest_lane(number), 0))]
