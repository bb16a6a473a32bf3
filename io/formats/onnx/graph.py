"""From ONNX messages to a `Graph`. ONNX is the engine's own vocabulary, so most nodes lower to themselves."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto

from netloupe.engine import Graph, Node
from netloupe.engine.cancellation import cancellable
from netloupe.engine.errors import GraphError
from netloupe.engine.model.graph import GraphSource, Primitive
from netloupe.engine.operators.protos import attribute_value, value_type
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.onnx import protos
from netloupe.io.formats.onnx.contrib import with_contrib_lowered
from netloupe.io.formats.onnx.functions import Inliner, Opsets
from netloupe.io.formats.onnx.tensors import slot_array, slot_type
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.names import UniqueNames, scope_of

GRAPH_KINDS = (AttributeProto.GRAPH, AttributeProto.GRAPHS)


def build_graph(model: ModelProto, source: GraphSource) -> Graph:
    opsets = protos.opsets_of(model.opset_import) or {"": 1}
    return _graph(model.graph, opsets, Inliner(model), source=source)


def _graph(
    graph: GraphProto, opsets: Opsets, inliner: Inliner, outer: Sequence[str] = (), source: GraphSource | None = None
) -> Graph:
    stored = protos.slots(graph)
    types = {value.name: value_type(value.type) for value in (*graph.value_info, *graph.output, *graph.input)}
    types |= {name: slot_type(name, slot) for name, slot in cancellable(stored.items())}
    names = node_names(graph.node)
    built = Graph(
        tuple(_node(node, name, opsets, inliner) for node, name in cancellable(zip(graph.node, names, strict=True))),
        inputs=(*dict.fromkeys(value.name for value in graph.input if value.name not in stored), *outer),
        outputs={value.name: value.name for value in graph.output},
        weights=tuple(stored),
        fixed=frozenset(stored.keys() - protos.initializers(graph).keys()),
        types=types,
        source=source,
    )
    return with_contrib_lowered(built)


def node_names(nodes: Sequence[NodeProto]) -> list[str]:
    repeats = Counter(node.name for node in nodes)
    unique = {name for name, count in repeats.items() if name and count == 1}
    names = UniqueNames(unique)
    return [
        node.name if node.name in unique else names.fresh(f"{node.name or node.op_type}_{place}")
        for place, node in enumerate(nodes)
    ]


def _node(node: NodeProto, name: str, opsets: Opsets, inliner: Inliner) -> Node:
    inputs, outputs, scope = tuple(node.input), tuple(node.output), _scope(node)
    if protos.is_constant(node):
        # The values are the model's tensor of that name, where they can be edited; a copy here would go stale.
        shown = {node.attribute[0].name: str(slot_type(outputs[0], protos.constant_slot(node)))}
        return Node(name, node.op_type, inputs, outputs, shown, scope=scope)
    attributes = {each.name: _attribute(each, name) for each in node.attribute if each.type not in GRAPH_KINDS}
    lowering: tuple[Primitive, ...] = ()
    problem = None
    try:
        lowering = tuple(_primitive(step, inner, name) for step, inner in inliner.expand(node, opsets, name))
    except CannotLower as error:
        problem = str(error)
    try:
        views = {key: _graph(sub, opsets, inliner, protos.captures(sub)) for key, sub in protos.subgraphs(node).items()}
    except GraphError as error:
        raise GraphError(f"inside node '{name}', {error}") from error
    return Node(name, node.op_type, inputs, outputs, attributes, lowering, problem, views, scope)


def _primitive(node: NodeProto, opsets: Opsets, owner: str) -> Primitive:
    domain = protos.domain_of(node.domain)
    if domain not in opsets:
        raise CannotLower(f"the model imports no version of the operator set '{domain or 'ai.onnx'}'")
    if protos.is_constant(node):
        attributes = {"value": slot_array(node.output[0], protos.constant_slot(node))}
    else:
        attributes = {attribute.name: _attribute(attribute, owner) for attribute in node.attribute}
    captures = protos.node_captures(node)
    return Primitive(node.op_type, tuple(node.input), tuple(node.output), attributes, opsets[domain], domain, captures)


def _attribute(attribute: AttributeProto, owner: str) -> Any:
    if attribute.ref_attr_name or attribute.type == AttributeProto.UNDEFINED:
        raise FormatError(f"attribute '{attribute.name}' of node '{owner}' has no value. {FETCH_AGAIN}")
    return attribute_value(attribute, lambda tensor: slot_array(f"{owner}.{attribute.name}", tensor))


def _scope(node: NodeProto) -> tuple[str, ...]:
    """PyTorch's older exporter puts the modules in the node's name; the newer lists their dotted paths, then the op."""
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            modules = re.findall(r"'([^']*)'", str(entry.value))[:-1]
            return tuple(filter(None, modules[-1].split("."))) if modules else ()
    return scope_of(node.name)
