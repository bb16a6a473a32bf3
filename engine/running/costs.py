"""What a model costs before it runs: each node's parameters and floating-point operations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import UNKNOWN, Node, Primitive, ValueType
from netloupe.engine.model.model import Model
from netloupe.engine.operators import registry
from netloupe.engine.running.program import graph_of


@dataclass(frozen=True)
class Cost:
    parameters: int
    """The elements of the stored tensors that the node reads. Each code in a packed byte counts."""
    flops: int | None
    """A multiply-add counts as two, any other arithmetic as one for each element. None if it cannot be inferred."""


def node_costs(model: Model, types: Mapping[str, ValueType]) -> dict[str, Cost]:
    """Each node's cost, such as its FLOPs, by name. `types` is what `infer_types` gives."""
    graph = graph_of(model)
    sizes = {name: graph.packed.get(name) or _size(types, name) or 0 for name in set(graph.weights) - graph.fixed}
    return {
        node.name: Cost(sum(sizes.get(name, 0) for name in node.reads), _flops(node, types))
        for node in cancellable(graph.nodes)
    }


def _shape(types: Mapping[str, ValueType], name: str) -> tuple[int, ...] | None:
    return types.get(name, UNKNOWN).static_shape


def _size(types: Mapping[str, ValueType], name: str) -> int | None:
    return None if (shape := _shape(types, name)) is None else math.prod(shape)


def _flops(node: Node, types: Mapping[str, ValueType]) -> int | None:
    counts = [_primitive_flops(primitive, types) for primitive in node.lowering]
    return None if node.problem or None in counts else sum(filter(None, counts))


def _primitive_flops(primitive: Primitive, types: Mapping[str, ValueType]) -> int | None:
    traits = operator.traits if (operator := registry.find(primitive)) else registry.traits_of(primitive)
    if primitive.bodies:
        return None
    if operator and not (traits.computes or traits.flops):
        return 0
    names = [name for name in (primitive.outputs[0], *primitive.inputs) if name]
    shapes = [shape for name in names if (shape := _shape(types, name)) is not None]
    if len(shapes) < len(names) or not (operator or traits.flops):
        return None
    if traits.flops:
        return traits.flops(shapes[0], shapes[1:], primitive.attributes)
    return max(map(math.prod, shapes[:2]), default=0)
