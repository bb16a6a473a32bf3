"""Measuring the values of two runs against each other, and finding where they part."""

from collections.abc import Mapping

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.comparing.layouts import arranged
from netloupe.engine.comparing.measures import Difference, difference
from netloupe.engine.comparing.pairs import Pair, Pairing, Verdict
from netloupe.engine.comparing.partners import Partners, work_of
from netloupe.engine.comparing.sides import Side
from netloupe.engine.control import Control
from netloupe.engine.model.graph import Graph
from netloupe.engine.summary import statistics

CANCELLING = ("Reduce", "Sub", "GlobalAveragePool")
"""Their result may be far smaller than their operands, and then all noise."""
CANCELLED = 1e-2
FLIPPED = 1e-3
"""The share of class indices or truths that noise may flip."""


def pair_values(a: Side, b: Side, tolerance: float, notes: list[str], control: Control) -> Pairing:
    partners, pairs = Partners(a, b, tolerance, notes, control), dict[str, Pair]()
    names = [name for name in partners.found.shapes_a if name in partners.of]
    for done, name in enumerate(names):
        control.report(done, len(names), f"Comparing {name}")
        (theirs, axes, how), node = partners.of[name], a.graph.producers.get(name) if a.graph else None
        with control.part(done, len(names)):
            x, y = a.value(name, control), b.value(theirs, control)
            found = difference(x, arranged(y, axes, x.shape)) if x.size == y.size else None
            verdict = _verdict(a, name, x, found, tolerance, control)
        pairs[name] = Pair(name, theirs, how, axes, found, verdict, node.name if node else None)
    if a.graph:
        pairs = _credible(pairs, a.graph, b.graph)
    taken = {pair.b for pair in pairs.values()}
    return Pairing(
        tuple(pairs.values()),
        tuple(name for name in a.names if name not in pairs),
        tuple(name for name in b.names if name not in taken),
    )


def first_divergence(pairing: Pairing, graph: Graph, tolerance: float) -> Pair | None:
    """The first that differs, by preference one that an output owes its difference to; or where its error began."""
    pairs = {pair.a: pair for pair in pairing.pairs}
    before, lasting = (
        paired_sources(graph, pairs),
        {name for name in graph.outputs.values() if name in pairs and pairs[name].differs},
    )
    for name in reversed(pairs):
        if name in lasting:
            lasting.update(each for each in before[name] if pairs[each].differs)
    differing = [pair for pair in pairs.values() if pair.differs and pair.node]
    if not (first := next((pair for pair in differing if pair.a in lasting), next(iter(differing), None))):
        return None

    def inherited(pair: Pair) -> Pair | None:
        return max((pairs[each] for each in before[pair.a]), key=lambda each: each.error, default=None)

    def growth(pair: Pair) -> float:
        return pair.error / max(source.error if (source := inherited(pair)) else 0, tolerance / 200)

    # A small fault may grow for some layers before it stands out from the noise.
    trail = [first]
    while (source := inherited(trail[-1])) and source.node and tolerance / 20 < source.error <= tolerance:
        trail.append(source)
    return start if growth(start := max(trail, key=growth)) >= 10 else first


def paired_sources(graph: Graph, paired: Mapping[str, object]) -> dict[str, set[str]]:
    """For each value, the nearest paired ones that it is computed from."""
    before: dict[str, set[str]] = {name: set() for name in graph.inputs}
    for node in graph.nodes:
        reads = [name for name in node.reads if name in graph.data]
        sources = set().union(*({name} if name in paired else before[name] for name in reads))
        before |= dict.fromkeys(node.outputs, sources)
    return before


def _verdict(a: Side, name: str, x: Array, found: Difference | None, tolerance: float, control: Control) -> Verdict:
    if found is None or found.faults:
        return "differs"
    if not found.unequal:
        return "same"
    if not (is_float(x.dtype) or (a.quantises and x.dtype in ("int8", "uint8"))):
        flipped = 0 if a.graph and name in a.graph.inputs else max(tolerance, FLIPPED)
        return "differs" if found.unequal > flipped * found.count else "rounding"
    scale = found.scale
    if (
        found.relative > tolerance
        and a.run
        and a.graph
        and any(op.startswith(CANCELLING) for op in work_of(a.graph, name))
    ):
        operands = (a.value(each, control) for each in a.graph.producers[name].reads if each in a.graph.data)
        scale = max(scale, *(CANCELLED * statistics(each).magnitude for each in operands))
    return "differs" if found.largest > tolerance * scale else "rounding"


def _credible(pairs: dict[str, Pair], ours: Graph, theirs: Graph | None) -> dict[str, Pair]:
    """Two values that are merely alike, and whose difference goes nowhere, are halfway results of unlike methods.

    Nothing after them shows that of the last values that have partners, so those are believed, as outputs are.
    """
    before, kept = paired_sources(ours, pairs), {}
    felt = {*ours.outputs.values(), *set(pairs).difference(*(before[name] for name in pairs))}
    for name, pair in reversed(pairs.items()):
        read_alike = theirs and _readers(ours, name) == _readers(theirs, pair.b)
        if (
            not pair.differs
            or name in felt
            or read_alike
            or (pair.how == "name" and (theirs in (None, ours) or not pair.node))
        ):
            kept[name] = pair
            felt.update(before[name] if pair.differs else ())
    return dict(reversed(kept.items()))


def _readers(graph: Graph, value: str) -> set[tuple[str, ...]]:
    return {tuple(each.op for each in node.lowering) for node in graph.consumers.get(value, ())}
