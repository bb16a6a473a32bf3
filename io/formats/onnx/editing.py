"""Bringing an ONNX message in line with its edited graph. All that the edits leave alone stays as it was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnx import GraphProto, NodeProto, helper

from netloupe.engine import Graph, Node, Tensor
from netloupe.engine.operators.protos import node_proto
from netloupe.engine.surgery.making import bare
from netloupe.io.formats.onnx.declarations import Declarations
from netloupe.io.formats.onnx.protos import keep_only, refill, subgraphs
from netloupe.io.formats.onnx.scopes import bodies, node_names, remove_clashes, rename


def follow_edits(proto: GraphProto, graph: Graph, tensors: Mapping[str, Tensor]) -> None:
    if not (unedited := graph.unedited):
        return
    remove_clashes(proto)  # Or a body might hide a value from itself under that value's new name.
    messages = dict(zip(node_names(proto.node), proto.node, strict=True))
    nodes = [_message(graph, node, unedited.by_name.get(node.name), messages.get(node.name)) for node in graph.nodes]
    nodes += (helper.make_node("Identity", [value], [name]) for name, value in graph.outputs.items() if name != value)
    refill(proto.node, nodes)
    keep_only(proto.initializer, lambda each: each.name in graph.weights)
    keep_only(proto.sparse_initializer, lambda each: each.values.name in graph.weights)

    names, declarations = graph.names_from(unedited), Declarations(proto, graph, tensors)
    listed = dict.fromkeys((*(names.get(each.name, each.name) for each in proto.input), *graph.inputs))
    weights = {each.name for each in proto.initializer} | {each.values.name for each in proto.sparse_initializer}
    inputs = [declarations.needed(name, "input") for name in listed if name in graph.inputs or name in weights]
    outputs = [declarations.needed(name, "output") for name in graph.outputs]
    inner = (names.get(each.name, each.name) for each in proto.value_info)
    hints = [hint for name in inner if name in graph.values and (hint := declarations.of(name, "value_info"))]
    for field, new in ((proto.input, inputs), (proto.output, outputs), (proto.value_info, hints)):
        refill(field, new)
    for each in proto.quantization_annotation:
        each.tensor_name = names.get(each.tensor_name, each.tensor_name)
    keep_only(proto.quantization_annotation, lambda each: each.tensor_name in graph.values)


def _message(graph: Graph, node: Node, was: Node | None, message: NodeProto | None) -> NodeProto:
    if was is node and message is not None:
        return message
    if was is None or message is None:
        return _new_message(graph, node, node.attributes, name=node.name)
    message.input[:], message.output[:] = node.inputs, node.outputs
    if (was.op, was.domain, bool(was.subgraphs)) != (node.op, node.domain, bool(node.subgraphs)):
        message.op_type, message.domain = node.op, node.domain
        message.ClearField("overload")
        refill(message.attribute, list(_new_message(graph, node, node.attributes).attribute))
        return message
    changed = {name: each for name, each in node.attributes.items() if each is not was.attributes.get(name)}
    kept = {
        each.name: each for each in message.attribute if each.name in node.attributes or each.name not in was.attributes
    }
    refill(
        message.attribute,
        [*(kept | {each.name: each for each in _new_message(graph, node, changed).attribute}).values()],
    )
    renamed = {old: new for old, new in zip(_captured(was), _captured(node), strict=True) if old != new}
    for body in (each for outer in subgraphs(message).values() for each in (outer, *bodies(outer))):
        rename(body, renamed)
    return message


def _new_message(graph: Graph, node: Node, attributes: Mapping[str, Any], name: str = "") -> NodeProto:
    whole = replace(bare(graph, node.domain, node.op), inputs=node.inputs, outputs=node.outputs, attributes=attributes)
    (message := node_proto(whole)).name = name
    return message


def _captured(node: Node) -> list[str]:
    return [name for each in node.lowering for name in each.captured.values()]
