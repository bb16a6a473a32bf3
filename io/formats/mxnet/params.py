"""MXNet's `.params` files: a list of arrays, then their names."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netloupe.engine import ArrayTensor, Tensor
from netloupe.engine.arrays import DType
from netloupe.engine.model.fitting import converted
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import Cursor, MappedFile, MappedTensor, checked_shape, raw_bytes
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.format import Contents, SaveJob
from netloupe.io.formats.params_files import packed_names, read_names

SIGNATURE = struct.pack("<Q", 0x112)
FIRST, USUAL, NUMPY_MODE = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
DENSE, CPU = 0, 1
TYPES = [DTYPES[name] for name in ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")]


@dataclass(frozen=True)
class MxnetSource:
    numpy_mode: bool
    named: bool
    tensors: Mapping[str, Tensor]


def read(path: Path) -> Contents:
    cursor = Cursor(MappedFile(path))
    cursor.take(16, "the header")
    arrays = [_read_array(cursor, str(place)) for place in range(cursor.count("Q", 4, "the list of arrays"))]
    names = read_names(cursor)
    if names and not len(arrays) == len(names) == len(set(names)):
        raise FormatError(f"its names and arrays do not pair up. {FETCH_AGAIN}")
    tensors = {names[place] if names else str(place): tensor for place, (tensor, _) in enumerate(arrays)}
    return Contents(
        tensors, original=MxnetSource(any(magic == NUMPY_MODE for _, magic in arrays), bool(names), tensors)
    )


def _read_array(cursor: Cursor, name: str) -> tuple[Tensor, int]:
    what = f"array {name}"
    (magic,) = cursor.unpack("I", what)
    if magic in (USUAL, NUMPY_MODE) and cursor.unpack("i", what) != (DENSE,):
        raise FormatError(f"{what} is sparse, which Netloupe does not read. Save it with tostype('default')")
    # In the oldest files, the first number is the rank.
    rank, size = (cursor.count("i", 8, what), "q") if magic in (FIRST, USUAL, NUMPY_MODE) else (magic, "I")
    shape = checked_shape(name, cursor.unpack(f"{rank}{size}", what))
    if not shape and magic != NUMPY_MODE:
        return MappedTensor.at(cursor.file, cursor.offset, name, (0,), TYPES[0]), magic
    _, _, code = cursor.unpack("iii", what)
    if not 0 <= code < len(TYPES):
        raise FormatError(f"{what} has the unknown element type {code}")
    tensor = MappedTensor.at(cursor.file, cursor.offset, name, shape, TYPES[code])
    cursor.offset += tensor.stored_bytes
    return tensor, magic


def write(job: SaveJob) -> None:
    original = job.original if isinstance(job.original, MxnetSource) else None
    # Only NumPy mode has scalars, and MXNet loads a file in one mode or the other.
    numpy_mode = (original and original.numpy_mode) or any(not tensor.shape for tensor in job.tensors.values())
    with job.staging.file(job.path).open("wb") as file:
        file.write(SIGNATURE + struct.pack("<QQ", 0, len(job.tensors)))
        for name, tensor in job.each_tensor():
            if original and name in original.tensors:
                tensor = _as_stored(job, name, tensor, original.tensors[name].dtype)
            if tensor.dtype not in TYPES:
                raise FormatError(f"tensor '{name}' is {tensor.dtype}, which this format cannot hold. Save as .sqlite")
            if tensor.shape == (0,) and not numpy_mode:
                file.write(struct.pack("<Iii", USUAL, DENSE, 0))
                continue
            header = NUMPY_MODE if numpy_mode else USUAL, DENSE, len(tensor.shape), *tensor.shape
            file.write(struct.pack(f"<Iii{len(tensor.shape)}qiii", *header, CPU, 0, TYPES.index(tensor.dtype)))
            file.write(raw_bytes(tensor.read()))
        names = [name if original else _prefixed(job, name) for name in job.tensors]
        file.write(packed_names([] if original and not original.named else names))


def _as_stored(job: SaveJob, name: str, tensor: Tensor, dtype: DType) -> Tensor:
    """A half-precision weight is computed in float32, but the symbol expects it back in its own type."""
    if tensor.dtype == dtype:
        return tensor
    try:
        stored = converted(values := tensor.read(), dtype)
    except ValueError as error:
        raise FormatError(f"tensor '{name}': {error}. Save as .sqlite") from error
    if rounding := np.abs(stored - values)[np.isfinite(values)].max(initial=0):
        job.warn(f"'{name}' is stored as {dtype}, which rounds it by up to {rounding:.3g}.")
    return ArrayTensor.of(stored)


def _prefixed(job: SaveJob, name: str) -> str:
    """MXNet's loader needs the prefix, which weights from a file of another format lack."""
    if job.lowered is None or name.startswith(("arg:", "aux:")):
        return name
    return f"aux:{name}" if name in job.lowered.fixed else f"arg:{name}"
