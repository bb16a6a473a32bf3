"""The Winograd path, for a stride and a dilation of 1 and a single group."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.conv.geometry import Geometry
from netloupe.engine.kernels.conv.panels import job_table, pack, spans
from netloupe.engine.kernels.conv.patches import (
    STAGE_FLOATS,
    Schemes,
    Tiling,
    gather,
    patch_place,
    plane_size,
    spread,
    spread_filters,
)
from netloupe.engine.kernels.conv.tile import Tile, multiply
from netloupe.engine.kernels.conv.volumes import Result, Volume, write_line
from netloupe.engine.kernels.simd import LANES, Pointer, kernel, lane, pointer, routine, splat, take_jobs
from netloupe.engine.kernels.workers import settings, share

BLOCK_ROWS = 48
JOB_PRODUCTS = 1 << 29
"""A bound on a job, and so on the time that Stop takes."""
FILTER_FLOATS = 1 << 15
"""Filters that are transformed on the way are taken in portions that come to this much, and stay in the L2 cache."""


class Recipe(NamedTuple):
    schemes: Schemes
    tile: Tile
    stored: bool
    """Whether the filters are kept transformed, at two to eight times their size, or transformed on the way."""


class _Plan(NamedTuple):
    tile: Tile
    tiling: Tiling
    jobs: Array
    """Rows of (first slice, end slice, first patch, end patch, first panel, end panel)."""
    rows: Array
    pitch: int
    input_plane: int
    sums_plane: int
    portion: int
    """The input channels whose filters are transformed at a time; 0 if they are stored that way."""
    filter_plane: int


def packed(g: Geometry, filters: Array, recipe: Recipe) -> Array:
    """[panel, point or transformed tap, depth tap, input, output]"""
    tiling = Tiling.of(g, recipe.schemes)
    filters = filters.reshape(1, g.outputs, g.inputs, g.taps)
    return pack(filters, tiling.tap_order(g), recipe.tile, tiling.filter_matrix() if recipe.stored else None).reshape(
        -1
    )


def convolve(g: Geometry, recipe: Recipe, x: Array, weights: Array, result: Result) -> bool:
    """False if a NaN or an Inf turned up. It has then been smeared over its patch, and the result is of no use."""
    plan, source, finite = _plan(g, recipe, settings().threads), Volume.of(x), []
    tiling = plan.tiling
    sizes = [tiling.points * plane for plane in (plan.input_plane, plan.sums_plane, plan.filter_plane)]

    def work(counter: Array) -> None:
        rooms = buffers.scratch(*sizes, tiling.stage_size)
        finite.append(_convolve(counter, plan, source, weights, result, *rooms, np.empty(tiling.depth_taps, np.int64)))

    share(work, len(plan.jobs))
    return all(finite)


@lru_cache(maxsize=1024)
def _plan(g: Geometry, recipe: Recipe, threads: int) -> _Plan:
    tiling, tile = Tiling.of(g, recipe.schemes), recipe.tile
    blocks = tiling.blocks(g.batch, BLOCK_ROWS * (1 if recipe.stored else 2), tile.rows)
    deep, wide = int(np.diff(blocks[:, :2]).max()), int(np.diff(blocks[:, 2:]).max())
    rows, pitch = tile.padded_rows(deep * wide), -(-g.inputs // LANES) * LANES
    products = rows * tiling.points * tiling.depth_taps * g.inputs * g.outputs
    # With few blocks, the threads split the output channels instead, at the price of transforming the input again.
    for_balance = 1 if len(blocks) >= 6 * threads else threads // int(np.gcd(len(blocks), threads))
    jobs = job_table(blocks, spans(tile.panels(g.outputs), for_balance * -(-products // (for_balance * JOB_PRODUCTS))))
    portion = 0 if recipe.stored else max(16, FILTER_FLOATS // (tiling.points * tile.width))
    planes = map(plane_size, ((rows + (tiling.depth_taps - 1) * wide) * pitch, rows * tile.width, portion * tile.width))
    input_plane, sums_plane, filter_plane = planes
    return _Plan(tile, tiling, jobs, np.arange(rows) * pitch, pitch, input_plane, sums_plane, portion, filter_plane)


@routine
def _products(
    plan: _Plan,
    channels: int,
    count: int,
    inputs: Pointer,
    taps: Pointer,
    panel: Pointer,
    filters: Pointer,
    sums: Pointer,
) -> None:
    """For each point, the transformed inputs times one panel of the filters."""
    tile, tiling, rows = plan.tile, plan.tiling, pointer(plan.rows)
    step = tiling.depth_taps * channels * tile.width
    if not plan.portion:
        for point in range(tiling.points):
            a, b, c = inputs + point * plan.input_plane, panel + point * step, sums + point * plan.sums_plane
            multiply(tile, a, rows, taps, b, c, count, tiling.depth_taps, channels, 1, False)
        return
    for tap in range(tiling.depth_taps):
        for first in range(0, channels, plan.portion):
            depth, plain = min(plan.portion, channels - first), panel + (tap * channels + first) * tile.width
            spread_filters(tiling, plain, step, depth * tile.width, filters, plan.filter_plane)
            for point in range(tiling.points):
                a, b = inputs + (point * plan.input_plane + first), filters + point * plan.filter_plane
                multiply(
                    tile, a, rows, taps + tap, b, sums + point * plan.sums_plane, count, 1, depth, 1, tap + first > 0
                )


@kernel
def _convolve(
    counter: Array,
    plan: _Plan,
    x: Volume,
    weights: Array,
    result: Result,
    input_room: Array,
    sums_room: Array,
    filter_room: Array,
    stage_room: Array,
    taps_room: Array,
) -> bool:
    tile, tiling, size = plan.tile, plan.tiling, result.y.size
    sd, sh, sw = tiling.schemes
    inputs, sums, stage, taps = pointer(input_room), pointer(sums_room), pointer(stage_room), pointer(taps_room)
    filters, transformed = pointer(filter_room), sd.taps * sh.taps * sw.taps if plan.portion else tiling.points
    panel_size = transformed * tiling.depth_taps * x.channels * tile.width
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
            _products(plan, x.channels, count, inputs, taps, pointer(weights) + panel * panel_size, filters, sums)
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
