"""Making and lowering the nodes that edits call for: in the format's own terms where it can, and else in ONNX's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netloupe.engine.arrays import DType, dtype_named
from netloupe.engine.errors import EditError
from netloupe.engine.model.graph import OPSET, Graph, Node, Primitive
from netloupe.engine.model.names import UniqueNames
from netloupe.engine.operators.obstacles import obstacle
from netloupe.engine.surgery.attributes import checked_attribute, schema_for, type_codes
from netloupe.engine.surgery.calls import OperatorCall, value_text
from netloupe.engine.surgery.rewiring import value_named, value_names
from netloupe.engine.wording import suggestion


def operators_on_offer(graph: Graph) -> list[str]:
    import onnx

    names = {each.name for each in onnx.defs.get_all_schemas() if not each.domain}
    schemas = (schema_for(bare(graph, "", name)) for name in sorted(names))
    return [each.name for each in schemas if each and not each.deprecated and each.min_input]


def signature(graph: Graph, op: str) -> str:
    """What may follow an operator's name in brackets, besides its first operand."""
    if not (schema := schema_for(bare(graph, "", op))):
        return ""
    return f"{op}({', '.join([*(each.name for each in schema.inputs[1:]), *sorted(schema.attributes)])})"


def bare(graph: Graph, domain: str, op: str) -> Primitive:
    """The operator at the graph's version of it."""
    return Primitive(op, (), (), {}, graph.dialect.opset(domain) if graph.dialect else OPSET, domain)


def lowered(graph: Graph, node: Node) -> Node:
    """With the lowering that its operator, inputs and attributes call for."""
    if graph.dialect and graph.dialect.knows(node.domain, node.op):
        return graph.dialect.lowered(graph, node)
    primitive = replace(bare(graph, node.domain, node.op), inputs=node.inputs, outputs=node.outputs)
    return replace(node, lowering=(replace(primitive, attributes=node.attributes),), problem=None, packed={})


def check_runs(node: Node) -> Node:
    if why := obstacle(node):
        raise EditError(f"'{node.name}' ({node.op}) could not run: {why.rstrip('.')}.")
    return node


def nodes_for(graph: Graph, call: OperatorCall, like: Node, dtype: str) -> list[Node]:
    """A node in the place of `like`, after those that hold its typed numbers.

    The call's operands follow the first input. Without any, it takes as many of the inputs as the operator
    has room for, and those of the attributes that it shares. `dtype` is that of the first input.
    """
    primitive = bare(graph, call.domain, call.op)
    schema = schema_for(primitive)
    if not (schema or (graph.dialect and graph.dialect.knows(call.domain, call.op))) or (schema and schema.deprecated):
        advice = suggestion(call.op, operators_on_offer(graph))
        raise EditError(f"There is no operator '{call.op}' in this model's operator set, {primitive.opset}.{advice}")
    formals = [each.name for each in schema.inputs] if schema else []
    operands = [*like.inputs[:1], *call.operands] if call.operands else [*like.inputs[: schema and schema.max_input]]
    attributes = {name: each for name, each in like.attributes.items() if _is_shared(graph, like, schema, name)}
    for name, value in call.keywords.items():
        if name in formals and name not in schema.attributes:
            operands += [""] * (formals.index(name) + 1 - len(operands))
            operands[formals.index(name)] = value
        elif value is None:
            attributes.pop(name, None)
        else:
            attributes[name] = checked_attribute(primitive, name, value, like.attributes.get(name))
    made, inputs, names = list[Node](), list[str](), UniqueNames((*value_names(graph), *graph.all_nodes, *like.outputs))
    for place, each in enumerate(operands):
        if each is None or isinstance(each, str):
            inputs.append(each if each in like.inputs else value_named(graph, each) if each else "")
            continue
        formal = schema.inputs[min(place, len(formals) - 1)] if formals else None
        inputs.append(name := names.fresh(f"{like.name}/{formal.name if formal else place}"))
        made.append(_constant(graph, name, each, _dtype_for(schema, formal, dtype, each), like.scope))
    outputs = like.outputs[: schema and schema.max_output]
    node = Node(like.name, call.op, tuple(inputs), outputs, attributes, scope=like.scope, domain=call.domain)
    return [*made, check_runs(lowered(graph, node))]


def _is_shared(graph: Graph, old: Node, schema: Any, name: str) -> bool:
    """A pooling keeps its window. But LeakyRelu's alpha is not Elu's, which shows in their defaults."""
    if not (schema and name in schema.attributes and (other := schema_for(bare(graph, old.domain, old.op)))):
        return False
    ours, theirs = schema.attributes[name], other.attributes.get(name)
    return bool(theirs) and (ours.type, ours.default_value.f) == (theirs.type, theirs.default_value.f)


def _dtype_for(schema: Any, formal: Any, first: str, value: Any) -> DType:
    if not formal or formal.type_str == schema.inputs[0].type_str:
        return dtype_named(first if first in type_codes() else "float32")
    allowed = [each.removeprefix("tensor(").removesuffix(")") for each in formal.types]
    is_whole = np.asarray(value).dtype.kind in "biu" if _is_array(value) else False
    ranked: Sequence[str] = ("int64", "int32", "uint8", "bool", "float") if is_whole else ("float",)
    name = next((each for each in ranked if each in allowed), "float")
    return np.dtype(np.float32 if name == "float" else name)


def _is_array(value: Any) -> bool:
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except ValueError:
        return False


def _constant(graph: Graph, name: str, value: Any, dtype: DType, scope: tuple[str, ...]) -> Node:
    if not _is_array(value):
        raise EditError(f"{value_text(value):.80} is neither a value's name, a number nor a list of numbers.")
    with np.errstate(all="ignore"):
        array = np.asarray(value).astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(array, value):
        raise EditError(f"The operand {value_text(value):.80} does not fit the type that it must have, {dtype}.")
    primitive = replace(bare(graph, "", "Constant"), outputs=(name,), attributes={"value": array})
    return Node(name, "Constant", (), (name,), primitive.attributes, (primitive,), scope=scope)
