"""The outputs of two sides: each one's partner, its figures, and whether the two agree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.fingerprints import ALIKE, Fingerprints, match_names
from netloupe.engine.comparing.judging import Judge
from netloupe.engine.comparing.layouts import Permutation, arranged, arrangements
from netloupe.engine.comparing.pairs import How, Pair
from netloupe.engine.comparing.sides import Side
from netloupe.engine.comparing.structure import are_of_one_format
from netloupe.engine.errors import NetloupeError
from netloupe.engine.model.graph import Graph
from netloupe.engine.operators.registry import traits_of

MOST_ROWS = 4096


@dataclass(frozen=True)
class Output:
    name: str
    pair: Pair | None = None
    problem: str = ""
    """Why it was not compared, or why the two shapes do not go together."""
    top1: tuple[int, int] | None = None
    """Of a classifier or a segmenter: in how many places both put the same class first, and of how many."""
    rows: tuple[Pair, ...] = ()
    """Of a batch: each sample's own figures."""

    @property
    def differs(self) -> bool:
        return any(each.differs for each in (self.pair, *self.rows) if each)


def pair_outputs(a: Side, b: Side, taken: Mapping[str, str], judge: Judge, control: Control) -> list[Output]:
    """An output is held against an output, however like an inner value it is: one side may lack a last layer.

    `taken` gives the partners of A's inner values, which in a dump cannot be an output's too.
    """
    ours, problems = _arrays(a, a.outputs, "A", control)
    if b.graph:
        theirs, its_problems = _arrays(b, b.outputs, "B", control)
        named = match_names(a.outputs, b.outputs)
    else:
        named = match_names(a.outputs, b.stored)
        by_value = match_names([*a.names, *a.outputs.values()], b.stored)
        named = {name: by_value[value] for name, value in a.outputs.items() if value in by_value} | named
        inner = {*by_value.values(), *(its for name, its in taken.items() if name not in a.outputs.values())}
        inner -= {taken.get(value) for value in a.outputs.values()} - set(by_value.values())
        sizes = {array.size for array in ours.values()}
        rest = [name for name, each in b.stored.items() if name not in inner and each.size in sizes]
        theirs, its_problems = _arrays(b, {name: name for name in (*named.values(), *rest)}, "B", control)
    partners: dict[str, tuple[str, How]] = {name: (its, "name") for name, its in named.items()}
    used = set(named.values())
    left_a = [name for name in a.outputs if name not in partners]
    left_b = [name for name in (b.outputs if b.graph else theirs) if name not in used]
    partners |= _nameless(left_a, left_b, ours, theirs, is_dump=not b.graph)
    # Another build in the same format must keep an output's layout for its callers.
    may_move = not (a.graph and b.graph and are_of_one_format(a.graph, b.graph)) or b.moves_inputs
    outputs, batch = [], a.batch
    for name, value in a.outputs.items():
        its, how = partners.get(name, ("", "name"))
        if problem := problems.get(name) or its_problems.get(its) or (not its and f"has no partner in {b.title}"):
            outputs.append(Output(name, problem=problem))
            continue
        node = a.graph.producers.get(value) if a.graph else None
        names = value, b.outputs[its] if b.graph else its, how, node and node.name
        output = _measured(name, names, ours[name], theirs[its], may_move, batch, judge)
        outputs.append(replace(output, top1=None) if a.graph and is_features(a.graph, value) else output)
    used = {its for its, _ in partners.values()}
    return outputs + [Output(its, problem=f"is only in {b.title}") for its in b.outputs if b.graph and its not in used]


def _arrays(
    side: Side, values: Mapping[str, str], letter: str, control: Control
) -> tuple[dict[str, Array], dict[str, str]]:
    """Those that can be had, and why not the others."""
    arrays, problems = {}, {}
    for name, value in values.items():
        try:
            found: Any = side.value(value, control)
        except NetloupeError as error:
            problems[name] = f"could not be computed in {letter}. {str(error).rstrip('.')}"
            continue
        if isinstance(found, np.ndarray):
            arrays[name] = found
        else:
            problems[name] = "is no array, and cannot be compared"
    return arrays, problems


