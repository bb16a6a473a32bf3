"""Finding a graph's attention, whether it is spelled out, inside a fused node, or ONNX's own operator."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.model.caching import weakly_cached
from netloupe.engine.model.graph import Graph, Node, Primitive
from netloupe.engine.model.keys import Key
from netloupe.engine.running.run import Run

BETWEEN = {"Add", "Cast", "CastLike", "Div", "Dropout", "Identity", "Max", "Mul", "Reshape", "Sub", "Tanh", "Where"}
"""What exporters put between the softmax and the two products, to scale, cap, mask and drop."""
MOST_BETWEEN = 8


@dataclass(frozen=True, eq=False)
class AttentionLayer:
    node: Node
    primitive: Primitive
    """The softmax, or the whole attention."""
    stages: tuple[str, ...] = ()
    """The other values that have its queries and keys for axes, such as the scores."""

    @property
    def value(self) -> str:
        return self.primitive.outputs[0]

    @property
    def is_whole(self) -> bool:
        """Then the value is the attention's result, and no value of the run holds its weights."""
        return self.primitive.op == "Attention"

    def weights(self, run: Run, control: Control) -> Array:
        if not self.is_whole:
            return run.read(Key(self.value), control)
        from netloupe.engine.operators.transformers import attention  # It loads Numba.

        operands = [run.read(Key(name), control) if name else None for name in self.primitive.inputs]
        attributes = {**self.primitive.attributes, "qk_matmul_output_mode": 3, "outputs": 4}
        weights: Array = attention(*operands, **attributes)[3]
        return weights


@weakly_cached
def attention_layers(graph: Graph) -> Sequence[AttentionLayer]:
    """In running order."""
    return tuple(_layers(graph))


def _layers(graph: Graph) -> Iterator[AttentionLayer]:
    primitives = [(node, each) for node in graph.nodes for each in node.lowering if not each.domain]
    if not any(each.op in ("Softmax", "Attention") for _, each in primitives):
        return
    makers, readers = dict[str, list[Primitive]](), defaultdict[str, list[Primitive]](list)
    for _, each in primitives:
        makers |= {name: [each] for name in each.outputs if name}
        for name in filter(None, each.inputs):
            readers[name].append(each)
    for node, each in primitives:
        if each.op == "Attention":
            yield AttentionLayer(node, each)
        elif each.op == "Softmax":
            before = _way_to_product(each.inputs[0], makers, "inputs")
            after = _way_to_product(each.outputs[0], readers, "outputs")
            # A classifier's head or a router has a product on one side at most, or one with a weight.
            if before and after and not any(map(graph.weights.__contains__, (*before[1].inputs, *after[1].inputs))):
                yield AttentionLayer(node, each, (*before[0], *after[0][1:]))


def _way_to_product(
    start: str, neighbours: Mapping[str, Sequence[Primitive]], side: str
) -> tuple[tuple[str, ...], Primitive] | None:
    """The values on the shortest way to a matrix product, and that product."""
    ways, seen = list[tuple[str, ...]]([(start,)]), {start}
    for way in ways:
        for each in neighbours.get(way[-1], ()):
            if each.op in ("MatMul", "Einsum"):
                return way, each
            if each.op in BETWEEN and len(way) <= MOST_BETWEEN:
                names = [name for name in getattr(each, side) if name not in seen]
                seen.update(names)
                ways += [(*way, name) for name in names]
    return None
