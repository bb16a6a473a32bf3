"""The weight gradient, directly: the tile's rows are (tap, input channel) pairs, and it sums over a block's voxels."""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.conv.geometry import ConvGeometry, forward_axes
from netloupe.engine.kernels.conv.partial_sums import Partition, partition, store_sums, total
from netloupe.engine.kernels.conv.slabs import Slab, best_block, block_origins, clear_run, copy_run, fill_slab, slab_for
from netloupe.engine.kernels.conv.volumes import Volume, offset
from netloupe.engine.kernels.simd import Pointer, kernel, pointer, scratch, scratch_indices, take_jobs
from netloupe.engine.kernels.tile import LANEWISE, Tile, multiply, tile_for
from netloupe.engine.kernels.workers import share

BLOCK_CELLS = 192
SLAB_FLOATS = 1 << 16
SUM_FLOATS = 1 << 16
"""A job's sums should stay in the L2 cache."""


class _DirectGradientPlan(NamedTuple):
    tile: Tile
    slab: Slab
    origins: Array
    rows: Array
    parts: Partition


def weight_gradient(g: ConvGeometry, x: Array, upstream: Array) -> Array:
    plan = _plan(g)
    source, arriving, sums = Volume.of(x), Volume.of(upstream), plan.parts.buffer()
    cells, width = math.prod(plan.slab.block), plan.parts.most_panels * plan.tile.width
    rooms = plan.slab.size, cells * width, len(plan.rows) * width, 2 * cells
    share(_accumulate, len(plan.parts.jobs), plan, source, arriving, sums, scratch=rooms)
    gradient = total(sums)
    if g.is_depthwise:
        return gradient.transpose(0, 3, 2, 1).reshape(-1, 1, *g.kernel)[: g.outputs]
    return gradient[..., : g.group_outputs].transpose(0, 3, 2, 1).reshape(g.outputs, g.group_inputs, *g.kernel)


@lru_cache(maxsize=1024)
def _plan(g: ConvGeometry) -> _DirectGradientPlan:
    axes, tile, groups = forward_axes(g), tile_for(g.group_outputs), g.groups
    inputs, outputs = g.group_inputs, g.group_outputs
    chunk = -(-inputs // -(-inputs // max(48, 192 // g.taps)))
    # The tile walks from voxel to voxel: an odd number of cache lines between them spreads it over all the sets.
    pitch = chunk + 16 * (chunk % 32 == 0)
    if g.is_depthwise:
        tile, groups, inputs, chunk = LANEWISE, LANEWISE.panels(g.groups), 1, 1
        outputs = pitch = tile.width
    block = best_block(axes, BLOCK_CELLS * (4 if tile.lanewise else 1), SLAB_FLOATS // pitch + 1, 1)
    slab, places = slab_for(axes, block, pitch)
    taps = [sum(each) for each in itertools.product(*(place.values() for place in places))]
    rows = np.zeros(tile.padded_rows(g.taps * chunk), np.int64)
    rows[: g.taps * chunk] = np.add.outer(taps, np.arange(chunk)).ravel()
    origins = block_origins(g.batch, axes, block)
    most_panels = max(1, SUM_FLOATS // (max(len(rows), math.prod(block)) * tile.width))
    shape = groups, g.taps, inputs, outputs
    return _DirectGradientPlan(
        tile, slab, origins, rows, partition(shape, tile, chunk, most_panels, len(origins), math.prod(block))
    )


@kernel
def _accumulate(
    seat: int, sizes: tuple[int, ...], plan: _DirectGradientPlan, x: Volume, upstream: Volume, partial_sums: Pointer
) -> None:
    tile, parts, block, step = plan.tile, plan.parts, plan.slab.block, plan.slab.cell_step
    slab, packed, sums = scratch(seat, sizes, 0), scratch(seat, sizes, 1), scratch(seat, sizes, 2)
    lines = scratch_indices(seat, sizes, 3)
    panel_sums, row_count = len(plan.rows) * tile.width, parts.taps * parts.chunk
    for number in take_jobs(seat):
        job = pointer(parts.jobs) + 7 * number
        group, first_input = job[3], job[4]
        channel = group * (tile.width if tile.lanewise else parts.inputs) + first_input
        channels = (
            min(tile.width, x.channels - channel) if tile.lanewise else min(parts.chunk, parts.inputs - first_input)
        )
        for block_number in range(job[1], job[2]):
            origin = pointer(plan.origins) + 4 * block_number
            fill_slab(plan.slab, slab, x, origin, channel, channels)
            depth = min(block[0], upstream.size[0] - origin[1])
            height = min(block[1], upstream.size[1] - origin[2])
            width = min(block[2], upstream.size[2] - origin[3])
            # The gradient is read once, in order, and dealt out to the panels.
            first, panel_size = group * parts.outputs + job[5] * tile.width, depth * height * width * tile.width
            count = min((job[6] - job[5]) * tile.width, parts.outputs - job[5] * tile.width, upstream.channels - first)
            if count % tile.width:
                clear_run(packed + count // tile.width * panel_size, panel_size)
            for line in range(depth * height):
                d, h = line // height, line % height
                lines[line] = d * step[0] + h * step[1]
                at = offset(upstream, origin[0], origin[1] + d, origin[2] + h, origin[3]) + first
                for w in range(width):
                    voxel, to = (
                        upstream.data + (at + w * upstream.step[2]),
                        packed + (line * width + w) * tile.width,
                    )
                    for c in range(0, count, tile.width):
                        copy_run(to, voxel + c, min(tile.width, count - c))
                        to += panel_size
            for panel in range(job[6] - job[5]):
                rows, b, c = pointer(plan.rows), packed + panel * panel_size, sums + panel * panel_sums
                multiply(
                    tile, slab, rows, lines, b, c, row_count, depth * height, width, step[2], block_number > job[1]
                )
        for panel in range(job[5], job[6]):
            for tap in range(parts.taps):
                results = sums + ((panel - job[5]) * panel_sums + tap * parts.chunk * tile.width)
                store_sums(parts, partial_sums, job, panel, tap, results, tile.width)
