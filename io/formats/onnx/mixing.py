"""A mixture of a narrow and a wide model as an ONNX message. Each node is a copy of the one in its own file."""

from collections.abc import Mapping
from copy import deepcopy

from onnx import ModelProto, NodeProto

from netloupe.engine import Graph, Node
from netloupe.engine.operators.protos import node_proto
from netloupe.engine.repairing.mixing import Mixer
from netloupe.io.formats.onnx.protos import keep_only, opsets_of, placeholder, refill
from netloupe.io.formats.onnx.scopes import all_slots, node_names, remove_clashes


def mixed_message(mixer: Mixer, graph: Graph, narrow: ModelProto, wide: ModelProto) -> ModelProto:
    """`graph` is one of the mixer's, and the others are the skeletons of its models."""
    remove_clashes((model := deepcopy(narrow)).graph)
    ours, theirs = (dict(zip(node_names(each.graph.node), each.graph.node, strict=True)) for each in (model, wide))
    joints = [node for node in graph.nodes if node.name not in ours and node not in mixer.originals]
    same, skipped = _aliases(graph, mixer.narrow, joints)
    nodes = []
    for node in (each for each in graph.nodes if each not in skipped):
        if original := mixer.originals.get(node):
            proto = deepcopy(theirs[original.name])
        else:
            proto = deepcopy(ours[node.name]) if node.name in ours else node_proto(node.lowering[0])
        proto.name = original.name if original and original.name not in graph.by_name else node.name
        proto.input[:], proto.output[:] = (
            [same.get(name, name) for name in each] for each in (node.inputs, node.outputs)
        )
        nodes.append(proto)
    body = model.graph
    refill(body.node, nodes)
    keep_only(body.initializer, lambda each: each.name in graph.weights)
    keep_only(body.sparse_initializer, lambda each: each.values.name in graph.weights)
    keep_only(body.input, lambda each: each.name in graph.values)
    keep_only(body.value_info, lambda each: each.name in graph.values and each.name not in same)
    stored = all_slots(body)
    body.initializer.extend(placeholder(name, mixer.tensors[name]) for name in graph.weights if name not in stored)
    _lend_definitions(wide, model, nodes)
    return model


def _aliases(graph: Graph, narrow: Graph, joints: list[Node]) -> tuple[Mapping[str, str], set[Node]]:
    """The Identity nodes that join the two models, and the names that make them needless. The narrow model's stay."""
    captured = (name for node in graph.nodes if node.subgraphs for name in node.reads)
    fixed, same, skipped = {*graph.inputs, *graph.outputs.values(), *captured}, dict[str, str](), set[Node]()

    def final(name: str) -> str:
        while name in same:
            name = same[name]
        return name

    for node in (each for each in joints if each.op == "Identity"):
        names = map(final, (*node.inputs, *node.outputs))
        kept, gone = sorted(names, key=lambda name: (name not in fixed, name not in narrow.values))
        if gone not in fixed:
            same[gone] = kept
            skipped.add(node)
    return {name: final(name) for name in same}, skipped


def _lend_definitions(wide: ModelProto, model: ModelProto, nodes: list[NodeProto]) -> None:
    """The functions and operator sets that only the wide model's nodes need."""
    known = {(each.domain, each.name) for each in model.functions}
    if any((node.domain, node.op_type) not in known and node.domain for node in nodes):
        model.functions.extend(each for each in wide.functions if (each.domain, each.name) not in known)
        imported = opsets_of(model.opset_import)
        model.opset_import.extend(each for each in wide.opset_import if opsets_of([each]).keys() - imported.keys())
        model.ir_version = max(model.ir_version, wide.ir_version)
