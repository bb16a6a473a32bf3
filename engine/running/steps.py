"""A run is pure dataflow: calls that turn keyed arrays into keyed arrays, grouped into the steps that the user sees.

No call has a side effect, so any value can be dropped and computed again, and an edit spoils only what is downstream.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple

from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import Node, Primitive

Kind = Literal["value", "gradient", "partial", "target", "loss", "updated", "saved", "next", "count"]


class Key(NamedTuple):
    """Names an array of a run.

    value     an input, a weight or a node's output        gradient  the loss's gradient for that value
    target    what objective number `part` aims at         partial   a share of a gradient, before the shares are summed
    loss      that objective's loss; see also `LOSS`       updated   a weight after the update
    saved     the minimizer's tensor `part` before it      next      the same after it

    A value or gradient with a `part` is one from elsewhere, such as a saved run, which `part` then names.
    """

    name: str
    kind: Kind = "value"
    part: int | str = ""

    def __str__(self) -> str:
        title = _TITLES[self.kind].format(name=self.name, part=self.part).strip()
        return f"{self.part}: {title}" if self.part and self.kind in ("value", "gradient") else title


_TITLES = {
    "value": "{name}",
    "gradient": "∂ {name}",
    "partial": "∂ {name} (share {part})",
    "target": "target of {name}",
    "loss": "loss {name}",
    "updated": "{name} (updated)",
    "saved": "{part} of {name}",
    "next": "{part} of {name} (updated)",
    "count": "step number",
}

LOSS = Key("", "loss")
"""The sum of the objectives' losses."""
STEP_NUMBER = Key("", "count")


class Phase(StrEnum):
    FORWARD = "forward"
    LOSS = "loss"
    BACKWARD = "backward"
    UPDATE = "update"


@dataclass(frozen=True, eq=False)
class Call:
    """A pure function of `inputs`, made on behalf of the node `name`. None is an operand that is left out."""

    name: str
    op: str
    function: Callable[..., Sequence[Array]]
    inputs: tuple[Key | None, ...]
    outputs: tuple[Key | None, ...]
    primitive: Primitive | None = None
    """What it computes, if it is part of a node's lowering."""

    @cached_property
    def reads(self) -> tuple[Key, ...]:
        return tuple(key for key in self.inputs if key)

    @cached_property
    def writes(self) -> tuple[Key, ...]:
        return tuple(key for key in self.outputs if key)


@dataclass(frozen=True, eq=False)
class Step:
    """What one press of Step does: a node forward, the loss, a node backward, or one parameter's update."""

    phase: Phase
    name: str
    """The node's, or in an update the parameter's."""
    op: str
    calls: tuple[Call, ...]
    results: tuple[Key, ...]
    """What it is there to compute, the most telling first."""
    node: Node | None = None

    @cached_property
    def reads(self) -> tuple[Key, ...]:
        """What it takes from earlier steps and from outside."""
        own = {key for call in self.calls for key in call.writes}
        return tuple(dict.fromkeys(key for call in self.calls for key in call.reads if key not in own))
