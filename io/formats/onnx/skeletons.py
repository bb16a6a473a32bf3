"""Any model as an ONNX message without its large tensors' values, and such a message as a model again."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from onnx import ModelProto, TensorProto, numpy_helper, version_converter

from netloupe.engine import ArrayTensor, Model, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.running.program import graph_of
from netloupe.engine.wording import first_line
from netloupe.io.errors import FormatError
from netloupe.io.formats.onnx.document import from_document, to_document
from netloupe.io.formats.onnx.editing import follow_edits
from netloupe.io.formats.onnx.export import exported
from netloupe.io.formats.onnx.graph import build_graph
from netloupe.io.formats.onnx.protos import opsets_of, slots
from netloupe.io.formats.onnx.scopes import all_slots
from netloupe.io.formats.onnx.tensors import clear_payload, slot_array
from netloupe.io.formats.onnx.writing import SMALL_TENSOR

LOOSE_INITIALIZERS = 4
"""From this IR version on, an initializer need not be listed among the inputs."""


def skeleton_of(model: Model) -> ModelProto:
    graph = graph_of(model)
    if not (graph.source and graph.source.format == "onnx"):
        return exported(graph, model.tensors)
    proto = from_document(graph.source.document())
    follow_edits(proto.graph, graph, model.tensors)
    proto.ir_version = max(proto.ir_version, LOOSE_INITIALIZERS)
    return proto


def model_of(proto: ModelProto, tensors: Mapping[str, Tensor], path: Path | None = None) -> Model:
    """What `tensors` lacks, the message must hold."""
    stored = all_slots(proto.graph).items()
    own = {name: tensors[name] if name in tensors else ArrayTensor.of(slot_array(name, slot)) for name, slot in stored}
    return Model(build_graph(proto, GraphSource("onnx", partial(to_document, proto))), own, format="onnx", path=path)


def opset_of(proto: ModelProto) -> int:
    return opsets_of(proto.opset_import).get("", 1)


def at_opset(proto: ModelProto, model: Model, opset: int) -> ModelProto:
    """`proto` is the model's skeleton."""
    if opset_of(proto) == opset:
        return proto
    for name, slot in slots(proto.graph).items():  # The converter reads axes and shapes.
        if isinstance(slot, TensorProto) and name in model.tensors and model.tensors[name].stored_bytes <= SMALL_TENSOR:
            slot.CopyFrom(numpy_helper.from_array(model.tensors[name].read(), slot.name))
    try:
        converted = version_converter.convert_version(proto, opset)
    except Exception as error:  # Its errors share no class of their own.
        reason = first_line(error)
        advice = "Export both models with the same opset"
        raise FormatError(
            f"it cannot be brought to the other model's opset, {opset}: {reason}. {advice}", model.path
        ) from error
    for name, slot in slots(converted.graph).items():
        if isinstance(slot, TensorProto) and name in model.tensors:
            clear_payload(slot)
    return converted
