"""A tensor as PyTorch stores it: a strided view of a record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array, DType
from netloupe.engine.model.boxes import Box
from netloupe.io.binary.archives import Member
from netloupe.io.binary.files import checked_shape
from netloupe.io.errors import FETCH_AGAIN, FormatError

MAX_EXPANDED = 1 << 28
"""The elements of a view that repeats its storage."""
BLOCK_BYTES = 4 << 20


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
