"""Elementwise operators and normalisations."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from netloupe.engine.arrays import is_float
from netloupe.io.formats.mnn.kernel import INT32, Kernel
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.idioms import cast


def _floor_div(kernel: Kernel, a: str, b: str) -> str:
    emit = kernel.emit
    if is_float(kernel.first.dtype):
        return emit("Floor", emit("Div", a, b))
    return emit("Div", emit("Sub", a, emit("Mod", a, b)), b)


def _compared(kernel: Kernel, truth: str) -> str:
    kernel.gives(dtype=INT32)
    return cast(kernel.emit, truth, "int32")


def _primitive(op: str) -> Callable[..., str]:
    return lambda kernel, *inputs: kernel.emit(op, *inputs)


def _comparison(op: str) -> Callable[..., str]:
    return lambda kernel, a, b: _compared(kernel, kernel.emit(op, a, b))


BINARY: dict[str, Callable[..., str]] = {
    **{op.upper(): _primitive(op) for op in ("Add", "Sub", "Mul", "Div", "Pow")},
    **{op.upper(): _comparison(op) for op in ("Greater", "Less", "Equal")},
    "REALDIV": _primitive("Div"),
    "MINIMUM": _primitive("Min"),
    "MAXIMUM": _primitive("Max"),
    "GREATER_EQUAL": _comparison("GreaterOrEqual"),
    "LESS_EQUAL": _comparison("LessOrEqual"),
    "NOTEQUAL": lambda k, a, b: _compared(k, k.emit("Not", k.emit("Equal", a, b))),
    "SquaredDifference": lambda k, a, b: k.emit("Mul", *[k.emit("Sub", a, b)] * 2),
    "FLOORDIV": _floor_div,
    "FLOORMOD": lambda k, a, b: k.emit("Sub", a, k.emit("Mul", _floor_div(k, a, b), b)),
    "MOD": lambda k, a, b: k.emit("Mod", a, b, fmod=int(is_float(k.first.dtype))),
}
UNARY: dict[str, Callable[..., str]] = {
    **{op.upper(): _primitive(op) for op in ("Abs", "Neg", "Floor", "Ceil", "Sqrt", "Exp", "Log", "Sin", "Cos")},
    **{op.upper(): _primitive(op) for op in ("Reciprocal", "Erf", "Sigmoid", "Tanh", "HardSwish")},
    "SQUARE": lambda k, x: k.emit("Mul", x, x),
    "RSQRT": lambda k, x: k.emit("Reciprocal", k.emit("Sqrt", x)),
    "GELU": lambda k, x: k.emit("Gelu", x, approximate="tanh"),
    "GELU_STANDARD": _primitive("Gelu"),
    "SILU": lambda k, x: k.emit("Mul", x, k.emit("Sigmoid", x)),
}


def binary(kernel: Kernel) -> str:
    kernel.operands(2)
    a, b = (kernel.known[name] for name in kernel.alike(2))
    # The operand that is broadcast, such as a scalar, does not decide the format.
    wider = b if a.rank is not None and (a.rank == 0 if b.rank is None else b.rank > a.rank) else a
    length = max(a.length, b.length) if a.length and b.length and wider.rank == 1 else None
    kernel.gives(layout=wider.layout, rank=None if None in (a.rank, b.rank) else wider.rank, length=length)
    y: str = kernel.choice("opType", BINARY)(kernel, *kernel.inputs)
    return kernel.emit("Relu", y) if kernel.choice("activationType", {0: False, 1: True}) else y


def unary(kernel: Kernel) -> str:
    return str(kernel.choice("opType", UNARY)(kernel, kernel.x))


def eltwise(kernel: Kernel) -> str:
    op = kernel.choice("type", {"PROD": "Mul", "SUM": "Add", "MAXIMUM": "Max", "SUB": "Sub"})
    if any(coefficient != 1 for coefficient in kernel.attributes.get("coeff", ())):
        raise CannotLower("a 'coeff' other than ones is not implemented")
    return reduce(lambda a, b: kernel.emit(op, a, b), kernel.alike(2))


def relu(kernel: Kernel) -> str:
    slope = kernel.attributes.get("slope")
    return kernel.emit("LeakyRelu", kernel.x, alpha=slope) if slope else kernel.emit("Relu", kernel.x)


def relu6(kernel: Kernel) -> str:
    low, high = kernel.attributes.get("minValue", 0), kernel.attributes.get("maxValue", 6)
    return kernel.emit("Clip", kernel.x, kernel.scalar(low), kernel.scalar(high))


def softmax(kernel: Kernel) -> str:
    return kernel.emit("Softmax", kernel.x, axis=kernel["axis"])


def scale(kernel: Kernel) -> str:
    x, emit, rank = kernel.image, kernel.emit, kernel.first.rank
    y = emit("Mul", x, emit.along(kernel.weight("weight"), 1, x, rank))
    return emit("Add", y, emit.along(bias, 1, x, rank)) if (bias := kernel.weight("bias")) else y


def layer_norm(kernel: Kernel) -> str:
    kernel.require(group=1, useRMSNorm=False)
    x, emit, axis = kernel.x, kernel.emit, -len(kernel.attributes.get("axis", ()))
    if not axis:
        raise CannotLower("it has no 'axis'")
    shape = emit("Shape", x, start=axis)
    affine = [emit("Reshape", name, shape) for name in map(kernel.weight, ("weight", "bias")) if name]
    if len(affine) == 1:
        raise CannotLower("it has only one of 'gamma' and 'beta'")
    affine = affine or [emit("ConstantOfShape", shape, value=np.ones(1, kernel.first.dtype))]
    return emit("LayerNormalization", x, *affine, axis=axis, epsilon=kernel["epsilon"])
