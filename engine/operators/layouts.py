"""Operators of our own that rearrange axes, for lowerings that cannot know an operand's rank before a run."""

from typing import TypeVar

from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import ValueType
from netloupe.engine.operators.registry import OWN_DOMAIN, operator

Item = TypeVar("Item")


def moved(items: list[Item], source: int, destination: int) -> list[Item]:
    """A vector has no other axis to change places with, and stays as it is."""
    if (count := len(items)) > 1:
        items.insert(destination % count, items.pop(source))
    return items


@operator("MoveAxis", domain=OWN_DOMAIN, computes=False, view=True, passthrough=True, keeps_rank=True)
def move_axis(x: Array, *, source: int, destination: int) -> Array:
    return x.transpose(moved([*range(x.ndim)], source, destination))


move_axis.gradient("x")(
    lambda upstream, source, destination: move_axis(upstream, source=destination, destination=source)
)


@move_axis.shape
def _(x: ValueType, source: int, destination: int) -> ValueType:
    return ValueType(x.dtype, x.shape and tuple(moved([*x.shape], source, destination)))
