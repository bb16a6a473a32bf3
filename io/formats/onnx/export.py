"""A graph of any other format as an ONNX model: its nodes' lowerings, one after another."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version

import numpy as np
from onnx import ModelProto, TensorProto, helper

from netloupe.engine import Graph, Model, NetloupeError, Session, Tensor, ValueType, infer_types
from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import OPSET, Primitive
from netloupe.engine.operators.protos import node_proto, type_proto
from netloupe.io.errors import FormatError, listed
from netloupe.io.lowering.names import UniqueNames


def with_ranks(model: Model, graph: Graph) -> dict[str, ValueType]:
    """ONNX requires each output's rank. Where inference loses it, as after a computed reshape, a run tells."""
    types = dict(infer_types(model))
    if unknown := [value for value in graph.outputs.values() if types.get(value, ValueType()).shape is None]:
        with suppress(NetloupeError):
            inputs = {name: _ones(types.get(name, ValueType())) for name in graph.inputs}
            results = Session(model).run(inputs, unknown)
            types |= {name: ValueType(array.dtype, (None,) * array.ndim) for name, array in results.items()}
    return types


def _ones(kind: ValueType) -> Array:
    """With a batch of one, and other free sizes that survive five halvings."""
    sizes = (size if isinstance(size, int) else 32 if axis else 1 for axis, size in enumerate(kind.shape or ()))
    return np.ones(tuple(sizes), kind.dtype or np.float32)


def exported(graph: Graph, tensors: Mapping[str, Tensor]) -> ModelProto:
    """Its initializers are named and typed, but hold nothing yet."""
    if stuck := next((node for node in graph.nodes if node.problem), None):
        raise FormatError(f"node '{stuck.name}' ({stuck.op}) cannot be exported: {stuck.problem}")
    if missing := [name for name in graph.weights if name not in tensors]:
        raise FormatError(f"ONNX cannot hold a graph without its weights, and {listed(missing)} is missing")
    lowered = [(node, primitive) for node in graph.nodes for primitive in node.lowering]
    values = {*graph.values, *(name for _, primitive in lowered for name in primitive.outputs)}
    # A value that happens to bear the name of another value's output gives way.
    fresh = UniqueNames((*values, *graph.outputs)).fresh
    renamed = {name: fresh(name) for name, value in graph.outputs.items() if name != value and name in values}
    if clash := renamed.keys() & {*graph.inputs, *graph.weights}:
        raise FormatError(
            f"{listed(sorted(clash))} names both an output and an input or weight, which ONNX does not allow"
        )

    node_names, nodes = UniqueNames(node.name for node in graph.nodes), []
    for node, primitive in lowered:
        inputs = tuple(renamed.get(name, name) for name in primitive.inputs)
        outputs = tuple(renamed.get(name, name) for name in primitive.outputs)
        nodes.append(proto := node_proto(replace(primitive, inputs=inputs, outputs=outputs)))
        proto.name = node.name if primitive is node.lowering[-1] else node_names.fresh(f"{node.name}/{primitive.op}")
    aliases = ((name, renamed.get(value, value)) for name, value in graph.outputs.items() if name != value)
    nodes += [node_proto(Primitive("Identity", (value,), (name,))) for name, value in aliases]

    types = with_ranks(Model(graph, tensors), graph)
    taken, given = (
        [helper.make_value_info(name, type_proto(types.get(value, ValueType()))) for name, value in ends.items()]
        for ends in ({name: name for name in graph.inputs}, graph.outputs)
    )
    read = {*graph.outputs.values(), *(name for _, primitive in lowered for name in primitive.inputs)}
    initializers = [
        TensorProto(name=name, dims=tensors[name].shape, data_type=helper.np_dtype_to_tensor_dtype(tensors[name].dtype))
        for name in graph.weights
        if name in read
    ]
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        helper.make_graph(nodes, "main", taken, given, initializers),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="Netloupe",
        producer_version=version("netloupe"),
    )
