"""Pairing stored tensors. They are read one pair at a time, so checkpoints of any size will do."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.fingerprints import ALIKE, FEWEST_TO_RECOGNISE, Fingerprints, match_names
from netloupe.engine.comparing.layouts import Permutation, arranged, arrangements
from netloupe.engine.comparing.measures import Difference, difference
from netloupe.engine.comparing.originals import original_names
from netloupe.engine.comparing.pairs import How, Pair, Pairing, Verdict
from netloupe.engine.comparing.partners import ops_of
from netloupe.engine.comparing.sides import NOISE, Side, kind_of
from netloupe.engine.comparing.structure import Alignment
from netloupe.engine.errors import NetloupeError
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.running.alterations import FULL
from netloupe.engine.viewing.quantized import DequantizedTensor

ROUNDING = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7, "quantised": 2.0**-6}
"""What storing a tensor in that way may change, relative to its largest magnitude."""
LEAST_HALF = 2.5e-7
"""Converters to float16 raise anything smaller, such as an epsilon, to about this."""
RELATED = 0.8
"""A cosine below which a namesake may be so by chance, as when an exporter has numbered its tensors anew."""


def pair_tensors(side_a: Side, side_b: Side, alignment: Alignment | None, gaps: list[str], control: Control) -> Pairing:
    """By their place in two graphs that are wired alike; or else by name, then by content, then by their neighbours.

    `gaps` learns of those that cannot be read.
    """
    a, b, quickly = _in_order(side_a), _in_order(side_b), bool(side_a.run)
    namesakes, pairs = match_names(a, b), dict[str, Pair]()
    converted = original_names(side_a.graph, b) | {its: name for name, its in original_names(side_b.graph, a).items()}
    converted = {ours: its for ours, its in converted.items() if ours in a and its in b and ours not in namesakes}
    namesakes |= converted
    if alignment:
        placed = {ours: its for ours, its in alignment.values.items() if ours in a and its in b}
        used = set(placed.values())
        namesakes = {ours: its for ours, its in namesakes.items() if its not in used} | placed
    for done, (ours, theirs) in enumerate(namesakes.items()):
        control.report(done, len(namesakes), f"Comparing {ours}")
        # A checkpoint that has reshaped a tensor no longer loads where the other does.
        is_fixed = alignment or (ours == theirs and side_a.graph is side_b.graph is None)
        try:
            how: How = "name" if not alignment or ours == theirs else "structure"
            pairs[ours] = _measured(ours, theirs, how, a[ours], b[theirs], quickly, may_move=not is_fixed)
        except NetloupeError as error:
            gaps.append(f"'{ours}' could not be read. {error}")
            del a[ours], b[theirs]
    # Only an exporter numbers tensors anew. Between checkpoints with the same names, two that changed places differ.
    exported = not (side_a.is_bare or side_b.is_bare or alignment)
    doubted = {
        name: pair
        for name, pair in (pairs.items() if not alignment and (exported or not len(a) == len(b) == len(pairs)) else ())
        if name not in converted and (not pair.difference or pair.difference.cosine < RELATED)
    }
    pairs = {name: pair for name, pair in pairs.items() if name not in doubted}
    taken = {pair.b for pair in pairs.values()}
    left_a = {name: a[name] for name in a if name not in pairs}
    left_b = {name: b[name] for name in b if name not in taken}

    found = Fingerprints(_read(left_a, left_b, gaps, control), _read(left_b, left_a, gaps, control), {})
    named_b = set(namesakes.values())
    for each in found.nearest_first():
        named = each.a in namesakes or each.b in named_b
        # Many biases are all zeros, so only something that stands out can overrule a name.
        plain = named and (a[each.a].size < FEWEST_TO_RECOGNISE or _is_flat(a[each.a]))
        limit = ALIKE if a[each.a].size >= FEWEST_TO_RECOGNISE and not named else ROUNDING["float16"]
        are_free = each.a not in pairs and each.b not in taken
        if are_free and each.distance < limit and not plain and namesakes.get(each.a) != each.b:
            control.check()
            pairs[each.a] = _measured(each.a, each.b, "content", a[each.a], b[each.b], quickly, (each.axes,))
            taken.add(each.b)
    for name, pair in doubted.items():
        if name not in pairs and pair.b not in taken:
            pairs[name] = pair
            taken.add(pair.b)
    if any(pair.how == "content" for pair in pairs.values()) or not pairs:
        for ours, theirs in _between_pairs(list(a), list(b), pairs, taken):
            if a[ours].shape == b[theirs].shape and ours in found.shapes_a and theirs in found.shapes_b:
                pairs[ours] = _measured(ours, theirs, "structure", a[ours], b[theirs], quickly)
                taken.add(theirs)
    return Pairing(
        tuple(pairs[name] for name in a if name in pairs),
        tuple(name for name in a if name not in pairs),
        tuple(name for name in b if name not in taken),
    )


def storage_noise(a: Side, b: Side, pairing: Pairing) -> float:
    """What the weights' encodings may do to the values: nothing, if both sides were rounded alike."""
    verdicts = {pair.a: pair.verdict for pair in pairing.pairs}, {pair.b: pair.verdict for pair in pairing.pairs}
    narrow = {
        (kind, known.get(name))
        for side, known in zip((a, b), verdicts, strict=True)
        for name, tensor in side.weights.items()
        if (kind := kind_of(tensor)) != FULL
    }
    alike = {verdict for _, verdict in narrow} in ({"same"}, {"same", "differs"})
    return max((NOISE[kind] for kind, _ in narrow if not alike), default=0.0)


