"""The rows of ccv's `tensors` table."""

import struct
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

import numpy as np

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array, DType
from netloupe.engine.model.boxes import Box, read_box
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import checked_shape
from netloupe.io.errors import FETCH_AGAIN, FormatError, SourceChanged, about
from netloupe.io.limits import check_unpacked
from netloupe.io.project import fpzip_streams
from netloupe.io.project.database import Database
from netloupe.io.project.encodings import EZM7, FPZIP, PALETTE_BITS, Decoder, decoder_for, encoding_name, palettized
from netloupe.io.project.external_data import ExternalData

SCHEMA = """CREATE TABLE IF NOT EXISTS tensors
    (name TEXT, type INTEGER, format INTEGER, datatype INTEGER, dim BLOB, data BLOB, PRIMARY KEY (name))"""
COLUMNS = "name, type, format, datatype, dim, length(data)"

CPU = 1
OUTSIDE = 1 << 60
QUANTIZED = 0x40000
MAX_RANK = 12
LAYOUTS = {1: "NCHW", 2: "NHWC", 4: "CHWN"}
ELEMENTS = {
    0x01000: DTYPES["uint8"],
    0x02000: DTYPES["int32"],
    0x04000: DTYPES["float32"],
    0x08000: DTYPES["int64"],
    0x10000: DTYPES["float64"],
    0x20000: DTYPES["float16"],
    0x80000: DTYPES["bfloat16"],
}
DATATYPES = {dtype: code for code, dtype in ELEMENTS.items()}


def expressible(shape: tuple[int, ...], dtype: DType) -> bool:
    return dtype in DATATYPES and 1 <= len(shape) <= MAX_RANK and all(0 < size < 1 << 31 for size in shape)


def dim_of(shape: tuple[int, ...]) -> bytes:
    return struct.pack(f"<{MAX_RANK}i", *shape, *[0] * (MAX_RANK - len(shape)))


def _element(datatype: int) -> int:
    return (datatype & 0xFF) << 12 if datatype & 0xFF000 == QUANTIZED else datatype & 0xFFFFFFFF


