"""From the graph as JSON data to a `Graph`: types and lowerings."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from netloupe.engine import Graph, Node, Tensor, ValueType
from netloupe.engine.model.graph import MAX_RANK, GraphSource
from netloupe.engine.model.names import UniqueNames
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.errors import malformed
from netloupe.io.formats.mnn.operators import lower_node
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.names import scope_of
from netloupe.io.lowering.nodes import NodeBuilder

CONVERSION = "___tr4"
"""The converter names a change of layout after its value, this, and its reader."""
GENERATED = re.compile(r"[A-Z][A-Za-z0-9]*\d")


def build_graph(source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
    document = source.document()
    with malformed("MNN graph"):
        return _graph(document["ops"], dict(document["outputs"]), source)


def _graph(records: list[dict[str, Any]], outputs: dict[str, str], source: GraphSource) -> Graph:
    declared = [(role, weight) for record in records for role, weight in record["weights"].items()]
    weights = {weight["name"]: ValueType(DTYPES[weight["dtype"]], tuple(weight["shape"])) for _, weight in declared}
    names = UniqueNames([*weights, *(name for record in records for name in record["outputs"])])
    builder, nodes = NodeBuilder(lower_node, names), []
    inputs: dict[str, ValueType] = {}
    for record in records:
        name, attributes = record["name"], record["attributes"]
        if record["type"] == "Input":
            for value in record["outputs"]:
                inputs[value] = _input_type(attributes)
                builder.declare(value, inputs[value], layout=attributes.get("dformat", "NC4HW4"))
        else:
            roles = {role: [weight["name"]] for role, weight in record["weights"].items()}
            op, reads, writes = record["type"], tuple(record["inputs"]), tuple(record["outputs"])
            nodes.append(builder.node(NodeContext(name, op, reads, writes, attributes, roles, record=record)))
    nodes = _with_scopes(nodes)
    # A constant with one element is a number in a formula, not a parameter.
    fixed = frozenset(weight["name"] for role, weight in declared if role == "value" and set(weight["shape"]) <= {1})
    fixed |= {weight["name"] for role, weight in declared if role.endswith("scale")}
    fixed |= builder.fixed.intersection(weights)
    return Graph(tuple(nodes), tuple(inputs), outputs, tuple(weights), fixed, inputs | weights, source=source)


def _with_scopes(nodes: list[Node]) -> list[Node]:
    """When the converter breaks an operator up, the last piece keeps the name; others are like `Reshape23`."""
    scope: tuple[str, ...] = ()
    result = []
    for node in reversed(nodes):
        name = node.name.rpartition(CONVERSION)[2]
        scope = scope if GENERATED.fullmatch(name) else scope_of(name)
        result.append(replace(node, scope=scope))
    return result[::-1]


def _input_type(attributes: Mapping[str, Any]) -> ValueType:
    sizes = tuple(size if size > 0 else None for size in attributes.get("dims", ()))
    return ValueType(DTYPES.get(attributes.get("dtype", "float32")), sizes if 0 < len(sizes) <= MAX_RANK else None)
