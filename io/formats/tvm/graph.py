"""From a JSON graph's records to a `Graph`: names, types and lowerings."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from netloupe.engine import Graph, Node, Tensor, ValueType
from netloupe.engine.arrays import is_float
from netloupe.engine.model.graph import OPSET, UNKNOWN, GraphSource
from netloupe.engine.model.names import UniqueNames
from netloupe.io.errors import FormatError
from netloupe.io.formats.tvm.document import JsonNode, Wiring, output_names, parse
from netloupe.io.formats.tvm.operators import is_kernel, lower_node
from netloupe.io.limits import with_few_outputs
from netloupe.io.lowering.context import FLOAT, InferredType, NodeContext
from netloupe.io.lowering.names import scope_of
from netloupe.io.lowering.nodes import NodeBuilder


def build_graph(source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
    records, heads = parse(source.document())
    names = node_names(records)
    wiring = Wiring(names, (entry for record in records for entry in record.inputs), heads)
    builder = NodeBuilder(lower_node, unique := UniqueNames([*wiring.taken, *tensors]))
    arguments, weights = _arguments(records, names, tensors)
    types = _completed(arguments, weights, tensors)
    for name, type in types.items():
        fits = name in tensors and type.admits(tensors[name].shape)
        builder.declare(name, ValueType(type.dtype, tensors[name].shape) if fits else type, stored=fits)

    def node(id: int, record: JsonNode) -> Node:
        op, inputs, outputs = record.name, wiring.values(record.inputs), wiring.outputs(id, len(record.types))
        if record.kind == "tvm_op":
            op = str(record.attributes.get("func_name") or op).removeprefix("tvmgen_default_")
        types.update((out, type) for out, type in zip(outputs, record.types, strict=False) if type != ValueType())
        declared, scope = record.types, scope_of(record.label)
        return builder.node(NodeContext(names[id], op, inputs, outputs, record.attributes, {}, declared, record, scope))

    made = (node(id, record) for id, record in enumerate(records) if record.computes)
    nodes = tuple(with_few_outputs(made, lambda node: node.outputs))
    inputs, fixed = tuple(name for name in arguments if name not in weights), frozenset(builder.fixed & weights.keys())
    dialect = _Dialect(unique, dict(zip(names, records, strict=True)), builder.types)
    return Graph(nodes, inputs, wiring.heads, tuple(weights), fixed, types, True, source=source, dialect=dialect)


@dataclass(frozen=True)
class _Dialect:
    names: UniqueNames
    records: Mapping[str, JsonNode]
    types: Mapping[str, InferredType]
    """As they were before any edit."""

    def knows(self, domain: str, op: str) -> bool:
        return not domain and is_kernel(op)

    def opset(self, domain: str) -> int:
        return OPSET

    def lowered(self, graph: Graph, node: Node) -> Node:
        """By its attributes. Only if those do not suffice, by the shapes that the file gives it."""
        builder, own = NodeBuilder(lower_node, self.names), self.records.get(node.name)
        for name in node.inputs:
            builder.declare(name, graph.types.get(name) or ValueType(self.types.get(name, UNKNOWN).dtype))
        blank = (ValueType(),) * len(node.outputs)
        own = own if own and own.name == node.op else JsonNode("kernel", node.op, "", (), blank, {}, False, True)
        for declared in (blank, own.types or blank):
            record = replace(own, types=declared)
            given = node.name, node.op, node.inputs, node.outputs, node.attributes
            if not (made := builder.node(NodeContext(*given, {}, declared, record, node.scope))).problem:
                break
        return made


def node_names(records: list[JsonNode]) -> list[str]:
    """A name that repeats gains the node's id. Inputs and constants, which are bound by name, have first choice."""
    wanted = [record.label or record.name if record.computes else record.name for record in records]
    repeats = Counter(wanted)
    inputs = Counter(record.name for record in records if record.kind in ("input", "null"))
    keeps = [
        bool(name) and (repeats[name] == 1 if record.computes else record.kind == "const" or inputs[name] == 1)
        for name, record in zip(wanted, records, strict=True)
    ]
    names = UniqueNames(name for name, keep in zip(wanted, keeps, strict=True) if keep)
    return [name if keeps[id] else names.fresh(f"{name or records[id].kind}_{id}") for id, name in enumerate(wanted)]


def _arguments(
    records: list[JsonNode], names: list[str], tensors: Mapping[str, Tensor]
) -> tuple[dict[str, ValueType], dict[str, None]]:
    """The values that no node computes, as the file declares them, and which of them are weights."""
    arguments: dict[str, ValueType] = {}
    weights: dict[str, None] = {}
    for id, record in enumerate(records):
        if record.computes:
            continue
        if record.inputs:
            raise FormatError(f"node {id} ('{record.name}') has inputs, so its op should be 'kernel'")
        values = output_names(names[id], len(record.types) or 1)
        arguments.update(zip(values, record.types or (ValueType(),), strict=True))
        weights |= {name: None for name in values if record.kind == "const" or name in tensors}
    return arguments, weights


def _completed(
    arguments: Mapping[str, ValueType], weights: Mapping[str, None], tensors: Mapping[str, Tensor]
) -> dict[str, ValueType]:
    """Where no type is given, an input is float32, and a float weight is what the first float input is."""
    given = (type.dtype for name, type in arguments.items() if name not in weights)
    working = next((dtype for dtype in given if dtype is not None and is_float(dtype)), FLOAT)
    types = {}
    for name, type in arguments.items():
        dtype, tensor = type.dtype, tensors.get(name)
        if dtype is None:
            dtype = tensor.dtype if tensor and not is_float(tensor.dtype) else working
        types[name] = ValueType(dtype, tensor.shape if type.shape is None and tensor else type.shape)
    return types
