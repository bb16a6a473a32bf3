"""A file's tensors, of which only the blocks that are asked for are decoded."""

from dataclasses import dataclass

import numpy as np

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import Box, sides, slices
from netloupe.io.binary.files import MappedTensor
from netloupe.io.errors import FormatError, about
from netloupe.io.formats.gguf.blocks import FLOAT, TYPES, BlockType
from netloupe.io.formats.gguf.codes import PARTS
from netloupe.io.formats.gguf.header import Entry
from netloupe.io.limits import check_unpacked


def tensor_of(entry: Entry) -> Tensor:
    if not (type := TYPES.get(entry.type)):
        return UnknownTensor(entry.shape, FLOAT, entry)
    if type.rounding:
        return BlockTensor(entry.shape, type.dtype, entry, type)
    return MappedTensor(entry.shape, type.dtype, entry.file, entry.offset)


def blocks_of(entry: Entry) -> Array:
    """[block, byte]"""
    return np.frombuffer(entry.payload(), np.uint8).reshape(-1, TYPES[entry.type].nbytes)


@dataclass(frozen=True, eq=False)
class BlockTensor(Tensor):
    entry: Entry
    type: BlockType

    @property
    def encoding(self) -> str:
        return self.type.name if self.type.element is None else self.type.element.name

    @property
    def stored_bytes(self) -> int:
        return self.entry.nbytes

    @property
    def rounding(self) -> float | None:
        return self.type.rounding if self.type.element is None else None

    @property
    def reads_parts(self) -> bool:
        return True

    @property
    def is_packed(self) -> bool:
        return True

    def _decode(self) -> Array:
        return self._decoded(blocks_of(self.entry)).reshape(self.shape)

    def _part(self, box: Box) -> Array:
        *outer, columns = box
        first, last = columns[0] // self.type.values, columns[-1] // self.type.values
        blocks = self._by_row()[(*slices(tuple(outer)), slice(first, last + 1))]
        values = self._decoded(blocks.reshape(-1, self.type.nbytes)).reshape(*sides(box)[:-1], -1)
        skipped = first * self.type.values
        return values[..., columns[0] - skipped : columns[-1] - skipped + 1 : columns.step]

    def codes(self, rows: range) -> tuple[Array, Array, Array] | None:
        if not (parts := PARTS.get(self.type.name)):
            return None
        with np.errstate(all="ignore"):
            codes, scale, zero = parts(self._by_row()[rows.start : rows.stop].reshape(-1, self.type.nbytes))
        return codes.reshape(len(rows), -1), scale.reshape(len(rows), -1), zero.reshape(len(rows), -1)

    def _by_row(self) -> Array:
        return blocks_of(self.entry).reshape(*self.shape[:-1], -1, self.type.nbytes)

    def _decoded(self, blocks: Array) -> Array:
        with about(self.entry.file.path):
            check_unpacked(f"tensor '{self.entry.name}'", len(blocks) * self.type.values * self.dtype.itemsize)
            return self.type.decode(blocks)


@dataclass(frozen=True, eq=False)
class UnknownTensor(Tensor):
    """Of a type that is newer than Netloupe. A copy of the file keeps its bytes."""

    entry: Entry

    @property
    def encoding(self) -> str:
        return f"type {self.entry.type}"

    @property
    def stored_bytes(self) -> int:
        return self.entry.nbytes

    def _decode(self) -> Array:
        reason = f"tensor '{self.entry.name}' is of ggml's {self.encoding}, which this version cannot decode"
        raise FormatError(reason, self.entry.file.path)
