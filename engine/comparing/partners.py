"""Finding the partner of each of A's values in B, despite renaming, fusion, decomposition and layout."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.fingerprints import ALIKE, FEWEST_TO_RECOGNISE, SAME, Fingerprints, Match, match_names
from netloupe.engine.comparing.layouts import Permutation, arrangements
from netloupe.engine.comparing.pairs import How
from netloupe.engine.comparing.sides import Side
from netloupe.engine.model.graph import Graph
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.operators.traits import Traits

NEARLY = 1.2
MUCH = 3
Chain = tuple[Callable[[Traits], bool], ...]
FOLDED: Chain = (lambda traits: traits.foldable,)
ROUNDED: Chain = (lambda traits: traits.quantises and not traits.contracts, lambda traits: traits.dequantises)
"""A name may stand for the value before either of these in one graph, and for that after it in the other.

A convolution keeps its name when a batch norm is folded into it, and gets a Relu's when a quantiser's clipping serves.
"""


class Partner(NamedTuple):
    name: str
    axes: Permutation
    how: How


class Partners:
    """Several values of A may have one partner, as a reshape's input and output do."""

    def __init__(self, a: Side, b: Side, tolerance: float, notes: list[str], control: Control) -> None:
        self._a, self._b, self._tolerance = a, b, tolerance
        self._namesakes = _namesakes(a, b)
        self.found = Fingerprints(a.values(notes, control), b.values(notes, control), self._namesakes)
        self.of: dict[str, Partner] = {}
        for name in self.found.shapes_a:
            if partner := self._by_name(name) or self._by_content(name):
                self.of[name] = partner
        if a.graph and b.graph:
            self._add_by_structure(a.graph, b.graph)

    def _by_name(self, name: str) -> Partner | None:
        """A name counts unless content speaks against it: a fused node often keeps the name of its first part."""
        found, theirs = self.found, self._namesakes.get(name)
        if theirs not in found.shapes_b or theirs is None:
            return None
        if not (named := self._to_namesake(name)):
            return Partner(theirs, None, "name")
        if self._a.graph is not self._b.graph and not self._are_outputs(name, theirs):
            nearest, rival, enough = found.of[name][0], found.nearest_to[theirs], min(named.distance, ALIKE) / MUCH
            # A rival that has a namesake as good needs no other: B's node has then merely left its input as it was.
            if rival.distance < enough and not ((own := self._to_namesake(rival.a)) and own.distance < enough):
                return None
            if nearest.distance < enough and found.nearest_to[nearest.b].a == name:
                return None
        # A transposition must earn its place, or noise would choose one between arrays that have nothing in common.
        plain = named.distance > ALIKE and found.shapes_a[name] == found.shapes_b[theirs]
        return Partner(theirs, None if plain else named.axes, "name")

    def _to_namesake(self, name: str) -> Match | None:
        return next((each for each in self.found.of[name] if each.b == self._namesakes.get(name)), None)

    def _by_content(self, name: str) -> Partner | None:
        """Two values are paired when each is the other's closest match, or nearly so."""
        near, small = self.found.of[name], math.prod(self.found.shapes_a[name]) < FEWEST_TO_RECOGNISE
        mutual = [
            each
            for each in near
            if each.distance < (self._tolerance if small else ALIKE)
            and each.distance <= NEARLY * min(near[0].distance, self.found.nearest_to[each.b].distance) + SAME
        ]
        best = min(mutual, key=self._match_cost, default=None)
        return Partner(best.b, best.axes, "content") if best else None

    def _match_cost(self, each: Match) -> tuple[bool, bool, float]:
        reshaped = self.found.shapes_a[each.a] != self.found.shapes_b[each.b]
        return ops_of(self._a.graph, each.a) != ops_of(self._b.graph, each.b), reshaped, each.distance

    def _add_by_structure(self, ours: Graph, theirs: Graph) -> None:
        """Where the two have nothing in common any more: the same work, done on partners."""
        taken, shapes_a, shapes_b = {each.name for each in self.of.values()}, self.found.shapes_a, self.found.shapes_b
        for name in shapes_a:
            if name in self.of or not (node := ours.producers.get(name)):
                continue
            operands = [self.of[each].name if each in self.of else None for each in node.reads if each in shapes_a]
            for other in theirs.consumers.get(next(iter(operands), None) or "", ()):
                its = (*other.outputs, *[""] * len(node.outputs))[node.outputs.index(name)]
                alike = its in shapes_b and its not in taken and ops_of(ours, name) == ops_of(theirs, its)
                if alike and operands == [each for each in other.reads if each in shapes_b]:
                    ways = arrangements(shapes_b[its], shapes_a[name])
                    self.of[name] = Partner(its, ways[0] if ways else None, "structure")
                    taken.add(its)
                    break

    def _are_outputs(self, ours: str, theirs: str) -> bool:
        a, b = self._a.graph, self._b.graph
        return bool(a and ours in a.outputs.values() and (b is None or theirs in b.outputs.values()))


def ops_of(graph: Graph | None, value: str) -> tuple[str, ...]:
    """The primitives of the node that makes a value. Unlike its operator, they are the same in every format."""
    node = graph.producers.get(value) if graph else None
    return tuple(each.op for each in node.lowering) if node else ()


def _namesakes(a: Side, b: Side) -> Mapping[str, str]:
    """An output goes by the name that callers know it by, too."""
    ours, theirs = (
        {**{name: name for name in side.names}, **(side.graph.outputs if side.graph else {})} for side in (a, b)
    )
    named = {ours[name]: theirs[its] for name, its in match_names(ours, theirs).items()}
    for name, its in list(named.items()):
        for chain in (FOLDED, ROUNDED):
            x, y = _after(a.graph, name, chain), _after(b.graph, its, chain)
            is_fused = chain is FOLDED or ops_of(a.graph, name) != ops_of(b.graph, its)
            if a.graph and b.graph and (x is None) != (y is None) and is_fused:
                del named[name]
                named[x or name] = y or its
                break
    return named


def _after(graph: Graph | None, value: str, chain: Chain) -> str | None:
    """What these operators make of a value, if nothing else reads it."""
    for fits in chain:
        readers = graph.consumers.get(value, ()) if graph and value not in graph.outputs.values() else ()
        if not readers or any(len(node.lowering) != 1 or node.inputs[:1] != (value,) for node in readers):
            return None
        if not all(fits(traits_of(node.lowering[0])) for node in readers):
            return None
        value = readers[0].outputs[0]
    return value
