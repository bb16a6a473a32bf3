"""An ONNX model as JSON data, for project files: protobuf's own JSON mapping, less the dense tensors' values."""

from copy import deepcopy
from typing import Any

import numpy as np
from google.protobuf import json_format
from onnx import ModelProto, TensorProto

from netloupe.io.errors import FormatError
from netloupe.io.formats.onnx.protos import slots
from netloupe.io.formats.onnx.tensors import clear_payload

LARGEST_FLOAT = float(np.finfo(np.float32).max)


def to_document(model: ModelProto) -> Any:
    skeleton = deepcopy(model)
    for slot in slots(skeleton.graph).values():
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


def _parsable(data: Any) -> Any:
    """Protobuf prints the largest float32, a common bound of Clip, rounded up, and then refuses to parse that."""
    if isinstance(data, dict):
        return {key: _parsable(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_parsable(value) for value in data]
    if isinstance(data, float) and abs(data) == 3.4028235e38:
        return LARGEST_FLOAT if data > 0 else -LARGEST_FLOAT
    return data
