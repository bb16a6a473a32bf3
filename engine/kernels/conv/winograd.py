"""The Winograd path, for a dilation of 1 and a single group."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.panels import pack
from netloupe.engine.kernels.conv.patches import (
    STAGE_FLOATS,
    Schemes,
    Tiling,
    gather,
    patch_place,
    plane_size,
    spread,
    tap_plane,
)
from netloupe.engine.kernels.conv.rounding import Gauge, Quirks, mark_drowned
from netloupe.engine.kernels.conv.transforms import transform
from netloupe.engine.kernels.conv.volumes import Result, Volume, write_line
from netloupe.engine.kernels.jobs import JOB_PRODUCTS, job_table, spans
from netloupe.engine.kernels.settings import settings
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    any_lane,
    kernel,
    pointer,
    prefetch,
    routine,
    scratch,
    scratch_indices,
    splat,
    take_jobs,
)
from netloupe.engine.kernels.tile import Tile, multiply
from netloupe.engine.kernels.workers import share

FILTER_FLOATS = 1536
"""Filters that are transformed on the way are taken in portions of this much for each tap."""
BLOCK_FLOATS, FEWEST_ROWS = 1 << 19, 18
"""Each thread holds a block's transformed input, so a layer of many channels has blocks of fewer tiles."""


class WinogradPlan(NamedTuple):
    schemes: Schemes
    tile: Tile
    stored: bool
    """Whether the filters are kept transformed, at two to nine times their size, or transformed on the way."""

    def block_rows(self, inputs: int) -> int:
        """The tiles of one job: enough to be worth fetching the filters for, few enough to stay near the L2 cache."""
        rows = (36 if self.stored else 48) if self.schemes[0].points > 1 else (48 if self.stored else 96)
        fitting = BLOCK_FLOATS // (inputs * math.prod(each.points for each in self.schemes))
        return min(rows, max(FEWEST_ROWS, fitting))


class _WinogradJob(NamedTuple):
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
    batch: int
    """The tiles that are taken back to outputs at a time."""
    gauge: Gauge


class Filters(NamedTuple):
    panels: Pointer
    """[panel, point or transformed tap, depth tap, input, output]"""
    quirks: Quirks


def packed(g: ConvGeometry, filters: Array, winograd_plan: WinogradPlan, original: Array | None = None) -> Filters:
    """`original` are filters whose quirks count in place of these ones'."""
    tiling = Tiling.of(g, winograd_plan.schemes)
    filters = filters.reshape(1, g.outputs, g.inputs, g.taps)
    panels = pack(
        filters, tiling.tap_order(g), winograd_plan.tile, tiling.filter_matrix() if winograd_plan.stored else None
    )
    return Filters(
        panels.reshape(-1), Quirks.of(filters if original is None else np.reshape(original, (*original.shape[:2], -1)))
    )


def convolve(g: ConvGeometry, winograd_plan: WinogradPlan, x: Array, weights: Filters, result: Result) -> Array | None:
    """Returns the voxels that rounding has drowned, as places in the flattened N×D×H×W outputs.

    None if a NaN or an Inf turned up. It has then been smeared over its patch, and the result is of no use.
    """
    plan, rooms = _plan(g, winograd_plan, settings().threads)
    drowned, spoiled = np.zeros((g.batch, *g.out_size), bool), np.zeros(1, bool)
    share(_convolve, len(plan.jobs), plan, Volume.of(x), weights, result, drowned, spoiled, scratch=rooms)
    return None if spoiled[0] else drowned.ravel().nonzero()[0]


