"""The allow-list: the calls by which PyTorch would rebuild a tensor, and what they mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array, DType
from netloupe.io.binary.archives import Member
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import checked_shape
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.pytorch.pickles import REFERENCE, Inert

MAX_EXPANDED = 1 << 28
"""The elements of a view that repeats its storage."""
STORAGES = {
    "Untyped": "uint8",
    "Byte": "uint8",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Float": "float32",
    "Double": "float64",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    "QInt8": "int8",
    "QUInt8": "uint8",
    "QInt32": "int32",
}


def element_type(name: str) -> DType | None:
    """Of `torch.FloatStorage` or of `torch.float32`."""
    short = name.rpartition(".")[2].removesuffix("Storage")
    return DTYPES.get(STORAGES.get(short, short)) if name.startswith("torch.") else None


@dataclass(frozen=True, eq=False)
class StorageView(Tensor):
    storage: Member
    offset: int
    strides: tuple[int, ...]

    def _decode(self) -> Array:
        if not self.size:
            return np.empty(self.shape, self.dtype)
        size = self.dtype.itemsize
        elements = np.frombuffer(self.storage.read(), self.dtype, _span(self.shape, self.strides), self.offset * size)
        steps = [stride * size * (length > 1) for stride, length in zip(self.strides, self.shape, strict=True)]
        # as_strided goes through the array interface, which does not know the narrow floats.
        raw = np.require(elements, requirements="A").view(f"V{size}")
        return as_strided(raw, self.shape, steps).view(self.dtype)


@dataclass(frozen=True, eq=False)
class Quantized(Tensor):
    levels: StorageView
    scale: Tensor | float
    zero: Tensor | int
    axis: int

    def _decode(self) -> Array:
        along = (-1, *[1] * (len(self.shape) - self.axis - 1))
        scale, zero = (
            each.read().reshape(along) if isinstance(each, Tensor) else each for each in (self.scale, self.zero)
        )
        return np.asarray((self.levels.read().astype(np.float32) - np.float32(zero)) * np.float32(scale))

    @property
    def encoding(self) -> str:
        return self.levels.dtype.name

    @property
    def stored_bytes(self) -> int:
        return self.levels.stored_bytes


def is_tensor(call: Inert) -> bool:
    """True for those that `rebuilt` cannot make too, such as sparse ones."""
    return call.name.startswith(("torch._utils._rebuild_", "torch._tensor._rebuild_")) or call.name.endswith(
        "._reconstruct"
    )


def rebuilt(name: str, call: Any, storages: Mapping[str, Member]) -> Tensor | None:
    if not (isinstance(call, Inert) and is_tensor(call)):
        return None
    match call.name.rpartition("._rebuild_")[2], *call.arguments:
        case ("parameter" | "parameter_with_state", data, *_):
            return rebuilt(name, data, storages)
        case ("from_type" | "from_type_v2", Inert(function), _, tuple(arguments), _):
            return rebuilt(name, Inert(function, arguments), storages)
        # A further argument would mark it as conjugated or negated.
        case ("tensor" | "tensor_v2", storage, offset, shape, strides, *rest) if len(rest) <= 2:
            return _view(name, storage, offset, shape, strides, None, storages)
        case ("tensor_v3", storage, offset, shape, strides, _, _, Inert(dtype)):
            return _view(name, storage, offset, shape, strides, dtype, storages)
        case ("qtensor", storage, offset, shape, strides, tuple(scheme), *_):
            levels = _view(name, storage, offset, shape, strides, None, storages)
            return levels and _quantized(name, levels, scheme[1:], storages)
    return None


def _quantized(
    name: str, levels: StorageView, scheme: tuple[Any, ...], storages: Mapping[str, Member]
) -> Tensor | None:
    match scheme:
        case (float(scale), int(zero)) if abs(zero) < 1 << 32:
            return Quantized(levels.shape, DTYPES["float32"], levels, scale, zero, 0)
        case (scales, zeros, int(axis)) if 0 <= axis < len(levels.shape):
            each_scale, each_zero = rebuilt(name, scales, storages), rebuilt(name, zeros, storages)
            if each_scale and each_zero and each_scale.shape == each_zero.shape == (levels.shape[axis],):
                return Quantized(levels.shape, DTYPES["float32"], levels, each_scale, each_zero, axis)
    return None


def _span(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def _view(
    name: str,
    storage: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    dtype_name: str | None,
    storages: Mapping[str, Member],
) -> StorageView | None:
    senseless = FormatError(f"tensor '{name}' does not fit its storage. {FETCH_AGAIN}")
    match storage:
        # Very old files may add a window onto the storage.
        case Inert(kind, (("storage", Inert(storage_type), str(key), _, _, *window),)) if kind == REFERENCE:
            if (dtype := element_type(dtype_name or storage_type)) is None or any(window):
                return None
        case _:
            raise senseless
    if not (isinstance(shape, tuple) and isinstance(strides, tuple) and len(shape) == len(strides) and key in storages):
        raise senseless
    if not all(type(number) is int and number >= 0 for number in (offset, *shape, *strides)):
        raise senseless
    view = StorageView(checked_shape(name, shape), dtype, storages[key], offset, strides)
    held = storages[key].size // dtype.itemsize
    if view.size and (offset + _span(shape, strides) > held or view.size > max(held, MAX_EXPANDED)):
        raise senseless
    return view
