"""A slab is the input that one block of outputs reads, copied into the cache with its padding filled in."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.conv.geometry import Axis
from netloupe.engine.kernels.conv.volumes import Triple, Volume, offset
from netloupe.engine.kernels.simd import LANES, Pointer, inlined, load_part, pointer, routine, splat, store

SLACK = 2 * LANES
"""Whole vectors are stored and loaded, so a slab needs this much room after its end."""


class Slab(NamedTuple):
    block: Triple
    stride: Triple
    reach: tuple[Array, Array, Array]
    """For each position along each axis, the input coordinate that it holds, relative to the block."""
    pitch: int
    """From one voxel to the next."""
    cell_step: Triple
    """From what one output reads to what its neighbour reads."""
    size: int
    solid_lines: bool


def _reach(axis: Axis, cells: int) -> tuple[list[int], int]:
    """All that lies between the first and last tap or, where taps skip most of that, a window for each tap."""
    shifts = axis.shifts
    if _span(axis, cells) <= cells * len(shifts):
        return list(range(shifts[0], shifts[0] + _span(axis, cells))), axis.stride
    return [shift + cell * axis.stride for shift in shifts for cell in range(cells)], 1


def _span(axis: Axis, cells: int) -> int:
    return (cells - 1) * axis.stride + axis.shifts[-1] - axis.shifts[0] + 1


def slab_for(axes: Sequence[Axis], block: Triple, pitch: int) -> tuple[Slab, list[dict[int, int]]]:
    """The slab, and along each axis where in it each tap's shift lies."""
    reaches, steps = zip(*map(_reach, axes, block), strict=True)
    units = (len(reaches[1]) * len(reaches[2]) * pitch, len(reaches[2]) * pitch, pitch)
    places = []
    for axis, cells, reach, unit in zip(axes, block, reaches, units, strict=True):
        solid = len(reach) == _span(axis, cells)
        places.append({s: (s - reach[0] if solid else n * cells) * unit for n, s in enumerate(axis.shifts)})
    d, h, w = (np.array(reach, np.int64) for reach in reaches)
    cell_step = (steps[0] * units[0], steps[1] * units[1], steps[2] * units[2])
    stride = (axes[0].stride, axes[1].stride, axes[2].stride)
    solid_lines = len(w) == _span(axes[2], block[2])
    return Slab(block, stride, (d, h, w), pitch, cell_step, len(d) * units[0] + SLACK, solid_lines), places


def best_block(axes: Sequence[Axis], most_cells: int, most_voxels: int, tile_rows: int) -> Triple:
    """The block that wastes least on halo, on part-filled tiles and on short lines, within the two limits."""

    def sizes(axis: Axis) -> Array:
        return np.unique(-(-axis.cells // np.arange(-(-axis.cells // most_cells), axis.cells + 1)))

    d, h, w = blocks = np.ix_(*map(sizes, axes))
    extents = [
        np.minimum((b - 1) * axis.stride + axis.shifts[-1] - axis.shifts[0] + 1, b * len(axis.shifts))
        for axis, b in zip(axes, blocks, strict=True)
    ]
    count = math.prod(-(-axis.cells // b) for axis, b in zip(axes, blocks, strict=True))
    cells, voxels = d * h * w, extents[0] * extents[1] * extents[2]
    work = -(-cells // tile_rows) * tile_rows + 0.04 * voxels + 0.3 * extents[0] * extents[1] + 8
    excess = np.maximum(np.maximum(cells / most_cells, voxels / most_voxels), 1)
    best = np.unravel_index(np.argmin(count * work * excess**4), cells.shape)
    return int(d.flat[best[0]]), int(h.flat[best[1]]), int(w.flat[best[2]])


def block_origins(batch: int, axes: Sequence[Axis], block: Triple) -> Array:
    """A row (sample, d, h, w) for each block."""
    starts = [range(0, axis.cells, cells) for axis, cells in zip(axes, block, strict=True)]
    return np.array(list(itertools.product(range(batch), *starts)), np.int64)


@inlined
def copy_run(target: Pointer, source: Pointer, count: int) -> None:
    for at in range(0, count, LANES):
        store(target + at, load_part(source + at, count - at))


@inlined
def clear_run(target: Pointer, count: int) -> None:
    for at in range(0, count, LANES):
        store(target + at, splat(0))


@routine
def fill_slab(slab: Slab, target: Pointer, x: Volume, origin: Pointer, channel: int, channels: int) -> None:
    """Everything is written in rising order, so what a whole vector spills over is put right by the next."""
    columns, pitch = pointer(slab.reach[2]), slab.pitch
    width, left = len(slab.reach[2]), origin[3] * slab.stride[2]
    for depth in slab.reach[0]:
        d = origin[1] * slab.stride[0] + depth
        for height in slab.reach[1]:
            h = origin[2] * slab.stride[1] + height
            line = x.data + (offset(x, origin[0], d, h, left) + channel)
            if not (0 <= d < x.size[0] and 0 <= h < x.size[1]):
                clear_run(target, width * pitch)
            elif slab.solid_lines and x.step[2] == pitch == channels:
                first = min(max(-left - columns[0], 0), width)
                end = min(max(x.size[2] - left - columns[0], first), width)
                clear_run(target, first * pitch)
                copy_run(target + first * pitch, line + (columns[0] + first) * pitch, (end - first) * pitch)
                clear_run(target + end * pitch, (width - end) * pitch)
            else:
                for place in range(width):
                    if 0 <= left + columns[place] < x.size[2]:
                        copy_run(target + place * pitch, line + columns[place] * x.step[2], channels)
                    else:
                        clear_run(target + place * pitch, channels)
            target += width * pitch
