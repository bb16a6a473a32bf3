"""`ParamDesc`: one stored tensor, alone in a record or among others in a `CombinedParamsDesc`."""

from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.io.binary.files import Cursor, MappedFile, MappedTensor, checked_shape, raw_bytes
from netloupe.io.binary.flatbuffers import FlatBuffer, FlatTable
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.paddle.program import ELEMENT_TYPES
from netloupe.io.formats.paddle.schema import SCHEMA

TYPE_CODES = {dtype: code for code, dtype in ELEMENT_TYPES.items()}


@dataclass(frozen=True)
class Param:
    name: str
    tensor: MappedTensor
    entry: range
    """The bytes of the file that hold its record or, in a `CombinedParamsDesc`, the offset that leads to it."""


def read_combined(file: MappedFile, start: int) -> list[Param]:
    root = FlatBuffer(file.view(start, file.size - start, "the weights"), "its list of weights").root
    entries = (range(start + entry, start + entry + 4) for entry in root.span(0))
    return [_param(table, file, start, entry) for table, entry in zip(root.tables(0), entries, strict=True)]


def read_records(cursor: Cursor) -> tuple[list[Param], int]:
    """The tensors, and the place of the field that gives the size of the largest."""
    what = "the list of weights"
    version, skipped = cursor.unpack("HH", what)
    if version:
        raise FormatError(f"its weights are in version {version} of their layout, and Netloupe reads only version 0")
    cursor.take(skipped, what)
    header_size, count = cursor.unpack("HH", what)
    size_hint = cursor.offset
    cursor.take(4, what)
    cursor.take(header_size - 6, what)
    params = []
    for index in range(count):
        what, start = f"tensor {index + 1} of {count}", cursor.offset
        total, offset = cursor.unpack("II", what)
        cursor.take(offset - 4, what)
        base = cursor.offset
        table = FlatBuffer(cursor.take(total - offset, what), what).root
        params.append(_param(table, cursor.file, base, range(start, cursor.offset)))
    return params, size_hint


def _param(table: FlatTable, file: MappedFile, base: int, entry: range) -> Param:
    fields = SCHEMA.read(table, "ParamDesc", file, base)
    name, body = fields.get("name"), fields.get("variable")
    if not name or body is None:
        raise table.buffer.damaged()
    if (code := body["data_type"]) not in ELEMENT_TYPES:
        raise FormatError(f"tensor '{name}' has the unknown element type {code}. {FETCH_AGAIN}")
    shape = checked_shape(name, body.numbers("dim"))
    start, length = (body["data"].offset, body["data"].size) if "data" in body else (base, 0)
    tensor = MappedTensor.at(file, start, name, shape, ELEMENT_TYPES[code])
    if length != tensor.stored_bytes:
        raise FormatError(f"tensor '{name}' has {length} bytes, but needs {tensor.stored_bytes}. {FETCH_AGAIN}")
    return Param(name, tensor, entry)


def encoded(name: str, array: Array) -> bytearray:
    """A FlatBuffer with a `ParamDesc` as its root."""
    if array.dtype not in TYPE_CODES:
        raise FormatError(f"tensor '{name}' is {array.dtype}, which Paddle Lite cannot hold. Save as .sqlite")
    tensor = {"dim": array.shape, "data_type": TYPE_CODES[array.dtype], "data": np.frombuffer(raw_bytes(array), "u1")}
    return SCHEMA.encode({"name": name, "kind": "ParamTensor", "variable": tensor}, "ParamDesc")
