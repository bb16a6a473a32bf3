"""Casting, renaming, deleting and creating tensors. A graph fixes its weights, so these are for bare checkpoints."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from netloupe.engine.arrays import dtype_named, read_only
from netloupe.engine.editing.base import Changes, Operation, option
from netloupe.engine.editing.operations import FLOATS
from netloupe.engine.editing.selections import Cells
from netloupe.engine.memory import available_memory, free_text, size_text
from netloupe.engine.model.fitting import converted
from netloupe.engine.model.graph import MAX_RANK
from netloupe.engine.model.model import Model
from netloupe.engine.model.tensors import ArrayTensor

TYPES = (*FLOATS, "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool")
MOST_CREATED = 1 << 31


@dataclass(frozen=True)
class WholeTensorOperation(Operation):
    obstacle: ClassVar[str] = "the graph fixes which tensors there are. Open the weights alone to do this"

    def changes_to(self, model: Model, name: str, index: Any) -> Changes:
        if model.graph:
            raise ValueError(self.obstacle)
        if not (cells := Cells.of(model, name, index)).is_whole:
            raise ValueError(f"{self.word} works on whole tensors. Leave the index out")
        return self.changes(cells)


@dataclass(frozen=True)
class Cast(WholeTensorOperation):
    """Store the tensor in another element type. Floats are rounded; any other loss is refused."""

    word, title = "cast", "Change the type"
    obstacle = (
        "the graph needs the type that it has. round_to gives it the values of a narrower type and still runs; "
        "to store that type, open the weights alone"
    )
    type: str = option("float16", "The new element type", choices=TYPES)

    def changes(self, cells: Cells) -> Changes:
        dtype, tensor = dtype_named(self.type), cells.tensor
        return {} if dtype == tensor.dtype else {cells.name: ArrayTensor.of(read_only(converted(tensor.read(), dtype)))}


@dataclass(frozen=True)
class Rename(WholeTensorOperation):
    """Give a tensor another name, or replace a part of the names of many. Each keeps its place."""

    word, title = "rename", "Rename"
    to: str = option("", "The new name, or what takes the part's place")
    part: str = option("", "The text to replace, where it first occurs. Empty is the whole name")

    def of(self, name: str) -> str:
        return name.replace(self.part, self.to, 1) if self.part else self.to

    def changes(self, cells: Cells) -> Changes:
        if (name := self.of(cells.name)) == cells.name:
            return {}
        _check_free(cells.model, name)
        return {cells.name: None, name: cells.tensor}


@dataclass(frozen=True)
class Delete(WholeTensorOperation):
    """Take the tensor out of the checkpoint."""

    word, title = "delete", "Delete"

    def changes(self, cells: Cells) -> Changes:
        return {cells.name: None}


@dataclass(frozen=True)
class Create(WholeTensorOperation):
    """Add a tensor at the end of the checkpoint. Any other operation can then fill it."""

    word, title = "create", "Add a tensor"
    shape: tuple[int, ...] = option((1,), "The sizes, such as 64, 3, 3")
    type: str = option("float32", "The element type", choices=TYPES)
    value: float = option(0, "What every cell holds")

    def changes_to(self, model: Model, name: str, index: Any) -> Changes:
        if model.graph:
            raise ValueError(self.obstacle)
        _check_free(model, name)
        sizes = isinstance(self.shape, tuple | list) and all(type(n) is int and n >= 0 for n in self.shape)
        if not sizes or index not in ("", ...):
            raise ValueError("a new tensor takes a shape of whole numbers, such as [64, 3], and no index")
        if len(self.shape) > MAX_RANK or math.prod(filter(None, self.shape)) > MOST_CREATED:
            raise ValueError(f"a new tensor may have {MOST_CREATED:,} cells and {MAX_RANK} axes")
        value = converted(np.array(self.value), dtype_named(self.type))
        if (needed := math.prod(self.shape) * value.itemsize) > (free := available_memory()):
            raise ValueError(f"it needs {size_text(needed)} of memory, and {free_text(free)}")
        return {name: ArrayTensor.of(read_only(np.full(self.shape, value, value.dtype)))}


def _check_free(model: Model, name: str) -> None:
    if not name.strip() or "\0" in name:
        raise ValueError("a tensor needs a name, without NUL characters")
    if name in model.tensors:
        raise ValueError(f"there already is a tensor '{name}'")
