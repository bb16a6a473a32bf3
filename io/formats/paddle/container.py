"""The layout of a file: a header, the graph and the weights. Nothing in it is a signature."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from netloupe.engine import Tensor, ValueType
from netloupe.engine.model.graph import check_node_count
from netloupe.io.binary.files import Cursor, MappedFile
from netloupe.io.binary.flatbuffers import Fields, FlatBuffer
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed
from netloupe.io.formats.paddle.params import Param, read_combined, read_records
from netloupe.io.formats.paddle.program import PaddleProgram
from netloupe.io.formats.paddle.quantization import QuantizedWeight, with_real_values
from netloupe.io.formats.paddle.schema import SCHEMA

GRAPH_START = 26
OPS_SLOT = 3
CONVERT_AGAIN = "Convert the original model again with opt 2.8 or newer"


@dataclass(frozen=True)
class Container:
    """An open file, and where its parts lie."""

    file: MappedFile
    params: Mapping[str, Param]
    tensors: Mapping[str, Tensor]
    notes: tuple[str, ...]
    program: PaddleProgram | None = None
    weights_start: int = 0
    size_hint: int | None = None
    """Where a stream of records gives the size of its largest tensor. None if the weights are one FlatBuffer."""

    def document(self) -> Any:
        return self.program and self.program.document()

    def has_graph(self, document: Any) -> bool:
        return json.dumps(document) == json.dumps(self.document())  # As text, so that NaN equals NaN.


def is_model(head: bytes) -> bool:
    return bool(re.match(rb"[\0-\2]\0(?:[ -~]{1,15}\0|[ -~]{16})", head))


def is_two_file_model(head: bytes) -> bool:
    """It starts with a count of blocks, and the first block's number and parent: 0 and -1."""
    return any(head[:2]) and head[2:16] == bytes(10) + b"\xff" * 4


def is_params(head: bytes) -> bool:
    """A root table whose one field is a vector, of offsets that lead past its end."""
    try:
        root = (buffer := FlatBuffer(head, "")).root
        if root.slots != 1 or (field := root.field(0)) is None:
            return False
        vector = buffer.follow(field)
        count, first = buffer.scalar(vector, "I"), buffer.scalar(vector + 4, "I")
    except FormatError:
        return False
    return bool(0 < 4 * count <= first and first % 4 == 0)


def main_block(file: MappedFile, end: int) -> Fields:
    buffer = FlatBuffer(file.view(GRAPH_START, end - GRAPH_START, "the graph"), "its graph")
    if not (blocks := buffer.root.tables(0)):
        raise buffer.damaged()
    check_node_count(len(blocks[0].span(OPS_SLOT)))
    return SCHEMA.read(blocks[0], "BlockDesc", file, GRAPH_START)


def read_model(path: Path) -> Container:
    cursor = Cursor(file := MappedFile(path))
    if is_two_file_model(bytes(file.view(0, 16, "the header"))):
        raise FormatError(f"this is a Paddle Lite model in the old two-file form (with param.nb). {CONVERT_AGAIN}")
    meta_version, graph_size = cursor.unpack("H16xQ", "the header")
    if meta_version == 0:
        raise FormatError(
            f"this is a Paddle Lite naive-buffer model (meta_version 0, opt 2.6 or older). {CONVERT_AGAIN}"
        )
    cursor.offset = start = GRAPH_START + graph_size
    program = PaddleProgram.of_block(main_block(file, start))
    found, size_hint = (read_combined(file, start), None) if meta_version == 1 else read_records(cursor)
    params = _by_name(found)
    tensors = with_real_values({name: param.tensor for name, param in params.items()}, program.ops)
    types = {name: ValueType(tensor.dtype, tensor.shape) for name, tensor in tensors.items()}
    program = replace(program, weights={**program.weights, **types})
    return Container(file, params, tensors, _notes(program, tensors), program, start, size_hint)


def read_params(path: Path) -> Container:
    params = _by_name(read_combined(file := MappedFile(path), 0))
    tensors = {name: param.tensor for name, param in params.items()}
    levels = [name for name, tensor in tensors.items() if tensor.dtype.name in ("int8", "int16")]
    note = f"Shown as integers, since any scales are in the graph and this file has none: {listed(levels)}."
    return Container(file, params, tensors, (note,) if levels else ())


def _by_name(params: list[Param]) -> dict[str, Param]:
    named: dict[str, Param] = {}
    for param in params:
        if named.setdefault(param.name, param) is not param:
            raise FormatError(f"it has two tensors called '{param.name}'. {FETCH_AGAIN}")
    return named


def _notes(program: PaddleProgram, tensors: Mapping[str, Tensor]) -> tuple[str, ...]:
    quantized = {name: tensor for name, tensor in tensors.items() if isinstance(tensor, QuantizedWeight)}
    ops, notes = program.ops, []
    if names := [name for name, each in quantized.items() if any(ops[use.op].type == "matmul_v2" for use in each.uses)]:
        notes.append(
            f"Paddle Lite never decodes the quantised weights of matmul_v2, and computes garbage from {listed(names)}. "
            "Netloupe decodes them, so its results will differ from a device's."
        )
    if names := [name for name, tensor in tensors.items() if tensor.dtype.name in ("int8", "int16")]:
        notes.append(f"Shown as integers, since Netloupe finds no scales that fit them: {listed(names)}.")
    if any(name.endswith("_fp16") for op in ops for name in op.attributes):
        notes.append("A device runs this model in float16. Netloupe computes in float32, as the weights are stored.")
    return tuple(notes)
