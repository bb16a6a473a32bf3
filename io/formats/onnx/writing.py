"""Saving as ONNX: a copy of the source with the tensors put in, so that all else survives, or an export."""

from contextlib import ExitStack
from copy import deepcopy
from typing import BinaryIO

from onnx import AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto, helper, numpy_helper

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array
from netloupe.engine.memory import MB
from netloupe.engine.surgery.rewiring import is_typed
from netloupe.io.binary.files import MappedTensor
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import SaveJob
from netloupe.io.formats.onnx.data_files import data_file_for
from netloupe.io.formats.onnx.document import from_document
from netloupe.io.formats.onnx.editing import follow_edits
from netloupe.io.formats.onnx.export import exported
from netloupe.io.formats.onnx.protos import Slot, initializers, is_constant, slots
from netloupe.io.formats.onnx.reading import OnnxSource
from netloupe.io.formats.onnx.scopes import body_slots
from netloupe.io.formats.onnx.tensors import clear_payload, is_external, slot_array

INLINE_LIMIT = 1900 * MB
"""Protobuf stops at 2.1 GB. A model with more than this in tensors keeps the large ones in a data file."""
SMALL_TENSOR = 1024
ALIGNMENT = 64


def write(job: SaveJob) -> None:
    write_message(message_of(job), job)


def message_of(job: SaveJob) -> ModelProto:
    """The model with its edits. Its tensors need not hold their values yet."""
    assert job.graph is not None
    if job.graph.format != "onnx" and job.lowered:
        return exported(job.lowered, job.tensors)
    model = deepcopy(original.model) if (original := _original(job)) else from_document(job.graph.document())
    if job.lowered:
        follow_edits(model.graph, job.lowered, job.tensors)
    return model


def _original(job: SaveJob) -> OnnxSource | None:
    """A source that only lent its weights has another graph."""
    return job.original if isinstance(job.original, OnnxSource) and job.original.source is job.graph else None


def write_message(model: ModelProto, job: SaveJob) -> None:
    """With the job's tensors put in."""
    original, is_export = _original(job), job.graph is not None and job.graph.format != "onnx"
    own = initializers(model.graph) if is_export else slots(model.graph)
    graph = job.lowered  # A number that an edit has brought is in its node already.
    places = {name: (model.graph, name, slot) for name, slot in own.items() if not (graph and is_typed(graph, name))}
    places |= {} if is_export else body_slots(model.graph)
    if missing := [name for name in places if name not in job.tensors]:
        raise FormatError(f"ONNX cannot hold a graph without its weights, and {listed(missing)} is missing")
    job.leave_out([name for name in job.tensors if name not in places])
    oversized = sum(tensor.stored_bytes for tensor in job.tensors.values()) > INLINE_LIMIT
    with ExitStack() as stack:
        data: BinaryIO | None = None
        location = ""
        for name, tensor in job.each_tensor():
            if name not in places or (slot := _dense_slot(*places[name], tensor)) is None:
                continue
            large = oversized and tensor.stored_bytes > SMALL_TENSOR and tensor.dtype.kind != "O"
            if is_external(slot) or large:
                if data is None:
                    folder, location = data_file_for(job.path)
                    data = stack.enter_context(job.staging.file(folder / location).open("wb"))
                _store_outside(slot, tensor.read(), data, location)
            elif not original or tensor is not original.tensors.get(name) or isinstance(tensor, MappedTensor):
                _store_inline(slot, tensor.read())
    job.staging.file(job.path).write_bytes(model.SerializeToString())


def _dense_slot(graph: GraphProto, name: str, slot: Slot, tensor: Tensor) -> TensorProto | None:
    """The message to put a tensor in. A sparse tensor or a plain constant stays as it is until it is changed."""
    if isinstance(slot, TensorProto):
        return slot
    old, new = (numpy_helper.from_array(array) for array in (slot_array(name, slot), tensor.read()))
    if old.SerializeToString() == new.SerializeToString():
        return None
    for node in filter(is_constant, graph.node):
        if node.output[0] == name:
            node.attribute[0].CopyFrom(AttributeProto(name="value", type=AttributeProto.TENSOR, t=new))
            return None
    assert isinstance(slot, SparseTensorProto)
    graph.sparse_initializer.remove(slot)
    return graph.initializer.add(name=name, dims=tensor.shape, data_type=helper.np_dtype_to_tensor_dtype(tensor.dtype))


def _store_inline(slot: TensorProto, array: Array) -> None:
    clear_payload(slot)
    slot.ClearField("dims")
    slot.MergeFrom(numpy_helper.from_array(array))


def _store_outside(slot: TensorProto, array: Array, data: BinaryIO, location: str) -> None:
    data.write(bytes(-data.tell() % ALIGNMENT))
    offset, length = data.tell(), data.write(numpy_helper.from_array(array).raw_data)
    clear_payload(slot)
    slot.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        slot.external_data.add(key=key, value=str(value))
