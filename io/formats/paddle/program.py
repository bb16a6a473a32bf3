"""The `ProgramDesc`: operators and variables, from a FlatBuffer and to and from JSON data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from netloupe.engine import ValueType
from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import MAX_ELEMENTS
from netloupe.io.binary.flatbuffers import Fields
from netloupe.io.errors import FETCH_AGAIN, FormatError

_TYPE_NAMES = {0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64"}
ELEMENT_TYPES = {code: DTYPES[name] for code, name in (_TYPE_NAMES | {19: "uint64", 20: "uint8", 21: "int8"}).items()}
TENSOR_VARIABLE = 7


@dataclass(frozen=True)
class PaddleOp:
    type: str
    inputs: dict[str, list[str]]
    """For each connected role, the names of its variables."""
    outputs: dict[str, list[str]]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class PaddleProgram:
    ops: list[PaddleOp]
    inputs: Mapping[str, ValueType]
    weights: Mapping[str, ValueType]

    def document(self) -> dict[str, Any]:
        return {
            "ops": [dict(vars(op)) for op in self.ops],
            "inputs": {name: _type_document(type) for name, type in self.inputs.items()},
            "weights": {name: _type_document(type) for name, type in self.weights.items()},
        }

    @classmethod
    def of_document(cls, document: Any) -> "PaddleProgram":
        match document:
            case {"ops": list(ops), "inputs": dict(inputs), "weights": dict(weights)}:
                return cls(
                    list(map(_parsed_op, ops)),
                    {name: _parsed_type(type) for name, type in inputs.items()},
                    {name: _parsed_type(type) for name, type in weights.items()},
                )
        raise _malformed()

    @classmethod
    def of_block(cls, block: Fields) -> "PaddleProgram":
        """Its weights have no types: a `VarDesc` can be out of date, so only the stored tensor tells."""
        ops = [
            PaddleOp(op.get("type", ""), _roles(op, "inputs"), _roles(op, "outputs"), _attributes(op))
            for op in block.get("ops", ())
        ]
        fed = {name for op in ops if op.type == "feed" for name in op.outputs.get("Out", ())}
        read = {name for op in ops for names in op.inputs.values() for name in names}
        inputs, weights = {}, {}
        for variable in block.get("vars", ()):
            name, type = variable.get("name", ""), variable.get("type", {})
            if name in fed:
                inputs[name] = _declared(type.get("lod_tensor", {}).get("tensor"))
            elif name in read and variable["persistable"] and type.get("type") == TENSOR_VARIABLE:
                weights[name] = ValueType()
        return cls(ops, inputs, weights)


def _roles(op: Fields, side: str) -> dict[str, list[str]]:
    return {role.get("parameter", ""): names for role in op.get(side, ()) if (names := role.get("arguments"))}


def _attributes(op: Fields) -> dict[str, Any]:
    return {attribute.get("name", ""): _value(attribute) for attribute in op.get("attrs", ())}


def _value(attribute: Fields) -> Any:
    if (type := attribute["type"]) in ("string", "strings"):
        return attribute.get(type, "" if type == "string" else [])
    return attribute.numbers(type) if str(type).endswith("s") else attribute.get(type)


def _declared(tensor: Fields | None) -> ValueType:
    if tensor is None:
        return ValueType()
    shape = tuple(size if size >= 0 else None for size in tensor.numbers("dims"))
    return ValueType(ELEMENT_TYPES.get(tensor["data_type"]), shape or None)


def _malformed() -> FormatError:
    return FormatError(f"its Paddle Lite graph is malformed. {FETCH_AGAIN}")


def _type_document(type: ValueType) -> dict[str, Any]:
    return {
        "dtype": None if type.dtype is None else type.dtype.name,
        "shape": None if type.shape is None else list(type.shape),
    }


def _parsed_type(document: Any) -> ValueType:
    match document:
        case {"dtype": None | str() as dtype, "shape": None | list() as shape} if dtype is None or dtype in DTYPES:
            sizes = shape or ()
            possible = (size is None or (type(size) is int and 0 <= size <= MAX_ELEMENTS) for size in sizes)
            if len(sizes) <= MAX_RANK and all(possible):
                return ValueType(DTYPES.get(dtype or ""), None if shape is None else tuple(shape))
    raise _malformed()


def _parsed_op(document: Any) -> PaddleOp:
    match document:
        case {"type": str(type), "inputs": dict(inputs), "outputs": dict(outputs), "attributes": dict(attributes)}:
            if all(map(_are_names, (*inputs.values(), *outputs.values()))):
                return PaddleOp(type, inputs, outputs, attributes)
    raise _malformed()


def _are_names(names: Any) -> bool:
    return isinstance(names, list) and bool(names) and all(isinstance(name, str) and name for name in names)
