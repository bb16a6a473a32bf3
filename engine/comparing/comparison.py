"""A whole comparison: its verdict, and the questions that can be put to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.criteria import Criteria
from netloupe.engine.comparing.judging import Judge
from netloupe.engine.comparing.measures import Difference
from netloupe.engine.comparing.outputs import Output, pair_outputs
from netloupe.engine.comparing.pairs import Pair, Pairing
from netloupe.engine.comparing.partners import Partners
from netloupe.engine.comparing.sides import Side
from netloupe.engine.comparing.structure import NodeChange, aligned, node_changes
from netloupe.engine.comparing.tensors import pair_tensors, storage_noise, with_rewritten
from netloupe.engine.comparing.tracing import Trace
from netloupe.engine.comparing.values import pair_values
from netloupe.engine.errors import InputError
from netloupe.engine.surgery.differences import graph_changes

Outcome = Literal["agree", "differ", "incomplete"]


@dataclass(frozen=True)
class SampleResult:
    name: str
    verdict: Outcome
    worst: Pair | None
    """Its output that is furthest from agreeing."""
    top1: tuple[int, int] | None = None

    @property
    def severity(self) -> tuple[int, float]:
        found = self.worst and self.worst.difference
        snr = found.snr if isinstance(found, Difference) and not found.faults else -float("inf")
        return ("agree", "incomplete", "differ").index(self.verdict), -snr


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found."""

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
    saturation: str = ""
    """A sentence, if the first divergence is where a quantised value has left its range."""

    @cached_property
    def verdict(self) -> Outcome:
        """`agree`, `differ` or `incomplete`. Any difference makes it `differ`, even if not all was compared."""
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

    @cached_property
    def trace(self) -> Trace:
        return Trace(self.a, self.b, self.values, self.tolerance)

    def arrays(self, pair: Pair, control: Control | None = None) -> tuple[Array, Array]:
        """The two arrays of a pair, with B's in A's layout."""
        if self.tensors.of(pair.a) is not pair:
            return self.trace.arrays(pair, control)
        return pair.laid_out(self.a.weights[pair.a].read(), self.b.weights[pair.b].read(), self.b.title)

    def own_error(self, pair: Pair, control: Control | None = None) -> Difference:
        """The error that a node of A adds by itself, measured by feeding it B's inputs."""
        return self.trace.own_error(pair, control)

    def own_errors(self, control: Control | None = None, *, first_only: bool = False) -> dict[str, Difference]:
        """Of every value that a node computes, or of the first divergence alone, by their names in A."""
        control, found = control or Control(), {}
        pairs = [self.first_divergence] if first_only else list(self.values.pairs)
        wanted = [each for each in pairs if each and each.node and each.difference and not self.criteria.outputs_only]
        wanted = [each for each in wanted if each.b not in self.b.optimised]
        for done, pair in enumerate(wanted):
            control.report(done, len(wanted), f"Feeding {pair.node} the reference's values")
            with control.part(done, len(wanted)):
                found[pair.a] = self.own_error(pair, control)
        return found

    def suspects(self, pair: Pair) -> list[str]:
        """The nodes of A, in order, from the last values that have partners up to this one."""
        if not (graph := self.a.graph):
            return []
        wanted, found = {pair.a}, []
        for node in reversed(graph.nodes):
            if not wanted.isdisjoint(node.outputs):
                found.append(node.name)
                wanted.update(name for name in node.reads if name in graph.data and not self.values.of(name))
        return found[::-1]


def compare(
    a: Side,
    b: Side,
    *,
    tolerance: float | None = None,
    criteria: Criteria | None = None,
    control: Control | None = None,
) -> Comparison:
    """Compare A with the reference B: outputs, inner values, tensors and nodes, as far as both sides have them.

    `tolerance` is short for criteria with only that.
    """
    criteria, control = criteria or Criteria(tolerance), control or Control()
    a, b = a.laid_out_for(b), b.laid_out_for(a)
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
    outputs, values = list[Output](), Pairing()
    if has_values:
        judge = Judge(a, b, criteria, tolerance, control)
        partners = {} if criteria.outputs_only or b.failure else Partners(a, b, tolerance, notes, control).of
        outputs = pair_outputs(a, b, {name: each.name for name, each in partners.items()}, judge, control)
        values = pair_values(a, b, partners, outputs, judge, control)
    trace, nodes, unmatched = Trace(a, b, values, tolerance), list[NodeChange](), list[str]()
    if criteria.outputs_only:
        values, tensors, gaps = Pairing(values.pairs), Pairing(), []
    else:
        gaps += [f"'{name}' of {side.title} cannot be read." for side in (a, b) for name in side.unlisted]
        if a.is_bare or b.is_bare or alignment:
            # An export lacks what its exporter has folded away, and a checkpoint what the exporter has made.
            (unmatched if a.is_bare == b.is_bare else gaps).extend(_unpaired_tensors(a, b, tensors))
        else:
            tensors = with_rewritten(tensors, a, b, values) if has_tensors else tensors
            if not has_values:
                gaps.append("The two graphs are wired differently, so only their values can tell whether they agree.")
        if a.graph and b.graph and a.graph.source and a.graph.source is b.graph.source:
            nodes = [NodeChange(each.name, each.what, subject=each.subject) for each in graph_changes(b.graph, a.graph)]
        elif alignment:
            agree = outputs and not any(each.differs for each in outputs)
            nodes = [each for each in node_changes(alignment.nodes) if not (each.may_be_spelling and agree)]
        else:
            nodes = list(trace.changed_namesakes(control))
    first = trace.first_divergence({each.node for each in nodes}, {pair.a for pair in tensors.pairs if pair.differs})
    return Comparison(
        a,
        b,
        criteria,
        tolerance,
        tuple(outputs),
        values,
        tensors,
        first,
        tuple(nodes),
        tuple(unmatched),
        gaps=(*(f"The output '{each.name}' {each.problem}." for each in outputs if not each.pair), *gaps),
        notes=tuple(dict.fromkeys(notes)),
        samples=_rows(outputs),
        saturation=trace.saturation(first, control) if first else "",
    )


def _unpaired_tensors(a: Side, b: Side, tensors: Pairing) -> Iterator[str]:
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


def _rows(outputs: list[Output]) -> tuple[SampleResult, ...]:
    """The samples of a batch."""
    results = []
    for number, pairs in enumerate(zip(*(each.rows for each in outputs if each.rows), strict=True)):
        worst = (SampleResult(f"row {number}", "differ" if pair.differs else "agree", pair) for pair in pairs)
        results.append(max(worst, key=lambda each: each.severity))
    return tuple(sorted(results, key=lambda each: each.severity, reverse=True))
