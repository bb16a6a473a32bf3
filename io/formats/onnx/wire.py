"""Parsing an ONNX file's protobuf without its large tensors, which are then read on demand."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto

from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import check_node_count
from netloupe.io.formats.onnx.tensors import is_plain

LARGE = 1 << 16
VARINT, LENGTH_DELIMITED, FIXED_SIZES = 0, 2, {1: 8, 5: 4}


def parse(file: BinaryIO) -> tuple[ModelProto, dict[str, int]]:
    """The model, and by name where the raw data lies that has been left out of its initializers."""
    model, payloads = ModelProto(), {}

    def initializer(end: int) -> None:
        tensor, found = model.graph.initializer.add(), list[range]()
        _merge(file, end, tensor, TensorProto.RAW_DATA_FIELD_NUMBER, lambda end: found.append(range(file.tell(), end)))
        if found and len(found[-1]) >= LARGE and is_plain(tensor, len(found[-1])):
            payloads[tensor.name] = found[-1].start
        elif found:
            file.seek(found[-1].start)
            tensor.raw_data = file.read(len(found[-1]))

    def graph(end: int) -> None:
        model.graph.SetInParent()
        _merge(file, end, model.graph, GraphProto.INITIALIZER_FIELD_NUMBER, initializer)

    size = file.seek(0, 2)
    file.seek(0)
    _merge(file, size, model, ModelProto.GRAPH_FIELD_NUMBER, graph)
    return model, payloads


def _merge(file: BinaryIO, end: int, message: Message, number: int, take: Callable[[int], None]) -> None:
    """Protobuf parses all fields but those of this number. `take` gets the file at each of those, and its end."""
    done = file.tell()
    for start, contents, after in cancellable([*_fields(file, end, message, number), (end, end, end)]):
        file.seek(done)
        message.MergeFromString(file.read(start - done))
        if start < end:
            file.seek(contents)
            take(after)
        done = after


def _fields(file: BinaryIO, end: int, message: Message, number: int) -> Iterator[tuple[int, int, int]]:
    """Where each field of this number starts, where its contents start, and where it ends."""
    nodes = 0
    while (start := file.tell()) < end:
        field, kind = divmod(_varint(file), 8)
        if kind not in (VARINT, LENGTH_DELIMITED, *FIXED_SIZES):
            raise DecodeError
        length = FIXED_SIZES[kind] if kind in FIXED_SIZES else _varint(file) * (kind == LENGTH_DELIMITED)
        if (contents := file.tell()) + length > end:
            raise DecodeError
        if field == GraphProto.NODE_FIELD_NUMBER and isinstance(message, GraphProto):
            check_node_count(nodes := nodes + 1)
        if field == number and kind == LENGTH_DELIMITED:
            yield start, contents, contents + length
        file.seek(contents + length)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError
