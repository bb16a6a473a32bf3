"""A graph of any other format as an ONNX model: its nodes' lowerings, one after another."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from netloupe.engine import Graph, Model, NetloupeError, Session, Tensor, ValueType, infer_types
from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import OPSET, UNKNOWN, Primitive
from netloupe.engine.model.names import UniqueNames
from netloupe.engine.operators.protos import node_proto, type_proto
from netloupe.io.errors import FormatError, listed
from netloupe.io.formats.onnx.protos import placeholder


def with_ranks(model: Model, graph: Graph) -> dict[str, ValueType]:
    """ONNX requires each output's rank. Where inference loses it, as after a computed reshape, a run tells."""
    types = dict(infer_types(model))
    if unknown := [value for value in graph.outputs.values() if types.get(value, UNKNOWN).shape is None]:
        with suppress(NetloupeError):
            inputs = {name: _ones(types.get(name, UNKNOWN)) for name in graph.inputs}
            results = Session(model).run(inputs, unknown)
            arrays = {name: each for name, each in results.items() if isinstance(each, np.ndarray)}
            types |= {name: ValueType(array.dtype, (None,) * array.ndim) for name, array in arrays.items()}
    return types


def _ones(kind: ValueType) -> Array:
    """With a batch of one, and other free sizes that survive five halvings."""
    sizes = (size if isinstance(size, int) else 32 if axis else 1 for axis, size in enumerate(kind.shape or ()))
    return np.ones(tuple(sizes), kind.dtype or np.float32)


def exported(graph: Graph, tensors: Mapping[str, Tensor]) -> ModelProto:
    """Its initializers are named and typed, but hold nothing yet."""
    if stuck := next((node for node in graph.all_nodes.values() if node.problem), None):
        raise FormatError(f"node '{stuck.name}' ({stuck.op}) cannot be exported: {stuck.problem}")
    if missing := [name for name in graph.weights if name not in tensors]:
        raise FormatError(f"ONNX cannot hold a graph without its weights, and {listed(missing)} is missing")
    lowered = [(node, primitive) for node in graph.nodes for primitive in node.lowering]
    values = {*graph.values, *(name for _, primitive in lowered for name in primitive.outputs)}
    # A value that happens to bear the name of another value's output gives way.
    names = UniqueNames((*values, *graph.outputs))
    renamed = {name: names.fresh(name) for name, value in graph.outputs.items() if name != value and name in values}
    if clash := renamed.keys() & {*graph.inputs, *graph.weights}:
        raise FormatError(
            f"{listed(sorted(clash))} names both an output and an input or weight, which ONNX does not allow"
        )

    types = with_ranks(Model(graph, tensors), graph)
    for name, value in graph.outputs.items():
        if graph.unedited and types.get(value, UNKNOWN).shape is None:  # It most likely has the rank that it had.
            was = graph.unedited.types.get(graph.unedited.resolve(graph.source_names.get(name, name)), UNKNOWN)
            types[value] = ValueType(was.dtype, was.shape and (None,) * len(was.shape))
    nodes = node_protos(graph, renamed, names, types)
    aliases = ((name, renamed.get(value, value)) for name, value in graph.outputs.items() if name != value)
    nodes += [node_proto(Primitive("Identity", (value,), (name,))) for name, value in aliases]

    taken, given = (
        [helper.make_value_info(name, type_proto(types.get(value, UNKNOWN))) for name, value in ends.items()]
        for ends in ({name: name for name in graph.inputs}, graph.outputs)
    )
    read = {*graph.outputs.values(), *(name for _, primitive in lowered for name in primitive.inputs)}
    initializers = [placeholder(name, tensors[name]) for name in graph.weights if name in read]
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        helper.make_graph(nodes, "main", taken, given, initializers),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="Netloupe",
        producer_version=version("netloupe"),
    )


def node_protos(
    graph: Graph, new: Mapping[str, str], names: UniqueNames, types: Mapping[str, ValueType]
) -> list[NodeProto]:
    """`new` has the names that values are written under, where those are not their own."""
    node_names, nodes = UniqueNames(node.name for node in graph.nodes), []
    for node, primitive in ((owner, each) for owner in graph.nodes for each in owner.lowering):
        is_last = primitive is node.lowering[-1]
        if primitive.op == "StopGradient":
            primitive = Primitive("Identity", primitive.inputs, primitive.outputs)
        captured = {name: new.get(value, value) for name, value in primitive.captured.items()}
        inputs = tuple(new.get(name, name) for name in primitive.inputs[: len(primitive.inputs) - len(captured)])
        outputs = tuple(new.get(name, name) for name in primitive.outputs)
        attributes = {name: each for name, each in primitive.attributes.items() if name != "captures"}
        attributes |= {name: _body(each, name, captured, names, types) for name, each in primitive.bodies.items()}
        nodes.append(proto := node_proto(replace(primitive, inputs=inputs, outputs=outputs, attributes=attributes)))
        proto.name = node.name if is_last else node_names.fresh(f"{node.name}/{primitive.op}")
    return nodes


def _body(
    body: Graph, title: str, captured: Mapping[str, str], names: UniqueNames, types: Mapping[str, ValueType]
) -> GraphProto:
    """ONNX wants each result made by a node of the body, and no name that a graph around it has."""
    parameters = [name for name in body.inputs if name not in captured]
    made = [name for node in body.nodes for each in node.lowering for name in each.outputs if name]
    new = {**captured, **{name: names.fresh(name) for name in (*parameters, *made)}}
    nodes, results, unused = node_protos(body, new, names, types), [], set(made)

    def declared(name: str, value: str) -> ValueInfoProto:
        return helper.make_value_info(name, type_proto(body.types.get(value) or types.get(value, UNKNOWN)))

    for value in body.outputs.values():
        name = new[value] if value in unused else names.fresh(value)
        if value not in unused:
            nodes.append(helper.make_node("Identity", [new[value]], [name]))
        unused.discard(value)
        results.append(declared(name, value))
    return helper.make_graph(nodes, title, [declared(new[name], name) for name in parameters], results)
