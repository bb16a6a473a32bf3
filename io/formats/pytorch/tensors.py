"""The allow-list: the calls by which PyTorch would rebuild a tensor, and what they mean."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine import ArrayTensor, Tensor
from netloupe.engine.arrays import Array, DType, bits_differ
from netloupe.engine.quantization import dequantized
from netloupe.io.binary.archives import Member
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import checked_shape
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.pytorch.pickles import REFERENCE, Inert
from netloupe.io.formats.pytorch.sparse import LAYOUTS, Sparse
from netloupe.io.formats.pytorch.views import StorageView, storage_view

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
OLD_WRAPPERS = ("torch.nn.parameter.Parameter", "torch.autograd.variable.Variable")


def element_type(name: str) -> DType | None:
    """Of `torch.FloatStorage` or of `torch.float32`."""
    short = name.rpartition(".")[2].removesuffix("Storage")
    return DTYPES.get(STORAGES.get(short, short)) if name.startswith("torch.") else None


@dataclass(frozen=True, eq=False)
class Quantized(Tensor):
    levels: StorageView
    scale: Tensor | float
    zero: Tensor | int
    axis: int

    def _spread(self, each: Tensor | float) -> Array:
        along = (-1, *[1] * (len(self.shape) - self.axis - 1))
        return np.asarray(each.read().reshape(along) if isinstance(each, Tensor) else each, np.float32)

    def _decode(self) -> Array:
        return dequantized(self.levels.read(), self._spread(self.scale), self._spread(self.zero))

    def holding(self, name: str, edited: Tensor, warn: Callable[[str], object]) -> tuple[StorageView, Tensor]:
        """Its levels, and those that come nearest to the edited values, with the same scale."""
        new, limits = edited.read(), np.iinfo(self.levels.dtype)
        with np.errstate(all="ignore"):
            nearest = np.rint(new.astype(np.float64) / self._spread(self.scale)) + self._spread(self.zero)
        nearest = np.where(bits_differ(new, self.read()), nearest, self.levels.read())
        if not ((limits.min <= nearest) & (nearest <= limits.max)).all():
            raise FormatError(f"'{name}' is quantised, and its edit lies outside its range. Save as .sqlite")
        if (dequantized(nearest, self._spread(self.scale), self._spread(self.zero)) != new).any():
            warn(f"'{name}' is quantised, so its edit is rounded to the nearest level.")
        return self.levels, ArrayTensor.of(nearest.astype(self.levels.dtype))

    @property
    def encoding(self) -> str:
        return self.levels.dtype.name

    @property
    def stored_bytes(self) -> int:
        return self.levels.stored_bytes


def is_tensor(call: Inert) -> bool:
    """True for those that `rebuilt` cannot make too, such as nested ones."""
    return call.name.startswith(("torch._utils._rebuild_", "torch._tensor._rebuild_")) or call.name in OLD_WRAPPERS


def rebuilt(name: str, call: Any, storages: Mapping[str, Member]) -> Tensor | None:
    """The tensor that a part of a pickle stands for, if any. `storages` are by their keys."""
    if not (isinstance(call, Inert) and is_tensor(call)):
        return None
    if call.name in OLD_WRAPPERS:
        return rebuilt(
            name, next(iter(call.state if isinstance(call.state, tuple) else call.arguments), None), storages
        )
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
        case ("sparse_tensor", Inert(arguments=(str(layout),)), tuple(parts)):
            return _sparse(name, layout.removeprefix("torch."), parts, storages)
    return None


def _sparse(name: str, layout: str, parts: tuple[Any, ...], storages: Mapping[str, Member]) -> Tensor | None:
    match parts[LAYOUTS.get(layout, len(parts)) + 1 :]:
        case (tuple(shape) | Inert("torch.Size", (tuple(shape),)), *_) if all(type(size) is int for size in shape):
            stored = [rebuilt(name, each, storages) for each in parts[: LAYOUTS[layout] + 1]]
            if len(views := [each for each in stored if isinstance(each, StorageView)]) == len(stored):
                return Sparse(checked_shape(name, shape), views[-1].dtype, name, layout, tuple(views[:-1]), views[-1])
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
    if not (isinstance(shape, tuple) and isinstance(strides, tuple) and key in storages):
        raise senseless
    return storage_view(name, storages[key], dtype, offset, shape, strides)
