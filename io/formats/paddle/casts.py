"""Into int8 and out of it. The arithmetic between is float32 on real values, so that it has gradients."""

from netloupe.io.formats.paddle.kernel import FLOAT, INT8, Kernel
from netloupe.io.lowering.builder import CannotLower


def calib(kernel: Kernel) -> str:
    match alias := kernel.tag(1):
        case "fp32_to_int8":
            return _quantized(kernel, kernel.data("Input"), kernel.real("scale"))
        case "int8_to_fp32":
            return _dequantized(kernel, kernel.data("Input", INT8), kernel.real("scale"))
        case "fp32_to_fp16" | "fp16_to_fp32":
            return kernel.data("Input")
    raise CannotLower(f"the cast '{alias}' is not implemented")


def real_input(kernel: Kernel) -> str:
    """The input of a convolution or fc, which may be an int8 kernel."""
    if not kernel.flag("enable_int8"):
        return kernel.data("Input")
    return _dequantized(kernel, kernel.data("Input", INT8), _first_scale(kernel, "Input0_scale"))


def stored_output(kernel: Kernel, y: str) -> str:
    if not kernel.flag("enable_int8") or (alias := kernel.tag(1)) in ("fp32_out", "fp32out"):
        return y
    if alias not in ("int8_out", "int8out"):
        raise CannotLower(f"the int8 kernel '{alias}' is not implemented")
    return _quantized(kernel, y, _first_scale(kernel, "Output0_scale"))


def _first_scale(kernel: Kernel, name: str) -> float:
    if not (scales := kernel.scales(name)):
        raise CannotLower(f"its attribute '{name}' is missing")
    return scales[0]


def _quantized(kernel: Kernel, x: str, scale: float) -> str:
    if scale <= 0:
        raise CannotLower(f"its scale cannot be {scale}")
    emit, scalar, kernel.dtype = kernel.emit, kernel.scalar, INT8
    level = emit("Clip", emit("Div", x, scalar(scale)), scalar(-127), scalar(127))
    # ONNX rounds a tie to even, and Paddle Lite away from zero.
    is_tie = emit("Equal", emit("Abs", emit("Sub", level, emit("Round", level))), scalar(0.5))
    level = emit("Where", is_tie, emit("Add", level, emit("Mul", emit("Sign", level), scalar(0.25))), level)
    return emit("QuantizeLinear", level, scalar(1), emit.constant(0, INT8))


def _dequantized(kernel: Kernel, x: str, scale: float) -> str:
    emit, kernel.dtype = kernel.emit, FLOAT
    # Scaled apart, or ONNX Runtime would move the cast past what follows and put in integer kernels of its own.
    return emit("Mul", emit("DequantizeLinear", x, kernel.scalar(1), emit.constant(0, INT8)), kernel.scalar(scale))
