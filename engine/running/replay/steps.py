"""A step that is taken again, after an edit or for other inputs, is replayed from its recording if it has one.

A constant step then gives the same arrays, and a view the same view. Any other launches the same kernels. Unlike in a
plain run's `Recording` the values have no fixed places, since they are kept and handed out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array, DType, Shape, is_dense
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.commands import Command
from netloupe.engine.model.keys import Key
from netloupe.engine.model.records import Record
from netloupe.engine.model.tensors import Tensor

Layout = tuple[Shape, DType, tuple[int, ...]]
"""With the strides."""
TEMPORARY, FIGURES, FIRST_OPERAND = range(3)
"""The arrays that differ from time to time are numbered: the memory that kernels use and no value keeps, the rows of
all tallies, and then operands, rooms and views."""
FIGURES_IN_A_ROW = 6


class Needs(NamedTuple):
    """All but the numbers of the operands that vary must be as it was, and no weight or constant may be given."""

    weights: dict[Key, Tensor]
    constants: dict[Key, Array]
    layouts: dict[Key, Layout]


class View(NamedTuple):
    whole: int
    shape: Shape
    offset: int
    """In bytes, from the start of that array."""
    strides: tuple[int, ...]

    def of(self, arrays: Sequence[Array]) -> Array:
        whole, shape, offset, strides = self
        if (owner := buffers.owner(array := arrays[whole])) is not array:
            offset += buffers.address(array) - buffers.address(owner)
        return np.ndarray(shape, array.dtype, owner.ravel("K"), offset, strides)


@dataclass(slots=True)
class Work:
    """What gives the values that are not constant."""

    rooms: dict[int, buffers.Kind] = field(default_factory=dict)
    views: dict[int, View] = field(default_factory=dict)
    values: dict[Key, tuple[int, Layout]] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)
    temporary_bytes: int = 0
    figure_rows: int = 0
    in_place: dict[int, list[Key]] = field(default_factory=dict)
    """For a room, the operands that its result may overwrite. A stretch lists only those that it reads no more."""


@dataclass(slots=True, eq=False)
class StepRecording:
    record: Record
    needs: Needs
    constants: Mapping[Key, Array]
    work: Work | None = None
    tally: tuple[int, int] = (0, 0)
    """The first and the end of the rows of the result's figures."""
    sources: Sequence[Key] = ()
    """Or else the operands whose statistics together are the result's."""
    is_small: bool = False
    """Whether it holds on to no more than a few numbers."""
    seconds: float = 0.0
    """What its work took last."""
    has_served: bool = False


def layout_of(value: Any) -> Layout | None:
    """None unless a `View` can be made of it."""
    is_viewable = type(value) is np.ndarray and is_dense(buffers.owner(value))
    return (value.shape, value.dtype, value.strides) if is_viewable else None
