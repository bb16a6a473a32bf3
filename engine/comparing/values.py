"""Measuring the values of two runs against each other, and finding where they part."""

from collections.abc import Mapping
from dataclasses import replace

from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.judging import Judge
from netloupe.engine.comparing.layouts import arranged
from netloupe.engine.comparing.measures import Difference
from netloupe.engine.comparing.outputs import Output
from netloupe.engine.comparing.pairs import Pair, Pairing, Verdict
from netloupe.engine.comparing.partners import Partner
from netloupe.engine.comparing.sides import Side
from netloupe.engine.model.graph import Graph

GROSS = 10
"""So many times the tolerance, as the root mean square of the errors over that of the values."""


def pair_values(
    a: Side, b: Side, partners: Mapping[str, Partner], outputs: list[Output], judge: Judge, control: Control
) -> Pairing:
    """The inner values beside the outputs, which have been measured already."""
    ends, pairs = {each.pair.a: each.pair for each in outputs if each.pair}, dict[str, Pair]()
    unmatched = set(a.outputs.values()) if a.graph else set()
    names = [name for name in a.names if name in ends or (name in partners and name not in unmatched)]
    for done, name in enumerate(names):
        if name in ends:
            pairs[name] = ends[name]
            continue
        control.report(done, len(names), f"Comparing {name}")
        (theirs, axes, how), node = partners[name], a.graph.producers.get(name) if a.graph else None
        x, y = a.value(name, control), b.value(theirs, control)
        judged: tuple[Difference | None, Verdict] = None, "differs"
        if x.size == y.size:
            judged = judge(name, x, arranged(y, axes, x.shape))
        pairs[name] = Pair(name, theirs, how, axes, *judged, node.name if node else None)
    if judge.is_narrow and all(each.pair and not each.differs for each in outputs):
        pairs = {name: _without_noise(pair, judge.tolerance) for name, pair in pairs.items()}
    if a.graph:
        pairs = _credible(pairs, a.graph, b.graph)
    pairs |= ends
    taken = {pair.b for pair in pairs.values()}
    return Pairing(
        tuple(pairs.values()),
        tuple(name for name in a.names if name not in pairs),
        tuple(name for name in b.names if name not in taken),
    )


def _without_noise(pair: Pair, tolerance: float) -> Pair:
    """Narrow types leave some inner values far noisier than the outputs. If those agree, only a gross error counts."""
    is_noise = pair.differs and pair.node and pair.difference and pair.difference.rms <= GROSS * tolerance
    return replace(pair, verdict="rounding") if is_noise else pair


def paired_sources(graph: Graph, paired: Mapping[str, object]) -> dict[str, set[str]]:
    """For each value, the nearest paired ones that it is computed from."""
    before: dict[str, set[str]] = {name: set() for name in graph.inputs}
    for node in graph.nodes:
        reads = [name for name in node.reads if name in graph.data]
        sources = set().union(*({name} if name in paired else before[name] for name in reads))
        before |= dict.fromkeys(node.outputs, sources)
    return before


def _credible(pairs: dict[str, Pair], ours: Graph, theirs: Graph | None) -> dict[str, Pair]:
    """Two values that are merely alike, and whose difference goes nowhere, are halfway results of unlike methods.

    Nothing after them shows that of the last values that have partners, so those are believed, as outputs are.
    """
    before, kept = paired_sources(ours, pairs), {}
    felt = {*ours.outputs.values(), *set(pairs).difference(*(before[name] for name in pairs))}
    for name, pair in reversed(pairs.items()):
        read_alike = theirs and _readers(ours, name) == _readers(theirs, pair.b)
        is_named = pair.how == "name" and (theirs in (None, ours) or not pair.node)
        if not pair.differs or name in felt or read_alike or is_named:
            kept[name] = pair
            felt.update(before[name] if pair.differs else ())
    return dict(reversed(kept.items()))


def _readers(graph: Graph, value: str) -> set[tuple[str, ...]]:
    return {tuple(each.op for each in node.lowering) for node in graph.consumers.get(value, ())}
