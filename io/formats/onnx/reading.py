"""Opening an ONNX file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from netloupe.engine import Tensor
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import GraphSource
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.format import Contents
from netloupe.io.formats.onnx import wire
from netloupe.io.formats.onnx.document import to_document
from netloupe.io.formats.onnx.graph import build_graph
from netloupe.io.formats.onnx.protos import all_nodes, check_text, is_constant, model_nodes, subgraphs
from netloupe.io.formats.onnx.scopes import all_slots, bodies
from netloupe.io.formats.onnx.tensors import TensorReader
from netloupe.io.processors import preprocessor
from netloupe.io.processors.classes import class_settings, names_in_metadata

MAX_MESSAGE_BYTES = (1 << 31) - 1


@dataclass(frozen=True)
class OnnxSource:
    model: ModelProto
    """Less the payloads of the tensors that are read on demand."""
    tensors: dict[str, Tensor]
    source: GraphSource


def read(path: Path, format: str) -> Contents:
    if path.stat().st_size > MAX_MESSAGE_BYTES:
        raise FormatError("an ONNX file cannot be larger than 2.1 GB. Export the model with external data")
    try:
        with path.open("rb") as file:
            model, payloads = wire.parse(file)
    except DecodeError as error:
        raise FormatError(f"it starts like an ONNX model, but cannot be parsed. {FETCH_AGAIN}") from error
    if not model.HasField("graph") or (model.ir_version >= 3 and not model.opset_import):
        raise FormatError(f"it starts like an ONNX model, but lacks its graph or its opsets. {FETCH_AGAIN}")
    check_text(model)
    for graph in (model.graph, *bodies(model.graph)):
        if twice := [name for name, count in Counter(each.name for each in graph.initializer).items() if count > 1]:
            raise FormatError(f"'{twice[0]}' is defined twice. Export the model again")
    reader = TensorReader(path, payloads)
    for tensor in unlisted_tensors(model):
        reader.embed(tensor)
    tensors = {name: reader.tensor(name, slot) for name, slot in cancellable(all_slots(model.graph).items())}
    source = GraphSource(format, partial(to_document, model))
    original = OnnxSource(model, tensors, source)
    return Contents(tensors, build_graph(model, source), original=original, settings=_settings(model))


def _settings(model: ModelProto) -> dict[str, Any]:
    """The classes and the sampling rate, where exporters have put them into the metadata."""
    metadata = {each.key: each.value for each in model.metadata_props}
    rate = str(metadata.get("sample_rate", metadata.get("sampling_rate", "")))
    sound = {preprocessor.TOPIC: {"sampling_rate": int(rate)}} if rate.isdecimal() and len(rate) < 8 else {}
    return class_settings(names_in_metadata(metadata)) | sound


def unlisted_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Those that are part of the graph instead of `Model.tensors`. They must not depend on a data file."""
    graphs = (model.graph, *bodies(model.graph))
    sparse = [each for graph in graphs for each in graph.sparse_initializer]
    listed = {id(node): node for graph in graphs for node in graph.node if is_constant(node)}
    for node in cancellable(model_nodes(model)):
        for attribute in node.attribute:
            yield from attribute.tensors if id(node) in listed else (attribute.t, *attribute.tensors)
            sparse += (attribute.sparse_tensor, *attribute.sparse_tensors)
    for node in all_nodes(node for function in model.functions for node in function.node):
        for graph in subgraphs(node).values():
            yield from graph.initializer
            sparse += graph.sparse_initializer
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)
