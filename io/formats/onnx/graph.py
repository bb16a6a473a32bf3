"""From ONNX messages to a `Graph`. ONNX is the engine's own vocabulary, so most nodes lower to themselves."""

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto

from netloupe.engine import Graph, Node, ValueType
from netloupe.engine.cancellation import cancellable
from netloupe.engine.errors import GraphError
from netloupe.engine.model.graph import GraphSource, Primitive, check_node_count
from netloupe.engine.operators.protos import attribute_value, node_proto, schema_of, value_type
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.onnx import protos
from netloupe.io.formats.onnx.batched_scan import batched_scan
from netloupe.io.formats.onnx.contrib import RULES, contrib_lowered, with_contrib_lowered
from netloupe.io.formats.onnx.flex_attention import flex_attention
from netloupe.io.formats.onnx.functions import Inliner, Opsets
from netloupe.io.formats.onnx.scopes import all_slots, bodies, node_names, without_clashes
from netloupe.io.formats.onnx.tensors import slot_array, slot_type
from netloupe.io.lowering.bodies import Body, body_of, with_captures
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.names import scope_of

GRAPH_KINDS = (AttributeProto.GRAPH, AttributeProto.GRAPHS)


def build_graph(model: ModelProto, source: GraphSource) -> Graph:
    graph = (model := without_clashes(model)).graph
    check_node_count(sum(len(each.node) for each in (graph, *bodies(graph))))
    builder, opsets = _Builder(model), protos.opsets_of(model.opset_import) or {"": 1}
    nodes = cancellable(zip(graph.node, builder.node_names, strict=True))
    learned = {name for each in (graph, *bodies(graph)) for name in protos.initializers(each)}
    built = Graph(
        tuple(builder.node(node, name, opsets) for node, name in nodes),
        inputs=_parameters(graph),
        outputs={value.name: value.name for value in graph.output},
        weights=tuple(builder.stored),
        fixed=frozenset(builder.stored.keys() - learned),
        types=builder.types,
        source=source,
        dialect=_Dialect(builder, opsets, frozenset(each.name for each in model.functions)),
    )
    return with_contrib_lowered(built)


@dataclass(frozen=True)
class _Dialect:
    builder: "_Builder"
    opsets: Opsets
    functions: frozenset[str]

    def knows(self, domain: str, op: str) -> bool:
        is_standard = schema_of(Primitive(op, (), (), opset=self.opset(domain), domain=domain)) is not None
        return bool(domain) or is_standard or op in self.functions or (domain, op) in RULES

    def opset(self, domain: str) -> int:
        return self.opsets.get(domain, 1)

    def lowered(self, graph: Graph, node: Node) -> Node:
        whole = Primitive(node.op, node.inputs, node.outputs, node.attributes, self.opset(node.domain), node.domain)
        try:
            made = self.builder.node(node_proto(whole), node.name, self.opsets)
        except (TypeError, ValueError) as error:
            return replace(node, lowering=(), problem=f"ONNX cannot hold its attributes ({error})")
        return contrib_lowered(replace(made, attributes=node.attributes, scope=node.scope), graph)


class _Builder:
    """`depth` counts the calls of functions around a node. What a function holds is no tensor of the model."""

    def __init__(self, model: ModelProto) -> None:
        self._inliner, self.node_names = Inliner(model), node_names(model.graph.node)
        self._taken = set(self.node_names)
        self.stored = {name: slot_type(name, slot) for name, slot in cancellable(all_slots(model.graph).items())}
        self.types = _declared(model.graph) | self.stored

    def node(self, node: NodeProto, name: str, opsets: Opsets, depth: int = 0) -> Node:
        inputs, outputs, scope = tuple(node.input), tuple(node.output), _scope(node)
        if protos.is_constant(node) and outputs[0] in self.stored:
            # The values are the model's tensor of that name, where they can be edited; a copy here would go stale.
            return Node(
                name, node.op_type, inputs, outputs, {node.attribute[0].name: str(self.stored[outputs[0]])}, scope=scope
            )
        attributes = {each.name: _attribute(each, name) for each in node.attribute if each.type not in GRAPH_KINDS}
        lowering: tuple[Primitive, ...] = ()
        problem = None
        try:
            steps = self._inliner.expand(node, opsets, name, depth)
            lowering = tuple(each for step in steps for each in self._primitives(name, *step))
        except CannotLower as error:
            if depth:
                raise
            problem = str(error)
        return Node(
            name,
            node.op_type,
            inputs,
            outputs,
            attributes,
            lowering,
            problem,
            scope,
            domain=protos.domain_of(node.domain),
        )

    def _primitives(self, owner: str, node: NodeProto, opsets: Opsets, depth: int) -> Sequence[Primitive]:
        domain = protos.domain_of(node.domain)
        if domain not in opsets:
            raise CannotLower(f"the model imports no version of the operator set '{domain or 'ai.onnx'}'")
        attributes: dict[str, Any]
        if protos.is_constant(node):
            attributes = {"value": slot_array(node.output[0], protos.constant_slot(node))}
        else:
            attributes = {each.name: _attribute(each, owner) for each in node.attribute if each.type not in GRAPH_KINDS}
        for key, graph in protos.subgraphs(node).items():
            try:
                attributes[key] = self._body(graph, f"{owner}/{key}", opsets, depth)
            except GraphError as error:
                raise GraphError(f"inside node '{owner}', {error}") from error
        primitive = Primitive(node.op_type, tuple(node.input), tuple(node.output), attributes, opsets[domain], domain)
        if (domain, node.op_type) == ("", "Scan") and primitive.opset < 9:
            return batched_scan(primitive, owner, self._inliner.names, self.stored)
        if (domain, node.op_type) == ("ai.onnx.preview", "FlexAttention") and protos.subgraphs(node):
            return flex_attention(primitive, Lowering(owner, self._inliner.names))
        return [with_captures(primitive)]

    def _body(self, graph: GraphProto, path: str, opsets: Opsets, depth: int) -> Body:
        nodes = [
            Node(self._unused(name, path), "Constant", (), (name,), {}, (_constant(name, slot),))
            for name, slot in protos.initializers(graph).items()
            if name not in self.stored
        ]
        names = [self._unused(name, path) for name in node_names(graph.node)]
        nodes += (self.node(*each, opsets, depth) for each in cancellable(zip(graph.node, names, strict=True)))
        results, types = [value.name for value in graph.output], ChainMap(self.stored, _declared(graph), self.types)
        body = body_of(nodes, _parameters(graph), results, self.stored, types)
        return replace(body, graph=with_contrib_lowered(body.graph))

    def _unused(self, name: str, path: str) -> str:
        """For a node in a body."""
        name = f"{path}/{name}" if name in self._taken else name
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name


def _parameters(graph: GraphProto) -> tuple[str, ...]:
    stored = protos.slots(graph)
    return tuple(dict.fromkeys(value.name for value in graph.input if value.name not in stored))


def _declared(graph: GraphProto) -> dict[str, ValueType]:
    return {value.name: value_type(value.type) for value in (*graph.value_info, *graph.output, *graph.input)}


def _constant(name: str, slot: protos.Slot) -> Primitive:
    return Primitive("Constant", (), (name,), {"value": slot_array(name, slot)})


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
