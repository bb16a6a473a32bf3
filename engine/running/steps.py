"""A run is pure dataflow: calls that turn keyed arrays into keyed arrays, grouped into the steps that the user sees.

No call has a side effect, so any value can be dropped and computed again, and an edit spoils only what is downstream.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import Node, Primitive
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.operators.registry import Operator
from netloupe.engine.operators.traits import NO_TRAITS, Traits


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
    operator: Operator | None = None
    """The registry's function for the primitive. Without one it goes to onnx.reference."""
    traits: Traits = NO_TRAITS

    @cached_property
    def is_repeatable(self) -> bool:
        return not (self.traits.control_flow or (self.primitive and self.traits.draws(self.primitive)))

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
