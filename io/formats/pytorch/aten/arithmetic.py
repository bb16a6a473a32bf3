"""Elementwise arithmetic, comparisons and logic, on tensors and on numbers."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import Any, cast

import numpy as np
from ml_dtypes import finfo

from netloupe.engine.arrays import DType, is_float
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.operands import BOOL, FLOAT, INT64, Operand, Scalar, is_half, is_tensor, promoted
from netloupe.io.formats.pytorch.aten.table import Function, aten

OF_FLOATS = "Exp Log Sqrt Reciprocal Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Sigmoid"


def elementwise(*names: str) -> Callable[[Function], Function]:
    """Numbers give a number."""

    def register(function: Function) -> Function:
        @wraps(function)
        def rule(emit: Emitter, *arguments: Any, **keywords: Any) -> Operand:
            is_number = not any(map(is_tensor, (*arguments, *keywords.values())))
            result: Operand = function(emit, *arguments, **keywords)
            return replace(result, is_number=is_number, strides=None)

        aten(*names, keeps_layout=True)(rule)
        return function

    return register


def widening(function: Function) -> Function:
    """PyTorch computes these in float32 and rounds only the results, so that halves do not overflow on the way."""

    @wraps(function)
    def rule(emit: Emitter, x: Operand, *rest: Any, **named: Any) -> Any:
        if not is_half(x.dtype):
            return function(emit, x, *rest, **named)

        def wide(each: Any) -> Any:
            return emit.cast(each, FLOAT) if is_tensor(each) and is_half(each.dtype) else each

        found = function(emit, wide(x), *map(wide, rest), **{name: wide(each) for name, each in named.items()})
        return tuple(emit.cast(each, x.dtype) for each in found) if type(found) is tuple else emit.cast(found, x.dtype)

    return cast(Function, rule)


def alike(emit: Emitter, *values: Scalar) -> list[Operand]:
    dtype = promoted(*values)
    return [emit.cast(each, dtype) for each in values]


def floating(emit: Emitter, x: Scalar) -> Operand:
    return emit.cast(x, promoted(x, floating=True))


def _binary(op: str, for_truths: str, emit: Emitter, x: Scalar, other: Scalar) -> Operand:
    a, b = alike(emit, x, other)
    return emit(for_truths if a.dtype == BOOL else op, a, b)


def _is_rounded(factor: Scalar, dtype: DType) -> bool:
    if isinstance(factor, Operand):
        return factor.known_shape == () and factor.dtype != dtype
    with np.errstate(over="ignore"):
        return float(dtype.type(float(factor))) != factor


def _product(op: str, emit: Emitter, x: Scalar, other: Scalar) -> Operand:
    """A number that scales halves keeps its float32 value. As a half, 1e5 would be infinite and 1e-8 zero."""
    dtype = promoted(x, other, floating=op == "Div")
    used = FLOAT if is_half(dtype) and (_is_rounded(x, dtype) or _is_rounded(other, dtype)) else dtype
    return emit.cast(emit("And" if dtype == BOOL else op, emit.cast(x, used), emit.cast(other, used)), dtype)


@elementwise("add")
def add(emit: Emitter, x: Scalar, other: Scalar, alpha: Scalar = 1) -> Operand:
    a, b = alike(emit, x, other)
    return emit("Or" if a.dtype == BOOL else "Add", a, emit.times(b, alpha))


@elementwise("sub", "subtract")
def sub(emit: Emitter, x: Scalar, other: Scalar, alpha: Scalar = 1) -> Operand:
    a, b = alike(emit, x, other)
    return emit("Sub", a, emit.times(b, alpha))


@elementwise("rsub")
def _rsub(emit: Emitter, x: Scalar, other: Scalar, alpha: Scalar = 1) -> Operand:
    return sub(emit, other, x, alpha)


@elementwise("div", "divide", "true_divide")
def div(emit: Emitter, x: Scalar, other: Scalar, rounding_mode: str | None = None) -> Operand:
    if rounding_mode is None:
        return _product("Div", emit, x, other)
    a, b = alike(emit, x, other)
    floors = {"floor": True, "trunc": False}[rounding_mode]
    if not is_float(a.dtype):
        return emit("Div", emit("Sub", a, emit("Mod", a, b)) if floors else a, b)
    if is_half(dtype := a.dtype) and (not is_tensor(other) or b.known_shape == ()):
        # As in `_product`, one divisor for all keeps its float32 value.
        return emit.cast(div(emit, emit.cast(a, FLOAT), emit.cast(other, FLOAT), rounding_mode), dtype)
    return _floored(emit, a, b) if floors else _trunc(emit, emit("Div", a, b))


def _floored(emit: Emitter, a: Operand, b: Operand) -> Operand:
    """By way of the remainder, since the quotient may round up to a whole number that the exact one lies below."""
    rest = emit("Mod", a, b, fmod=1)
    near = emit("Sub", emit("Div", emit("Sub", a, rest), b), emit.cast(_is_opposed(emit, rest, b), a.dtype))
    below = emit("Floor", near)
    nearest = emit("Add", below, emit.cast(emit.apply("Greater", emit("Sub", near, below), 0.5), a.dtype))
    # The plain quotient has the right infinity, and the right sign of zero.
    is_plain = emit("Or", emit.apply("Equal", b, 0), emit.apply("Equal", near, 0))
    return emit("Where", is_plain, emit("Floor", emit("Div", a, b)), nearest)


def _is_opposed(emit: Emitter, rest: Operand, divisor: Operand) -> Operand:
    return emit.apply("Less", emit("Mul", rest, emit("Sign", divisor)), 0)


@elementwise("floor_divide", "floordiv")
def _floor_divide(emit: Emitter, x: Scalar, other: Scalar) -> Operand:
    return div(emit, x, other, "floor")


@elementwise("remainder")
def _remainder(emit: Emitter, x: Scalar, other: Scalar) -> Operand:
    a, b = alike(emit, x, other)
    if not is_float(a.dtype):
        return emit("Mod", a, b)
    rest = emit("Mod", a, b, fmod=1)
    return emit("Where", _is_opposed(emit, rest, b), emit("Add", rest, b), rest)


@elementwise("fmod")
def _fmod(emit: Emitter, x: Scalar, other: Scalar) -> Operand:
    return emit("Mod", *alike(emit, x, other), fmod=1)


@elementwise("pow")
def _pow(emit: Emitter, x: Scalar, exponent: Scalar) -> Operand:
    return emit("Pow", *alike(emit, x, exponent))


@elementwise("sign", "sgn")
def _sign(emit: Emitter, x: Operand) -> Operand:
    if not is_float(x.dtype):
        return x if x.dtype == BOOL else emit("Sign", x)
    return emit("Sign", _masked_fill(emit, x, emit("IsNaN", x), 0))


@elementwise("trunc", "fix")
def _trunc(emit: Emitter, x: Operand) -> Operand:
    if x.is_number or not is_float(x.dtype):
        return emit.cast(x, INT64) if x.is_number else x
    return emit("Where", emit.apply("Less", x, 0), emit("Ceil", x), emit("Floor", x))


@widening
def _to_decimals(emit: Emitter, x: Operand, decimals: int) -> Operand:
    return emit.apply("Div", emit("Round", emit.times(x, 10.0**decimals)), 10.0**decimals)


def _rounded(op: str, emit: Emitter, x: Operand, *, decimals: int = 0) -> Operand:
    if not is_float(x.dtype):
        return x
    y = _to_decimals(emit, x, decimals) if decimals else emit(op, x)
    return emit.cast(y, INT64) if x.is_number and op != "Round" else y


def _compared(op: str, emit: Emitter, x: Scalar, other: Scalar) -> Operand:
    a, b = alike(emit, x, other)
    return emit(op, *(emit.cast(each, INT64) if a.dtype == BOOL and op != "Equal" else each for each in (a, b)))


@elementwise("ne", "not_equal")
def _ne(emit: Emitter, x: Scalar, other: Scalar) -> Operand:
    return emit("Not", _compared("Equal", emit, x, other))


def _logical(op: str, emit: Emitter, x: Scalar, other: Scalar) -> Operand:
    return emit(op, emit.cast(x, BOOL), emit.cast(other, BOOL))


def _of_float(op: str, emit: Emitter, x: Scalar) -> Operand:
    return emit(op, floating(emit, x))


def _unary(op: str, emit: Emitter, x: Operand) -> Operand:
    return emit(op, x)


for _op in OF_FLOATS.split():
    elementwise(_op.lower())(partial(_of_float, _op))
for _op in ("Neg", "Abs"):
    elementwise(_op.lower())(partial(_unary, _op))
for _op in ("Floor", "Ceil", "Round"):
    elementwise(_op.lower())(partial(_rounded, _op))
for _op in ("And", "Or", "Xor"):
    elementwise(f"logical_{_op.lower()}")(partial(_logical, _op))
    elementwise(f"bitwise_{_op.lower()}", f"__{_op.lower()}__")(partial(_binary, f"Bitwise{_op}", _op))
for _name, _op in {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}.items():
    elementwise(_name)(partial(_compared, _op))
elementwise("greater")(partial(_compared, "Greater"))
elementwise("less")(partial(_compared, "Less"))
elementwise("mul", "multiply")(partial(_product, "Mul"))
maximum = elementwise("maximum")(partial(_binary, "Max", "Or"))
minimum = elementwise("minimum")(partial(_binary, "Min", "And"))

elementwise("logical_not", "__not__")(lambda emit, x: emit("Not", emit.cast(x, BOOL)))
elementwise("bitwise_not")(lambda emit, x: emit("Not" if x.dtype == BOOL else "BitwiseNot", x))
elementwise("square")(lambda emit, x: emit("Mul", *[emit.cast(x, promoted(x, 2))] * 2))
elementwise("rsqrt")(lambda emit, x: emit("Reciprocal", _of_float("Sqrt", emit, x)))
elementwise("log2")(lambda emit, x: emit.apply("Div", _of_float("Log", emit, x), math.log(2)))
elementwise("log10")(lambda emit, x: emit.apply("Div", _of_float("Log", emit, x), math.log(10)))
elementwise("exp2")(lambda emit, x: _pow(emit, 2.0, x))
elementwise("frac")(lambda emit, x: emit("Sub", x, _trunc(emit, x)))
elementwise("isnan")(lambda emit, x: _of_float("IsNaN", emit, x))
elementwise("isinf")(lambda emit, x: emit.apply("Equal", _of_float("Abs", emit, x), math.inf))
elementwise("isfinite")(lambda emit, x: emit.apply("Less", _of_float("Abs", emit, x), math.inf))


def _near_zero(emit: Emitter, x: Operand, terms: tuple[float, ...], far: Operand) -> Operand:
    """A power series where adding or taking away 1 would lose the digits."""
    is_near = emit.apply("Less", emit("Abs", x), 0.03 if x.dtype.itemsize < 8 else 1e-3)
    small = emit("Where", is_near, x, emit.cast(0, x.dtype))
    series = emit.times(small, terms[-1])
    for term in terms[-2::-1]:
        series = emit("Mul", emit.apply("Add", series, term), small)
    return emit("Where", is_near, series, far)


@elementwise("log1p")
def _log1p(emit: Emitter, x: Operand) -> Operand:
    x = floating(emit, x)
    return _near_zero(emit, x, (1, -1 / 2, 1 / 3, -1 / 4, 1 / 5), emit("Log", emit.apply("Add", x, 1)))


@elementwise("expm1")
def _expm1(emit: Emitter, x: Operand) -> Operand:
    x = floating(emit, x)
    return _near_zero(emit, x, (1, 1 / 2, 1 / 6, 1 / 24, 1 / 120), emit.apply("Sub", emit("Exp", x), 1))


@elementwise("clamp", "clip")
def clamp(emit: Emitter, x: Operand, min: Scalar | None = None, max: Scalar | None = None) -> Operand:
    dtype = promoted(x, *(each for each in (min, max) if each is not None))
    x, (low, high) = emit.cast(x, dtype), (None if each is None else emit.cast(each, dtype) for each in (min, max))
    if not (is_tensor(min) or is_tensor(max)):
        return emit("Clip", x, low, high)
    for op, bound in (("Less", low), ("Greater", high)):
        if bound is not None:
            beyond = emit(op, x, bound)
            x = emit("Where", emit("Or", beyond, emit("IsNaN", bound)) if is_float(dtype) else beyond, bound, x)
    return x


elementwise("clamp_min")(lambda emit, x, min: clamp(emit, x, min))
elementwise("clamp_max")(lambda emit, x, max: clamp(emit, x, None, max))


def choose(emit: Emitter, condition: Operand, a: Operand, b: Operand) -> Operand:
    condition = emit.cast(condition, BOOL)
    if a.dtype == BOOL:  # ONNX Runtime has no Where for truths.
        return emit("Or", emit("And", condition, a), emit("And", emit("Not", condition), b))
    return emit("Where", condition, a, b)


@elementwise("where")
def _where(emit: Emitter, condition: Operand, self: Scalar, other: Scalar) -> Operand:
    return choose(emit, condition, *alike(emit, self, other))


@elementwise("masked_fill")
def _masked_fill(emit: Emitter, x: Operand, mask: Operand, value: Scalar) -> Operand:
    return choose(emit, mask, emit.cast(value, x.dtype), x)


@elementwise("nan_to_num")
def _nan_to_num(
    emit: Emitter, x: Operand, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Operand:
    if not is_float(x.dtype):
        return x
    largest = float(finfo(x.dtype).max)
    y = _masked_fill(emit, x, emit("IsNaN", x), nan or 0)
    y = _masked_fill(emit, y, emit.apply("Equal", x, math.inf), largest if posinf is None else posinf)
    return _masked_fill(emit, y, emit.apply("Equal", x, -math.inf), -largest if neginf is None else neginf)


def _add_scaled(op: str, emit: Emitter, x: Operand, tensor1: Operand, tensor2: Operand, value: Scalar = 1) -> Operand:
    """Halves are rounded only at the end. The value scales the first factor, which decides what overflows."""
    dtype = promoted(x, tensor1, tensor2, floating=op == "Div")
    x, a, b = (emit.cast(each, FLOAT if is_half(dtype) else dtype) for each in (x, tensor1, tensor2))
    return emit.cast(emit("Add", x, emit(op, emit.times(a, value), b)), dtype)


elementwise("addcmul")(partial(_add_scaled, "Mul"))
elementwise("addcdiv")(partial(_add_scaled, "Div"))


@elementwise("lerp")
@widening
def _lerp(emit: Emitter, x: Operand, end: Operand, weight: Scalar) -> Operand:
    """From the nearer end, so that a weight of 1 gives `end` exactly."""
    span = sub(emit, end, x)
    share = emit.cast(weight, span.dtype)
    is_near = emit.apply("Less", emit("Abs", share), 0.5)
    step = emit("Mul", span, emit("Where", is_near, share, emit.apply("Sub", share, 1)))
    return emit("Add", emit("Where", is_near, *alike(emit, x, end)), step)
