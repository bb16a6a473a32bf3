"""From a file to its tensors, and its subgraphs as JSON data."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import Tensor
from netloupe.engine.model.graph import MAX_RANK, GraphSource, check_node_count
from netloupe.io.binary.files import MappedFile, MappedTensor, checked_shape
from netloupe.io.binary.flatbuffers import Fields, FlatBuffer
from netloupe.io.binary.quantized import QuantizedTensor
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed
from netloupe.io.format import Contents
from netloupe.io.formats.tflite.attachments import labels_of
from netloupe.io.formats.tflite.schema import OPERATORS, SCHEMA
from netloupe.io.formats.tflite.tensors import stored_tensor
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT
from netloupe.io.lowering.names import ReservedNames
from netloupe.io.processors.classes import class_settings

SUBGRAPHS, SUBGRAPH_OPERATORS = 2, 3
MAX_INLINE = 2 * MAX_RANK
Record = dict[str, Any]


@dataclass(frozen=True)
class Constant:
    table: Fields
    payload: MappedTensor
    tensor: Tensor


@dataclass(frozen=True)
class TfliteSource:
    file: MappedFile
    model: Fields
    constants: dict[str, Constant]
    subgraphs: list[Record]


def read(path: Path, format: str) -> Contents:
    file = MappedFile(path)
    root = FlatBuffer(file.view(0, file.size, "the model"), "its structure").root
    check_node_count(sum(len(each.span(SUBGRAPH_OPERATORS)) for each in root.tables(SUBGRAPHS)))
    model = SCHEMA.read(root, "Model", file)
    if not model.get("subgraphs"):
        raise FormatError(f"it has no subgraph. {FETCH_AGAIN}")
    reader = _Reader(file, model)
    subgraphs = [reader.subgraph(each) for each in model["subgraphs"]]
    signatures = {
        each.get("signature_key", ""): _signature(each, subgraphs) for each in model.get("signature_defs", ())
    }

    def source(entry: Record) -> GraphSource:
        return GraphSource(format, partial(dict, entry, subgraphs=subgraphs))

    notes = [f"It has the signatures {listed(list(signatures), 12)}. A key picks one."] * (len(signatures) > 1)
    try:
        labels = labels_of(file, reader.metadata("TFLITE_METADATA"))
    except FormatError:
        labels, notes = [], [*notes, "The archive of its labels, or its metadata, is damaged."]
    return Contents(
        {name: each.tensor for name, each in reader.constants.items()},
        source({"main": 0}),
        graphs={key: source(each) for key, each in signatures.items() if key},
        original=TfliteSource(file, model, reader.constants, subgraphs),
        unlisted=tuple(reader.unlisted),
        notes=tuple(notes),
        settings=class_settings(labels),
    )


def payload_of(buffer: Fields, file: MappedFile) -> MappedTensor | None:
    """A buffer's bytes, which in a file of over 2 GB lie after the FlatBuffer."""
    if buffer["offset"] > 1 and buffer["size"]:
        return MappedTensor.at(file, buffer["offset"], "in a buffer", (buffer["size"],), np.dtype(np.uint8))
    return buffer["data"] if "data" in buffer and buffer["data"].size else None


def _item(items: list[Any], index: int, what: str) -> Any:
    if not 0 <= index < len(items):
        raise FormatError(f"it refers to {what} {index}, which does not exist. {FETCH_AGAIN}")
    return items[index]


def _signature(table: Fields, subgraphs: list[Record]) -> Record:
    _item(subgraphs, table["subgraph_index"], "subgraph")
    ends = {
        side: [[each.get("name", ""), each["tensor_index"]] for each in table.get(side, ())]
        for side in ("inputs", "outputs")
    }
    return {"main": table["subgraph_index"], **ends}


