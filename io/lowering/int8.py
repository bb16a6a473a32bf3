"""Into int8 and out of it, for formats whose integer kernels are lowered to float32 so that they have gradients."""

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.lowering.context import FLOAT, NodeContext

INT8 = DTYPES["int8"]


def from_int8(node: NodeContext, x: str) -> str:
    """The same whole numbers in float32.

    A scale goes on afterwards, or ONNX Runtime would move the cast and put in integer kernels of its own.
    """
    node.gives(dtype=FLOAT)
    return node.emit("DequantizeLinear", x, node.scalar(1), node.emit.constant(0, INT8))


def to_int8(node: NodeContext, x: str, low: int = -127, high: int = 127, *, truncates: bool = False) -> str:
    """Rounds as C does: a tie away from zero, or everything toward zero if it `truncates`."""
    emit, scalar = node.emit, node.scalar
    x = emit("Clip", x, scalar(low), scalar(high))
    # ONNX rounds a tie to even. Where that is wrong the value is nudged, which leaves its gradient alone.
    size = emit("Abs", x)
    excess = emit("Sub", emit("Round", size), size)
    wrong = emit("Greater", excess, scalar(0)) if truncates else emit("Equal", excess, scalar(-0.5))
    nudged = emit("Add", x, emit("Mul", emit("Sign", x), scalar(-0.75 if truncates else 0.25)))
    levels = emit("QuantizeLinear", emit("Where", wrong, nudged, x), scalar(1), emit.constant(0, INT8))
    node.gives(dtype=INT8)
    return levels
