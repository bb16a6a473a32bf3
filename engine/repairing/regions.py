"""The nodes that lie between a value and the last values that have partners in the other model."""

import re
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass

from netloupe.engine.arrays import is_float
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.repairing.forms import CONVERSIONS, only_moves

AFFIXES = re.compile(r"^(QLinear|DynamicQuantize|Q(?=[A-Z]))|(Integer|IntegerToFloat|NBits|Bnb4|BlockQuantized)$")
ABSORBED = ("Relu", "Clip", "Add", "BatchNormalization", "Identity")
"""What a quantiser may take into the node before."""
SCALING = ("Mul", "Div", "Add")
FURTHEST = 64
"""The most nodes that one fused node may stand for."""


@dataclass(frozen=True)
class Region:
    nodes: tuple[Node, ...]
    """With those that prepare its weights."""
    working: tuple[Node, ...]
    """Those that do more than convert or prepare, the earliest first."""
    starts: frozenset[str]
    weights: tuple[str, ...]

    @classmethod
    def before(cls, graph: Graph, value: str, paired: Container[str]) -> "Region":
        nodes, starts, weights, pending = dict[Node, None](), set[str](), dict[str, None](), deque([value])
        while pending:
            if (name := pending.popleft()) in paired:
                starts.add(name)
            elif name in graph.weights:
                weights[name] = None
            elif (node := graph.producers.get(name)) and node not in nodes and not node.only_measures:
                nodes[node] = None
                pending += node.reads
        working = (each for each in reversed(nodes) if not graph.data.isdisjoint(each.outputs))
        working = (each for each in working if each.op not in (*CONVERSIONS, "Identity"))
        return cls(tuple(reversed(nodes)), tuple(working), frozenset(starts), tuple(weights))

    @property
    def main(self) -> Node:
        """Its first product or convolution, or else its last node."""
        return next(filter(_contracts, self.working), (self.working or self.nodes)[-1])

    def heaviest(self, tensors: Mapping[str, Tensor]) -> Node:
        """The node that a layer is named after: a product or convolution, or else the one with the most weights."""

        def weight(node: Node) -> tuple[bool, bool, int]:
            size = sum(
                tensors[name].size for name in node.reads if name in self.weights and is_float(tensors[name].dtype)
            )
            return _contracts(node), node.op not in (*CONVERSIONS, "Identity", "Constant"), size

        return max((*self.working, *self.nodes), key=weight)

    def is_twin_of(self, wide: "Region") -> bool:
        """Whether they do the same work, however ill this one does it."""
        return len(wide.working) == 1 and bool(self.working) and plain_op(self.main) == plain_op(wide.main)

    def is_named_after(self, wide: "Region") -> bool:
        """As `conv_quant` is after `conv`."""
        return len(wide.working) == 1 and f"{self.main.name}_".startswith(f"{wide.main.name}_")

    def unmatched_node(self, wide: "Region") -> Node | None:
        """A node of either that quantising does not explain. What a fused node stands for, only values can tell."""
        if plain_op(self.main) != plain_op(wide.main):
            is_plain = all(len(each.working) == len(each.main.lowering) == 1 for each in (self, wide))
            return self.main if is_plain and self.is_named_after(wide) and not only_moves(self.main) else None
        for one, other, excused in ((self, wide, SCALING), (wide, self, (*SCALING, *ABSORBED))):
            known = {*excused, *map(plain_op, other.working)}
            for node in one.working if _contracts(wide.main) else ():
                if plain_op(node) not in known and not only_moves(node):
                    return node
        return None


def _contracts(node: Node) -> bool:
    return any(traits_of(each).contracts for each in node.lowering)


def plain_op(node: Node) -> str:
    """MatMul for MatMulInteger, QLinearMatMul and MatMulNBits."""
    return AFFIXES.sub("", node.op)


def reachable(graph: Graph, starts: Iterable[str], paired: Container[str]) -> Iterator[str]:
    """The values without a partner that can be computed from `starts` alone, the nearest first."""
    known, seen = set(pending := deque(sorted(starts))), set[Node]()
    while pending and len(seen) < FURTHEST:
        for node in graph.consumers.get(pending.popleft(), ()):
            if node not in seen and all(name in known or name not in graph.data for name in node.reads):
                made = [name for name in node.outputs if name in graph.data and name not in paired]
                seen.update([node] if made else ())
                known.update(made)
                pending += made
                yield from made


def next_nodes(graph: Graph, value: str) -> Iterator[Node]:
    """Those that read a value, as it is or converted."""
    for node in graph.consumers.get(value, ()):
        if node.op in CONVERSIONS:
            yield from next_nodes(graph, node.outputs[0])
        elif not node.only_measures:
            yield node


def adds_bias(graph: Graph, value: str) -> bool:
    readers = list(next_nodes(graph, value))
    return (
        len(readers) == 1 and plain_op(readers[0]) == "Add" and sum(map(graph.data.__contains__, readers[0].reads)) == 1
    )
