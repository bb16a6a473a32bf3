"""Identical blocks: groups that differ only in a number in their names, and in the values of their weights."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import groupby, pairwise

import numpy as np

from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.caching import weakly_cached
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.outline import Group, Outline
from netloupe.engine.model.tensors import Tensor

MOST_BETWEEN = 3
"""A few nodes may stand between the blocks of a stack, such as the Add of `x + block(x)`, if always the same."""
NUMBER = re.compile(r"\d+")


@dataclass(eq=False)
class Stack(Group):
    """Identical blocks that follow one another, taken as one group. It is no part of an outline."""

    blocks: Sequence[Group] = ()


@dataclass(frozen=True)
class Repeats:
    places: Mapping[Group, tuple[int, int]] = field(default_factory=dict)
    """For each block that has identical ones, which of them it is, from 1, and how many they are."""
    runs: Sequence[Sequence[Group]] = ()
    """Those that follow one another, and so can be stacked."""
    between: Mapping[Group, Sequence[Node]] = field(default_factory=dict)
    """The nodes between a block and the one before it in its run."""
    structures: "_Structures | None" = None
    """Kept for the next edit of the graph."""

    def stacks(self, folded: Collection[Group]) -> list[Stack]:
        """An unfolded block parts its run into the stack before it and the stack after."""
        parts = (list(part) for run in self.runs for is_folded, part in groupby(run, folded.__contains__) if is_folded)
        return [self._stack(*part) for part in parts if part[1:]]

    def folded_to_stack(self, folded: Collection[Group]) -> frozenset[Group]:
        """With every run folded, and with the groups around the outermost ones open."""
        blocks = {block for run in self.runs for block in run}
        around = (list(run[0].lineage())[1:] for run in self.runs)
        return frozenset({*folded, *blocks}.difference(*filter(blocks.isdisjoint, around)))

    def _stack(self, first: Group, *rest: Group) -> Stack:
        end = rest[-1].path[-1] if first.path[:-1] == rest[-1].path[:-1] else rest[-1].title
        nodes = [*first.nodes, *(node for block in rest for node in (*self.between[block], *block.nodes))]
        path = (*first.path[:-1], f"{first.path[-1]}–{end}")
        return Stack(path, f"{first.title}–{end}", first.parent, nodes, blocks=(first, *rest))


def repeats_of(outline: Outline, graph: Graph, tensors: Mapping[str, Tensor], before: Repeats | None = None) -> Repeats:
    """Given those from `before` an edit, it looks again only at the groups that have changed."""
    namesakes = defaultdict[Hashable, list[Group]](list)
    for group in outline.groups:
        namesakes[group.parent, NUMBER.sub("", group.title)].append(group)
    structure = _Structures(outline, graph, tensors, before.structures if before else None)
    alike = defaultdict[Hashable, list[Group]](list)
    for key, groups in cancellable(namesakes.items()):
        for group in groups if groups[1:] else ():
            alike[key, structure.of(group.nodes)].append(group)

    following = dict(pairwise(outline.nodes))
    places, runs, between = dict[Group, tuple[int, int]](), list[list[Group]](), dict[Group, list[Node]]()
    for blocks in (each for each in alike.values() if each[1:]):
        places |= {block: (number, len(blocks)) for number, block in enumerate(blocks, 1)}
        runs.append(blocks[:1])
        for previous, block in pairwise(blocks):
            nodes = _between(previous, block, outline, following)
            if nodes is None or (runs[-1][1:] and structure.of(nodes) != structure.of(between[previous])):
                runs.append([block])
            else:
                runs[-1].append(block)
                between[block] = nodes
    return Repeats(places, [run for run in runs if run[1:]], between, structure)


def _between(before: Group, block: Group, outline: Outline, following: Mapping[Node, Node]) -> list[Node] | None:
    """None if they are too many, or if another group is among them."""
    nodes, count, node = list[Node](), 0, before.nodes[-1]
    while (node := following[node]) is not block.nodes[0]:
        count += node.name not in outline.hosts
        if count > MOST_BETWEEN or outline.group_of.get(node.name) is not block.parent:
            return None
        nodes.append(node)
    return nodes


class _Structures:
    """Helpers are left out, since exporters share them between blocks, and then the first has more than the rest."""

    def __init__(
        self, outline: Outline, graph: Graph, tensors: Mapping[str, Tensor], before: "_Structures | None"
    ) -> None:
        self._helpers = outline.hosts
        self._weights: dict[str, Hashable] = {
            name: (tensor.shape, tensor.dtype) for name in graph.weights if (tensor := tensors.get(name)) is not None
        }
        for node in outline.nodes if outline.constants else ():
            if node.name in outline.constants and node.reads:
                self._weights |= dict.fromkeys(node.outputs, self._weights.get(node.reads[0]))
        self._numbers: dict[Hashable, int] = before._numbers if before else {}
        self._found: dict[tuple[Node, ...], int] = {}
        self._earlier = before._still_true(self, graph) if before else {}

    def of(self, nodes: Sequence[Node]) -> int:
        """The same number for the same operators and attributes, wired alike, with weights of one shape and type."""
        if (number := self._earlier.pop(key := tuple(nodes), None)) is None:
            number = self._found[key] if key in self._found else self._number(nodes)
        return self._found.setdefault(key, number)

    def _number(self, nodes: Sequence[Node]) -> int:
        made, steps = dict[str, int](), []
        for node in cancellable(nodes):
            if node.name not in self._helpers:
                reads = [made[name] if name in made else self._weights.get(name) for name in node.inputs]
                steps.append((_operation(node), *reads))
                for name in filter(None, node.outputs):
                    made[name] = len(made)
        return self._numbers.setdefault(tuple(steps), len(self._numbers))

    def _still_true(self, later: "_Structures", graph: Graph) -> dict[tuple[Node, ...], int]:
        """A node that the edit has left alone may yet read another weight, or have become a helper."""
        weights = () if self._weights == later._weights else self._weights.items() ^ later._weights.items()
        touched = {node for name, _ in weights for node in graph.consumers.get(name, ())}
        touched.update(filter(None, map(graph.by_name.get, self._helpers.keys() ^ later._helpers.keys())))
        return {nodes: number for nodes, number in self._found.items() if touched.isdisjoint(nodes)}


@weakly_cached
def _operation(node: Node) -> Hashable:
    attributes = [
        (name, (value.shape, sha256(value.tobytes()).digest()) if isinstance(value, np.ndarray) else repr(value))
        for name, value in node.attributes.items()
        if name not in node.subgraphs
    ]
    bodies = [tuple(map(_operation, body.nodes)) for body in node.subgraphs.values()]
    return node.domain, node.op, frozenset(attributes), tuple(bodies)
