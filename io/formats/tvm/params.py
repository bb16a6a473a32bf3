"""TVM's `.params` files: a list of names, then as many tensors."""

import struct
from pathlib import Path

from netloupe.engine import Tensor
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import Cursor, MappedFile, MappedTensor, checked_shape, raw_bytes
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.format import Contents, SaveJob
from netloupe.io.formats.params_files import packed_names, read_names

SIGNATURE = struct.pack("<Q", 0xF7E58D4F05049CB7)
TENSOR_MAGIC = 0xDD5E40F096B4A13F
TENSOR_HEADER = "QQii"  # Magic, reserved, device type, device id.
CPU = 1

# By type code and bits. Releases up to 0.19 spell bool as a 1-bit unsigned integer.
TYPES = {
    (1, 1): DTYPES["bool"],
    (6, 8): DTYPES["bool"],
    (4, 16): DTYPES["bfloat16"],
    **{(0, bits): DTYPES[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{(1, bits): DTYPES[f"uint{bits}"] for bits in (8, 16, 32, 64)},
    **{(2, bits): DTYPES[f"float{bits}"] for bits in (16, 32, 64)},
}
CODES = {dtype: code for code, dtype in TYPES.items()}


def read(path: Path) -> Contents:
    cursor = Cursor(MappedFile(path))
    cursor.take(16, "the header")
    names = read_names(cursor)
    if cursor.unpack("Q", "the list of tensors") != (len(names),) or len(set(names)) != len(names):
        raise FormatError(f"its names and tensors do not pair up. {FETCH_AGAIN}")
    tensors, codes = {}, dict(CODES)
    for name in names:
        tensors[name], code = _read_tensor(cursor, name)
        codes[tensors[name].dtype] = code
    # A save spells each type as this file did, so that the release that wrote it can read it.
    return Contents(tensors, original=codes)


def _read_tensor(cursor: Cursor, name: str) -> tuple[Tensor, tuple[int, int]]:
    what = f"tensor '{name}'"
    if cursor.unpack(TENSOR_HEADER, what)[0] != TENSOR_MAGIC:
        raise FormatError(f"{what} does not start where it should. {FETCH_AGAIN}")
    rank = cursor.count("i", 8, what)
    code, bits, lanes = cursor.unpack("BBH", what)
    if lanes != 1 or (code, bits) not in TYPES:
        raise FormatError(f"{what} has an unknown element type (code {code}, {bits} bits, {lanes} lanes)")
    shape = checked_shape(name, cursor.unpack(f"{rank}q", what))
    (length,) = cursor.unpack("q", what)
    tensor = MappedTensor.at(cursor.file, cursor.offset, name, shape, TYPES[code, bits])
    if length != tensor.stored_bytes:
        raise FormatError(f"{what} has {length} bytes, but its shape needs {tensor.stored_bytes}. {FETCH_AGAIN}")
    cursor.offset += length
    return tensor, (code, bits)


def write(job: SaveJob) -> None:
    codes = job.original if isinstance(job.original, dict) else CODES
    with job.staging.file(job.path).open("wb") as file:
        file.write(SIGNATURE + bytes(8) + packed_names(job.tensors) + struct.pack("<Q", len(job.tensors)))
        for name, tensor in job.each_tensor():
            if tensor.dtype not in codes:
                raise FormatError(f"tensor '{name}' is {tensor.dtype}, which this format cannot hold. Save as .sqlite")
            data, rank = raw_bytes(tensor.read()), len(tensor.shape)
            code, bits = codes[tensor.dtype]
            file.write(struct.pack(f"<{TENSOR_HEADER}iBBH", TENSOR_MAGIC, 0, CPU, 0, rank, code, bits, 1))
            file.write(struct.pack(f"<{rank}qq", *tensor.shape, len(data)))
            file.write(data)