def _nameless(
    left_a: list[str], left_b: list[str], ours: Mapping[str, Array], theirs: Mapping[str, Array], *, is_dump: bool
) -> dict[str, tuple[str, How]]:
    """By content; then in order, if there are as many on both sides."""
    partners: dict[str, tuple[str, How]] = {}
    if not (left_a and left_b):
        return partners
    walks = [
        [(name, arrays[name]) for name in names if name in arrays and arrays[name].size]
        for names, arrays in ((left_a, ours), (left_b, theirs))
    ]
    free = dict.fromkeys(left_b)
    for each in Fingerprints(walks[0], walks[1], {}).nearest_first():
        if each.distance < ALIKE and each.a not in partners and each.b in free:
            partners[each.a] = each.b, "content"
            del free[each.b]
    left_a = [name for name in left_a if name not in partners]
    for name in left_a if len(left_a) == len(free) else ():
        fitting = (its for its in free if name in ours and its in theirs and ours[name].size == theirs[its].size)
        if its := next(fitting, None if is_dump else next(iter(free))):
            partners[name] = its, "structure"
            del free[its]
    return partners


def _measured(
    name: str, names: tuple[str, str, How, Any], x: Array, y: Array, may_move: bool, batch: int, judge: Judge
) -> Output:
    value, its, how, node = names
    ways: tuple[Permutation, ...] = (
        arrangements(y.shape, x.shape) if may_move else (None,) if x.shape == y.shape else ()
    )
    sizes = [[size for size in each.shape if size != 1] for each in (x, y)]
    is_flat = min(map(len, sizes)) <= 1 or sizes[0] == sizes[1]
    if not (ways := tuple(axes for axes in ways if axes is not None or is_flat)):
        problem = f"is {shape_text(x.shape)} in A and {shape_text(y.shape)} in B"
        return Output(name, Pair(value, its, how, None, None, "differs", node), problem)
    tried = [(axes, *judge(value, x, arranged(y, axes, x.shape))) for axes in ways]
    # A transposition must earn its place, or noise would choose one between arrays that have nothing in common.
    axes, found, verdict = max(tried, key=lambda way: way[1].snr if way[1].cosine > ALIKE else -np.inf)
    y, rows = arranged(y, axes, x.shape), []
    for row in range(batch if 1 < batch <= MOST_ROWS and x.ndim > 1 and len(x) == batch else 0):
        rows.append(Pair(value, its, how, None, *judge(value, x[row], y[row]), node))
    return Output(name, Pair(value, its, how, axes, found, verdict, node), top1=top1(x, y), rows=tuple(rows))


def is_features(graph: Graph, value: str) -> bool:
    """Whether it was normalised after the last layer, as embeddings and waveforms are, and class scores are not."""
    while node := graph.producers.get(value):
        traits, operands = list(map(traits_of, node.lowering)), [name for name in node.reads if name in graph.data]
        if any(each.normalises for each in traits):
            return True
        if not operands or any(each.contracts or each.over_classes for each in traits):
            break
        value = operands[-1]
    return False


def top1(x: Array, y: Array) -> tuple[int, int] | None:
    """Classes lie along the last axis of rows and sequences, and along the second of pictures and volumes."""
    axis = 1 if x.ndim > 3 else -1
    if not (x.ndim and x.size and is_float(x.dtype) and is_float(y.dtype) and x.shape[axis] > 1):
        return None
    same = x.astype(np.float32, copy=False).argmax(axis) == y.astype(np.float32, copy=False).argmax(axis)
    return int(same.sum()), same.size


def total_top1(counts: Iterable[tuple[int, int] | None]) -> tuple[int, int] | None:
    known = [each for each in counts if each]
    return (sum(same for same, _ in known), sum(total for _, total in known)) if known else None
