"""Sparse tensors, which are shown with their zeros."""

import math
from dataclasses import dataclass

import numpy as np

from netloupe.engine import ArrayTensor, Tensor
from netloupe.engine.arrays import Array, bits_differ
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.pytorch.views import StorageView
from netloupe.io.limits import check_unpacked

LAYOUTS = {"sparse_coo": 1, "sparse_csr": 2, "sparse_csc": 2, "sparse_bsr": 2, "sparse_bsc": 2}
"""With the number of their tensors of indices."""


@dataclass(frozen=True, eq=False)
class Sparse(Tensor):
    name: str
    kind: str
    indices: tuple[StorageView, ...]
    values: StorageView

    @property
    def encoding(self) -> str:
        return self.kind

    @property
    def stored_bytes(self) -> int:
        return sum(each.stored_bytes for each in (*self.indices, self.values))

    def _decode(self) -> Array:
        check_unpacked(f"'{self.name}'", self.size * self.dtype.itemsize)
        return self._dense(self.values.read())

    def _dense(self, values: Array) -> Array:
        dense = np.zeros(self.shape, self.dtype)
        try:
            cells, places = self._places(dense)
            np.add.at(cells, places, values.reshape(-1, *cells.shape[len(places) :]))  # Equal indices add up.
        except (ValueError, IndexError, TypeError, ZeroDivisionError) as error:
            reason = f"the indices of the sparse tensor '{self.name}' do not fit it. {FETCH_AGAIN}"
            raise FormatError(reason, self.values.storage.file.path) from error
        return dense

    def _places(self, dense: Array) -> tuple[Array, tuple[Array, ...]]:
        """A view of the dense array, and where in that each stored value or block lies."""
        *compressed, plain = (each.read() for each in self.indices)
        if plain.min(initial=0) < 0:
            raise IndexError
        if not compressed:
            return dense[None], (np.zeros(plain.shape[1], int), *plain)
        batch, count = plain.ndim - 1, plain.shape[-1]
        batches, (rows, columns, *rest) = math.prod(self.shape[:batch]), self.shape[batch:]
        lengths: Array = np.diff(compressed[0].reshape(batches, -1).astype(np.int64))
        if (lengths > count).any() or (lengths.sum(1) != count).any():
            raise IndexError
        batch_of, major = (np.repeat(each.ravel(), lengths.ravel()) for each in np.indices(lengths.shape))
        high, wide = self.values.shape[batch + 1 : batch + 3] if "_b" in self.kind else (1, 1)
        cells = dense.reshape(batches, rows // high, high, columns // wide, wide, *rest).swapaxes(2, 3)
        return cells, (batch_of, major, plain.ravel()) if self.kind.endswith("r") else (batch_of, plain.ravel(), major)

    def holding(self, edited: Tensor) -> tuple[StorageView, Tensor]:
        """Its stored values, and what they must be to give the edited tensor."""
        old, new = self.read(), edited.read()
        (before, places), (after, _) = self._places(old), self._places(new)
        values = np.array(self.values.read()).reshape(before[places].shape)
        wanted = np.zeros_like(values)
        first = np.unique(np.stack(places), axis=1, return_index=True)[1]
        wanted[first] = after[places][first]
        np.copyto(values, wanted, where=bits_differ(before[places], after[places]))
        if not np.array_equal(self._dense(values), new, equal_nan=True):
            raise FormatError(f"'{self.name}' is sparse, and has no place for its edit. Save as .sqlite")
        return self.values, ArrayTensor.of(values.reshape(self.values.shape))
