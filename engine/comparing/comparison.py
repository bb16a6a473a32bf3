"""A whole comparison: its verdict, and the questions that can be put to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.criteria import Criteria
from netloupe.engine.comparing.layouts import arranged
from netloupe.engine.comparing.measures import Difference, difference
from netloupe.engine.comparing.outputs import Output, pair_outputs
from netloupe.engine.comparing.pairs import Pair, Pairing
from netloupe.engine.comparing.partners import Partners
from netloupe.engine.comparing.sides import NOISE, Side
from netloupe.engine.comparing.structure import Alignment, NodeChange, aligned, node_changes
from netloupe.engine.comparing.tensors import pair_tensors, storage_noise, with_rewritten
from netloupe.engine.comparing.values import Judge, first_divergence, pair_values, paired_sources
from netloupe.engine.errors import InputError
from netloupe.engine.model.graph import Node

Outcome = Literal["agree", "differ", "incomplete"]


@dataclass(frozen=True)
class SampleResult:
    name: str
    verdict: Outcome
    worst: Pair | None
    """Its output that is furthest from agreeing."""
    top1: tuple[int, int] | None = None

    @property
    def badness(self) -> tuple[int, float]:
        found = self.worst and self.worst.difference
        snr = found.snr if isinstance(found, Difference) and not found.faults else -float("inf")
        return ("agree", "incomplete", "differ").index(self.verdict), -snr


@dataclass(frozen=True, eq=False)
class Comparison:
    a: Side
    b: Side
    criteria: Criteria
    tolerance: float
    """A value differs if its relative error is more than this."""
    outputs: tuple[Output, ...] = ()
    values: Pairing = field(default_factory=Pairing)
    tensors: Pairing = field(default_factory=Pairing)
    first_divergence: Pair | None = None
    nodes: tuple[NodeChange, ...] = ()
    unmatched: tuple[str, ...] = ()
    """Tensors that one side has and the other should have too, in sentences."""
    gaps: tuple[str, ...] = ()
    """What should have been compared and was not, in sentences."""
    notes: tuple[str, ...] = ()
    samples: tuple[SampleResult, ...] = ()
    """If there were several, the worst first. Of separate ones, all else here is about that one."""

    @cached_property
    def verdict(self) -> Outcome:
        """A difference that was found stands, whatever else could not be compared."""
        values_differ = any(each.differs for each in self.outputs) or any(each.differs for each in self.values.pairs)
        if values_differ or self.changed or self.nodes or self.unmatched:
            return "differ"
        return "incomplete" if self.gaps else "agree"

    @property
    def differs(self) -> bool:
        """Anything but agreement, so that a check on this passes no comparison that is incomplete."""
        return self.verdict != "agree"

    @cached_property
    def changed(self) -> list[str]:
        """The tensors of A that differ from their partners by more than a change of type or a converter explains."""
        return [pair.a for pair in self.tensors.pairs if pair.differs]

    @property
    def has_inner_values(self) -> bool:
        outputs = {each.pair.a for each in self.outputs if each.pair}
        return any(pair.node and pair.a not in outputs for pair in self.values.pairs)

    def arrays(self, pair: Pair, control: Control | None = None) -> tuple[Array, Array]:
        """A, and B laid out as A is."""
        if self.tensors.of(pair.a) is pair:
            x, y = self.a.weights[pair.a].read(), self.b.weights[pair.b].read()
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
        sources = {each.a: self.arrays(each, control) for each in self.sources(pair)}
        instead = {name: theirs.astype(ours.dtype, copy=False) for name, (ours, theirs) in sources.items()}
        is_clamped = self.tolerance > NOISE["float32"]
        own = self.a.run.recomputed(pair.a, instead, control)
        return difference(own, self.arrays(pair, control)[1], is_clamped=is_clamped, quickly=True)

    def own_errors(self, control: Control | None = None, *, first_only: bool = False) -> dict[str, Difference]:
        """Of every value that a node computes, or of the first divergence alone, by their names in A."""
        control, found = control or Control(), {}
        pairs = [self.first_divergence] if first_only else list(self.values.pairs)
        # An output may be a sequence.
        wanted = [each for each in pairs if each and each.node and each.difference and not self.criteria.outputs_only]
        wanted = [each for each in wanted if not isinstance(self.a.value(each.a, control), list)]
        wanted = [each for each in wanted if each.b not in self.b.optimised]
        for done, pair in enumerate(wanted):
            control.report(done, len(wanted), f"Feeding {pair.node} the reference's values")
            with control.part(done, len(wanted)):
                found[pair.a] = self.own_error(pair, control)
        return found

    def sources(self, pair: Pair) -> list[Pair]:
        """The nearest pairs of one size that a value is computed from."""
        return self._sources.get(pair.a, [])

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
        assert self.a.graph
        pairs = {each.a: each for each in self.values.pairs if each.difference}
        return {name: [pairs[each] for each in names] for name, names in paired_sources(self.a.graph, pairs).items()}


def compare(
    a: Side,
    b: Side,
    *,
    tolerance: float | None = None,
    criteria: Criteria | None = None,
    control: Control | None = None,
) -> Comparison:
    """Outputs and inner values, if both sides have them, and likewise tensors and nodes.

    `tolerance` is short for criteria with only that.
    """
    criteria, control = criteria or Criteria(tolerance), control or Control()
    notes, gaps, tensors = [*a.notes, *b.notes], list[str](), Pairing()
    has_values, has_tensors = a.has_values and b.has_values, a.tensors is not None and b.tensors is not None
    if criteria.outputs_only and not has_values:
        raise InputError(f"Outputs can only be compared if {a.title} can be run. Give it a graph and its weights.")
    alignment = aligned(a.graph, b.graph) if a.graph and b.graph and not b.lends_weights else None
    if has_tensors and not criteria.is_explicit:
        tensors = pair_tensors(a, b, alignment, gaps, control)
    tolerance = (
        max(a.noise, b.noise, storage_noise(a, b, tensors)) if criteria.tolerance is None else criteria.tolerance
    )
    outputs, values = (
        _values(a, b, criteria, Judge(a, b, criteria, tolerance, control), notes, control)
        if has_values
        else ((), Pairing())
    )
    missed = [f"The output '{each.name}' {each.problem}." for each in outputs if not each.pair]
    if criteria.outputs_only:
        found = Comparison(a, b, criteria, tolerance, outputs, values, gaps=tuple(missed), notes=tuple(notes))
        return replace(found, first_divergence=_first_divergence(found), samples=_rows(outputs))
    gaps += [f"'{name}' of {side.title} cannot be read." for side in (a, b) for name in side.unlisted]
    is_converted = not (a.is_bare or b.is_bare or alignment)
    if is_converted and has_tensors:
        tensors = with_rewritten(tensors, a, b, values)
    if is_converted and not has_values:
        gaps.append("The two graphs are wired differently, so only their values can tell whether they agree.")
    strays = [] if is_converted else list(_strays(a, b, tensors))
    # An export lacks what its exporter has folded away, and a checkpoint what the exporter has made.
    is_alike = a.is_bare == b.is_bare
    found = Comparison(
        a,
        b,
        criteria,
        tolerance,
        outputs,
        values,
        tensors,
        unmatched=tuple(strays if is_alike else ()),
        gaps=(*missed, *gaps, *(() if is_alike else strays)),
        notes=tuple(dict.fromkeys(notes)),
        samples=_rows(outputs),
    )
    found = replace(found, nodes=tuple(_changed_nodes(found, alignment, control)))
    return replace(found, first_divergence=_first_divergence(found))


def _values(
    a: Side, b: Side, criteria: Criteria, judge: Judge, notes: list[str], control: Control
) -> tuple[tuple[Output, ...], Pairing]:
    partners = {} if criteria.outputs_only or b.failure else Partners(a, b, judge.tolerance, notes, control).of
    outputs = pair_outputs(a, b, {name: each.name for name, each in partners.items()}, judge, control)
    values = pair_values(a, b, partners, outputs, judge, control)
    return tuple(outputs), Pairing(values.pairs) if criteria.outputs_only else values


def _strays(a: Side, b: Side, tensors: Pairing) -> Iterator[str]:
    """Graphs keep sizes and the like as tensors in different ways, and checkpoints keep counters."""
    for side, other, names in ((a, b, tensors.only_a), (b, a, tensors.only_b)):
        fixed = side.graph.fixed if side.graph and other.is_bare and not side.is_bare else ()
        counted = [
            name
            for name in names
            if (a.is_bare and b.is_bare) or (is_float(side.weights[name].dtype) and name not in fixed)
        ]
        if counted:
            others = f", like {len(counted) - 1:,} more" * (len(counted) > 1)
            yield f"'{counted[0]}' of {side.title} has no partner{others}."


def _changed_nodes(found: Comparison, alignment: Alignment | None, control: Control) -> Iterator[NodeChange]:
    """Values alone cannot speak for a node: an epsilon may not show on these inputs, nor a fault amid noise."""
    if not ((ours := found.a.graph) and (theirs := found.b.graph)) or ours is theirs:
        return
    if alignment:
        agree = bool(found.outputs) and not any(each.differs for each in found.outputs)
        yield from (each for each in node_changes(alignment.nodes) if not (each.may_be_spelling and agree))
    elif len({graph.source and graph.source.format for graph in (ours, theirs)}) == 1:
        computing = (node for node in ours.nodes if not ours.data.isdisjoint(node.outputs))
        namesakes = [(node, theirs.by_name[node.name]) for node in computing if node.name in theirs.by_name]
        for change in node_changes(namesakes):
            node, its = ours.by_name[change.node], theirs.by_name[change.node]
            if not (pair := _first_paired(found, node)):
                continue
            # On other operands, or fused with others, a node may rightly be another operator or take other settings.
            is_same_value = pair.node == node.name and pair.b in its.outputs and node.op == its.op
            is_certain = is_same_value and not change.may_be_spelling
            if is_certain or (pair.error > found.tolerance and found.own_error(pair, control).rms > found.tolerance):
                yield change


def _first_divergence(found: Comparison) -> Pair | None:
    if not (graph := found.a.graph):
        return None
    if found.tolerance > NOISE["float32"]:  # Amid noise, a known change says more than what first passes the mark.
        nodes, tensors = {each.node for each in found.nodes}, set(found.changed)
        changed = (node for node in graph.nodes if node.name in nodes or not tensors.isdisjoint(node.reads))
        if pair := next((each for node in changed if (each := _first_paired(found, node)) and each.differs), None):
            return pair
    values = Pairing(tuple(pair for pair in found.values.pairs if pair.b not in found.b.optimised))
    return first_divergence(values, graph, found.tolerance)


def _first_paired(found: Comparison, node: Node) -> Pair | None:
    """Its own value, or the next along a chain."""
    assert found.a.graph
    while not (pair := next(filter(None, map(found.values.of, node.outputs)), None)):
        if len(readers := [each for name in node.outputs for each in found.a.graph.consumers.get(name, ())]) != 1:
            return None
        node = readers[0]
    return pair if pair.difference and found.a.run else None


def _rows(outputs: tuple[Output, ...]) -> tuple[SampleResult, ...]:
    """The samples of a batch."""
    results = []
    for number, pairs in enumerate(zip(*(each.rows for each in outputs if each.rows), strict=True)):
        worst = (SampleResult(f"row {number}", "differ" if pair.differs else "agree", pair) for pair in pairs)
        results.append(max(worst, key=lambda each: each.badness))
    return tuple(sorted(results, key=lambda each: each.badness, reverse=True))
