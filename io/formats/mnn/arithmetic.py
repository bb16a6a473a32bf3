"""Elementwise operators and normalisations."""

from collections.abc import Callable
from functools import reduce
from operator import add, mod, sub

import numpy as np

from netloupe.engine.arrays import is_float
from netloupe.io.formats.mnn.shaping import INT32, image
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import floor_div, primitive, silu, transposed_if
from netloupe.io.lowering.context import FLOAT, NodeContext


def _compared(node: NodeContext, truth: str) -> str:
    node.gives(dtype=INT32)
    return node.emit.cast(truth, "int32")


def _comparison(op: str) -> Callable[..., str]:
    return lambda node, a, b: _compared(node, node.emit(op, a, b))


def _logical(op: str) -> Callable[..., str]:
    return lambda node, *inputs: _compared(node, node.emit(op, *(node.emit.cast(x, "bool") for x in inputs)))


def _round(node: NodeContext, x: str) -> str:
    """A tie goes away from zero."""
    emit = node.emit
    size = emit("Abs", x)
    whole = emit("Floor", size)
    up = emit.cast(emit("GreaterOrEqual", emit("Sub", size, whole), node.scalar(0.5)), node.dtype.name)
    return emit("Mul", emit("Sign", x), emit("Add", whole, up))


BINARY: dict[str, Callable[..., str]] = {
    **{op.upper(): primitive(op) for op in ("Add", "Sub", "Mul", "Div", "Pow")},
    **{op.upper(): _comparison(op) for op in ("Greater", "Less", "Equal")},
    "LOGICALOR": _logical("Or"),
    "REALDIV": primitive("Div"),
    "MINIMUM": primitive("Min"),
    "MAXIMUM": primitive("Max"),
    "GREATER_EQUAL": _comparison("GreaterOrEqual"),
    "LESS_EQUAL": _comparison("LessOrEqual"),
    "NOTEQUAL": lambda k, a, b: _compared(k, k.emit("Not", k.emit("Equal", a, b))),
    "SquaredDifference": lambda k, a, b: k.emit("Mul", *[k.emit("Sub", a, b)] * 2),
    "FLOORDIV": floor_div,
    "FLOORMOD": lambda k, a, b: k.emit("Sub", a, k.emit("Mul", floor_div(k, a, b), b)),
    "MOD": lambda k, a, b: k.emit("Mod", a, b, fmod=int(is_float(k.dtype))),
}
UNARY: dict[str, Callable[..., str]] = {
    **{op.upper(): primitive(op) for op in ("Abs", "Neg", "Floor", "Ceil", "Sqrt", "Exp", "Log", "Sin", "Cos")},
    **{op.upper(): primitive(op) for op in ("Reciprocal", "Erf", "Sigmoid", "Tanh", "HardSwish")},
    **{op.upper(): primitive(op) for op in ("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Sign")},
    **{op.upper(): primitive(op) for op in ("Asinh", "Acosh", "Atanh")},
    "ROUND": _round,
    "BNLL": primitive("Softplus"),
    "LOG1P": lambda k, x: k.emit("Log", k.emit("Add", x, k.scalar(1))),
    "EXPM1": lambda k, x: k.emit("Sub", k.emit("Exp", x), k.scalar(1)),
    "SQUARE": lambda k, x: k.emit("Mul", x, x),
    "RSQRT": lambda k, x: k.emit("Reciprocal", k.emit("Sqrt", x)),
    "GELU": lambda k, x: k.emit("Gelu", x, approximate="tanh"),
    "GELU_STANDARD": primitive("Gelu"),
    "SILU": silu,
}
REDUCTIONS = {"SUM": "Sum", "MEAN": "Mean", "MAXIMUM": "Max", "MINIMUM": "Min", "PROD": "Prod"}
# Converters work out an axis in the graph, as `(axis + rank) % rank`, and a lowering needs the number.
FOLDED: dict[str, Callable[[int, int], int]] = {"ADD": add, "SUB": sub, "MOD": mod, "FLOORMOD": mod}
# The runtime holds every whole number, and truth, in an int32.
CASTS = {"float32": "float32", "float64": "float32", "int32": "int32", "int64": "int32", "bool": "bool"}


def binary(node: NodeContext) -> str:
    node.operands(2)
    a, b = (node.type_of(name) for name in node.alike(node.inputs, 2))
    # The operand that is broadcast, such as a scalar, does not decide the format.
    wider = b if a.rank is not None and (a.rank == 0 if b.rank is None else b.rank > a.rank) else a
    length = max(a.length, b.length) if a.length and b.length and wider.rank == 1 else None
    node.gives(layout=wider.layout, rank=None if None in (a.rank, b.rank) else wider.rank, length=length)
    fold = None if node["activationType"] else FOLDED.get(node["opType"])
    if fold and a.values and b.values and len(a.values) == len(b.values) == 1 and (b.values[0] or fold is not mod):
        node.gives(values=(fold(a.values[0], b.values[0]),))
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
    return node.clipped(node.x, low, high)


def prelu(node: NodeContext) -> str:
    x = image(node)
    return node.emit("PRelu", x, node.emit.along(node.operand("weight"), 1, x, node.first.rank))


def elu(node: NodeContext) -> str:
    return node.emit("Elu", node.x, alpha=node["alpha"])


def selu(node: NodeContext) -> str:
    return node.emit("Selu", node.x, alpha=node["alpha"], gamma=node["scale"])


def cast(node: NodeContext) -> str:
    y = node.emit.cast(node.x, wanted := node.choice("dstT", CASTS))
    node.gives(dtype=FLOAT if wanted == "float32" else INT32, length=node.first.length)
    return node.emit.cast(y, "int32") if wanted == "bool" else y


def reduction(node: NodeContext) -> str:
    (x, given), axes, keeps = node.operands(1, 2), node.integers("dim"), node.flag("keepDims")
    if given and not axes and not (axes := node.type_of(given).values or ()):
        raise CannotLower("its axes must be either 'dim' or a constant")
    if not keeps:
        node.gives(rank=node.first.rank and node.first.rank - len(axes) if axes else 0)
    op = "Reduce" + node.choice("operation", REDUCTIONS)
    return node.emit(op, x, *([node.emit.integers(axes)] if axes else []), keepdims=int(keeps))


def matmul(node: NodeContext) -> str:
    a, b, bias = node.operands(2, 3)
    ranks = [rank for name in (a, b) if (rank := node.rank_of(name)) is not None]
    node.gives(rank=max(ranks) - ranks.count(1) if len(ranks) == 2 else None)
    a, b = transposed_if(node, a, "transposeA", "adjX"), transposed_if(node, b, "transposeB", "adjY")
    return node.plus(node.emit("MatMul", a, b), bias)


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