def _in_order(side: Side) -> dict[str, Tensor]:
    """That in which the graph reads them, which renaming and sorting leave alone."""
    tensors = side.weights
    read = (name for node in (side.graph.nodes if side.graph else ()) for name in node.reads if name in tensors)
    return {name: tensors[name] for name in (*read, *tensors)}


def _read(
    tensors: Mapping[str, Tensor], others: Mapping[str, Tensor], gaps: list[str], control: Control
) -> Iterator[tuple[str, Array]]:
    sizes = {tensor.size for tensor in others.values()}
    for done, (name, tensor) in enumerate(tensors.items()):
        control.report(done, len(tensors), f"Looking for a partner of {name}")
        try:
            if tensor.size in sizes:
                yield name, tensor.read()
        except NetloupeError as error:
            gaps.append(f"'{name}' could not be read. {error}")


def _is_flat(tensor: Tensor) -> bool:
    array = tensor.read()
    return bool((array == array.flat[0]).all())


def _between_pairs(a: list[str], b: list[str], pairs: Mapping[str, Pair], taken: set[str]) -> Iterator[tuple[str, str]]:
    """Unpaired tensors that follow partners, or the start. `pairs` may grow meanwhile."""
    following = dict(zip([None, *b], b, strict=False))
    for before, name in zip([None, *a], a, strict=False):
        if name not in pairs and (before is None or before in pairs):
            theirs = following.get(None if before is None else pairs[before].b)
            if theirs is not None and theirs not in taken:
                yield name, theirs


def _measured(
    ours: str,
    theirs: str,
    how: How,
    a: Tensor,
    b: Tensor,
    quickly: bool,
    ways: tuple[Permutation, ...] = (),
    may_move: bool = True,
) -> Pair:
    if a is b:
        return Pair(ours, theirs, how, None, Difference(a.size), "same")
    if not ways and (a.shape == b.shape or a.size == b.size == 1):  # ccv stores a scalar as a vector.
        ways = (None,)
    if not (ways := ways or (arrangements(b.shape, a.shape) if may_move else ())):
        return Pair(ours, theirs, how, None, None, "differs")
    x, y, kinds = a.read(), b.read(), {kind_of(a), kind_of(b)}
    is_clamped = len(kinds) > 1 and "float16" in kinds
    tried = ((axes, difference(x, arranged(y, axes, a.shape), is_clamped=is_clamped, quickly=quickly)) for axes in ways)
    axes, found = max(tried, key=lambda way: way[1].snr)
    verdict: Verdict = "same" if not found.unequal else "rounding" if _is_rounding(a, b, found) else "differs"
    return Pair(ours, theirs, how, axes, found, verdict)


def _is_rounding(a: Tensor, b: Tensor, found: Difference) -> bool:
    """Whether storing the two in different ways explains their difference."""
    if (a.dtype, a.encoding) == (b.dtype, b.encoding) or not (is_float(a.dtype) and is_float(b.dtype)) or found.faults:
        return False
    kinds, steps = (kind_of(a), kind_of(b)), [each.step for each in (a, b) if isinstance(each, DequantizedTensor)]
    rounding = sum(each.rounding or 0 for each in (a, b)) or max(ROUNDING[kind] for kind in kinds)
    if steps or "quantised" in kinds:
        return found.largest <= (sum(steps) if steps else rounding * found.scale)
    return found.relative <= rounding or ("float16" in kinds and found.largest <= LEAST_HALF)


def with_rewritten(pairing: Pairing, a: Side, b: Side, values: Pairing) -> Pairing:
    """Between graphs that are wired differently, tells the weights that others were folded into from changed ones."""
    assert a.graph and b.graph
    ours, theirs = a.graph, b.graph

    def is_read_alike(pair: Pair) -> bool:
        """Then it has the same part to play in both."""
        its = {name: node for node in theirs.consumers.get(pair.b, ()) for name in node.outputs}
        for node in ours.consumers.get(pair.a, ()):
            partner = values.of(next(iter(node.outputs), ""))
            if partner and partner.b in its and ops_of(ours, partner.a) == ops_of(theirs, partner.b):
                return len(node.inputs) == len(its[partner.b].inputs)
        return False

    def is_rewritten(pair: Pair) -> bool:
        if is_read_alike(pair) and pair.difference:
            return False
        x, y = a.weights[pair.a], b.weights[pair.b]
        return pair.how != "name" or not pair.difference or len(x.shape) < 2 or _is_wholesale(x, y, pair)

    pairs = (
        replace(each, verdict="rewritten") if each.differs and is_rewritten(each) else each for each in pairing.pairs
    )
    return replace(pairing, pairs=tuple(pairs))


def _is_wholesale(a: Tensor, b: Tensor, pair: Pair) -> bool:
    """Scaled channel by channel, or changed nearly everywhere, which the values would show if it were a fault."""
    x, y = a.read().astype(np.float32), arranged(b.read(), pair.axes, a.shape).astype(np.float32)
    slack = 4 * max(ROUNDING[kind_of(a)], ROUNDING[kind_of(b)]) * abs(x).max()
    if np.mean(abs(x - y) > slack) > 0.9:
        return True
    for axis in dict.fromkeys((0, 1, x.ndim - 1)):
        others = tuple(each for each in range(x.ndim) if each != axis)
        factors = (x * y).sum(others, np.float64, keepdims=True) / np.maximum(
            (y * y).sum(others, np.float64, keepdims=True), 1e-300
        )
        if abs(x - factors.astype(np.float32) * y).max() <= slack and np.mean(abs(factors - 1) > 1e-3) > 0.5:
            return True
    return False
