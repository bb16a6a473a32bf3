"""The weight gradient in Winograd's form: products of transformed inputs and gradients, summed over the tiles."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.partial_sums import Partition, partition, store_sums, total
from netloupe.engine.kernels.conv.patches import Schemes, Tiling, gather, plane_size, spread, tap_plane
from netloupe.engine.kernels.conv.rounding import Gauge, count_quiet_taps, has_drowned_taps
from netloupe.engine.kernels.conv.volumes import Volume
from netloupe.engine.kernels.simd import LANES, Pointer, kernel, pointer, scratch, scratch_indices, take_jobs
from netloupe.engine.kernels.tile import Tile, multiply, tile_for
from netloupe.engine.kernels.workers import share

BLOCK_ROWS = 96
CHANNELS = 64
"""A job takes at most so many inputs and outputs."""


class _WinogradGradientJob(NamedTuple):
    tile: Tile
    tiling: Tiling
    blocks: Array
    parts: Partition
    rows: int
    pitch: int
    input_plane: int
    gradient_plane: int
    sums_plane: int
    gauge: Gauge


def weight_gradient(g: ConvGeometry, schemes: Schemes, x: Array, upstream: Array) -> Array | None:
    """None if rounding has drowned some of it, or a NaN or an Inf has been smeared over the taps."""
    plan = _plan(g, schemes)
    peaks, quiet = buffers.empty(
        (2, plan.parts.stretches * plan.tiling.depth_taps, g.inputs, plan.parts.padded_outputs)
    )
    source, arriving, sums = Volume.of(x), Volume.of(upstream), plan.parts.buffer()
    stage = max(plan.tiling.stage_size // plan.tiling.points + 1, plan.parts.chunk * plan.tile.width)
    planes = plan.input_plane, plan.gradient_plane, plan.parts.most_panels * plan.sums_plane, stage
    rooms = *(plan.tiling.points * plane for plane in planes), 2 * (plan.rows + 1)
    share(_accumulate, len(plan.parts.jobs), plan, source, arriving, sums, peaks, quiet, scratch=rooms)
    if has_drowned_taps(peaks[..., : g.outputs], quiet[..., : g.outputs], len(plan.gauge.results), (x, upstream)):
        return None
    return total(sums)[0, ..., : g.outputs].transpose(2, 1, 0).reshape(g.outputs, g.inputs, *g.kernel)


@lru_cache(maxsize=1024)
def _plan(g: ConvGeometry, schemes: Schemes) -> _WinogradGradientJob:
    tiling, tile = Tiling.of(g, schemes), tile_for(g.outputs)
    blocks = tiling.blocks(g.batch, BLOCK_ROWS, 1)
    deep, wide = int(np.diff(blocks[:, :2]).max()), int(np.diff(blocks[:, 2:]).max())
    chunk = -(-g.inputs // -(-g.inputs // CHANNELS))
    pitch, rows = -(-chunk // LANES) * LANES, tile.padded_rows(tiling.depth_taps * chunk)
    voxels = deep * wide * math.prod(scheme.outputs for scheme in schemes)
    parts = partition(
        (1, g.taps, g.inputs, g.outputs), tile, chunk, max(1, CHANNELS // tile.width), len(blocks), voxels
    )
    planes = tiling.planes(deep) * wide * pitch, deep * wide * tile.width, rows * tile.width
    input_plane, gradient_plane, sums_plane = map(plane_size, planes)
    gauge = Gauge.of(schemes, sums_plane, [scheme.taps for scheme in schemes], chunk * tile.width)
    return _WinogradGradientJob(
        tile, tiling, blocks, parts, rows, pitch, input_plane, gradient_plane, sums_plane, gauge
    )


@kernel
def _accumulate(
    seat: int,
    sizes: tuple[int, ...],
    plan: _WinogradGradientJob,
    x: Volume,
    upstream: Volume,
    partial_sums: Pointer,
    peaks: Pointer,
    quiet: Pointer,
) -> None:
    tile, tiling, parts = plan.tile, plan.tiling, plan.parts
    sd, sh, sw = tiling.schemes
    inputs, gradients, all_sums = scratch(seat, sizes, 0), scratch(seat, sizes, 1), scratch(seat, sizes, 2)
    stage, rows = scratch(seat, sizes, 3), scratch_indices(seat, sizes, 4)
    only_tap = rows + plan.rows
    for row in range(plan.rows + 1):
        rows[row] = 0
    row_count, run = tiling.depth_taps * parts.chunk, parts.chunk * tile.width
    for number in take_jobs(seat):
        job = pointer(parts.jobs) + 7 * number
        for block_number in range(job[1], job[2]):
            block = pointer(plan.blocks) + 4 * block_number
            patches, channels = block[3] - block[2], min(parts.chunk, parts.inputs - job[4])
            tiles, more = (block[1] - block[0]) * patches, block_number > job[1]
            spread(tiling, False, x, block, job[4], channels, inputs, plan.pitch, plan.input_plane, stage)
            for tap in range(tiling.depth_taps):
                for channel in range(parts.chunk):
                    rows[tap * parts.chunk + channel] = tap_plane(tiling, block, tap) * patches * plan.pitch + channel
            for panel in range(job[5], job[6]):
                first = panel * tile.width
                count = min(tile.width, parts.outputs - first)
                spread(tiling, True, upstream, block, first, count, gradients, tile.width, plan.gradient_plane, stage)
                for point in range(tiling.points):
                    a, b = inputs + point * plan.input_plane, gradients + point * plan.gradient_plane
                    sums = all_sums + ((panel - job[5]) * tiling.points + point) * plan.sums_plane
                    multiply(tile, a, rows, only_tap, b, sums, row_count, 1, tiles, plan.pitch, more)
        for panel in range(job[5], job[6]):
            for depth_tap in range(tiling.depth_taps):
                sums = all_sums + ((panel - job[5]) * tiling.points * plan.sums_plane + depth_tap * run)
                gather(tiling, True, sums, plan.sums_plane, run, stage, run)
                line = (job[0] * tiling.depth_taps + depth_tap) * parts.inputs + job[4]
                for channel in range(min(parts.chunk, parts.inputs - job[4])):
                    for c in range(0, tile.width, LANES):
                        at, to = (
                            channel * tile.width + c,
                            (line + channel) * parts.padded_outputs + panel * tile.width + c,
                        )
                        count_quiet_taps(plan.gauge, sums + at, stage + at, peaks + to, quiet + to)
                for i in range(sd.taps):
                    for j in range(sh.taps):
                        for k in range(sw.taps):
                            tap = ((i + depth_tap) * sh.taps + j) * sw.taps + k
                            found = stage + ((i * sh.points + j) * sw.points + k) * run
                            store_sums(parts, partial_sums, job, panel, tap, found, tile.width)
