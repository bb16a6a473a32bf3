"""The allow-list: the calls by which PyTorch would rebuild a tensor, and what they mean."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from netloupe.engine import ArrayTensor, Tensor
from netloupe.engine.arrays import Array, DType
from netloupe.engine.model.boxes import Box
from netloupe.io.binary.archives import Member
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import checked_shape
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.pytorch.pickles import REFERENCE, Inert

MAX_EXPANDED = 1 << 28
"""The elements of a view that repeats its storage."""
BLOCK_BYTES = 4 << 20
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
    """A tensor as PyTorch has it. The offset and the strides count elements. `storage_view` makes one."""

    storage: Member
    offset: int
    strides: tuple[int, ...]

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for the names of one weight, such as tied embeddings."""
        return self.storage, self.dtype, self.offset, self.shape, self.strides

    @property
    def extent(self) -> range:
        """The bytes of the storage from its first element to its last."""
        span = 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return range(self.offset * self.dtype.itemsize, (self.offset + span * bool(self.size)) * self.dtype.itemsize)

    @property
    def repeats(self) -> bool:
        """Whether its own elements may share a place, as after `expand` or `unfold`."""
        reach = 0
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride <= reach:
                return True
            reach += (size - 1) * stride
        return False

    def within(self, box: Box) -> "StorageView":
        pairs = list(zip(box, self.strides, strict=True))
        offset = self.offset + sum(span.start * stride for span, stride in pairs)
        strides = tuple(span.step * stride for span, stride in pairs)
        return replace(self, shape=tuple(map(len, box)), offset=offset, strides=strides)

    def laid_over(self, data: bytes | bytearray | memoryview) -> Array:
        """Its elements, given the bytes of its `extent`."""
        size = self.dtype.itemsize
        steps = [stride * size * (length > 1) for stride, length in zip(self.strides, self.shape, strict=True)]
        # as_strided goes through the array interface, which does not know the narrow floats.
        raw = np.require(np.frombuffer(data, self.dtype), requirements="A").view(f"V{size}")
        return as_strided(raw, self.shape, steps).view(self.dtype)

    def _decode(self) -> Array:
        if not self.size:
            return np.empty(self.shape, self.dtype)
        return self.laid_over(self.storage.part(self.extent.start, len(self.extent)))

    @property
    def reads_parts(self) -> bool:
        return not self.storage.is_deflated

    def _part(self, box: Box) -> Array:
        return self.within(box)._decode()


def blocks(view: StorageView, box: Box | None = None) -> Iterator[Box]:
    """Boxes that make up a view, or this box of it. Each is small, and lies in a short stretch of the storage."""
    box = tuple(map(range, view.shape)) if box is None else box
    part = view.within(box)
    if max(len(part.extent), part.stored_bytes) <= BLOCK_BYTES:
        yield from [box] * bool(part.size)
        return
    axis = max(range(len(box)), key=lambda axis: (len(box[axis]) > 1, part.strides[axis]))
    middle = len(box[axis]) // 2
    for half in (box[axis][:middle], box[axis][middle:]):
        yield from blocks(view, (*box[:axis], half, *box[axis + 1 :]))


def differing(one: Array, other: Array) -> Array:
    """Bit for bit, so that NaN equals itself and the zeros differ."""
    bits = f"{'u' if one.itemsize <= 8 else 'V'}{one.itemsize}"
    return np.asarray(one.view(bits) != other.view(bits))


def storage_view(
    name: str, storage: Member, dtype: DType, offset: Any, shape: Sequence[Any], strides: Sequence[Any]
) -> StorageView:
    """The tensor `name` in a record. The numbers are a file's claims, and are checked."""
    if len(shape) == len(strides) and all(type(number) is int and number >= 0 for number in (offset, *shape, *strides)):
        view = StorageView(checked_shape(name, shape), dtype, storage, offset, tuple(strides))
        most = max(storage.size // dtype.itemsize, MAX_EXPANDED)
        if not view.size or (view.extent.stop <= storage.size and view.size <= most):
            return view
    raise FormatError(f"tensor '{name}' does not fit its storage. {FETCH_AGAIN}")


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
        return np.asarray((self.levels.read().astype(np.float32) - self._spread(self.zero)) * self._spread(self.scale))

    def holding(self, name: str, edited: Tensor, warn: Callable[[str], object]) -> tuple[StorageView, Tensor]:
        """Its levels, and those that come nearest to the edited values, with the same scale."""
        new, limits = edited.read(), np.iinfo(self.levels.dtype)
        with np.errstate(all="ignore"):
            nearest = np.rint(new.astype(np.float64) / self._spread(self.scale)) + self._spread(self.zero)
        nearest = np.where(differing(new, self.read()), nearest, self.levels.read())
        if not ((limits.min <= nearest) & (nearest <= limits.max)).all():
            raise FormatError(f"'{name}' is quantised, and its edit lies outside its range. Save as .sqlite")
        if ((nearest.astype(np.float32) - self._spread(self.zero)) * self._spread(self.scale) != new).any():
            warn(f"'{name}' is quantised, so its edit is rounded to the nearest level.")
        return self.levels, ArrayTensor.of(nearest.astype(self.levels.dtype))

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
    """The tensor that a part of a pickle stands for, if any. `storages` are by their keys."""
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