@dataclass(frozen=True, eq=False)
class RowTensor(Tensor):
    database: Database
    outside: ExternalData
    key: object
    """The name as SQLite has it. In old files that may be a number."""
    type: int
    format: int
    datatype: int
    dim: bytes
    length: int
    table: str

    @classmethod
    def of(cls, database: Database, outside: ExternalData, row: Any, table: str = "tensors") -> "RowTensor":
        match row:
            case (str() | int() | float() as key, int(type), int(format), int(datatype), bytes(dim), length):
                slots = struct.unpack_from(f"<{len(dim) // 4}i", dim)
                shape = checked_shape(str(key), tuple(takewhile(bool, slots)) or (0,))
                # One row of an unknown type should not keep the others from being read.
                dtype = ELEMENTS.get(_element(datatype), DTYPES["uint8"])
                return cls(shape, dtype, database, outside, key, type, format, datatype, dim, length or 0, table)
        raise FormatError(f"the row of tensor {row[0]!r} is not one that ccv writes. {FETCH_AGAIN}")

    @property
    def codec(self) -> int:
        return (self.type >> 32) & 0x0FFFFFFF

    @property
    def lies_outside(self) -> bool:
        # s4nnc forgets the flag on ezm7 rows. No real payload of so many elements is as short as a pointer.
        return bool(self.type & OUTSIDE) or (self.codec == EZM7 and self.length == 16 and self.size > 12)

    @property
    def encoding(self) -> str:
        if _element(self.datatype) not in ELEMENTS:
            return f"datatype {self.datatype:#x}"
        if (bits := self._palette_bits) is None:
            return encoding_name(self.codec)
        quantization = f"{bits}-bit palette" if 4 <= bits <= 8 else f"quantization {bits}"
        return f"{encoding_name(self.codec)} of {quantization}" if self.codec else quantization

    @property
    def obstacle(self) -> str | None:
        """Why no row of this encoding can be decoded, if so."""
        if self.encoding != "plain" and not self._decoder:
            return f"this version of Netloupe cannot decode {self.encoding}"
        return fpzip_streams.INSTALL if self.codec == FPZIP and not fpzip_streams.is_available() else None

    @property
    def _palette_bits(self) -> int | None:
        return (self.datatype >> 8) & 15 if self.datatype & 0xFF000 == QUANTIZED else None

    @property
    def _decoder(self) -> Decoder | None:
        if _element(self.datatype) not in ELEMENTS:
            return None
        if (bits := self._palette_bits) is None:
            return decoder_for(self.codec, self.dtype)
        return partial(palettized, bits, self.datatype >> 32) if 4 <= bits <= 8 and not self.codec else None

    @property
    def layout(self) -> str | None:
        return LAYOUTS.get(self.format)

    @property
    def stored_bytes(self) -> int:
        return self._pointer[2] if self.lies_outside and self._pointer else self.length

    @property
    def is_misshapen(self) -> bool:
        if self.lies_outside and not self._pointer:
            return True
        return self.encoding == "plain" and not self._fits(self.stored_bytes)

    @property
    def is_cut_off(self) -> bool:
        return self.lies_outside and self._pointer is not None and self.outside.ends_before(sum(self._pointer[1:]))

    def _fits(self, length: int) -> bool:
        needed = self.size * self.dtype.itemsize
        # While it had eight slots in `dim`, ccv also wrote the padding of its 16-byte alignment.
        return length == needed or (len(self.dim) == 32 and length == needed + -needed % 16)

    def payload(self) -> bytes | memoryview:
        """The bytes as they would be inline, wherever they lie."""
        if not self.lies_outside:
            data: bytes = self._select("data")
            return data
        if not self._pointer:
            raise FormatError(f"tensor '{self.key}' has a malformed pointer. {FETCH_AGAIN}", self.database.path)
        prefix, offset, length = self._pointer
        with about(self.database.path):
            view = self.outside.view(offset, length, f"tensor '{self.key}'")
        return prefix + view if prefix else view

    @property
    def reads_parts(self) -> bool:
        return self.encoding == "plain" and not self.lies_outside and self._fits(self.length)

    def held_open(self) -> AbstractContextManager[object]:
        return self.database.holding_blobs()

    def _part(self, box: Box) -> Array:
        with self.held_open():
            fetch = partial(self.database.read_data, (self.table, self.key), self._select("rowid"))
            return read_box(fetch, self.shape, self.dtype, box)

    def _select(self, column: str) -> Any:
        statement = (
            f"SELECT {column}, typeof(data) FROM {self.table} WHERE name = ? AND type = ? AND datatype = ? AND dim = ?"
        )
        match self.database.query(statement, self.key, self.type, self.datatype, self.dim, item=(self.table, self.key)):
            case [(value, "blob")]:
                return value
            case [_]:
                raise FormatError(f"tensor '{self.key}' has no data. {FETCH_AGAIN}", self.database.path)
        raise SourceChanged(path=self.database.path)

    @cached_property
    def _pointer(self) -> tuple[bytes, int, int] | None:
        """What precedes the outside bytes in an inline payload, and their offset and length."""
        layout = "<4s4xQQ" if self.codec in PALETTE_BITS else "<0sQQ"
        if self.length != struct.calcsize(layout):
            return None
        try:
            return struct.unpack(layout, self._select("data"))
        except (FormatError, struct.error):
            return None

    def _decode(self) -> Array:
        with about(self.database.path):
            if obstacle := self.obstacle:
                raise FormatError(f"tensor '{self.key}' cannot be read: {obstacle}")
            data = self.payload()
            if decoder := self._decoder:
                check_unpacked(f"tensor '{self.key}'", self.size * self.dtype.itemsize)
                try:
                    return decoder(data, self.shape, self.dtype).reshape(self.shape)
                except FormatError as error:
                    raise FormatError(f"tensor '{self.key}' ({self.encoding}): {error} {FETCH_AGAIN}") from error
            if not self._fits(len(data)):
                needed = self.size * self.dtype.itemsize
                raise FormatError(f"tensor '{self.key}' has {len(data)} bytes, but its shape needs {needed}")
        return np.require(np.frombuffer(data, self.dtype, self.size), requirements="A").reshape(self.shape)
