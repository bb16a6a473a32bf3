"""Following the differences between paired values back to where they arise."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.judging import value_difference
from netloupe.engine.comparing.measures import Difference
from netloupe.engine.comparing.pairs import Pair, Pairing
from netloupe.engine.comparing.sequences import flattened, unflattened
from netloupe.engine.comparing.sides import NOISE, Side
from netloupe.engine.comparing.structure import NodeChange, are_of_one_format, node_changes
from netloupe.engine.comparing.values import paired_sources
from netloupe.engine.errors import InputError
from netloupe.engine.model.graph import Node
from netloupe.engine.model.keys import Key
from netloupe.engine.viewing.quantized import quantization_of

LEAP = 4


@dataclass(frozen=True, eq=False)
class Trace:
    a: Side
    b: Side
    values: Pairing
    tolerance: float

    def arrays(self, pair: Pair, control: Control | None) -> tuple[Array, Array]:
        return pair.laid_out(self.a.value(pair.a, control), self.b.value(pair.b, control), self.b.title)

    def own_error(self, pair: Pair, control: Control | None) -> Difference:
        if not (self.a.run and self.a.graph):
            raise InputError(f"{self.a.title} has not been run, so its nodes cannot be fed other values.")
        sources = {each.a: self.arrays(each, control) for each in self.sources.get(pair.a, ())}
        instead = {
            name: unflattened(
                self.a.as_computed(name, theirs.astype(ours.dtype, copy=False)),
                self.a.run.read(Key(name), control, ahead=True),
            )
            for name, (ours, theirs) in sources.items()
        }
        own = self.a.as_compared(pair.a, flattened(self.a.run.recomputed(pair.a, instead, control)))
        return value_difference(self.a, self.b, own, self.arrays(pair, control)[1])

    def saturation(self, pair: Pair, control: Control) -> str:
        """A sentence, if the worst error lies outside what one side's integers can hold."""
        element = pair.difference.element if pair.difference else None
        for place, (side, name) in enumerate(((self.a, pair.a), (self.b, pair.b))):
            if element and not side.keeps_levels and (found := quantization_of(side.graph, name)):
                (low, high), wanted = found.span, self.arrays(pair, control)[1 - place][element]
                if wanted < low - found.scale or wanted > high + found.scale:
                    span = f"its {found.zero.dtype} holds {low:.3g} to {high:.3g}"
                    return f"{'AB'[place]} saturates there: {span}, and {'BA'[place]} has {wanted:.3g}."
        return ""

    @cached_property
    def sources(self) -> dict[str, list[Pair]]:
        """For each value, the nearest pairs of one size that it is computed from."""
        assert self.a.graph
        pairs = {each.a: each for each in self.values.pairs if each.difference}
        return {name: [pairs[each] for each in names] for name, names in paired_sources(self.a.graph, pairs).items()}

    def changed_namesakes(self, control: Control) -> Iterator[NodeChange]:
        """Values alone cannot speak for a node: an epsilon may not show on these inputs, nor a fault amid noise."""
        ours, theirs = self.a.graph, self.b.graph
        if not (ours and theirs) or ours is theirs or not are_of_one_format(ours, theirs):
            return
        computing = (node for node in ours.nodes if not ours.data.isdisjoint(node.outputs))
        for change in node_changes(
            (each, theirs.by_name[each.name]) for each in computing if each.name in theirs.by_name
        ):
            node, its = ours.by_name[change.node], theirs.by_name[change.node]
            if not (pair := self._first_paired(node)):
                continue
            # On other operands, or fused with others, a node may rightly be another operator or take other settings.
            is_same_value = pair.node == node.name and pair.b in its.outputs and node.op == its.op
            is_certain = is_same_value and not change.may_be_spelling
            if is_certain or (pair.error > self.tolerance and self.own_error(pair, control).rms > self.tolerance):
                yield change

    def first_divergence(self, nodes: Collection[str], tensors: set[str]) -> Pair | None:
        """The first that differs, by preference one that an output owes its difference to; or where its error began.

        `nodes` and `tensors` are those that are known to have changed.
        """
        if not (graph := self.a.graph):
            return None
        tolerance = self.tolerance
        if tolerance > NOISE["float32"]:  # Amid noise, a known change says more than what first passes the mark.
            changed = (node for node in graph.nodes if node.name in nodes or not tensors.isdisjoint(node.reads))
            if known := next((each for each in map(self._first_paired, changed) if each and each.differs), None):
                return known
        pairs = {pair.a: pair for pair in self.values.pairs if pair.b not in self.b.optimised}
        before = paired_sources(graph, pairs)
        lasting = {name for name in graph.outputs.values() if name in pairs and pairs[name].differs}
        for name in reversed(pairs):
            if name in lasting:
                lasting.update(each for each in before.get(name, ()) if pairs[each].differs)
        differing = [pair for pair in pairs.values() if pair.differs and pair.node]
        if not (first := next((pair for pair in differing if pair.a in lasting), next(iter(differing), None))):
            return None

        def inherited(pair: Pair) -> Pair | None:
            return max((pairs[each] for each in before[pair.a]), key=lambda each: each.error, default=None)

        # What a single rounding comes to. With eight bits, that is much of the tolerance.
        rounding = tolerance / (20 if tolerance >= NOISE["quantised"] else 200)

        def growth(pair: Pair) -> float:
            return pair.error / max(source.error if (source := inherited(pair)) else 0, rounding)

        def leaps(pair: Pair) -> bool:
            inherited_noise = (found.rms for each in before[pair.a] if (found := pairs[each].difference))
            return not pair.difference or pair.difference.rms > max(tolerance, LEAP * max(inherited_noise, default=0))

        if tolerance > NOISE["float32"]:  # Noise creeps past the tolerance, where a fault leaps.
            first = next((pair for pair in differing if pair.a in lasting and leaps(pair)), first)
        # A small fault may grow for some layers before it stands out from the noise.
        trail = [first]
        while (source := inherited(trail[-1])) and source.node and tolerance / 20 < source.error <= tolerance:
            trail.append(source)
        return start if growth(start := max(trail, key=growth)) >= 10 else first

    def _first_paired(self, node: Node) -> Pair | None:
        """Its own value, or the next along a chain."""
        assert self.a.graph
        while not (pair := next(filter(None, map(self.values.of, node.outputs)), None)):
            if len(readers := [each for name in node.outputs for each in self.a.graph.consumers.get(name, ())]) != 1:
                return None
            node = readers[0]
        return pair if pair.difference and self.a.run else None
