"""Into int8 and out of it. The arithmetic between is float32 on real values, so that it has gradients."""

import math

from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import FLOAT, NodeContext

INT8 = DTYPES["int8"]


def tag(node: NodeContext, part: int) -> str:
    """A part of `op/alias/target/precision/layout`, which names the kernel that the converter chose."""
    return "".join(node.text("__@kernel_type_attr@__").split("/")[part : part + 1])


def scales_of(node: NodeContext, name: str) -> tuple[float, ...]:
    values = node.get(name) or ()
    if not isinstance(values, tuple) or not all(type(value) is float and 0 < value < math.inf for value in values):
        raise CannotLower(f"its attribute '{name}' should hold positive numbers, not {values!r:.60}")
    return values


def calib(node: NodeContext) -> str:
    match alias := tag(node, 1):
        case "fp32_to_int8":
            return _quantized(node, node.data("Input"), node.real("scale"))
        case "int8_to_fp32":
            return _dequantized(node, node.data("Input", INT8), node.real("scale"))
        case "fp32_to_fp16" | "fp16_to_fp32":
            return node.data("Input")
    raise CannotLower(f"the cast '{alias}' is not implemented")


def real_input(node: NodeContext) -> str:
    """The input of a convolution or fc, which may be an int8 kernel."""
    if not node.flag("enable_int8"):
        return node.data("Input")
    return _dequantized(node, node.data("Input", INT8), _first_scale(node, "Input0_scale"))


def stored_output(node: NodeContext, y: str) -> str:
    if not node.flag("enable_int8") or (alias := tag(node, 1)) in ("fp32_out", "fp32out"):
        return y
    if alias not in ("int8_out", "int8out"):
        raise CannotLower(f"the int8 kernel '{alias}' is not implemented")
    return _quantized(node, y, _first_scale(node, "Output0_scale"))


def _first_scale(node: NodeContext, name: str) -> float:
    if not (scales := scales_of(node, name)):
        raise CannotLower(f"its attribute '{name}' is missing")
    return scales[0]


def _quantized(node: NodeContext, x: str, scale: float) -> str:
    if scale <= 0:
        raise CannotLower(f"its scale cannot be {scale}")
    emit, scalar = node.emit, node.scalar
    level = emit("Clip", emit("Div", x, scalar(scale)), scalar(-127), scalar(127))
    # ONNX rounds a tie to even, and Paddle Lite away from zero.
    is_tie = emit("Equal", emit("Abs", emit("Sub", level, emit("Round", level))), scalar(0.5))
    level = emit("Where", is_tie, emit("Add", level, emit("Mul", emit("Sign", level), scalar(0.25))), level)
    levels = emit("QuantizeLinear", level, scalar(1), emit.constant(0, INT8))
    node.gives(dtype=INT8)
    return levels


def _dequantized(node: NodeContext, x: str, scale: float) -> str:
    emit = node.emit
    node.gives(dtype=FLOAT)
    # Scaled apart, or ONNX Runtime would move the cast past what follows and put in integer kernels of its own.
    return emit("Mul", emit("DequantizeLinear", x, node.scalar(1), emit.constant(0, INT8)), node.scalar(scale))
