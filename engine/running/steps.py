"""A run is pure dataflow: calls that turn keyed arrays into keyed arrays, grouped into the steps that the user sees.

No call has a side effect, so any value can be dropped and computed again, and an edit spoils only what is downstream.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from netloupe.engine.model.graph import Node, Primitive
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.operators.differentiability import gradient_links
from netloupe.engine.operators.registry import Operator
from netloupe.engine.operators.traits import NO_TRAITS, Traits

if TYPE_CHECKING:
    from netloupe.engine.running.replay.steps import StepRecording

Links = list[tuple[dict[int, Key], frozenset[Key]]]


@dataclass(eq=False, slots=True)
class Call:
    """A pure function of `inputs`, made on behalf of the node `name`. None is an operand that is left out."""

    name: str
    op: str
    function: Callable[..., Sequence[Any]]
    inputs: tuple[Key | None, ...]
    outputs: tuple[Key | None, ...]
    primitive: Primitive | None = None
    """What it computes, if it is part of a node's lowering."""
    operator: Operator | None = None
    """The registry's function for the primitive. Without one it goes to onnx.reference."""
    traits: Traits = NO_TRAITS
    reads: tuple[Key, ...] = field(init=False)
    writes: tuple[Key, ...] = field(init=False)
    is_repeatable: bool = field(init=False)
    is_ours: bool = field(init=False)
    """Of any other it is not known what it does with memory, or whether it keeps some."""
    recomputation: Mapping[Key, int] = field(init=False, default_factory=dict)
    """If its latest result is quick to compute again: the values that this takes, each with its cost in bytes."""
    _links: Links | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.reads, self.writes = _present(self.inputs), _present(self.outputs)
        self.is_repeatable = not (self.traits.draws(self.primitive) if self.primitive else self.traits.random)
        is_built_in = self.operator.is_built_in if self.operator else not self.primitive
        self.is_ours = is_built_in and not self.traits.control_flow

    @property
    def besides_filters(self) -> list[Key]:
        """What it needs as arrays."""
        filters = self.traits.filters if self.operator or not self.primitive else None
        return [key for place, key in enumerate(self.inputs) if key and place != filters and not self.traits.lazy]

    @property
    def unpacked(self) -> list[Key]:
        """Of those, what cannot be a `PackedMatrix` either."""
        return self.besides_filters[bool(self.operator and self.traits.looks_up) :]

    @property
    def links(self) -> Links:
        """The inputs, by place, and the outputs between which a gradient flows."""
        if self._links is None:
            every = [(range(len(self.inputs)), range(len(self.outputs)))]
            self._links = [
                (
                    {place: key for place in inputs if (key := self.inputs[place])},
                    frozenset(filter(None, map(self.outputs.__getitem__, outputs))),
                )
                for inputs, outputs in (gradient_links(self.primitive) if self.primitive else every)
            ]
        return self._links


def _present(keys: tuple[Key | None, ...]) -> tuple[Key, ...]:
    return tuple(filter(None, keys)) if None in keys else cast(tuple[Key, ...], keys)


def pruned(calls: Sequence[Call], given: Collection[Key], wanted: Collection[Key]) -> list[Call]:
    """Those that it takes to get from `given` to `wanted`."""
    needed, kept = {key for key in wanted if key not in given}, []
    for call in reversed(calls):
        if not needed.isdisjoint(call.writes):
            kept.append(call)
            needed.update(key for key in call.reads if key not in given)
    return kept[::-1]


def varying(calls: Sequence[Call], given: Collection[Key]) -> set[Key]:
    """The keys that may differ from run to run with the same weights."""
    found = set(given)
    for call in calls:
        if not (found.isdisjoint(call.reads) and found.isdisjoint(call.writes) and call.is_repeatable):
            found.update(call.writes)
    return found


@dataclass(eq=False, slots=True)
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
    writes: tuple[Key, ...] = field(init=False)
    reads: tuple[Key, ...] = field(init=False)
    """What it takes from earlier steps and from outside."""
    needs: tuple[Key, ...] = field(init=False)
    """Also those of its results that it only hands on."""
    is_ours: bool = field(init=False)
    recording: "StepRecording | None" = field(init=False, default=None, repr=False)
    pause: int = field(init=False, default=0)
    """How often it is to be taken before the next attempt to make one."""

    def __post_init__(self) -> None:
        own = dict.fromkeys([key for call in self.calls for key in call.writes])
        handed_on = tuple([key for key in self.results if key not in own])
        self.reads = tuple(dict.fromkeys([key for call in self.calls for key in call.reads if key not in own]))
        # Equal tuples are shared, since the garbage collector would visit each of them many times.
        self.writes = self.results if (writes := (*own, *handed_on)) == self.results else writes
        self.needs = self.reads + handed_on if self.calls else self.results
        self.is_ours = all(call.is_ours for call in self.calls)
