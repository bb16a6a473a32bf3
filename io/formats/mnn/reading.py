"""From a file to its tensors, and its graph as JSON data."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netloupe.engine.model.graph import GraphSource, check_node_count
from netloupe.engine.model.names import UniqueNames
from netloupe.io.binary.files import MappedFile, MappedTensor
from netloupe.io.binary.flatbuffers import Fields, FlatBuffer
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.format import Contents
from netloupe.io.formats.mnn.schema import SCHEMA
from netloupe.io.formats.mnn.weights import MAX_INLINE, VECTORS, MnnWeight, weights_of
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.names import ReservedNames

OPLISTS, TENSOR_NAME, MAX_SLOTS = 3, 7, 32
PAYLOADS = {"weight", "bias", "scale", "tensorScale", "uint8s", "int8s", "int64s", "float32s", "tableInt8"}.union(
    *VECTORS.values()
)


@dataclass(frozen=True)
class MnnOp:
    name: str
    table: Fields
    weights: dict[str, MnnWeight]


@dataclass(frozen=True)
class MnnSource:
    file: MappedFile
    ops: list[MnnOp]


def is_net(head: bytes) -> bool:
    """There is no signature: the file must begin with a well-formed root table that has ops and tensor names."""
    try:
        (root,) = struct.unpack_from("<I", head)
        vtable = root - struct.unpack_from("<i", head, root)[0]
        size, extent = struct.unpack_from("<HH", head, max(vtable, 0))
        # A gap before the vtable that is not padding is the identifier of some other format.
        if root % 4 or vtable < 4 or any(head[4 : min(root, vtable)]) or size % 2:
            return False
        if not TENSOR_NAME < size // 2 - 2 <= MAX_SLOTS or extent > 8 * MAX_SLOTS:
            return False
        offsets = struct.unpack_from(f"<{size // 2 - 2}H", head, vtable + 4)
    except struct.error:
        return False
    vectors = offsets[OPLISTS], offsets[TENSOR_NAME]
    return all(at and at % 4 == 0 for at in vectors) and all(4 <= at < extent for at in offsets if at)


def read(path: Path, format: str) -> Contents:
    file = MappedFile(path)
    root = FlatBuffer(file.view(0, file.size, "the model"), "its structure").root
    check_node_count(len(root.span(OPLISTS)))
    net = SCHEMA.read(root, "Net", file)
    if not net.get("oplists") or not net.get("tensorName"):
        raise FormatError(f"it has no operators or no tensors. {FETCH_AGAIN}")
    values, node_names = _Values(net["tensorName"]), UniqueNames()
    quantised = {each["index"] for each in net.get("extraTensorDescribe", ()) if each.get("quantInfo", {}).get("scale")}
    ops, records = [], []
    for table in net["oplists"]:
        type = table["type"] if isinstance(table["type"], str) else f"OpType{table['type']}"
        name, problem, weights = node_names.fresh(table.get("name") or type), None, {}
        reads, writes = table.numbers("inputIndexes"), table.numbers("outputIndexes")
        try:
            for weight in weights_of(table):
                weights[values.names.fresh(f"{name}.{weight.role}")] = weight
            if table["main_type"] != "NONE" and "main" not in table.places:
                raise CannotLower("its parameters are missing")
            if unknown := getattr(table.get("main"), "unknown", None):
                raise CannotLower(f"its parameter '{unknown[0]}' is not one that Netloupe implements")
            if quantised.intersection(reads + writes):
                raise CannotLower("its tensors have a 'quantInfo', and integer inference is not implemented")
        except CannotLower as error:
            problem = str(error)
        ops.append(MnnOp(name, table, weights))
        records.append(
            {
                "name": name,
                "type": type,
                "inputs": [values.read(index, name) for index in reads],
                "outputs": [values.write(index, name) for index in writes],
                "main_type": table["main_type"],
                "defaultDimentionFormat": table["defaultDimentionFormat"],
                "attributes": _attributes(table.get("main", {})),
                "weights": {weight.role: _declaration(key, weight) for key, weight in weights.items()},
                "problem": problem,
            }
        )
    document = {"ops": records, "outputs": values.outputs(net.get("outputName", []))}
    tensors = {name: weight.tensor for op in ops for name, weight in op.weights.items() if weight.tensor}
    notes = ("Its subgraphs are kept on saving, but not shown.",) if net.get("subgraphs") else ()
    return Contents(tensors, GraphSource(format, lambda: document), notes=notes, original=MnnSource(file, ops))


def _declaration(name: str, weight: MnnWeight) -> dict[str, Any]:
    return {"name": name, "dtype": weight.tensor.dtype.name if weight.tensor else "float32", "shape": [*weight.shape]}


def _attributes(table: dict[str, Any]) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for key, value in table.items():
        if key in ("common", "symmetricQuan"):
            attributes |= _attributes(value)
        elif not isinstance(value, MappedTensor | Fields):
            attributes[key] = value
        elif isinstance(value, MappedTensor) and key not in PAYLOADS and (key != "int32s" or value.size <= MAX_INLINE):
            attributes[key] = value.read().tolist()
    return attributes


class _Values:
    """Gives each write of a tensor a name of its own: a file may repeat a name, or work in place."""

    def __init__(self, labels: list[str]) -> None:
        self._labels, self.names = labels, ReservedNames(labels)
        self._latest: dict[int, str] = {}
        self._unread: dict[str, None] = {}

    def read(self, index: int, op: str) -> str:
        if index not in self._latest:
            raise FormatError(f"op '{op}' reads tensor {index}, which no earlier op writes. {FETCH_AGAIN}")
        self._unread.pop(self._latest[index], None)
        return self._latest[index]

    def write(self, index: int, op: str) -> str:
        if not 0 <= index < len(self._labels):
            raise FormatError(f"op '{op}' writes tensor {index}, which does not exist. {FETCH_AGAIN}")
        name = self.names.claim(self._labels[index], op)
        self._latest[index], self._unread[name] = name, None
        return name

    def outputs(self, declared: list[str]) -> dict[str, str]:
        written = {self._labels[index]: name for index, name in self._latest.items()}
        if missing := [label for label in declared if label not in written]:
            raise FormatError(f"no op writes its output '{missing[0]}'. {FETCH_AGAIN}")
        return {label or written[label]: written[label] for label in declared} or {name: name for name in self._unread}
