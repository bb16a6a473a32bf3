"""Filters as panels, which is how the register tile reads them."""

from collections.abc import Sequence

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.tile import Tile
from netloupe.engine.kernels.workers import for_each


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
