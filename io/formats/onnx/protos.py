"""Finding and changing things in ONNX messages."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from typing import Any

from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
    helper,
)

from netloupe.engine import Tensor
from netloupe.io.errors import FETCH_AGAIN, FormatError

Slot = TensorProto | SparseTensorProto | AttributeProto
"""Where a graph stores a tensor. An attribute is a Constant's plain number or list."""


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in imports}


def is_constant(node: NodeProto) -> bool:
    return node.op_type == "Constant" and not domain_of(node.domain) and len(node.attribute) == len(node.output) == 1


def constant_slot(node: NodeProto) -> Slot:
    attribute = node.attribute[0]
    if attribute.HasField("t"):
        return attribute.t
    return attribute.sparse_tensor if attribute.HasField("sparse_tensor") else attribute


def initializers(graph: GraphProto) -> dict[str, Slot]:
    found: dict[str, Slot] = {tensor.name: tensor for tensor in graph.initializer}
    return found | {sparse.values.name: sparse for sparse in graph.sparse_initializer}


def slots(graph: GraphProto) -> dict[str, Slot]:
    """What a graph stores, by the name of the value: its initializers, and the tensors of its Constant nodes."""
    found = initializers(graph)
    for node in filter(is_constant, graph.node):
        if node.output[0] in found:
            raise FormatError(f"'{node.output[0]}' is defined twice. Export the model again")
        found[node.output[0]] = constant_slot(node)
    return found


def subgraphs(node: NodeProto) -> dict[str, GraphProto]:
    found = {}
    for attribute in node.attribute:
        if attribute.HasField("g"):
            found[attribute.name] = attribute.g
        found |= {f"{attribute.name}[{place}]": graph for place, graph in enumerate(attribute.graphs)}
    return found


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes, and those of their subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node).values():
            yield from all_nodes(graph.node)


def model_nodes(model: ModelProto) -> Iterator[NodeProto]:
    return all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)])


def check_text(model: ModelProto) -> None:
    """Protobuf hands out bytes where a text field is not UTF-8, which nothing downstream expects."""
    nodes = list(model_nodes(model))
    texts: list[object] = [entry.domain for entry in model.opset_import]
    for node in nodes:
        texts += (node.name, node.op_type, node.domain, *node.input, *node.output)
        texts += (attribute.name for attribute in node.attribute)
    for graph in (model.graph, *(graph for node in nodes for graph in subgraphs(node).values())):
        texts += initializers(graph)
        for value in (*graph.input, *graph.output, *graph.value_info):
            texts += (value.name, *(size.dim_param for size in value.type.tensor_type.shape.dim))
    if not all(isinstance(text, str) for text in texts):
        raise FormatError(f"a name in it is not UTF-8 text. {FETCH_AGAIN}")


def refill(field: Any, messages: Iterable[Any]) -> None:
    """A repeated field. Some of the messages may be its own."""
    copies = list(map(deepcopy, messages))
    del field[:]
    field.extend(copies)


def keep_only(messages: Any, is_wanted: Callable[[Any], object]) -> None:
    """Delete the others from a repeated field."""
    for place in reversed(range(len(messages))):
        if not is_wanted(messages[place]):
            del messages[place]


def placeholder(name: str, tensor: Tensor) -> TensorProto:
    """An initializer with the tensor's shape and type, and no values yet."""
    return TensorProto(name=name, dims=tensor.shape, data_type=helper.np_dtype_to_tensor_dtype(tensor.dtype))
