"""Stored tensors. They are lazy and immutable: an edit makes a new one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import cast

import numpy as np

from netloupe.engine.arrays import Array, DType, Index, is_float, read_only
from netloupe.engine.model.boxes import Box, box_of, indexed_shape, overlap, patch, slices

SHORTEST_RUN = 16


@dataclass(frozen=True, eq=False)
class Tensor(ABC):
    """A stored array. Its shape and type are known at once; its values are read on demand, from any thread."""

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
    def root(self) -> "Tensor":
        """What lies under all its patches."""
        return self

    @property
    def depth(self) -> int:
        """How many patches that is."""
        return 0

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
    def rounding(self) -> float | None:
        """How far quantising may have moved a value, relative to the largest, if the encoding tells."""
        return None

    @property
    def is_packed(self) -> bool:
        """Whether a run should leave it as it is stored, and decode the rows that it needs."""
        return False

    def codes(self, rows: range) -> tuple[Array, Array, Array] | None:
        """Of a packed matrix, if those rows are (code − zero) · scale: the codes, and each block's scale and zero."""
        return None

    @property
    def integers(self) -> "Tensor | None":
        """What the file holds, if that is quantised and `read` gives the real values."""
        return None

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

    def sliceable(self) -> Tensor:
        return self


@dataclass(frozen=True, eq=False)
class PatchedTensor(Tensor):
    """Another tensor with some cells replaced, so that a small edit of a large tensor stays small."""

    base: Tensor
    index: Index
    values: Array

    def __post_init__(self) -> None:
        vars(self)["_under"] = self.base.root, self.base.depth + 1

    @property
    def root(self) -> Tensor:
        return cast(Tensor, vars(self)["_under"][0])

    @property
    def depth(self) -> int:
        return cast(int, vars(self)["_under"][1])

    @property
    def reads_parts(self) -> bool:
        return True

    def sliceable(self) -> Tensor:
        if (tensor := self.root.sliceable()) is self.root:
            return self
        for each in reversed(list(patches_of(self))):
            tensor = replace(each, base=tensor)
        return tensor

    def held_open(self) -> AbstractContextManager[object]:
        return self.root.held_open()

    @property
    def is_packed(self) -> bool:
        return self.root.is_packed

    def codes(self, rows: range) -> tuple[Array, Array, Array] | None:
        return None if next(self._near((rows, range(self.shape[1]))), None) else self.root.codes(rows)

    @cached_property
    def bounds(self) -> Box:
        """A box around all the cells that it sets."""
        if self._box:
            return self._box
        grids = (np.broadcast_to(grid, self.shape)[self.index] for grid in np.indices(self.shape, sparse=True))
        return tuple(range(grid.min(), grid.max() + 1) if grid.size else range(0) for grid in grids)

    def _decode(self) -> Array:
        array = np.array(self.root.read())
        for each in reversed(list(patches_of(self))):
            array[each.index] = each.values
        return array

    def _part(self, box: Box) -> Array:
        patches = []
        for each in self._near(box):
            patches.append(each)
            if each._box and all(s.step == 1 and b[0] in s and b[-1] in s for s, b in zip(each._box, box, strict=True)):
                break  # It hides all the older ones.
        part = np.array(self.root.read(slices(box)))
        for each in reversed(patches):
            patch(part, box, self.shape, each.index, each.values)
        return part

    def _near(self, box: Box) -> Iterator["PatchedTensor"]:
        """The patches that may lie in a box, the newest first."""
        starts, stops = np.array([span.start for span in box]), np.array([span.stop for span in box])
        tensor: Tensor = self
        while isinstance(tensor, PatchedTensor):
            if overlap(tensor.bounds, box):
                yield tensor
            if tensor.depth % SHORTEST_RUN:
                tensor = tensor.base
            else:
                older, lows, highs = tensor._run
                yield from map(older.__getitem__, np.flatnonzero(((lows < stops) & (starts < highs)).all(1)))
                tensor = older[-1].base

    @cached_property
    def _box(self) -> Box | None:
        return box_of(self.index, self.shape)

    @cached_property
    def _run(self) -> tuple[list["PatchedTensor"], Array, Array]:
        """Older patches with their bounds, as many as in a Fenwick tree, so that a read skips thousands at once."""
        older = list(islice(patches_of(self.base), (self.depth & -self.depth) - 1))
        ends = np.array([[(span.start, span.stop) for span in each.bounds] for each in older], np.int64)
        ends = ends.reshape(len(older), len(self.shape), 2)
        return older, ends[..., 0].copy(), ends[..., 1].copy()


def same_values(one: Tensor, other: Tensor | None) -> bool:
    """Whatever their types. NaN equals NaN."""
    if other is None or one.shape != other.shape:
        return False
    has_nan = is_float(one.dtype) and is_float(other.dtype)
    return one is other or np.array_equal(one.read(), other.read(), equal_nan=has_nan)


def patches_of(tensor: Tensor) -> Iterator[PatchedTensor]:
    """The newest first."""
    while isinstance(tensor, PatchedTensor):
        yield tensor
        tensor = tensor.base
