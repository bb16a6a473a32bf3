"""Operators along axes: sums, extremes, moments, norms and sorting."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from netloupe.engine.arrays import is_float
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.pytorch.aten.arithmetic import alike, floating, maximum, minimum, widening
from netloupe.io.formats.pytorch.aten.emitter import Emitter, with_size
from netloupe.io.formats.pytorch.aten.operands import BOOL, INT64, Operand, Size, Type, element_type, is_tensor
from netloupe.io.formats.pytorch.aten.table import aten

Axes = int | Sequence[int] | None
INT32 = DTYPES["int32"]


def _axes(x: Operand, dim: Axes) -> list[int]:
    """None and an empty list both mean all."""
    return [*map(x.axis, [dim] if isinstance(dim, int) else dim or range(x.rank))] if x.rank else []


def _reduced(op: str, emit: Emitter, x: Operand, dim: Axes = None, keepdim: bool = False) -> Operand:
    axes = _axes(x, dim)
    if x.dtype == BOOL:
        return emit.cast(_reduced(op, emit, emit.cast(x, INT32), dim, keepdim), BOOL)
    return emit(op, x, emit.vector(axes) if axes else None, keepdims=int(keepdim))


def _widened(emit: Emitter, x: Operand, dtype: Type) -> Operand:
    return emit.cast(x, element_type(dtype, x.dtype if is_float(x.dtype) else INT64))


def _accumulated(
    op: str, emit: Emitter, x: Operand, dim: Axes = None, keepdim: bool = False, dtype: Type = None
) -> Operand:
    return _reduced(op, emit, _widened(emit, x, dtype), dim, keepdim)


def _of_truths(op: str, emit: Emitter, x: Operand, dim: Axes = None, keepdim: bool = False) -> Operand:
    """By counting, which also holds for no elements. Here an empty list of axes means none."""
    truths = emit.cast(x, BOOL)
    if isinstance(dim, Sequence) and not dim:
        return replace(truths, strides=None)
    count = _reduced(
        "ReduceSum", emit, emit.cast(truths if op == "Greater" else emit("Not", truths), INT64), dim, keepdim
    )
    return emit.apply(op, count, 0)


for _name, _op in {"sum": "ReduceSum", "mean": "ReduceMean", "prod": "ReduceProd"}.items():
    aten(_name)(partial(_accumulated, _op))
for _name, _op in {"amax": "ReduceMax", "amin": "ReduceMin"}.items():
    aten(_name)(partial(_reduced, _op))
aten("logsumexp")(
    lambda emit, x, dim, keepdim=False: _reduced("ReduceLogSumExp", emit, floating(emit, x), dim, keepdim)
)
aten("any")(partial(_of_truths, "Greater"))
aten("all")(partial(_of_truths, "Equal"))


def _place(op: str, emit: Emitter, x: Operand, dim: int | None = None, keepdim: bool = False) -> Operand:
    x = emit.cast(x, INT32) if x.dtype == BOOL else x
    if dim is None or not x.rank:
        return emit.reshape(emit(op, emit.reshape(x, [-1]), axis=0), [1] * x.rank * keepdim)
    return emit(op, x, axis=x.axis(dim), keepdims=int(keepdim))


def _extreme(which: str, emit: Emitter, x: Any, dim: Any = None, keepdim: bool = False, other: Any = None) -> Any:
    """Of all elements, along an axis with the places, or of two operands."""
    if other is not None or is_tensor(dim) or not is_tensor(x):
        return (maximum if which == "Max" else minimum)(emit, x, dim if other is None else other)
    if dim is None:
        return _reduced(f"Reduce{which}", emit, x)
    # The gradient goes to the one element that is named, even in a tie.
    places = _place(f"Arg{which}", emit, x, axis := x.axis(dim), keepdim=True)
    found = emit("GatherElements", x, places, axis=axis), places
    return found if keepdim else tuple(emit.squeeze(each, axis) for each in found)


for _op in ("Max", "Min"):
    aten(_op.lower())(partial(_extreme, _op))
    aten(f"arg{_op.lower()}")(partial(_place, f"Arg{_op}"))


def _var_mean(
    emit: Emitter,
    x: Operand,
    dim: Axes = None,
    unbiased: bool = True,
    keepdim: bool = False,
    correction: float | None = None,
) -> tuple[Operand, Operand]:
    if isinstance(dim, bool):
        return _var_mean(emit, x, None, dim)
    centred = emit("Sub", x, _reduced("ReduceMean", emit, x, dim, True))
    variance = _reduced("ReduceMean", emit, emit("Mul", centred, centred), dim, keepdim)
    if lost := int(unbiased) if correction is None else correction:
        count = emit.cast(emit.product(emit.size(x, axis) for axis in _axes(x, dim)), DTYPES["float64"])
        variance = emit.times(variance, emit("Div", count, emit.apply("Max", emit.apply("Sub", count, lost), 0)))
    return variance, _reduced("ReduceMean", emit, x, dim, keepdim)


@widening
def _spread(emit: Emitter, x: Operand, dim: Axes = None, *rest: Any, op: str, **named: Any) -> Any:
    variance, mean = _var_mean(emit, x, dim, *rest, **named)
    spread = emit("Sqrt", variance) if op.startswith("std") else variance
    return (spread, mean) if op.endswith("mean") else spread


for _name in ("var", "std", "var_mean", "std_mean"):
    aten(_name)(partial(_spread, op=_name))


@aten("linalg_vector_norm")
def vector_norm(
    emit: Emitter, x: Operand, ord: float = 2, dim: Axes = None, keepdim: bool = False, dtype: Type = None
) -> Operand:
    x = _widened(emit, x, dtype)
    if ord in (1, 2):
        return _reduced(f"ReduceL{int(ord)}", emit, x, dim, keepdim)
    if math.isinf(ord):
        return _reduced("ReduceMax" if ord > 0 else "ReduceMin", emit, emit("Abs", x), dim, keepdim)
    if ord == 0:
        return _reduced("ReduceSum", emit, emit.cast(emit.cast(x, BOOL), x.dtype), dim, keepdim)
    return _power_norm(emit, x, ord, dim, keepdim)


@widening
def _power_norm(emit: Emitter, x: Operand, ord: float, dim: Axes, keepdim: bool) -> Operand:
    return emit.apply("Pow", _reduced("ReduceSum", emit, emit.apply("Pow", emit("Abs", x), ord), dim, keepdim), 1 / ord)


@aten("norm")
def _norm(
    emit: Emitter, x: Operand, p: float | None = 2, dim: Axes = None, keepdim: bool = False, dtype: Type = None
) -> Operand:
    return vector_norm(emit, x, 2 if p is None else p, dim, keepdim, dtype)


aten("frobenius_norm")(lambda emit, x, dim, keepdim=False: vector_norm(emit, x, 2, dim, keepdim))


@aten("cosine_similarity")
def _cosine(emit: Emitter, x1: Operand, x2: Operand, dim: int = 1, eps: float = 1e-8) -> Operand:
    a, b = alike(emit, x1, x2)
    both = emit("Add", a, b)
    pair = (emit.expand_like(each, both) for each in (a, b))
    units = (emit("Div", each, emit.apply("Max", vector_norm(emit, each, 2, dim, True), eps)) for each in pair)
    return _reduced("ReduceSum", emit, emit("Mul", *units), dim)


@aten("cumsum")
def _cumsum(emit: Emitter, x: Operand, dim: int, dtype: Type = None) -> Operand:
    x = _widened(emit, x, dtype)
    return emit("CumSum", x, emit.constant(x.axis(dim))) if x.rank else x


@aten("topk")
def _topk(
    emit: Emitter, x: Operand, k: Size, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Operand, ...]:
    if not x.rank:
        return x, emit.constant(0)
    found = emit.several(2, "TopK", x, emit.vector([k]), axis=(axis := x.axis(dim)), largest=int(largest))
    return tuple(
        replace(each, known_shape=with_size(x.shape, axis, k if isinstance(k, int) else None)) for each in found
    )


@aten("sort")
def _sort(
    emit: Emitter, x: Operand, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> tuple[Operand, ...]:
    return _topk(emit, x, emit.size(x, dim) if x.rank else 1, dim, descending)


aten("argsort")(lambda emit, x, dim=-1, descending=False, stable=None: _sort(emit, x, dim, descending)[1])
