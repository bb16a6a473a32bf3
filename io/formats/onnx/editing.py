"""Bringing an ONNX message in line with its edited graph. All that the edits leave alone stays as it was."""

from collections.abc import Callable, Mapping
from typing import Any

from onnx import GraphProto, helper

from netloupe.engine import Graph, Model, Node, Tensor, ValueType
from netloupe.engine.operators.protos import type_proto
from netloupe.io.formats.onnx.export import with_ranks
from netloupe.io.formats.onnx.protos import subgraphs
from netloupe.io.formats.onnx.scopes import bodies, node_names, remove_clashes, rename


def follow_edits(proto: GraphProto, graph: Graph, tensors: Mapping[str, Tensor]) -> None:
    if not (unedited := graph.unedited):
        return
    remove_clashes(proto)  # Or a body might hide a value from itself under that value's new name.
    for node, name in zip(proto.node, node_names(proto.node), strict=True):
        if edited := graph.by_name.get(name):
            node.input[:], node.output[:] = edited.inputs, edited.outputs
            pairs = zip(_captured(unedited.by_name[name]), _captured(edited), strict=True)
            renamed = {old: new for old, new in pairs if old != new}
            for body in (each for outer in subgraphs(node).values() for each in (outer, *bodies(outer))):
                rename(body, renamed)
        else:
            node.Clear()
    _keep(proto.node, lambda node: node.op_type)
    proto.node.extend(
        helper.make_node("Identity", [value], [name]) for name, value in graph.outputs.items() if name != value
    )
    inputs = dict(zip(unedited.inputs, graph.inputs, strict=True))
    for each in proto.input:
        each.name = inputs.get(each.name, each.name)
    _keep(proto.input, lambda each: each.name in graph.values)
    _keep(proto.initializer, lambda each: each.name in graph.weights)
    _keep(proto.sparse_initializer, lambda each: each.values.name in graph.weights)
    _keep(proto.value_info, lambda each: each.name in graph.types)
    outputs, types = dict(zip(unedited.outputs, graph.outputs, strict=True)), dict[str, ValueType]()
    for each in proto.output:
        declared, each.name = unedited.types[each.name], outputs[each.name]
        if graph.types.get(value := graph.outputs[each.name]) != declared:
            types = types or with_ranks(Model(graph, tensors), graph)
            each.type.CopyFrom(type_proto(types.get(value, ValueType(declared.dtype))))


def _captured(node: Node) -> list[str]:
    return [name for each in node.lowering for name in each.captured.values()]


def _keep(messages: Any, is_wanted: Callable[[Any], object]) -> None:
    for place in reversed(range(len(messages))):
        if not is_wanted(messages[place]):
            del messages[place]
