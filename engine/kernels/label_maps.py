"""Label maps and masks of three axes: resampling them, their connected components, and distances between voxels."""

from collections.abc import Sequence

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.blending import Pairs
from netloupe.engine.kernels.simd import kernel, routine, take_jobs
from netloupe.engine.kernels.workers import share

LEAF, QUERIES = 16, 1024
"""The points in a leaf of the tree, and the queries in a job."""


def resampled(labels: Array, pairs: Sequence[Pairs]) -> Array:
    """Each voxel gets the label that weighs most among those it reads. In a tie, that of the nearest comes first."""
    result = np.empty([len(each.cells) for each in pairs], np.uint16)
    share(_vote, result.shape[0] * result.shape[1], np.ascontiguousarray(labels, np.uint16), *pairs, result)
    return result


def filled(mask: Array) -> Array:
    """With its holes: whatever no path across faces joins to the outside."""
    outside = np.pad(~mask, 1, constant_values=True)
    voxels, (first, _, _) = _components(outside)
    result = np.ones(outside.shape, bool)
    result.reshape(-1)[voxels[:first]] = False
    return result[1:-1, 1:-1, 1:-1]


def largest_component(mask: Array) -> Array:
    """Its voxels, as rows of indices. Voxels are joined across their faces."""
    padded = np.pad(mask, 1)
    voxels, (_, start, end) = _components(padded)
    return np.stack(np.unravel_index(voxels[start:end], padded.shape), 1) - 1


def _components(padded: Array) -> tuple[Array, Array]:
    """The flat indices of its voxels, a component after another; the first one's end, and the largest one's span."""
    voxels, marks = np.empty(np.count_nonzero(padded), np.uint32), np.zeros(3, np.int64)
    steps = padded.shape[1] * padded.shape[2], padded.shape[2], 1
    share(_flood, 1, padded.astype(np.uint8, order="C").reshape(-1), steps, voxels, marks)
    return voxels, marks


def nearest_distances(queries: Array, voxels: Array, spacing: Sequence[float]) -> Array:
    """From each row of indices in `queries` to the nearest of `voxels`, through a binary tree of bounding boxes."""
    codes = np.zeros(len(voxels), np.int64)
    for axis in range(3):  # In Morton's order, neighbours in the list are neighbours in space.
        indices = np.arange(voxels[:, axis].max() + 1)
        codes |= sum(((indices >> bit) & 1) << (3 * bit + axis) for bit in range(21))[voxels[:, axis]]  # type: ignore[index]
    points, scale = voxels[np.argsort(codes)], np.array(spacing, np.float64)
    points = np.ascontiguousarray(points * scale)
    starts = np.arange(0, len(points), LEAF)
    leaves = 1 << (len(starts) - 1).bit_length()
    # Node n has the children 2n and 2n + 1. One without points is infinitely far away.
    low, high = np.full((2 * leaves, 3), np.inf), np.full((2 * leaves, 3), -np.inf)
    for bound, extreme in ((low, np.minimum), (high, np.maximum)):
        bound[leaves : leaves + len(starts)] = extreme.reduceat(points, starts)
        for level in (leaves >> shift for shift in range(1, leaves.bit_length())):
            bound[level : 2 * level] = extreme(bound[2 * level : 4 * level : 2], bound[2 * level + 1 : 4 * level : 2])
    result = np.empty(len(queries))
    share(_nearest, -(-len(queries) // QUERIES), np.ascontiguousarray(queries * scale), points, low, high, result)
    return result


@routine
def _weight_of(label: int, labels: Array, planes: Pairs, rows: Pairs, columns: Pairs, a: int, b: int, c: int) -> float:
    total = 0.0
    for corner in range(8):
        i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
        if labels[planes.cells[a, i], rows.cells[b, j], columns.cells[c, k]] == label:
            total += planes.weights[a, i] * rows.weights[b, j] * columns.weights[c, k]
    return total


@routine
def _nearer(pairs: Pairs, at: int) -> int:
    return pairs.cells[at, 1 if pairs.weights[at, 1] >= pairs.weights[at, 0] else 0]  # type: ignore[no-any-return]


@kernel
def _vote(seat: int, labels: Array, planes: Pairs, rows: Pairs, columns: Pairs, result: Array) -> None:
    for job in take_jobs(seat):
        a, b = job // result.shape[1], job % result.shape[1]
        for c in range(result.shape[2]):
            best = nearest = labels[_nearer(planes, a), _nearer(rows, b), _nearer(columns, c)]
            most = _weight_of(best, labels, planes, rows, columns, a, b, c)
            for corner in range(8 if most <= 0.5 else 0):
                label = labels[
                    planes.cells[a, corner >> 2], rows.cells[b, corner >> 1 & 1], columns.cells[c, corner & 1]
                ]
                weight = _weight_of(label, labels, planes, rows, columns, a, b, c)
                if weight > most or (weight == most and best != nearest and label < best):
                    best, most = label, weight
            result[a, b, c] = best


@kernel
def _flood(seat: int, unseen: Array, steps: tuple[int, int, int], voxels: Array, marks: Array) -> None:
    for _ in take_jobs(seat):
        end = 0
        for seed in range(len(unseen)):
            if not unseen[seed]:
                continue
            start = done = end
            unseen[seed], voxels[end], end = 0, seed, end + 1
            while done < end:
                for side in range(6):
                    voxel = np.int64(voxels[done]) + steps[side >> 1] * (1 - 2 * (side & 1))
                    if 0 <= voxel < len(unseen) and unseen[voxel]:
                        unseen[voxel], voxels[end], end = 0, voxel, end + 1
                done += 1
            if start == 0:
                marks[0] = end
            if end - start > marks[2] - marks[1]:
                marks[1], marks[2] = start, end


@routine
def _squared_gap(queries: Array, query: int, low: Array, high: Array, box: int) -> float:
    total = 0.0
    for axis in range(3):
        total += max(low[box, axis] - queries[query, axis], queries[query, axis] - high[box, axis], 0.0) ** 2
    return total


@kernel
def _nearest(seat: int, queries: Array, points: Array, low: Array, high: Array, result: Array) -> None:
    leaves = len(low) // 2
    for job in take_jobs(seat):
        nearest = 0
        for query in range(job * QUERIES, min((job + 1) * QUERIES, len(queries))):
            # The last query was a neighbour, so its answer rules out most of the tree.
            least, node = _squared_gap(queries, query, points, points, nearest), 1
            while node:
                if _squared_gap(queries, query, low, high, node) < least:
                    if node < leaves:
                        node *= 2
                        continue
                    for point in range((node - leaves) * LEAF, min((node - leaves + 1) * LEAF, len(points))):
                        gap = _squared_gap(queries, query, points, points, point)
                        if gap < least:
                            least, nearest = gap, point
                while node & 1:
                    node >>= 1
                node += 1 if node else 0
            result[query] = np.sqrt(least)
