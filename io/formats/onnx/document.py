"""An ONNX model as JSON data, for project files: protobuf's own JSON mapping, less the dense tensors' values."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import json_format
from onnx import ModelProto, TensorProto

from netloupe.engine.model.graph import GraphSource
from netloupe.io.errors import FormatError
from netloupe.io.format import Contents, with_snapshot_tensors
from netloupe.io.formats.onnx.scopes import all_slots, body_slots
from netloupe.io.formats.onnx.tensors import TensorReader, clear_payload, is_inline

LARGEST_FLOAT = float(np.finfo(np.float32).max)


def to_document(model: ModelProto) -> Any:
    skeleton = deepcopy(model)
    for slot in all_slots(skeleton.graph).values():
        if isinstance(slot, TensorProto):
            clear_payload(slot)
    return _parsable(json_format.MessageToDict(skeleton, preserving_proto_field_name=True))


def from_document(document: Any) -> ModelProto:
    try:
        if not isinstance(document, dict):
            raise json_format.ParseError("it is not a JSON object")
        return json_format.ParseDict(document, ModelProto())
    except json_format.ParseError as error:
        reason = str(error).splitlines()[0]
        raise FormatError(f"its ONNX graph cannot be read: {reason}. A newer onnx package may be needed") from error


def with_body_tensors(project: Contents, source: GraphSource, path: Path) -> Contents:
    """Release 0.1.0 kept the tensors of bodies in the document. They join the others, in each snapshot too."""
    if not _has_bodies(source.document()):
        return project
    model, reader = from_document(source.document()), TensorReader(path, {})
    slots = {name: slot for name, (*_, slot) in body_slots(model.graph).items() if name not in project.tensors}
    if not (found := {name: reader.tensor(name, slot) for name, slot in slots.items() if is_inline(slot)}):
        return project
    return replace(
        project,
        tensors={**project.tensors, **found},
        graph=GraphSource(source.format, partial(to_document, model)),
        saved_items=with_snapshot_tensors(project.saved_items, lambda own: {**own, **found}),
    )


def _has_bodies(document: Any) -> bool:
    """Without parsing it, which is slow."""
    try:
        attributes = (each for node in document["graph"]["node"] for each in node.get("attribute", ()))
        return any("g" in each or "graphs" in each for each in attributes)
    except (KeyError, TypeError, AttributeError):
        return False


def _parsable(data: Any) -> Any:
    """Protobuf prints the largest float32, a common bound of Clip, rounded up, and then refuses to parse that."""
    if isinstance(data, dict):
        return {key: _parsable(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_parsable(value) for value in data]
    if isinstance(data, float) and abs(data) == 3.4028235e38:
        return LARGEST_FLOAT if data > 0 else -LARGEST_FLOAT
    return data
