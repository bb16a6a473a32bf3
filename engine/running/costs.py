"""What a model is before it runs: its values' shapes, and each node's parameters and floating-point operations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from netloupe.engine.control import cancellable
from netloupe.engine.model.graph import Node, Primitive, ValueType
from netloupe.engine.model.model import Model
from netloupe.engine.operators import registry
from netloupe.engine.running.program import graph_of


@dataclass(frozen=True)
class Cost:
    parameters: int
    """The elements of the stored tensors that the node reads."""
    flops: int | None
    """A multiply-add counts as two, any other arithmetic as one for each element. None if it cannot be inferred."""


def infer_types(model: Model, inputs: Mapping[str, ValueType] | None = None) -> Mapping[str, ValueType]:
    """The type of every value, as far as it can be known. `inputs` fixes the sizes that the file leaves free."""
    from netloupe.engine.running.shapes import Inference

    return Inference(model, inputs or {}).types


def node_costs(model: Model, types: Mapping[str, ValueType]) -> dict[str, Cost]:
    """By node name, given what `infer_types` found."""
    graph = graph_of(model)
    parameters = set(graph.weights) - graph.fixed
    return {
        node.name: Cost(sum(_size(types, name) or 0 for name in node.reads if name in parameters), _flops(node, types))
        for node in cancellable(graph.nodes)
    }


def _shape(types: Mapping[str, ValueType], name: str) -> tuple[int, ...] | None:
    return types.get(name, ValueType()).static_shape


def _size(types: Mapping[str, ValueType], name: str) -> int | None:
    return None if (shape := _shape(types, name)) is None else math.prod(shape)


def _flops(node: Node, types: Mapping[str, ValueType]) -> int | None:
    counts = [_primitive_flops(primitive, types) for primitive in node.lowering]
    return None if node.problem or None in counts else sum(filter(None, counts))


def _primitive_flops(primitive: Primitive, types: Mapping[str, ValueType]) -> int | None:
    operator = registry.find(primitive)
    if operator and not operator.computes and primitive.op != "MatMulInteger":
        return 0
    names = [name for name in (primitive.outputs[0], *primitive.inputs) if name]
    shapes = [shape for name in names if (shape := _shape(types, name)) is not None]
    if len(shapes) < len(names) or (operator is None and primitive.op not in ("ConvInteger", "QLinearConv")):
        return None
    (result, *operands), attributes = shapes, primitive.attributes
    match primitive.op:
        case "Conv" | "ConvInteger" | "QLinearConv":
            return 2 * math.prod(result) * math.prod(operands[3 if primitive.op == "QLinearConv" else 1][1:])
        case "ConvTranspose":
            return 2 * math.prod(operands[0]) * math.prod(operands[1][1:])
        case "MatMul" | "MatMulInteger" | "Gemm":
            return 2 * math.prod(result) * operands[0][0 if attributes.get("transA") else -1]
        case "Einsum":
            terms = attributes["equation"].replace(" ", "").partition("->")[0].split(",")
            sizes: dict[str | int, int] = {}
            for term, shape in zip(terms, operands, strict=True):
                front, _, back = term.partition("...")
                hidden = range(len(front) + len(back) - len(shape), 0)
                for label, size in zip([*front, *hidden, *back], shape, strict=True):
                    sizes[label] = max(size, sizes.get(label, 0))
            return len(terms) * math.prod(sizes.values())
        case "MaxPool" | "AveragePool":
            return math.prod(result) * int(math.prod(attributes["kernel_shape"]))
        case "Resize" | "Upsample":
            return math.prod(result)
    return max(math.prod(result), math.prod(operands[0]))
