"""An integer operator runs as its float twin: operands are dequantised, and every result is quantised again."""

import numpy as np

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.tflite.reading import Record
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.context import FLOAT

OUTWARD = 1 + 2**-22
"""TFLite rounds a tie away from zero, and ONNX to even. This moves a tie outward, by float32's own error."""


def _parameters(emit: Lowering, tensor: Record) -> tuple[str, str]:
    if tensor["dtype"] not in ("int8", "uint8", "int16", "uint16"):
        raise CannotLower(f"'{tensor['name']}' is a quantised {tensor['dtype']}, which only a constant may be")
    scale, zero = (np.squeeze(tensor[each]) for each in ("scale", "zero"))
    return emit.constant(scale, FLOAT), emit.constant(zero, DTYPES[tensor["dtype"]])


def dequantized(emit: Lowering, x: str, tensor: Record) -> str:
    real = emit("DequantizeLinear", x, *_parameters(emit, tensor), axis=tensor["axis"])
    # ONNX Runtime would move the rounding past a transpose or a reshape, and then refuse the int8 graph that it made.
    return emit("Sum", real)


def quantized(emit: Lowering, x: str, tensor: Record) -> str:
    x = emit("Mul", emit.named("unrounded", x), emit.constant(OUTWARD, FLOAT))
    return emit("QuantizeLinear", x, *_parameters(emit, tensor), axis=tensor["axis"])


def with_ties_by_level(emit: Lowering, x: str, tensor: Record) -> str:
    """An average is taken of the integers themselves, so its many ties go away from level 0, not the zero point."""
    scale, zero = tensor["scale"][0], tensor["zero"][0]
    side = emit("Sign", emit("Add", x, emit.constant(zero * scale, FLOAT)))
    return emit("Add", x, emit("Mul", side, emit.constant(scale / 1024, FLOAT)))
