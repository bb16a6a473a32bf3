"""A matrix that is too large to hold as floats stays as its file packs it, and is used a band of rows at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from netloupe.engine.arrays import Array, Index
from netloupe.engine.kernels.frozen import Quantised, Unread
from netloupe.engine.memory import available_memory, default_budget
from netloupe.engine.model.tensors import Tensor

if TYPE_CHECKING:
    from netloupe.engine.kernels.products.codes import Codes

BAND_VALUES, PANEL_ROWS = 1 << 22, 192
"""A band is a multiple of every width of the kernel's panels."""


class PackedMatrix(Unread):
    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor.shape, tensor.dtype, tensor.read)
        self._tensor, self._codes = tensor, dict[range, "Codes"]()

    def __getitem__(self, index: Index) -> Array:
        return self._tensor.read(index)

    def take(self, indices: Array, axis: int) -> Array:
        """As NumPy's, but only the rows that are asked for are decoded."""
        if axis % 2:
            return np.asarray(self).take(indices, axis)
        distinct, places = np.unique(indices, return_inverse=True)
        rows = np.array([self[row] for row in distinct], self.dtype).reshape(-1, self.shape[1])
        return rows[places.reshape(indices.shape)]

    def bands(self) -> Iterator["Array | Codes"]:
        """Turned, as a product's right operands. Codes are kept while there is room, and floats never are."""
        from netloupe.engine.kernels.products.codes import Codes

        count, depth = self.shape
        step = max(1, BAND_VALUES // depth // PANEL_ROWS) * PANEL_ROWS
        for rows in (range(start, min(start + step, count)) for start in range(0, count, step)):
            codes = self._codes.get(rows)
            if not codes and (parts := self._tensor.codes(rows)):
                codes = Codes.of(Quantised(*parts, depth // parts[1].shape[1]).changed(np.transpose))
                if codes and available_memory() > default_budget() // 2:
                    self._codes[rows] = codes
            yield codes or self[rows.start : rows.stop].T
