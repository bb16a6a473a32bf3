"""Stored tensors. They are lazy and immutable: an edit makes a new one."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, DType, Index, read_only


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
        return read_only(np.asarray(self._decode()[index], self.dtype))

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
        """Takes the array as it is: nobody may write to it afterwards."""
        return cls(array.shape, array.dtype, array)

    def _decode(self) -> Array:
        return self.array


@dataclass(frozen=True, eq=False)
class PatchedTensor(Tensor):
    """Another tensor with some cells replaced, so that a small edit of a large tensor stays small."""

    base: Tensor
    index: Index
    values: Array

    def _decode(self) -> Array:
        patches: list[PatchedTensor] = []
        tensor: Tensor = self
        while isinstance(tensor, PatchedTensor):
            patches.append(tensor)
            tensor = tensor.base
        array = np.array(tensor.read())
        for patch in reversed(patches):
            array[patch.index] = patch.values
        return array
