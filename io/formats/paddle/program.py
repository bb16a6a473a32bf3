"""The `ProgramDesc`: operators and variables, from a FlatBuffer and to and from JSON data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from netloupe.engine import ValueType
from netloupe.engine.model.graph import MAX_RANK, check_node_count
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import MAX_ELEMENTS
from netloupe.io.binary.flatbuffers import FlatTable
from netloupe.io.errors import FETCH_AGAIN, FormatError

_TYPE_NAMES = {0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64"}
ELEMENT_TYPES = {code: DTYPES[name] for code, name in (_TYPE_NAMES | {19: "uint64", 20: "uint8", 21: "int8"}).items()}
TENSOR_VARIABLE = 7
ATTRIBUTES_SLOT, FLOATS_SLOT = 3, 6

# By the attribute's type, because the converter writes the unused fields too.
ATTRIBUTE_VALUES: dict[int, Callable[[FlatTable], Any]] = {
    0: lambda table: table.scalar(2, "i"),
    1: lambda table: table.scalar(3, "f", 0.0),
    2: lambda table: table.text(4),
    3: lambda table: table.array(5, "<i4").tolist(),
    4: lambda table: table.array(FLOATS_SLOT, "<f4").tolist(),
    5: lambda table: table.texts(7),
    6: lambda table: table.scalar(8, "?", False),
    7: lambda table: (table.array(9, "u1") != 0).tolist(),
    8: lambda table: table.scalar(10, "i"),
    9: lambda table: table.scalar(11, "q"),
    10: lambda table: table.array(12, "<i4").tolist(),
    11: lambda table: table.array(13, "<i8").tolist(),
    12: lambda table: table.array(15, "<f8").tolist(),
    15: lambda table: table.scalar(14, "d", 0.0),
}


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
    def of_block(cls, block: FlatTable) -> "PaddleProgram":
        """Its weights have no types: a `VarDesc` can be out of date, so only the stored tensor tells."""
        check_node_count(block.span(3, 4)[1])
        ops = [
            PaddleOp(table.text(0), _roles(table.tables(1)), _roles(table.tables(2)), _attributes(table))
            for table in block.tables(3)
        ]
        fed = {name for op in ops if op.type == "feed" for name in op.outputs.get("Out", ())}
        read = {name for op in ops for names in op.inputs.values() for name in names}
        inputs, weights = {}, {}
        for variable in block.tables(2):
            name, type = variable.text(0), variable.table(1)
            if name in fed:
                inputs[name] = _declared(type)
            elif name in read and variable.scalar(2, "?") and type and type.scalar(0, "i") == TENSOR_VARIABLE:
                weights[name] = ValueType()
        return cls(ops, inputs, weights)


def _roles(slots: list[FlatTable]) -> dict[str, list[str]]:
    return {slot.text(0): names for slot in slots if (names := slot.texts(1))}


def _attributes(op: FlatTable) -> dict[str, Any]:
    return {
        table.text(0): value_of(table) if (value_of := ATTRIBUTE_VALUES.get(table.scalar(1, "i"))) else None
        for table in op.tables(ATTRIBUTES_SLOT)
    }


def _declared(type: FlatTable | None) -> ValueType:
    if not (type and (lod_tensor := type.table(2)) and (tensor := lod_tensor.table(0))):
        return ValueType()
    shape = tuple(size if size >= 0 else None for size in tensor.array(1, "<i8").tolist())
    return ValueType(ELEMENT_TYPES.get(tensor.scalar(0, "i")), shape or None)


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
