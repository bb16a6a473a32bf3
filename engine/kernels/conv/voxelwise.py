"""The direct sums of scattered outputs, for a dilation of 1 and a single group."""

from functools import lru_cache

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.conv.geometry import ConvGeometry, forward_axes
from netloupe.engine.kernels.conv.patches import Tiling
from netloupe.engine.kernels.conv.slabs import Slab, fill_slab, slab_for
from netloupe.engine.kernels.conv.volumes import Result, Volume, write_line
from netloupe.engine.kernels.conv.winograd import Filters, WinogradPlan
from netloupe.engine.kernels.simd import Pointer, kernel, pointer, scratch, take_jobs
from netloupe.engine.kernels.tile import Tile, multiply
from netloupe.engine.kernels.workers import share

JOB_VOXELS = 24
"""A multiple of every tile's rows."""


def convolve(g: ConvGeometry, plan: WinogradPlan, x: Array, weights: Filters, result: Result, voxels: Array) -> None:
    """`weights` are packed for the plan, but not transformed. `voxels` are places in the flattened N×D×H×W outputs."""
    window, taps = _window(g), np.array(Tiling.of(g, plan.schemes).tap_order(g)) * g.inputs
    places, rows = np.stack(np.unravel_index(voxels, (g.batch, *g.out_size)), 1), np.arange(JOB_VOXELS) * window.size
    operands = plan.tile, window, taps, places, rows, Volume.of(x), weights.panels, result
    rooms = JOB_VOXELS * window.size, JOB_VOXELS * plan.tile.width
    share(_convolve, -(-len(voxels) // JOB_VOXELS), *operands, scratch=rooms)


@lru_cache(maxsize=1024)
def _window(g: ConvGeometry) -> Slab:
    return slab_for(forward_axes(g), (1, 1, 1), g.inputs)[0]


@kernel
def _convolve(
    seat: int,
    sizes: tuple[int, int],
    tile: Tile,
    window: Slab,
    taps: Array,
    places: Array,
    rows_table: Array,
    x: Volume,
    weights: Pointer,
    result: Result,
) -> None:
    windows, sums, rows = scratch(seat, sizes, 0), scratch(seat, sizes, 1), pointer(rows_table)
    for job in take_jobs(seat):
        first = job * JOB_VOXELS
        count = min(JOB_VOXELS, len(places) - first)
        for row in range(count):
            fill_slab(window, windows + rows[row], x, pointer(places) + 4 * (first + row), 0, x.channels)
        for channel in range(0, result.y.channels, tile.width):
            panel = weights + channel * len(taps) * x.channels
            multiply(tile, windows, rows, pointer(taps), panel, sums, count, len(taps), x.channels, 1, False)
            channels = min(tile.width, result.y.channels - channel)
            for row in range(count):
                at = pointer(places) + 4 * (first + row)
                write_line(result, sums + row * tile.width, 0, (at[0], at[1], at[2], at[3]), 1, 1, channel, channels)
