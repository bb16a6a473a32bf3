"""The Winograd path, for a stride and a dilation of 1 and a single group."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.conv.geometry import Geometry
from netloupe.engine.kernels.conv.panels import job_table, pack, spans
from netloupe.engine.kernels.conv.patches import STAGE_FLOATS, Schemes, Tiling, gather, patch_place, plane_size, spread
from netloupe.engine.kernels.conv.tile import Tile, multiply, tile_for
from netloupe.engine.kernels.conv.volumes import Result, Volume, write_line
from netloupe.engine.kernels.simd import LANES, kernel, lane, pointer, splat, take_jobs
from netloupe.engine.kernels.workers import settings, share

BLOCK_ROWS = 48
JOB_PRODUCTS = 1 << 29
"""A bound on a job, and so on the time that Stop takes."""


class _Plan(NamedTuple):
    tile: Tile
    tiling: Tiling
    jobs: Array
    """Rows of (first slice, end slice, first patch, end patch, first panel, end panel)."""
    rows: Array
    pitch: int
    input_plane: int
    sums_plane: int


def packed(g: Geometry, filters: Array, schemes: Schemes) -> Array:
    """[panel, point, depth tap, input, output]"""
    tiling = Tiling.of(g, schemes)
    filters = filters.reshape(1, g.outputs, g.inputs, g.taps)
    return pack(filters, tiling.tap_order(g), tile_for(g.outputs), tiling.filter_matrix()).reshape(-1)


def convolve(g: Geometry, schemes: Schemes, x: Array, weights: Array, result: Result) -> bool:
    """False if a NaN or an Inf turned up. It has then been smeared over its patch, and the result is of no use."""
    plan, source, finite = _plan(g, schemes, settings().threads), Volume.of(x), []
    tiling = plan.tiling

    def work(counter: Array) -> None:
        rooms = buffers.scratch(tiling.points * plan.input_plane, tiling.points * plan.sums_plane, tiling.stage_size)
        finite.append(_convolve(counter, plan, source, weights, result, *rooms, np.empty(tiling.depth_taps, np.int64)))

    share(work, len(plan.jobs))
    return all(finite)


@lru_cache(maxsize=1024)
def _plan(g: Geometry, schemes: Schemes, threads: int) -> _Plan:
    tiling, tile = Tiling.of(g, schemes), tile_for(g.outputs)
    blocks = tiling.blocks(g.batch, BLOCK_ROWS, tile.rows)
    deep, wide = int(np.diff(blocks[:, :2]).max()), int(np.diff(blocks[:, 2:]).max())
    rows, pitch = tile.padded_rows(deep * wide), -(-g.inputs // LANES) * LANES
    products = rows * tiling.points * tiling.depth_taps * g.inputs * g.outputs
    # With few blocks, the threads split the output channels instead, at the price of transforming the input again.
    for_balance = 1 if len(blocks) >= 6 * threads else threads // int(np.gcd(len(blocks), threads))
    jobs = job_table(blocks, spans(tile.panels(g.outputs), for_balance * -(-products // (for_balance * JOB_PRODUCTS))))
    input_plane = plane_size((rows + (tiling.depth_taps - 1) * wide) * pitch)
    return _Plan(tile, tiling, jobs, np.arange(rows) * pitch, pitch, input_plane, plane_size(rows * tile.width))


@kernel
def _convolve(
    counter: Array,
    plan: _Plan,
    x: Volume,
    weights: Array,
    result: Result,
    input_room: Array,
    sums_room: Array,
    stage_room: Array,
    taps_room: Array,
) -> bool:
    tile, tiling, size = plan.tile, plan.tiling, result.y.size
    sd, sh, sw = tiling.schemes
    inputs, sums, stage, taps = pointer(input_room), pointer(sums_room), pointer(stage_room), pointer(taps_room)
    panel_size = tiling.depth_taps * x.channels * tile.width
    batch = max(1, STAGE_FLOATS // (tiling.points * tile.width))
    chunk, poison = batch * tile.width, splat(0)
    for number in take_jobs(counter):
        job = pointer(plan.jobs) + 6 * number
        patches = job[3] - job[2]
        count = (job[1] - job[0]) * patches
        spread(tiling, False, x, job, 0, x.channels, inputs, plan.pitch, plan.input_plane, stage)
        for tap in range(tiling.depth_taps):
            taps[tap] = tap * patches * plan.pitch
        for panel in range(job[4], job[5]):
            for point in range(tiling.points):
                a, b = (
                    inputs + point * plan.input_plane,
                    pointer(weights) + (panel * tiling.points + point) * panel_size,
                )
                c = sums + point * plan.sums_plane
                multiply(tile, a, pointer(plan.rows), taps, b, c, count, tiling.depth_taps, x.channels, 1, False)
            channel = panel * tile.width
            channels = min(tile.width, result.y.channels - channel)
            for first in range(0, count, batch):
                length = min(batch, count - first) * tile.width
                gather(tiling, False, sums + first * tile.width, plan.sums_plane, length, stage, chunk)
                for row in range(first, min(first + batch, count)):
                    d = (job[0] + row // patches) * sd.outputs
                    n, h, w = patch_place(tiling, job[2] + row % patches)
                    width = min(sw.outputs, size[2] - w)
                    for i in range(min(sd.outputs, size[0] - d)):
                        for j in range(min(sh.outputs, size[1] - h)):
                            line = stage + ((i * sh.points + j) * sw.points * chunk + (row - first) * tile.width)
                            poison += write_line(result, line, chunk, (n, d + i, h + j, w), 1, width, channel, channels)
    finite = True
    for place in range(LANES):
        finite &= lane(poison, place) == 0
    return finite
