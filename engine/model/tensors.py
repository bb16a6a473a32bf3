"""Stored tensors. They are lazy and immutable: an edit makes a new one."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from netloupe.engine.arrays import Array, DType, Index, read_only
from netloupe.engine.model.boxes import Box, box_of, indexed_shape, overlap, patch, slices


@dataclass(frozen=True, eq=False)
class Tensor(ABC):
    """Shape and type are known at once; the payload is read on demand, from any thread."""

    shape: tuple[int, ...]
    dtype: DType
    """Of the array that `read` gives, whatever the encoding."""

    @abstractmethod
    def _decode(self) -> Array: ...

    def read(self, index: Index = ...) -> Array:
        """The real values, or those at `index`, as a read-only array."""
        if index is not ... and self.reads_parts and (box := box_of(index, self.shape)):
            return read_only(self._part(box).reshape(indexed_shape(self.shape, index)))
        return read_only(np.asarray(self._decode()[index], self.dtype))

    @property
    def reads_parts(self) -> bool:
        """Whether `_part` spares decoding the rest."""
        return False

    def _part(self, box: Box) -> Array:
        return self._decode()[slices(box)]

    def sliceable(self) -> "Tensor":
        """The same values, of which any part is cheap to read. If that takes decoding them all, it is done now."""
        return self if self.reads_parts else ArrayTensor.of(self.read())

    def held_open(self) -> AbstractContextManager[object]:
        """Reading many parts is quicker inside this. It may keep other programs from writing to the file."""
        return nullcontext()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def encoding(self) -> str:
        return "plain"

    @property
    def stored_bytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def layout(self) -> str | None:
        """The file's label for the axes, such as NHWC, if it gives one."""
        return None


@dataclass(frozen=True, eq=False)
class ArrayTensor(Tensor):
    """An array in memory, or mapped from a file."""

    array: Array

    @classmethod
    def of(cls, array: Array) -> "ArrayTensor":
        """A writable array is copied, since its owner may change it. A read-only one is taken as it is."""
        return cls(array.shape, array.dtype, read_only(array.copy("K")) if array.flags.writeable else array)

    def _decode(self) -> Array:
        return self.array


@dataclass(frozen=True, eq=False)
class PatchedTensor(Tensor):
    """Another tensor with some cells replaced, so that a small edit of a large tensor stays small."""

    base: Tensor
    index: Index
    values: Array

    @property
    def reads_parts(self) -> bool:
        return True

    def sliceable(self) -> Tensor:
        tensor, patches = self._history()
        tensor = tensor.sliceable()
        for each in patches:
            tensor = replace(each, base=tensor)
        return tensor

    def held_open(self) -> AbstractContextManager[object]:
        return self._history()[0].held_open()

    def _decode(self) -> Array:
        original, patches = self._history()
        array = np.array(original.read())
        for each in patches:
            array[each.index] = each.values
        return array

    def _part(self, box: Box) -> Array:
        original, patches = self._history()
        part = np.array(original.read(slices(box)))
        for each in patches:
            if not each._box or overlap(each._box, box):
                patch(part, box, self.shape, each.index, each.values)
        return part

    @cached_property
    def _box(self) -> Box | None:
        """It lets a read pass quickly over thousands of patches that lie elsewhere."""
        return box_of(self.index, self.shape)

    def _history(self) -> tuple[Tensor, list["PatchedTensor"]]:
        """The tensor under all the patches, and those from the oldest on."""
        patches: list[PatchedTensor] = []
        tensor: Tensor = self
        while isinstance(tensor, PatchedTensor):
            patches.append(tensor)
            tensor = tensor.base
        return tensor, patches[::-1]
