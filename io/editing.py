"""The tensor operations that read a file, `load` and `blend`, and statements that may use them."""

import json
import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from netloupe.engine import Model
from netloupe.engine.arrays import Array, is_number, shape_text
from netloupe.engine.editing import Operation, apply_statement, statements
from netloupe.engine.editing.base import option
from netloupe.engine.editing.selections import Cells
from netloupe.engine.wording import suggestion
from netloupe.io.binary.databases import SIGNATURE
from netloupe.io.binary.files import head_of
from netloupe.io.errors import about
from netloupe.io.loading import load
from netloupe.io.tables import read_table

__all__ = ["Blend", "Load", "edit"]

NUMPY_MAGICS = (b"\x93NUMPY", b"PK\x03\x04")


@dataclass(frozen=True)
class FromFile(Operation):
    file: Path = option("", "The file to read")  # noqa: RUF009

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.file:  # So that the history can be repeated from another folder.
            object.__setattr__(self, "file", Path(os.path.expanduser(self.file)).absolute())  # noqa: PTH111

    @property
    def path(self) -> Path:
        if not self.file:
            raise ValueError("no file is chosen")
        return self.file


@dataclass(frozen=True)
class Load(FromFile):
    """Take the values from a .npy or .csv file. A table is read row by row."""

    word, title = "load", "Load from a file"

    def values(self, cells: Cells) -> Array:
        with about(self.path):
            is_numpy = head_of(self.path).startswith((*NUMPY_MAGICS, SIGNATURE))
        size = int(np.prod(cells.shape))
        array = self._only_array() if is_numpy else read_table(self.path, size)
        given, wanted = ([n for n in shape if n != 1] for shape in (array.shape, cells.shape))
        # A table has two axes for any number: its rows may stand for the first few, and its columns for the rest.
        folded = not is_numpy and (len(given) == 1 or len(array) in np.cumprod(wanted))
        if array.size != size or not (given == wanted or folded):
            sizes = f"{shape_text(array.shape)}, but the selection is {shape_text(cells.shape)}"
            raise ValueError(f"{self.path.name} is {sizes}")
        return array.reshape(cells.shape)

    def _only_array(self) -> Array:
        if len(tensors := list(load(self.path).tensors.values())) != 1:
            raise ValueError(f"{self.path.name} holds {len(tensors)} arrays. Use blend to take one by its name")
        return tensors[0].read()


@dataclass(frozen=True)
class Blend(FromFile):
    """Copy the same cells from another checkpoint or model, or go a part of the way to them."""

    word, title = "blend", "Copy or blend"
    share: float = option(1, "How much comes from the other file: 1 copies, and 0.5 averages", low=0, high=1)
    name: str = option("", "The tensor's name there. Empty is the same name")

    @cached_property
    def _other(self) -> Model:
        return load(self.path)

    def values(self, cells: Cells) -> Array:
        name, tensors = self.name or cells.name, self._other.tensors
        if name not in tensors:
            raise ValueError(f"{self.path.name} has no tensor '{name}'.{suggestion(name, tensors)}")
        if (other := tensors[name]).shape != cells.tensor.shape:
            shapes = f"{shape_text(cells.tensor.shape)}, but {shape_text(other.shape)}"
            raise ValueError(f"it is {shapes} in {self.path.name}")
        if self.share in (0, 1):
            return other.read(cells.index) if self.share else cells.values
        if not is_number(other.dtype):
            raise ValueError(f"it holds {other.dtype} in {self.path.name}")
        ours, theirs = cells.values.astype(np.float64), other.read(cells.index).astype(np.float64)
        with np.errstate(invalid="ignore"):
            return np.where(ours == theirs, ours, ours * (1 - self.share) + theirs * self.share)


OPERATIONS = (*statements.OPERATIONS, Load, Blend)


def edit(model: Model, statement: str) -> tuple[str, ...]:
    """Do what `netloupe edit --set` does, as one undoable edit, and give the names that it was about."""
    return apply_statement(model, statement, OPERATIONS)


def read_script(file: str) -> list[str]:
    """The statements of a file, or of standard input for a dash. Lines that start with # are comments."""
    with about(Path(file)):
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        lines = map(str.strip, data.decode(json.detect_encoding(data)).splitlines())
    return [line for line in lines if line and not line.startswith("#")]
