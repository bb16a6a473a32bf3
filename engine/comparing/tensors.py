"""Pairing stored tensors. They are read one pair at a time, so checkpoints of any size will do."""

from collections.abc import Iterator, Mapping

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.comparing.layouts import Axes, arranged, arrangements
from netloupe.engine.comparing.likeness import ALIKE, FEWEST_TO_RECOGNISE, Likenesses, namesakes_of
from netloupe.engine.comparing.measures import Difference, difference
from netloupe.engine.comparing.pairs import How, Pair, Pairing, Verdict
from netloupe.engine.comparing.sides import NOISE, Side, kind_of
from netloupe.engine.control import Control
from netloupe.engine.errors import NetloupeError
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.running.alterations import FULL

ROUNDING = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7, "quantised": 2.0**-6}
"""What storing a tensor in that way may change, relative to its largest magnitude."""
RELATED = 0.8
"""A cosine below which a namesake may be so by chance, as when an exporter has numbered its tensors anew."""


def pair_tensors(side_a: Side, side_b: Side, notes: list[str], control: Control) -> Pairing:
    """By name; then by content; then by standing at the same place among tensors that are paired."""
    a, b = _in_order(side_a), _in_order(side_b)
    namesakes, pairs = namesakes_of(a, b), dict[str, Pair]()
    for done, (ours, theirs) in enumerate(namesakes.items()):
        control.report(done, len(namesakes), f"Comparing {ours}")
        try:
            pairs[ours] = _measured(ours, theirs, "name", a[ours], b[theirs])
        except NetloupeError as error:
            notes.append(f"'{ours}' was not compared. {error}")
            del a[ours], b[theirs]
    # Only an exporter numbers tensors anew. Between checkpoints with the same names, two that changed places differ.
    exported = side_a.graph and side_b.graph and side_a.graph is not side_b.graph
    doubted = {
        name: pair
        for name, pair in (pairs.items() if exported or not len(a) == len(b) == len(pairs) else ())
        if not pair.difference or pair.difference.cosine < RELATED
    }
    pairs = {name: pair for name, pair in pairs.items() if name not in doubted}
    taken = {pair.b for pair in pairs.values()}
    left_a, left_b = (
        {name: a[name] for name in a if name not in pairs},
        {name: b[name] for name in b if name not in taken},
    )

    found = Likenesses(_read(left_a, left_b, notes, control), _read(left_b, left_a, notes, control), {})
    named_b = set(namesakes.values())
    for each in sorted((each for near in found.of.values() for each in near), key=lambda each: each.distance):
        named = each.a in namesakes or each.b in named_b
        # Many biases are all zeros, so only something that stands out can overrule a name.
        plain = named and (a[each.a].size < FEWEST_TO_RECOGNISE or _is_flat(a[each.a]))
        limit = ALIKE if a[each.a].size >= FEWEST_TO_RECOGNISE and not named else ROUNDING["float16"]
        if (
            each.a not in pairs
            and each.b not in taken
            and each.distance < limit
            and not plain
            and namesakes.get(each.a) != each.b
        ):
            control.check()
            pairs[each.a] = _measured(each.a, each.b, "content", a[each.a], b[each.b], (each.axes,))
            taken.add(each.b)
    for name, pair in doubted.items():
        if name not in pairs and pair.b not in taken:
            pairs[name] = pair
            taken.add(pair.b)
    if moved := [pair for name, pair in pairs.items() if name in doubted and pair.how == "content"]:
        notes.append(
            f"'{moved[0].a}' was paired with '{moved[0].b}' and not with its namesake ({len(moved):,} such in all)."
            " Unless they were numbered anew, they have changed places."
        )
    if any(pair.how == "content" for pair in pairs.values()) or not pairs:
        for ours, theirs in _between_pairs(list(a), list(b), pairs, taken):
            if a[ours].shape == b[theirs].shape and ours in found.shapes_a and theirs in found.shapes_b:
                pairs[ours] = _measured(ours, theirs, "structure", a[ours], b[theirs])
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
        for name, tensor in (side.tensors or {}).items()
        if (kind := kind_of(tensor)) != FULL
    }
    alike = {verdict for _, verdict in narrow} in ({"same"}, {"same", "differs"})
    return max((NOISE[kind] for kind, _ in narrow if not alike), default=0.0)


def _in_order(side: Side) -> dict[str, Tensor]:
    """That in which the graph reads them, which renaming and sorting leave alone."""
    tensors = side.tensors or {}
    read = (name for node in (side.graph.nodes if side.graph else ()) for name in node.reads if name in tensors)
    return {name: tensors[name] for name in (*read, *tensors)}


def _read(
    tensors: Mapping[str, Tensor], others: Mapping[str, Tensor], notes: list[str], control: Control
) -> Iterator[tuple[str, Array]]:
    sizes = {tensor.size for tensor in others.values()}
    for done, (name, tensor) in enumerate(tensors.items()):
        control.report(done, len(tensors), f"Looking for a partner of {name}")
        try:
            if tensor.size in sizes:
                yield name, tensor.read()
        except NetloupeError as error:
            notes.append(f"'{name}' was not compared. {error}")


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


def _measured(ours: str, theirs: str, how: How, a: Tensor, b: Tensor, ways: tuple[Axes, ...] = ()) -> Pair:
    if a is b:
        return Pair(ours, theirs, how, None, Difference(a.size), "same")
    if not (ways := ways or ((None,) if a.shape == b.shape else arrangements(b.shape, a.shape))):
        return Pair(ours, theirs, how, None, None, "differs")
    x, y = a.read(), b.read()
    axes, found = max(((axes, difference(x, arranged(y, axes, a.shape))) for axes in ways), key=lambda way: way[1].snr)
    stored_alike = (a.dtype, a.encoding) == (b.dtype, b.encoding) or not (is_float(a.dtype) and is_float(b.dtype))
    rounding = 0 if stored_alike else max(ROUNDING[kind_of(a)], ROUNDING[kind_of(b)])
    verdict: Verdict = "same" if not found.unequal else "rounding" if 0 < found.relative <= rounding else "differs"
    return Pair(ours, theirs, how, axes, found, verdict)
