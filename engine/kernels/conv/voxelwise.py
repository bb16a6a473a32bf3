"""The direct sums of scattered outputs, for a stride and a dilation of 1 and a single group."""

from functools import lru_cache

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.conv.geometry import ConvGeometry, forward_axes
from netloupe.engine.kernels.conv.panels import pack
from netloupe.engine.kernels.conv.slabs import Slab, fill_slab, slab_for
from netloupe.engine.kernels.conv.tile import Tile, multiply, tile_for
from netloupe.engine.kernels.conv.volumes import Result, Volume, write_line
from netloupe.engine.kernels.simd import kernel, pointer, take_jobs
from netloupe.engine.kernels.workers import share

JOB_VOXELS = 24
"""A multiple of every tile's rows."""


def packed(g: ConvGeometry, filters: Array) -> Array:
    """[panel, tap, input, output]"""
    return pack(filters.reshape(1, g.outputs, g.inputs, g.taps), range(g.taps), tile_for(g.outputs)).reshape(-1)


def convolve(g: ConvGeometry, x: Array, weights: Array, result: Result, voxels: Array) -> None:
    """`voxels` are places in the flattened N×D×H×W outputs."""
    (tile, window), source = _plan(g), Volume.of(x)
    places = np.stack(np.unravel_index(voxels, (g.batch, *g.out_size)), 1)
    rows = np.arange(JOB_VOXELS) * window.size

    def work(counter: Array) -> None:
        rooms = buffers.scratch(JOB_VOXELS * window.size, JOB_VOXELS * tile.width)
        _convolve(counter, tile, window, g.taps * g.inputs, places, rows, source, weights, result, *rooms)

    share(work, -(-len(voxels) // JOB_VOXELS))


@lru_cache(maxsize=1024)
def _plan(g: ConvGeometry) -> tuple[Tile, Slab]:
    return tile_for(g.outputs), slab_for(forward_axes(g), (1, 1, 1), g.inputs)[0]


@kernel
def _convolve(
    counter: Array,
    tile: Tile,
    window: Slab,
    depth: int,
    places: Array,
    rows_table: Array,
    x: Volume,
    weights: Array,
    result: Result,
    windows_room: Array,
    sums_room: Array,
) -> None:
    windows, sums, rows = pointer(windows_room), pointer(sums_room), pointer(rows_table)
    for job in take_jobs(counter):
        first = job * JOB_VOXELS
        count = min(JOB_VOXELS, len(places) - first)
        for row in range(count):
            fill_slab(window, windows + rows[row], x, pointer(places) + 4 * (first + row), 0, x.channels)
        for channel in range(0, result.y.channels, tile.width):
            # A window is one long tap, at the offset of 0 that the first row has too.
            multiply(tile, windows, rows, rows, pointer(weights) + channel * depth, sums, count, 1, depth, 1, False)
            channels = min(tile.width, result.y.channels - channel)
            for row in range(count):
                at = pointer(places) + 4 * (first + row)
                write_line(result, sums + row * tile.width, 0, (at[0], at[1], at[2], at[3]), 1, 1, channel, channels)
