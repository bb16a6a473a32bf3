"""Elementwise arithmetic, comparisons and casts."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.elementwise.functions import erf
from netloupe.engine.kernels.epilogue import Epilogue
from netloupe.engine.operators.elementwise import blockwise, times_slope
from netloupe.engine.operators.registry import Operator, Unsupported, operator


def unary(name: str, function: Callable[[Array], Any], slope: Callable[[Array], Any], **traits: Any) -> Operator:
    """Register an operator without attributes, given its derivative."""
    entry = operator(name, elementwise=True, **traits)(lambda x: blockwise(function, x))
    entry.gradient("x")(lambda upstream, x: times_slope(upstream, slope, x))
    return entry


unary("Abs", np.abs, np.sign)
unary("Acos", np.arccos, lambda x: -1 / np.sqrt(1 - x * x))
unary("Acosh", np.arccosh, lambda x: 1 / np.sqrt(x * x - 1))
unary("Asin", np.arcsin, lambda x: 1 / np.sqrt(1 - x * x))
unary("Asinh", np.arcsinh, lambda x: 1 / np.sqrt(x * x + 1))
unary("Atan", np.arctan, lambda x: 1 / (1 + x * x))
unary("Atanh", np.arctanh, lambda x: 1 / (1 - x * x))
unary("Ceil", np.ceil, np.zeros_like, shape_arithmetic=True)
unary("Cos", np.cos, lambda x: -np.sin(x))
unary("Cosh", np.cosh, np.sinh)
unary("Erf", erf, lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x))
unary("Exp", np.exp, np.exp)
unary("Floor", np.floor, np.zeros_like, shape_arithmetic=True)
unary("Log", np.log, np.reciprocal)
unary("Neg", np.negative, lambda x: -1, shape_arithmetic=True)
unary("Reciprocal", np.reciprocal, lambda x: -1 / (x * x), shape_arithmetic=True)
unary("Round", np.rint, np.zeros_like)
unary("Sign", np.sign, np.zeros_like)
unary("Sin", np.sin, np.cos)
unary("Sinh", np.sinh, np.cosh)
unary("Sqrt", np.sqrt, lambda x: 0.5 / np.sqrt(x), shape_arithmetic=True, normalises=True)
unary("Tan", np.tan, lambda x: 1 / np.cos(x) ** 2)


def _same_type(a: Array, b: Array) -> None:
    # NumPy would promote, and the result would have a type that nothing downstream expects.
    if a.dtype != b.dtype:
        raise ValueError(f"its operands must have one type, but are {a.dtype} and {b.dtype}")


@operator("Add", since=7, elementwise=True, shape_arithmetic=True, adds=True)
def add(a: Array, b: Array) -> Array:
    _same_type(a, b)
    return blockwise(np.add, a, b)


add.epilogue(lambda a, b: Epilogue(shift=b if a is None else a))
add.gradient("a")(lambda upstream: upstream)
add.gradient("b")(lambda upstream: upstream)


@operator("Sub", since=7, elementwise=True, shape_arithmetic=True, cancels=True)
def subtract(a: Array, b: Array) -> Array:
    _same_type(a, b)
    return blockwise(np.subtract, a, b)


subtract.epilogue(lambda a, b: Epilogue(shift=-b) if a is None else Epilogue(scale=-np.ones_like(a), shift=a))
subtract.gradient("a")(lambda upstream: upstream)
subtract.gradient("b")(lambda upstream: blockwise(np.negative, upstream))


@operator("Mul", since=7, elementwise=True, shape_arithmetic=True)
def multiply(a: Array, b: Array) -> Array:
    _same_type(a, b)
    return blockwise(np.multiply, a, b)


multiply.epilogue(lambda a, b: Epilogue(scale=b if a is None else a))
multiply.gradient("a")(lambda upstream, b: blockwise(np.multiply, upstream, b))
multiply.gradient("b")(lambda upstream, a: blockwise(np.multiply, upstream, a))


def _check_divisor(b: Array) -> None:
    # NumPy would give 0.
    if not (is_float(b.dtype) or b.all()):
        raise ValueError("it divides integers by zero")


@operator("Div", since=7, elementwise=True, shape_arithmetic=True)
def divide(a: Array, b: Array) -> Array:
    _same_type(a, b)
    if is_float(a.dtype):
        return blockwise(np.divide, a, b)
    _check_divisor(b)
    return np.asarray((a - np.fmod(a, b)) // b)  # towards zero


@divide.epilogue
def _(a: Array | None, b: Array) -> Epilogue:
    if a is not None:
        raise Unsupported
    return Epilogue(scale=1 / b)


divide.gradient("a")(lambda upstream, b: blockwise(np.divide, upstream, b))
divide.gradient("b")(lambda upstream, a, b: blockwise(lambda u, a, b: -u * (a / b) / b, upstream, a, b))


@operator("Mod", elementwise=True, shape_arithmetic=True)
def modulo(a: Array, b: Array, *, fmod: int = 0) -> Array:
    _check_divisor(b)
    return blockwise(np.fmod if fmod else np.mod, a, b)


modulo.gradient("a")(lambda upstream: upstream)
modulo.gradient("b")(lambda upstream, a, b, fmod: -upstream * (np.trunc if fmod else np.floor)(a / b))


@operator("Pow", since=7, elementwise=True, exponent=1)
def power(x: Array, y: Array) -> Array:
    if y.size == 1 and len(y.shape) <= len(x.shape) and is_float(x.dtype):
        return blockwise(lambda x: x ** y.item(), x)  # NumPy has fast paths for a plain 2 or 0.5
    return blockwise(lambda x, y: np.power(x, y).astype(x.dtype), x, y)


@power.gradient("x")
def _(upstream: Array, x: Array, y: Array) -> Array:
    if y.size == 1 and (exponent := y.item()):
        return blockwise(lambda u, x: u * (exponent * x ** (exponent - 1)), upstream, x)
    return blockwise(lambda u, x, y: u * np.where(y == 0, 0, y * x ** (y - 1)), upstream, x, y.astype(upstream.dtype))


@power.gradient("y")
def _(upstream: Array, x: Array, y: Array) -> Array:
    return blockwise(lambda u, x, y: u * np.where((x == 0) & (y >= 0), 0, x**y * np.log(x)), upstream, x, y)


@operator("Sum", elementwise=True)
def total(*xs: Array) -> Array:
    return reduce(add, xs)


total.gradient("xs")(lambda upstream, *xs: [upstream] * len(xs))


@operator("Mean", elementwise=True)
def mean(*xs: Array) -> Array:
    return blockwise(lambda *xs: reduce(np.add, xs) / len(xs), *xs)


mean.gradient("xs")(lambda upstream, *xs: [upstream / len(xs)] * len(xs))


def _to_the_extremes(upstream: Array, *xs: Array, output: Array) -> list[Array]:
    """Ties share the gradient."""
    won = [(x == output) | np.isnan(x) for x in xs]
    share = upstream / sum(each.astype(upstream.dtype) for each in won)
    return [np.where(each, share, 0) for each in won]


@operator("Max", elementwise=True, shape_arithmetic=True, compares=True)
def maximum(*xs: Array) -> Array:
    return reduce(partial(blockwise, np.maximum), xs)


@operator("Min", elementwise=True, shape_arithmetic=True, compares=True)
def minimum(*xs: Array) -> Array:
    return reduce(partial(blockwise, np.minimum), xs)


maximum.gradient("xs")(_to_the_extremes)
minimum.gradient("xs")(_to_the_extremes)


@operator("Where", computes=False, elementwise=True, shape_arithmetic=True)
def where(condition: Array, a: Array, b: Array) -> Array:
    # A mask of whole rows seldom hides any, and a copy is many times as quick as a choice.
    is_by_rows = isinstance(condition, np.ndarray) and isinstance(b, np.ndarray) and 16 * condition.size <= b.size
    if is_by_rows and not condition.any() and np.broadcast_shapes(condition.shape, a.shape, b.shape) == b.shape:
        layout.copy(y := buffers.empty_like(b), b)
        return y
    return blockwise(np.where, condition, a, b)


where.gradient("a")(lambda upstream, condition: blockwise(lambda c, u: np.where(c, u, 0), condition, upstream))
where.gradient("b")(lambda upstream, condition: blockwise(lambda c, u: np.where(c, 0, u), condition, upstream))

for _name, _test in {
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Not": np.logical_not,
    "Or": np.logical_or,
}.items():
    _compares = _name not in ("And", "IsNaN", "Not", "Or")
    operator(_name, computes=False, elementwise=True, shape_arithmetic=_test is np.equal, compares=_compares)(
        lambda *xs, test=_test: blockwise(test, *xs)
    )


def _cast(x: Array, dtype: np.dtype[Any]) -> Array:
    # Text and the narrowest types have rules of their own.
    if not all(each.kind in "biuf" and not each.name.startswith("float8") for each in (x.dtype, dtype)):
        raise Unsupported
    return x.astype(dtype, copy=False)


@operator("Cast", since=6, computes=False, elementwise=True, passthrough=True, shape_arithmetic=True, reshapes=True)
def cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    from onnx.helper import tensor_dtype_to_np_dtype

    return _cast(x, tensor_dtype_to_np_dtype(to))


@operator("CastLike", computes=False, passthrough=True)
def cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return _cast(x, like.dtype)


cast.gradient("x")(lambda upstream: upstream)
cast_like.gradient("x")(lambda upstream, like: upstream if is_float(like.dtype) else np.zeros_like(upstream))