class _Reader:
    """Gives each tensor a name that no other subgraph has."""

    def __init__(self, file: MappedFile, model: Fields) -> None:
        self._payloads = [payload_of(each, file) for each in model.get("buffers", ())] or [None]
        self._codes, self._metadata = model.get("operator_codes", []), model.get("metadata", [])
        labels = {each.get("name", "") for graph in model["subgraphs"] for each in graph.get("tensors", ())}
        self._names = ReservedNames(labels)
        self.constants: dict[str, Constant] = {}
        self.unlisted: list[str] = []

    def metadata(self, name: str) -> MappedTensor | None:
        found = (each["buffer"] for each in self._metadata if each.get("name") == name)
        return next((_item(self._payloads, index, "buffer") for index in found), None)

    def subgraph(self, table: Fields) -> Record:
        inputs, outputs = table.numbers("inputs"), table.numbers("outputs")
        operators = [self._operator(each) for each in table.get("operators", ())]
        made, results = {*inputs, *(index for each in operators for index in each["outputs"])}, set(outputs)
        tensors = [
            self._tensor(each, index, index in made, index in results)
            for index, each in enumerate(table.get("tensors", ()))
        ]
        for index in (*made, *outputs, *(index for each in operators for index in each["inputs"] if index != -1)):
            _item(tensors, index, "tensor")
        return {"tensors": tensors, "inputs": inputs, "outputs": outputs, "operators": operators}

    def _operator(self, table: Fields) -> Record:
        code = _item(self._codes, table["opcode_index"], "operator code")
        number = max(code["builtin_code"], code["deprecated_builtin_code"])
        op = OPERATORS[number] if 0 <= number < len(OPERATORS) else f"BUILTIN_{number}"
        options, problem = table.get("options", {}), None
        if op == "CUSTOM":
            op = code.get("custom_code") or op
            kind = "a TensorFlow kernel" if op.startswith("Flex") else "a custom operator"
            problem = f"'{op}' is {kind}, whose code is not in the file"
        elif unknown := getattr(options, "unknown", None):
            problem = f"its option '{unknown[0]}' is not one that Netloupe implements"
        return {
            "op": op,
            "inputs": table.numbers("inputs"),
            "outputs": table.numbers("outputs"),
            "options": {key: options.numbers(key) if isinstance(x, Tensor) else x for key, x in options.items()},
            "problem": problem,
        }

    def _tensor(self, table: Fields, index: int, is_made: bool, is_result: bool) -> Record:
        name = self._names.claim(table.get("name", ""), f"tensor_{index}")
        shape, signature = table.numbers("shape"), table.numbers("shape_signature")
        sizes = checked_shape(name, [1 if size == -1 else size for size in shape])
        payload = None if is_made or table["is_variable"] else _item(self._payloads, table["buffer"], "buffer")
        free = signature if len(signature) == len(shape) and payload is None else shape
        record = {"name": name, "dtype": table["type"], "shape": [size if size >= 0 else None for size in free]}
        try:
            record |= _quantization(table, sizes)
            if table["external_buffer"]:
                raise CannotLower("lies in an external buffer, which is not implemented")
            if payload:
                return self._constant(record, table, payload, is_result)
            if not is_made and (table["is_variable"] or not math.prod(sizes)):
                return record | {"shape": list(sizes), "zeros": True}
        except CannotLower as error:
            self.unlisted += [name] * bool(payload)
            record["problem"] = f"its tensor '{name}' {error}"
        return record

    def _constant(self, record: Record, table: Fields, payload: MappedTensor, is_result: bool) -> Record:
        tensor = stored_tensor(record["name"], checked_shape(record["name"], table.numbers("shape")), table, payload)
        if "scale" in record:
            along = [-1 if axis == record["axis"] else 1 for axis in range(len(tensor.shape))]
            scale, zero = np.array(record["scale"], FLOAT).reshape(along), np.reshape(record["zero"], along)
            tensor = QuantizedTensor(tensor.shape, FLOAT, tensor, scale, zero)
        elif record["dtype"] in ("int32", "int64") and tensor.size <= MAX_INLINE and not is_result:
            # Shapes, axes and pads belong to the graph, whose lowering depends on them.
            return record | {"values": tensor.read().reshape(-1).tolist()}
        self.constants[record["name"]] = Constant(table, payload, tensor)
        return record | {"stored": True}


def _quantization(table: Fields, shape: tuple[int, ...]) -> Record:
    if (found := table.get("quantization")) is None or "int" not in str(table["type"]):
        return {}
    if found["details_type"]:
        raise CannotLower("is quantised in blocks or in a custom way, which is not implemented")
    if not any(scale := found.numbers("scale")):
        return {}
    zero = found.numbers("zero_point") or [0]
    # Old files give a bias the axis of its filter.
    axis = found["quantized_dimension"] if len(shape) > 1 and len(scale) > 1 else 0
    fits = len(scale) == 1 or (0 <= axis < len(shape) and shape[axis] == len(scale))
    if not (fits and len(zero) in (1, len(scale)) and all(0 <= each < math.inf for each in scale)):
        raise FormatError(f"the scales of tensor '{table.get('name', '')}' do not fit it. {FETCH_AGAIN}")
    return {"scale": scale, "zero": zero * (len(scale) // len(zero)), "axis": axis}
