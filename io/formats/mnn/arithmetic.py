"""Elementwise operators and normalisations."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from netloupe.engine.arrays import is_float
from netloupe.io.formats.mnn.shaping import INT32, image
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext


def _floor_div(node: NodeContext, a: str, b: str) -> str:
    emit = node.emit
    if is_float(node.dtype):
        return emit("Floor", emit("Div", a, b))
    return emit("Div", emit("Sub", a, emit("Mod", a, b)), b)


def _compared(node: NodeContext, truth: str) -> str:
    node.gives(dtype=INT32)
    return node.emit.cast(truth, "int32")


def _primitive(op: str) -> Callable[..., str]:
    return lambda node, *inputs: node.emit(op, *inputs)


def _comparison(op: str) -> Callable[..., str]:
    return lambda node, a, b: _compared(node, node.emit(op, a, b))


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
    "MOD": lambda k, a, b: k.emit("Mod", a, b, fmod=int(is_float(k.dtype))),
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


def binary(node: NodeContext) -> str:
    node.operands(2)
    a, b = (node.type_of(name) for name in node.alike(node.inputs, 2))
    # The operand that is broadcast, such as a scalar, does not decide the format.
    wider = b if a.rank is not None and (a.rank == 0 if b.rank is None else b.rank > a.rank) else a
    length = max(a.length, b.length) if a.length and b.length and wider.rank == 1 else None
    node.gives(layout=wider.layout, rank=None if None in (a.rank, b.rank) else wider.rank, length=length)
    y: str = node.choice("opType", BINARY)(node, *node.inputs)
    return node.emit("Relu", y) if node.choice("activationType", {0: False, 1: True}) else y


def unary(node: NodeContext) -> str:
    return str(node.choice("opType", UNARY)(node, node.x))


def eltwise(node: NodeContext) -> str:
    op = node.choice("type", {"PROD": "Mul", "SUM": "Add", "MAXIMUM": "Max", "SUB": "Sub"})
    if any(coefficient != 1 for coefficient in node.attributes.get("coeff", ())):
        raise CannotLower("a 'coeff' other than ones is not implemented")
    return reduce(lambda a, b: node.emit(op, a, b), node.alike(node.inputs, 2))


def relu(node: NodeContext) -> str:
    slope = node.attributes.get("slope")
    return node.emit("LeakyRelu", node.x, alpha=slope) if slope else node.emit("Relu", node.x)


def relu6(node: NodeContext) -> str:
    low, high = node.attributes.get("minValue", 0), node.attributes.get("maxValue", 6)
    return node.emit("Clip", node.x, node.scalar(low), node.scalar(high))


def softmax(node: NodeContext) -> str:
    return node.emit("Softmax", node.x, axis=node["axis"])


def scale(node: NodeContext) -> str:
    x, emit, rank = image(node), node.emit, node.first.rank
    y = emit("Mul", x, emit.along(node.optional("weight"), 1, x, rank))
    return emit("Add", y, emit.along(bias, 1, x, rank)) if (bias := node.optional("bias")) else y


def layer_norm(node: NodeContext) -> str:
    node.require(group=1, useRMSNorm=False)
    x, emit, axis = node.x, node.emit, -len(node.attributes.get("axis", ()))
    if not axis:
        raise CannotLower("it has no 'axis'")
    shape = emit("Shape", x, start=axis)
    affine = [emit("Reshape", name, shape) for name in map(node.optional, ("weight", "bias")) if name]
    if len(affine) == 1:
        raise CannotLower("it has only one of 'gamma' and 'beta'")
    affine = affine or [emit("ConstantOfShape", shape, value=np.ones(1, node.dtype))]
    return emit("LayerNormalization", x, *affine, axis=axis, epsilon=node["epsilon"])
