"""Primitives as ONNX messages, for the parts of the onnx package that the engine leans on."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from netloupe.engine.arrays import Array, DType
from netloupe.engine.model.graph import OPSET, Primitive, ValueType


def schema_of(primitive: Primitive) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(primitive.op, primitive.opset, primitive.domain)
    except onnx.defs.SchemaError:
        return None


def node_proto(primitive: Primitive) -> onnx.NodeProto:
    node = helper.make_node(primitive.op, primitive.inputs, primitive.outputs, domain=primitive.domain)
    declared: Any = schema.attributes if (schema := schema_of(primitive)) else {}
    for name, value in primitive.attributes.items():
        # Only the schema knows the type of an empty list, or that a 1 is meant as a float.
        kind: Any = int(declared[name].type) if name in declared else None
        if isinstance(value, np.ndarray):
            value = numpy_helper.from_array(value)
        elif kind == onnx.AttributeProto.FLOAT:
            value = float(value)
        node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    return node


def attribute_value(attribute: onnx.AttributeProto, array: Callable[[Any], Any] | None = None) -> Any:
    """As a `Primitive` holds it. `array` decodes a tensor, dense or sparse, in place of ONNX's own decoder."""

    def plain(value: Any) -> Any:
        if array and isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return array(value)
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    value = helper.get_attribute_value(attribute)
    return tuple(map(plain, value)) if isinstance(value, list) else plain(value)


def opset_imports(primitive: Primitive) -> list[onnx.OperatorSetIdProto]:
    versions = {"": OPSET, "ai.onnx.ml": 3} | {primitive.domain: primitive.opset}
    return [helper.make_opsetid(domain, version) for domain, version in versions.items()]


def type_proto(kind: ValueType) -> onnx.TypeProto:
    if kind.dtype is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(kind.dtype), kind.shape)


def dtype_of(code: int) -> DType | None:
    return helper.tensor_dtype_to_np_dtype(code) if code in helper.get_all_tensor_dtypes() else None


def value_type(declared: onnx.TypeProto) -> ValueType:
    """Sequences, maps and optional values have no type here."""
    tensor = declared.tensor_type
    sizes = (
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or None
        for size in tensor.shape.dim
    )
    return ValueType(dtype_of(tensor.elem_type), tuple(sizes) if tensor.HasField("shape") else None)


def inferred_types(
    primitive: Primitive, kinds: Mapping[str, ValueType], values: Mapping[str, Array | None]
) -> list[ValueType | None]:
    """For each output, by ONNX's inference."""
    try:
        return strictly_inferred(primitive, kinds, values)
    except Exception:
        # A model that does not hold together still opens. The run says what is wrong with it, and where.
        return []


def strictly_inferred(
    primitive: Primitive, kinds: Mapping[str, ValueType], values: Mapping[str, Array | None]
) -> list[ValueType | None]:
    """The same, but it raises whatever ONNX does."""
    if not (schema := schema_of(primitive)):
        return []
    types = {name: type_proto(kind) for name, kind in kinds.items()}
    data = {name: numpy_helper.from_array(each) for name, each in values.items() if each is not None}
    found = shape_inference.infer_node_outputs(
        schema, node_proto(primitive), types, data, opset_imports=opset_imports(primitive)
    )
    protos = (found.get(name) if name else None for name in primitive.outputs)
    return [value_type(proto) if isinstance(proto, onnx.TypeProto) else None for proto in protos]
