"""Measuring the values of two runs against each other, and finding where they part."""

from collections.abc import Mapping
from dataclasses import replace

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.criteria import Criteria
from netloupe.engine.comparing.layouts import arranged
from netloupe.engine.comparing.measures import Difference, difference, ordinary_magnitude
from netloupe.engine.comparing.outputs import Output
from netloupe.engine.comparing.pairs import Pair, Pairing, Verdict
from netloupe.engine.comparing.partners import Partner
from netloupe.engine.comparing.sides import NOISE, Side
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.statistics import statistics
from netloupe.engine.operators.registry import traits_of

GROSS = 10
"""So many times the tolerance, as the root mean square of the errors over that of the values."""
CANCELLED = 1e-2
LEAP = 4
FLIPPED = 1e-3
"""The share of class indices or truths that noise may flip."""


class Judge:
    """Measures a value of A against its partner, and says whether the two agree."""

    def __init__(self, a: Side, b: Side, criteria: Criteria, tolerance: float, control: Control) -> None:
        self._a, self._criteria, self.tolerance, self._control = a, criteria, tolerance, control
        self._is_clamped = max(a.noise, b.noise) > NOISE["float32"]
        self.is_narrow = criteria.tolerance is None and tolerance > NOISE["float32"]

    def __call__(self, name: str, x: Array, y: Array) -> tuple[Difference, Verdict]:
        found = difference(x, y, is_clamped=self._is_clamped, quickly=bool(self._a.run))
        if not self._criteria.is_explicit:
            return found, self._verdict(name, x, found)
        return found, "differs" if not self._criteria.admit(x, y, found) else "rounding" if found.unequal else "same"

    def _verdict(self, name: str, x: Array, found: Difference) -> Verdict:
        a, tolerance = self._a, self.tolerance
        if found.faults or not found.unequal:
            return "differs" if found.faults else "same"
        if not (is_float(x.dtype) or (a.quantises and x.dtype in ("int8", "uint8"))):
            flipped = 0 if a.graph and name in a.graph.inputs else max(tolerance, FLIPPED)
            return "differs" if found.unequal > flipped * found.count else "rounding"
        if found.relative <= tolerance:
            return "rounding"
        node = a.graph.producers.get(name) if a.run and a.graph else None
        if not (a.graph and node and any(traits_of(each).cancels for each in node.lowering)):
            return "differs"
        operands = [a.value(each, self._control) for each in node.reads if each in a.graph.data]
        sizes = (min(ordinary_magnitude(each.reshape(-1)), statistics(each).magnitude) for each in operands)
        noise = tolerance * CANCELLED * max(sizes, default=0)
        return "differs" if found.largest > noise else "rounding"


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


def first_divergence(pairing: Pairing, graph: Graph, tolerance: float) -> Pair | None:
    """The first that differs, by preference one that an output owes its difference to; or where its error began."""
    pairs = {pair.a: pair for pair in pairing.pairs}
    before, lasting = (
        paired_sources(graph, pairs),
        {name for name in graph.outputs.values() if name in pairs and pairs[name].differs},
    )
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
