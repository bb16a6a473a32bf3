"""A float16 model from a float32 one. It takes and gives float32, and casts around the nodes that need it."""

from collections.abc import Collection, Mapping
from copy import deepcopy

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper

from netloupe.engine import ArrayTensor, Model, Node, Tensor, infer_types
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.names import UniqueNames
from netloupe.engine.operators.protos import schema_of
from netloupe.engine.repairing.forms import only_moves
from netloupe.engine.running.program import graph_of
from netloupe.io.formats.onnx.contrib import DOMAIN, attention, fused, rotary
from netloupe.io.formats.onnx.protos import keep_only, placeholder, subgraphs
from netloupe.io.formats.onnx.scopes import node_names
from netloupe.io.formats.onnx.skeletons import model_of
from netloupe.io.formats.onnx.writing import SMALL_TENSOR

HALF = np.finfo(np.float16)
FUSED = {*attention.RULES, *fused.RULES, *rotary.RULES}
"""ONNX Runtime's own operators of floats, which all take float16 throughout."""
STATISTICS = ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
"""Their second and third results are float32 whatever they are given."""


def to_float16(model: Model, skeleton: ModelProto) -> Model:
    """`model` is that of the skeleton. A float16 value has a new name, so that the old one is always float32."""
    graph, proto, tensors = graph_of(model), deepcopy(skeleton), dict(model.tensors)
    floats = {name for name, kind in infer_types(model).items() if kind.dtype == np.float32}
    names = UniqueNames(name for each in (graph, *graph.bodies) for name in (*each.values, *each.by_name))
    halves, nodes = dict[str, str](), list[NodeProto]()
    large = {name for name, tensor in tensors.items() if tensor.stored_bytes > SMALL_TENSOR}

    def cast(value: str, result: str, to: int) -> None:
        nodes.append(helper.make_node("Cast", [value], [result], names.fresh(f"{result}_Cast"), to=to))

    def half(name: str) -> str:
        if name not in halves:
            halves[name] = new = names.fresh(f"{name}_float16")
            if (weight := _stored_as(graph.producers, name)) in tensors:
                tensors[new] = _rounded(tensors[weight])
                proto.graph.initializer.append(placeholder(new, tensors[new]))
            else:
                cast(name, new, TensorProto.FLOAT16)
        return halves[name]

    for each, name in cancellable(zip(proto.graph.node, node_names(proto.graph.node), strict=True)):
        each, node = deepcopy(each), graph.by_name[name]
        each.name = name
        # Sizes and scales stay exact, but a weight that is turned or looked up on its way is stored narrowly too.
        moves_weight = (
            only_moves(node) and node.op != "Identity" and _stored_as(graph.producers, node.inputs[0]) in large
        )
        large.update(node.outputs if moves_weight else ())
        is_due = moves_weight or not graph.data.isdisjoint(node.outputs)
        taken, given = _places(each, node, floats) if is_due else ([], [])
        for place in taken:
            each.input[place] = half(node.inputs[place])
        for place in given:
            each.output[place] = halves[node.outputs[place]] = names.fresh(f"{node.outputs[place]}_float16")
        nodes.append(each)
        for place in given:
            cast(each.output[place], node.outputs[place], TensorProto.FLOAT)
    needed, kept = {each.name for each in proto.graph.output}, []
    for each in reversed(nodes):
        if not needed.isdisjoint(each.output):
            kept.append(each)
            needed.update(each.input, graph.by_name[each.name].reads if subgraphs(each) else ())
    del proto.graph.node[:], proto.graph.value_info[:]
    proto.graph.node.extend(reversed(kept))
    for field in (proto.graph.initializer, proto.graph.input):
        keep_only(field, lambda each: each.name in needed or each.name in graph.inputs)
    return model_of(proto, tensors)


def _places(proto: NodeProto, node: Node, floats: Collection[str]) -> tuple[list[int], list[int]]:
    """Of the inputs and outputs that become float16: those whose type ONNX lets follow that of the first float."""
    taken, given = ([at for at, name in enumerate(each) if name in floats] for each in (node.inputs, node.outputs))
    if proto.domain == DOMAIN and proto.op_type in FUSED:
        return taken, [at for at in given if proto.op_type not in STATISTICS or at not in (1, 2)]
    is_plain = [each.op for each in node.lowering] == [node.op] and not subgraphs(proto) and node.op != "Cast"
    if not (is_plain and taken and (schema := schema_of(node.lowering[0]))):
        return [], []
    allowed = {each.type_param_str for each in schema.type_constraints if "tensor(float16)" in each.allowed_type_strs}
    inputs, outputs = (
        [formal[min(at, len(formal) - 1)].type_str for at in range(len(names))]
        for formal, names in ((schema.inputs, node.inputs), (schema.outputs, node.outputs))
    )
    if (first := inputs[taken[0]]) not in allowed or (given and all(outputs[at] != first for at in given)):
        return [], []
    # Inference may not know every operand of that type, but ONNX requires it of them.
    return (
        [at for at, kind in enumerate(inputs) if kind == first and node.inputs[at]],
        [at for at, kind in enumerate(outputs) if kind == first and node.outputs[at]],
    )


def _stored_as(producers: Mapping[str, Node], name: str) -> str:
    """PyTorch's exporter shares equal weights through Identity nodes."""
    while (node := producers.get(name)) and node.op == "Identity":
        name = node.inputs[0]
    return name


def _rounded(tensor: Tensor) -> Tensor:
    """As other converters do, it keeps a mask finite and an epsilon above zero."""
    array = tensor.read()
    sizes = np.clip(abs(array), HALF.smallest_subnormal, HALF.max)
    return ArrayTensor.of(np.asarray(np.where(np.isfinite(array), np.sign(array) * sizes, array), np.float16))
