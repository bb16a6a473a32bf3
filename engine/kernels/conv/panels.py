"""Filters as panels, which is how the register tile reads them, and tables of jobs."""

from collections.abc import Sequence

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.conv.tile import Tile
from netloupe.engine.kernels.workers import for_each

JOB_PRODUCTS = 1 << 29
"""A bound on a job, and so on the time that Stop takes."""


def pack(filters: Array, order: Sequence[int], tile: Tile, mix: Array | None = None) -> Array:
    """From [group, output, input, tap] to [group, panel, tap, input, output], with the taps in `order`.

    `mix` is a matrix to apply to the taps, or to as many equal runs of them as it has columns.
    """
    groups, outputs, inputs, _ = filters.shape
    panels, taps = tile.panels(outputs), len(order) if mix is None else len(order) * len(mix) // mix.shape[1]
    packed = buffers.lasting((groups, panels, taps, inputs, tile.width))

    def pack_panel(panel: int) -> None:
        part = filters[:, panel * tile.width : (panel + 1) * tile.width].transpose(0, 3, 2, 1)[:, order]
        if mix is None:
            packed[:, panel, ..., : part.shape[-1]] = part
            return
        plain = np.zeros((groups, len(order), inputs, tile.width), np.float32)
        plain[..., : part.shape[-1]] = part
        np.matmul(mix, plain.reshape(groups, mix.shape[1], -1), out=packed[:, panel].reshape(groups, len(mix), -1))

    for_each(pack_panel, panels)
    return packed


def spans(count: int, pieces: int) -> Array:
    """Rows of (first, end) that cut `count` things into at most so many nearly equal pieces."""
    cuts = np.arange(min(count, pieces) + 1) * count // min(count, pieces)
    return np.stack([cuts[:-1], cuts[1:]], 1)


def job_table(*tables: Array) -> Array:
    """Every combination of one row from each table, the last changing fastest."""
    picks = np.indices([len(table) for table in tables]).reshape(len(tables), -1)
    return np.ascontiguousarray(np.hstack([table[pick] for table, pick in zip(tables, picks, strict=True)]), np.int64)
