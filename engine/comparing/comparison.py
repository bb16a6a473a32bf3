"""A whole comparison, and the questions that can be put to it."""

import math
from dataclasses import dataclass
from functools import cached_property

from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.comparing.layouts import arranged
from netloupe.engine.comparing.measures import Difference, difference
from netloupe.engine.comparing.pairs import Pair, Pairing
from netloupe.engine.comparing.sides import Side
from netloupe.engine.comparing.tensors import pair_tensors, storage_noise
from netloupe.engine.comparing.values import first_divergence, pair_values, paired_sources
from netloupe.engine.control import Control
from netloupe.engine.errors import InputError


@dataclass(frozen=True, eq=False)
class Comparison:
    a: Side
    b: Side
    tensors: Pairing
    values: Pairing
    first_divergence: Pair | None
    tolerance: float
    """A value differs if its largest error is more than this share of its largest magnitude."""
    notes: tuple[str, ...]

    @property
    def changed(self) -> list[str]:
        """The tensors of A that differ from their partners by more than a change of type explains."""
        return [pair.a for pair in self.tensors.pairs if pair.differs]

    @property
    def differs(self) -> bool:
        """Graphs keep sizes and the like as tensors in different ways, so there only unpaired floats count.

        Those are excused too if the values have been compared, since converters fold them into one another.
        """
        if self.changed or any(pair.differs for pair in self.values.pairs):
            return True
        if self.values.pairs:
            return False
        return any(
            side.graph is None or is_float((side.tensors or {})[name].dtype)
            for side, names in ((self.a, self.tensors.only_a), (self.b, self.tensors.only_b))
            for name in names
        )

    def arrays(self, pair: Pair, control: Control | None = None) -> tuple[Array, Array]:
        """A, and B laid out as A is."""
        if self.tensors.of(pair.a) is pair:
            x, y = (self.a.tensors or {})[pair.a].read(), (self.b.tensors or {})[pair.b].read()
        else:
            x, y = self.a.value(pair.a, control), self.b.value(pair.b, control)
        if x.size != y.size:
            raise InputError(
                f"'{pair.a}' is {shape_text(x.shape)}, but '{pair.b}' of {self.b.title} is {shape_text(y.shape)}."
            )
        return x, arranged(y, pair.axes, x.shape)

    def own_error(self, pair: Pair, control: Control | None = None) -> Difference:
        """How far a value of A is from B's if its node is fed B's values: what is left is not inherited."""
        if not (self.a.run and self.a.graph):
            raise InputError(f"{self.a.title} has not been run, so its nodes cannot be fed other values.")
        sources = {each.a: self.arrays(each, control) for each in self._sources[pair.a]}
        instead = {name: theirs.astype(ours.dtype, copy=False) for name, (ours, theirs) in sources.items()}
        return difference(self.a.run.recomputed(pair.a, instead, control), self.arrays(pair, control)[1])

    def account(self, pair: Pair, own: Difference | None = None) -> str:
        """A divergence, in sentences."""
        graph, found = self.a.graph, pair.difference
        node = graph.by_name[pair.node] if graph and pair.node else None
        element = list(found.element or ()) if found else []
        parts = [f"The first divergence is at '{node.name}' ({node.op})." if node else ""]
        if not found:
            parts.append("The two values differ in size.")
        elif found.faults:
            parts.append(f"{found.faults:,} elements are NaN or Inf in only one, the first at {element}.")
        else:
            parts.append(f"The error reaches {found.largest:.3g} at {element}, {found.relative:.2%} of the magnitude.")
        if own and found:
            remaining = "no better" if own.faults else f"off by {own.relative:.2%}"
            origin = "arises here" if own.relative > min(self.tolerance, found.relative / 2) else "is inherited"
            parts.append(f"Given B's inputs the node is {remaining}, so the error {origin}.")
        if len(suspects := self.suspects(pair)) > 1:
            parts.append(f"It may also lie in what has no partner before it, from '{suspects[0]}' on.")
        changed = set(self.changed)
        if graph and (weights := [name for each in suspects for name in graph.by_name[each].reads if name in changed]):
            parts.append(f"Its tensor '{weights[0]}' differs from B's.")
        return " ".join(filter(None, parts))

    def suspects(self, pair: Pair) -> list[str]:
        """The nodes of A, in order, from the last values that have partners up to this one."""
        if not (graph := self.a.graph):
            return []
        paired, wanted, found = {each.a for each in self.values.pairs}, {pair.a}, []
        for node in reversed(graph.nodes):
            if not wanted.isdisjoint(node.outputs):
                found.append(node.name)
                wanted.update(name for name in node.reads if name in graph.data and name not in paired)
        return found[::-1]

    @cached_property
    def _sources(self) -> dict[str, list[Pair]]:
        """For each value of A, the nearest pairs of one size that it is computed from."""
        assert self.a.graph
        pairs = {each.a: each for each in self.values.pairs if each.difference}
        return {name: [pairs[each] for each in names] for name, names in paired_sources(self.a.graph, pairs).items()}


def compare(a: Side, b: Side, *, tolerance: float | None = None, control: Control | None = None) -> Comparison:
    """Tensors, if both sides have them, and values likewise. By default `tolerance` follows the coarser precision."""
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InputError(f"A tolerance is a number from 0 up, not {tolerance}.")
    control, notes, tensors, values, first = control or Control(), [*a.notes, *b.notes], Pairing(), Pairing(), None
    if a.tensors is not None and b.tensors is not None:
        tensors = pair_tensors(a, b, notes, control)
    tolerance = max(a.noise, b.noise, storage_noise(a, b, tensors)) if tolerance is None else tolerance
    if a.names and b.names:
        values = pair_values(a, b, tolerance, notes, control)
        first = first_divergence(values, a.graph, tolerance) if a.graph else None
        if not any(pair.node for pair in values.pairs):
            raise InputError(" ".join([f"No value of {a.title} has a partner in {b.title}.", *notes]))
        notes += [
            f"The two were not fed the same '{pair.a}'." for pair in values.pairs if pair.differs and not pair.node
        ]
        for side, unpaired in ((a, set(values.only_a)), (b, set(values.only_b))):
            notes += [
                f"The output '{name}' of {side.title} has no partner, so it was not compared."
                for name, value in (side.graph.outputs.items() if side.graph else ())
                if value in unpaired
            ]
    return Comparison(a, b, tensors, values, first, tolerance, tuple(dict.fromkeys(notes)))
