"""NumPy's arrays and scalars, which lie in the pickle itself."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, DType, read_only
from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.formats.pytorch import pickling
from netloupe.io.formats.pytorch.pickles import Inert

NUMBER_TYPE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16")


def is_array(call: Inert) -> bool:
    return call.name.startswith("numpy.") and call.name.endswith(("._reconstruct", "._frombuffer"))


def array_of(call: Inert) -> Array | None:
    """Of an array or a scalar that holds numbers."""
    match call.name.rpartition(".")[2], call.arguments, call.state:
        case "_reconstruct", _, (_, tuple(shape), kind, fortran, data):
            order = "F" if fortran is True else "C"
        case "_frombuffer", (data, kind, tuple(shape), "C" | "F" as order), _:
            pass
        case "scalar", (kind, data), _:
            shape, order = (), "C"
        case _:
            return None
    dtype, data = _dtype(kind), _bytes(data)
    if dtype is None or data is None or len(shape) > MAX_RANK:
        return None
    if not all(type(size) is int and 0 <= size < 1 << 31 for size in shape):
        return None
    if math.prod(shape) * dtype.itemsize != len(data) or math.prod(filter(None, shape)) >= 1 << 48:
        return None
    elements = np.frombuffer(data, dtype).astype(dtype.newbyteorder("="), copy=False)
    return read_only(elements.reshape(shape[::-1]).T if order == "F" else elements.reshape(shape))


def holding(call: Inert, array: Array) -> Inert | None:
    """The call for an array of the same shape and type, with other values."""
    if (old := array_of(call)) is None or (old.shape, old.dtype) != (array.shape, array.dtype):
        return None
    if call.state is None:
        _, kind, shape, _ = call.arguments
        return replace(call, arguments=(bytearray(array.astype(_dtype(kind)).tobytes()), kind, shape, "C"))
    version, shape, kind, _, before = call.state
    data: Any = array.astype(_dtype(kind)).tobytes()
    if isinstance(before, Inert):
        data = pickling.call("_codecs.encode", data.decode("latin1"), "latin1")
    return replace(call, state=(version, shape, kind, False, data))


def _dtype(kind: Any) -> DType | None:
    match kind:
        case Inert("numpy.dtype", (str(code), *_), (_, "<" | ">" | "|" as order, *_)) if NUMBER_TYPE.fullmatch(code):
            return np.dtype(str(order + code))
    return None


def _bytes(data: Any) -> bytes | None:
    """Before protocol 3, bytes are pickled as text."""
    match data:
        case bytes() | bytearray():
            return bytes(data)
        case str(text) | Inert("_codecs.encode", (str(text), "latin1")):
            return text.encode("latin1", "replace")
        case Inert("__builtin__.bytes" | "builtins.bytes", ()):
            return b""
    return None
