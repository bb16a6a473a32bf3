"""`ParamDesc`: one stored tensor, alone in a record or among others in a `CombinedParamsDesc`."""

import struct
from dataclasses import dataclass

from netloupe.engine.arrays import Array
from netloupe.io.binary.files import Cursor, MappedFile, MappedTensor, checked_shape, raw_bytes
from netloupe.io.binary.flatbuffers import FlatBuffer, FlatTable
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.paddle.program import ELEMENT_TYPES

TYPE_CODES = {dtype: code for code, dtype in ELEMENT_TYPES.items()}
TENSOR_TAG = 1
MAX_BUFFER_BYTES = (1 << 31) - 1


@dataclass(frozen=True)
class Param:
    name: str
    tensor: MappedTensor
    entry: range
    """The bytes of the file that hold its record or, in a `CombinedParamsDesc`, the offset that leads to it."""


def read_combined(file: MappedFile, start: int) -> list[Param]:
    root = FlatBuffer(file.view(start, file.size - start, "the weights"), "its list of weights").root
    first = start + root.span(0, 4)[0]
    return [
        _param(table, file, start, range(first + 4 * index, first + 4 * index + 4))
        for index, table in enumerate(root.tables(0))
    ]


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
    name = table.text(1)
    if not name or table.scalar(2, "B") != TENSOR_TAG or (body := table.table(3)) is None:
        raise table.buffer.damaged()
    if (code := body.scalar(3, "i")) not in ELEMENT_TYPES:
        raise FormatError(f"tensor '{name}' has the unknown element type {code}. {FETCH_AGAIN}")
    shape, (start, length) = checked_shape(name, body.array(2, "<i8").tolist()), body.span(4)
    tensor = MappedTensor.at(file, base + start, name, shape, ELEMENT_TYPES[code])
    if length != tensor.stored_bytes:
        raise FormatError(f"tensor '{name}' has {length} bytes, but needs {tensor.stored_bytes}. {FETCH_AGAIN}")
    return Param(name, tensor, entry)


ROOT_TABLE = 32
"""Where the `ParamDesc` lies in what `encoded` gives."""


def encoded(name: str, array: Array) -> bytes:
    """A FlatBuffer with a `ParamDesc` as its root. Its offsets are relative, so it can be put inside another too."""
    if array.dtype not in TYPE_CODES:
        raise FormatError(f"tensor '{name}' is {array.dtype}, which Paddle Lite cannot hold. Save as .sqlite")
    check_size(array.nbytes + len(name.encode()) + 512)
    text = name.encode()
    dims = struct.pack(f"<4xI{array.ndim}q", array.ndim, *array.shape)
    label = _padded(struct.pack("<I", len(text)) + text + b"\0")
    # Two vtables, the ParamDesc at 32 and its ParamTensor at 48. The vectors start at 64.
    vtables = struct.pack("<I6H7H2x", ROOT_TABLE, 12, 16, 0, 4, 12, 8, 14, 16, 0, 0, 4, 8, 12)
    label_at, data_at = 64 + len(dims), 64 + len(dims) + len(label) + 4
    param = struct.pack("<iIIB3x", ROOT_TABLE - 4, label_at - 36, 48 - 40, TENSOR_TAG)
    tensor = struct.pack("<iIiI", 48 - 16, 68 - 52, TYPE_CODES[array.dtype], data_at - 60)
    return _padded(vtables + param + tensor + dims + label + struct.pack("<4xI", array.nbytes) + raw_bytes(array))


def check_size(size: int) -> None:
    if size > MAX_BUFFER_BYTES:
        raise FormatError("Paddle Lite cannot hold more than 2.1 GB in one piece. Save as .sqlite")


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)
