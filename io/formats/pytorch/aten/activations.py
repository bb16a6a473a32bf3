"""Activations."""

from functools import partial

from netloupe.engine.arrays import is_float
from netloupe.io.formats.pytorch.aten.arithmetic import clamp, elementwise, widening
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.operands import Operand, Scalar, Type, element_type
from netloupe.io.formats.pytorch.aten.table import aten

elementwise("relu")(lambda emit, x: emit("Relu", x) if is_float(x.dtype) else emit.apply("Max", x, 0))
elementwise("relu6")(lambda emit, x: clamp(emit, x, 0, 6))
elementwise("hardtanh")(lambda emit, x, min_val=-1, max_val=1: emit.apply("Clip", x, min_val, max_val))
elementwise("leaky_relu")(lambda emit, x, negative_slope=0.01: emit("LeakyRelu", x, alpha=float(negative_slope)))
elementwise("selu")(lambda emit, x: emit("Selu", x))
elementwise("celu")(lambda emit, x, alpha=1.0: emit("Celu", x, alpha=float(alpha)))
elementwise("gelu")(lambda emit, x, approximate="none": emit("Gelu", x, approximate=approximate))
elementwise("silu")(lambda emit, x: emit("Mul", x, emit("Sigmoid", x)))
elementwise("mish")(lambda emit, x: emit("Mish", x))
elementwise("hardswish")(lambda emit, x: emit("HardSwish", x))
elementwise("hardsigmoid")(lambda emit, x: emit("HardSigmoid", x, alpha=1 / 6, beta=0.5))
elementwise("log_sigmoid")(lambda emit, x: emit("Neg", emit("Softplus", emit("Neg", x))))


@elementwise("elu")
def _elu(emit: Emitter, x: Operand, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Operand:
    if input_scale == 1:
        return emit.times(emit("Elu", x, alpha=float(alpha)), scale)
    below = emit("Elu", emit.times(x, input_scale), alpha=float(alpha))
    return emit.times(emit("Where", emit.apply("Greater", x, 0), x, below), scale)


@elementwise("softplus")
@widening
def _softplus(emit: Emitter, x: Operand, beta: float = 1, threshold: float = 20) -> Operand:
    y = emit.times(emit("Softplus", scaled := emit.times(x, beta)), 1 / beta)
    is_same = threshold >= 20 and x.dtype.itemsize < 8
    return y if is_same else emit("Where", emit.apply("Greater", scaled, threshold), x, y)


@elementwise("threshold")
def _threshold(emit: Emitter, x: Operand, threshold: Scalar, value: Scalar) -> Operand:
    return emit("Where", emit.apply("LessOrEqual", x, threshold), emit.cast(value, x.dtype), x)


@elementwise("hardshrink")
def _hardshrink(emit: Emitter, x: Operand, lambd: float = 0.5) -> Operand:
    return emit("Where", emit.apply("LessOrEqual", emit("Abs", x), lambd), emit.cast(0, x.dtype), x)


elementwise("softshrink")(lambda emit, x, lambd=0.5: emit("Sub", x, emit.apply("Clip", x, -lambd, lambd)))


@elementwise("prelu")
def _prelu(emit: Emitter, x: Operand, weight: Operand) -> Operand:
    return emit("PRelu", x, emit.reshape(weight, [-1, *[1] * (x.rank - 2)] if x.rank else []))


elementwise("_prelu_kernel")(lambda emit, x, weight: emit("PRelu", x, weight))


@aten("glu")
def _glu(emit: Emitter, x: Operand, dim: int = -1) -> Operand:
    a, b = emit.several(2, "Split", x, axis=x.axis(dim), num_outputs=2)
    return emit("Mul", a, emit("Sigmoid", b))


def _softmax(op: str, emit: Emitter, x: Operand, dim: int, dtype: Type = None) -> Operand:
    return emit(op, emit.cast(x, element_type(dtype, x.dtype)), axis=dim)


aten("softmax")(partial(_softmax, "Softmax"))
aten("log_softmax")(partial(_softmax, "LogSoftmax"))
aten("_softmax")(lambda emit, x, dim, half_to_float: _softmax("Softmax", emit, x, dim))
aten("_log_softmax")(lambda emit, x, dim, half_to_float: _softmax("LogSoftmax", emit, x, dim))
