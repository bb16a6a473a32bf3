"""What a node's attributes may be, by ONNX's schemas."""

import re
from typing import Any

import numpy as np

from netloupe.engine.errors import EditError
from netloupe.engine.model.graph import Graph, Node, Primitive
from netloupe.engine.surgery.calls import value_text
from netloupe.engine.wording import suggestion

ELEMENTS: dict[str, tuple[type, str]] = {
    "INT": (int, "whole number"),
    "FLOAT": (float, "number"),
    "STRING": (str, "word"),
}
NAMING_A_TYPE = ("to", "dtype", "output_dtype")


def schema_for(primitive: Primitive) -> Any:
    from netloupe.engine.operators.protos import schema_of

    return schema_of(primitive)


def attributes_on_offer(graph: Graph, node: Node) -> dict[str, Any]:
    """Those that can be changed, with their values or defaults. Unless the format lowers again, the lowering's."""
    from netloupe.engine.operators.protos import attribute_value

    if node.subgraphs or not set(node.outputs).isdisjoint(graph.weights):
        return {}
    is_native = bool(graph.dialect and graph.dialect.knows(node.domain, node.op))
    found = dict(node.attributes) if is_native else {}
    for each in node.lowering:
        if (schema := schema_for(each)) and each.op != "Constant" and not (is_native and each.op != node.op):
            for name, declared in schema.attributes.items():
                default = attribute_value(declared.default_value) if declared.default_value.name else None
                if found.get(name) is None:
                    found[name] = each.attributes.get(name, default)
    return {name: value for name, value in found.items() if not isinstance(value, np.ndarray)}


def checked_attribute(primitive: Primitive, name: str, value: Any, like: Any = None) -> Any:
    """In the type that the schema gives it. Without a schema, in that of the value that it is `like`."""
    if not (schema := schema_for(primitive)):
        return float(np.float32(value)) if isinstance(like, float) and isinstance(value, int | float) else value
    if name not in schema.attributes:
        known = sorted(schema.attributes)
        advice = suggestion(name, known) or f" It has {', '.join(known) or 'none'}."
        raise EditError(f"{primitive.op} has no attribute '{name}'.{advice}")
    declared = schema.attributes[name]
    kind = declared.type.name
    if kind.removesuffix("S") not in ELEMENTS:
        raise EditError(f"The attribute '{name}' of {primitive.op} is a {kind.lower()}, which cannot be typed.")
    element, word = ELEMENTS[kind.removesuffix("S")]
    value = type_codes().get(value, value) if name in NAMING_A_TYPE and isinstance(value, str) else value
    items = value if isinstance(value, tuple) and kind.endswith("S") else (value,)
    if not all(_is_a(element, each) for each in items):
        wanted = f"a list of {word}s" if kind.endswith("S") else f"a {word}"
        raise EditError(f"The attribute '{name}' of {primitive.op} is {wanted}, unlike {value_text(value):.80}.")
    # A schema has its choices only in its description.
    if declared.default_value.s and value not in re.findall(r"\w+", f"{declared.description} {schema.doc}"):
        raise EditError(f"The attribute '{name}' of {primitive.op} cannot be '{value}'.")
    with np.errstate(over="ignore"):
        items = tuple(float(np.float32(each)) if element is float else element(each) for each in items)
    return items if kind.endswith("S") else items[0]


def _is_a(element: type, value: Any) -> bool:
    if isinstance(value, int):
        return element is not str and abs(value) < 2**63
    return isinstance(value, element)


def type_codes() -> dict[str, int]:
    """ONNX's number for each element type, by NumPy's name."""
    from onnx import helper

    return {helper.tensor_dtype_to_np_dtype(code).name: code for code in helper.get_all_tensor_dtypes()}