@lru_cache(maxsize=1024)
def _plan(g: ConvGeometry, winograd_plan: WinogradPlan, threads: int) -> tuple[_WinogradJob, tuple[int, ...]]:
    """And the sizes of the scratch arrays."""
    tiling, tile = Tiling.of(g, winograd_plan.schemes), winograd_plan.tile
    most = winograd_plan.block_rows(g.inputs)
    blocks = tiling.blocks(g.batch, most, tile.rows, threads if g.batch * math.prod(tiling.tiles) > most else 1)
    deep, wide = int(np.diff(blocks[:, :2]).max()), int(np.diff(blocks[:, 2:]).max())
    rows, pitch = tile.padded_rows(deep * wide), -(-g.inputs // LANES) * LANES
    products = rows * tiling.points * tiling.depth_taps * g.inputs * g.outputs
    # With few blocks, the threads split the output channels instead, at the price of transforming the input again.
    for_balance = 1 if len(blocks) >= 6 * threads else threads // int(np.gcd(len(blocks), threads))
    jobs = job_table(blocks, spans(tile.panels(g.outputs), for_balance * -(-products // (for_balance * JOB_PRODUCTS))))
    portion = 0 if winograd_plan.stored else FILTER_FLOATS // tile.width
    planes = map(
        plane_size, ((rows + (tiling.planes(deep) - deep) * wide) * pitch, rows * tile.width, portion * tile.width)
    )
    input_plane, sums_plane, filter_plane = planes
    starts, batch = np.arange(rows) * pitch, max(1, STAGE_FLOATS // (tiling.points * tile.width))
    gauge = Gauge.of(tiling.schemes, sums_plane, [each.outputs for each in tiling.schemes], batch * tile.width)
    sd, sh, sw = tiling.schemes
    filter_planes = sw.points + sh.points * sw.taps + sd.points * sh.taps * sw.taps
    rooms = tiling.points * input_plane, tiling.points * sums_plane, filter_planes * filter_plane, tiling.stage_size
    job = _WinogradJob(tile, tiling, jobs, starts, pitch, input_plane, sums_plane, portion, filter_plane, batch, gauge)
    return job, (*rooms, 2 * tiling.depth_taps)


@routine
def _products(
    plan: _WinogradJob,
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
    # Each axis is transformed just before it is used, so that the last and largest results stay in the L1 cache.
    (sd, sh, sw), plane = tiling.schemes, plan.filter_plane
    sheet, lines = sh.taps * sw.taps, filters + sw.points * plane
    sheets = lines + sh.points * sw.taps * plane
    for tap in range(tiling.depth_taps):
        for first in range(0, channels, plan.portion):
            depth, plain = min(plan.portion, channels - first), panel + (tap * channels + first) * tile.width
            length, point = depth * tile.width, 0
            if sd.points > 1:
                transform(
                    sd.spread_filter, plain, sheet * step, step, 0, sd.taps, sheets, sheet * plane, plane, length, sheet
                )
            # Meanwhile the next portion is fetched, a little at each point.
            ahead, fetched = plain + length, 0
            for i in range(sd.points):
                source, gap = (sheets + i * sheet * plane, plane) if sd.points > 1 else (plain, step)
                transform(
                    sh.spread_filter,
                    source,
                    sw.taps * gap,
                    gap,
                    0,
                    sh.taps,
                    lines,
                    sw.taps * plane,
                    plane,
                    length,
                    sw.taps,
                )
                for j in range(sh.points):
                    transform(
                        sw.spread_filter,
                        lines + j * sw.taps * plane,
                        plane,
                        0,
                        0,
                        sw.taps,
                        filters,
                        plane,
                        0,
                        length,
                        1,
                    )
                    for k in range(sw.points):
                        while fetched * tiling.points < (point + 1) * length:
                            for each in range(sd.taps * sheet):
                                prefetch(ahead + (each * step + fetched))
                            fetched += 16
                        a, c = inputs + (point * plan.input_plane + first), sums + point * plan.sums_plane
                        multiply(tile, a, rows, taps + tap, filters + k * plane, c, count, 1, depth, 1, tap + first > 0)
                        point += 1


@kernel
def _convolve(
    seat: int,
    sizes: tuple[int, ...],
    plan: _WinogradJob,
    x: Volume,
    weights: Filters,
    result: Result,
    drowned: Array,
    spoiled: Array,
) -> None:
    tile, tiling, size = plan.tile, plan.tiling, result.y.size
    sd, sh, sw = tiling.schemes
    inputs, sums, filters = scratch(seat, sizes, 0), scratch(seat, sizes, 1), scratch(seat, sizes, 2)
    stage, taps = scratch(seat, sizes, 3), scratch_indices(seat, sizes, 4)
    transformed = sd.taps * sh.taps * sw.taps if plan.portion else tiling.points
    panel_size = transformed * tiling.depth_taps * x.channels * tile.width
    batch, panels = plan.batch, weights.panels
    chunk, poison = batch * tile.width, splat(0)
    for number in take_jobs(seat):
        job = pointer(plan.jobs) + 6 * number
        patches = job[3] - job[2]
        count = (job[1] - job[0]) * patches
        spread(tiling, False, x, job, 0, x.channels, inputs, plan.pitch, plan.input_plane, stage)
        for tap in range(tiling.depth_taps):
            taps[tap] = tap_plane(tiling, job, tap) * patches * plan.pitch
        for panel in range(job[4], job[5]):
            _products(plan, x.channels, count, inputs, taps, panels + panel * panel_size, filters, sums)
            channel = panel * tile.width
            channels = min(tile.width, result.y.channels - channel)
            for first in range(0, count, batch):
                length = min(batch, count - first) * tile.width
                gather(tiling, False, sums + first * tile.width, plan.sums_plane, length, stage, chunk)
                for row in range(first, min(first + batch, count)):
                    d = (job[0] + row // patches) * sd.outputs
                    n, h, w = patch_place(tiling, job[2] + row % patches)
                    width = min(sw.outputs, size[2] - w)
                    own_sums, outputs = sums + row * tile.width, stage + (row - first) * tile.width
                    for i in range(min(sd.outputs, size[0] - d)):
                        for j in range(min(sh.outputs, size[1] - h)):
                            line = outputs + (i * sh.points + j) * sw.points * chunk
                            poison += write_line(result, line, chunk, (n, d + i, h + j, w), 1, width, channel, channels)
                    mark_drowned(plan.gauge, own_sums, outputs, channels, weights.quirks, (d, h, w), drowned[n])
        if any_lane(poison != poison):
            spoiled[0] = True
