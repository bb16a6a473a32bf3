"""Constants as they lie in buffers: plain, packed or sparse."""

import math
from dataclasses import dataclass

import numpy as np

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array, DType
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import MappedTensor, raw_bytes
from netloupe.io.binary.flatbuffers import Fields
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.lowering.builder import CannotLower

PACKED_BITS = {"int4": 4, "uint4": 4, "int2": 2}
MAX_SPARSE_ELEMENTS = 1 << 28


@dataclass(frozen=True, eq=False)
class PackedIntegers(Tensor):
    """Several integers to a byte, the first in its lowest bits."""

    payload: MappedTensor

    @property
    def stored_bytes(self) -> int:
        return self.payload.size

    @property
    def _shifts(self) -> Array:
        return np.arange(0, 8, PACKED_BITS[self.dtype.name], dtype=np.uint8)

    def _decode(self) -> Array:
        bits = (self.payload.read()[:, None] >> self._shifts) & ((1 << PACKED_BITS[self.dtype.name]) - 1)
        return np.asarray(bits.reshape(-1)[: self.size].view(self.dtype).reshape(self.shape))

    def encode(self, values: Array) -> Array:
        bits = values.astype(np.int8).reshape(-1).view(np.uint8) & ((1 << PACKED_BITS[self.dtype.name]) - 1)
        rows = np.pad(bits, (0, -self.size % len(self._shifts))).reshape(-1, len(self._shifts))
        return np.asarray(np.bitwise_or.reduce(rows << self._shifts, axis=1))


@dataclass(frozen=True, eq=False)
class SparseTensor(Tensor):
    """Each axis, and each axis of a block, is either dense or compressed as the rows of a CSR matrix are."""

    payload: MappedTensor
    sparsity: Fields
    name: str

    @property
    def encoding(self) -> str:
        return "sparse"

    @property
    def stored_bytes(self) -> int:
        return self.payload.stored_bytes

    def _decode(self) -> Array:
        dense = np.zeros(self.size, self.dtype)
        dense[self._places()] = self.payload.read()
        return dense.reshape(self.shape)

    def encode(self, values: Array) -> Array:
        if np.count_nonzero(kept := values.reshape(-1)[self._places()]) < np.count_nonzero(values):
            raise FormatError(f"tensor '{self.name}' is sparse, and has no room for values where it had none")
        return np.asarray(kept)

    def _places(self) -> Array:
        """Where in the flattened tensor each stored value lies."""
        try:
            if len(places := np.ravel_multi_index(self._coordinates(), self.shape)) != self.payload.size:
                raise ValueError
        except (LookupError, ValueError) as error:
            raise FormatError(f"the indices of the sparse tensor '{self.name}' are malformed. {FETCH_AGAIN}") from error
        return np.asarray(places)

    def _coordinates(self) -> tuple[Array, ...]:
        rank, count, found = len(self.shape), 1, dict[int, Array]()
        levels = dict(zip(self.sparsity.numbers("traversal_order"), self.sparsity["dim_metadata"], strict=True))
        for axis, level in levels.items():
            if level["format"]:
                counts = np.diff(level["segments"]["values"].read().astype(np.int64))
                own = level["indices"]["values"].read().astype(np.int64)
                if counts.sum() != len(own):
                    raise ValueError
            elif count * level["dense_size"] > self.size:
                raise ValueError
            else:
                counts, own = np.full(count, level["dense_size"]), np.tile(np.arange(level["dense_size"]), count)
            found, count = {other: each.repeat(counts) for other, each in found.items()} | {axis: own}, len(own)
        for inner, axis in enumerate(self.sparsity.numbers("block_map"), rank):
            found[axis] = found[axis] * levels[inner]["dense_size"] + found[inner]
        return tuple(found[axis] for axis in range(rank))


def stored_tensor(name: str, shape: tuple[int, ...], table: Fields, payload: MappedTensor) -> Tensor:
    """The elements of a buffer, without their scales."""
    dtype, size = DTYPES.get(table["type"]), math.prod(shape)
    if dtype is None or ("sparsity" in table and dtype.name in PACKED_BITS):
        raise CannotLower(f"is of the type {table['type']}, which is not implemented")
    if "sparsity" in table:
        if size > MAX_SPARSE_ELEMENTS:
            raise CannotLower(f"is sparse with more than {MAX_SPARSE_ELEMENTS:,} elements, which is the limit")
        values = MappedTensor((payload.size // dtype.itemsize,), dtype, payload.file, payload.offset)
        return SparseTensor(shape, dtype, values, table["sparsity"], name)
    if payload.size < (needed := -(-size * _bits(dtype) // 8)):
        raise FormatError(f"the buffer of tensor '{name}' does not fill its shape. {FETCH_AGAIN}")
    if dtype.name in PACKED_BITS:
        return PackedIntegers(shape, dtype, MappedTensor((needed,), payload.dtype, payload.file, payload.offset))
    return MappedTensor(shape, dtype, payload.file, payload.offset)


def _bits(dtype: DType) -> int:
    return PACKED_BITS.get(dtype.name, 8 * dtype.itemsize)


def encoded(stored: Tensor, values: Array) -> memoryview:
    """The bytes that make a `stored_tensor` read as these values."""
    values = values.astype(stored.dtype, copy=False)
    return raw_bytes(stored.encode(values) if isinstance(stored, PackedIntegers | SparseTensor) else values)
