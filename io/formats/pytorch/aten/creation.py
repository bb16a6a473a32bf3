"""New tensors. Those that PyTorch leaves uninitialised hold zeros."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from netloupe.engine.arrays import DType, is_float
from netloupe.io.formats.pytorch.aten.emitter import Emitter, shaped
from netloupe.io.formats.pytorch.aten.operands import (
    DOUBLE,
    FLOAT,
    INT64,
    Operand,
    Scalar,
    Size,
    Type,
    dtype_of,
    element_type,
    is_tensor,
    leaves,
    promoted,
)
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.lowering.builder import CannotLower


def _default_type(*numbers: Scalar) -> DType:
    return FLOAT if is_float(dtype := promoted(*numbers)) else dtype


@aten("full")
def _full(emit: Emitter, size: Sequence[Size], fill_value: Scalar, dtype: Type = None) -> Operand:
    return replace(emit.full(size, fill_value, element_type(dtype, _default_type(fill_value))), is_number=False)


@aten("new_full")
def _new_full(emit: Emitter, x: Operand, size: Sequence[Size], fill_value: Scalar, dtype: Type = None) -> Operand:
    return _full(emit, size, fill_value, element_type(dtype, x.dtype))


@aten("full_like", keeps_layout=True)
def _full_like(emit: Emitter, x: Operand, fill_value: Scalar, dtype: Type = None, memory_format: Any = None) -> Operand:
    return replace(emit.expand_like(emit.cast(fill_value, element_type(dtype, x.dtype)), x), is_number=False)


def _filled(
    value: float, emit: Emitter, size: Sequence[Size], dtype: Type = None, memory_format: Any = None
) -> Operand:
    return _full(emit, size, value, dtype)


def _new_filled(value: float, emit: Emitter, x: Operand, size: Sequence[Size], dtype: Type = None) -> Operand:
    return _new_full(emit, x, size, value, dtype)


def _filled_like(value: float, emit: Emitter, x: Operand, dtype: Type = None, memory_format: Any = None) -> Operand:
    return _full_like(emit, x, value, dtype)


for _name, _value in {"zeros": 0.0, "ones": 1.0, "empty": 0.0}.items():
    aten(_name)(partial(_filled, _value))
    aten(f"new_{_name}")(partial(_new_filled, _value))
    aten(f"{_name}_like", keeps_layout=True)(partial(_filled_like, _value))
aten("empty_strided")(lambda emit, size, stride, dtype=None: _full(emit, size, 0.0, dtype))
aten("empty_permuted")(lambda emit, size, physical_layout, dtype=None: _full(emit, size, 0.0, dtype))
aten("fill")(lambda emit, x, value: _full_like(emit, x, value))
aten("zero")(lambda emit, x: _full_like(emit, x, 0))
aten("scalar_tensor")(lambda emit, s, dtype=None: _full(emit, [], s, element_type(dtype, FLOAT)))


@aten("tensor", "as_tensor")
def _tensor(emit: Emitter, data: Any, dtype: Type = None) -> Operand:
    if is_tensor(data):
        y = emit.cast(data, element_type(dtype, data.dtype))
        return replace(y, view="same") if y is data else y
    items = list(leaves(data))
    flat = emit.vector(items, element_type(dtype, _default_type(*items or [0.0])))
    return emit.reshape(flat, np.array(data, object).shape)


@aten("arange")
def _arange(emit: Emitter, *bounds: Scalar, dtype: Type = None, **named: Scalar) -> Operand:
    given = dict(zip(("start", "end", "step") if len(bounds) > 1 or "end" in named else ("end",), bounds, strict=False))
    start, end, step = ({"start": 0, "step": 1, **given, **named}[name] for name in ("start", "end", "step"))
    wanted = element_type(dtype, _default_type(start, end, step))
    if not is_float(wanted) and any(isinstance(each, float) and each % 1 for each in (start, end, step)):
        raise CannotLower("it is not implemented for integers between bounds that have fractions")
    exact = DOUBLE if any(is_float(dtype_of(each)) for each in (start, end, step)) else INT64
    if exact == INT64:
        return emit.cast(
            shaped(emit("Range", *(emit.cast(each, INT64) for each in (start, end, step))), [None]), wanted
        )
    # Adding up the steps, as Range does, would add up their rounding too.
    if isinstance(start, Operand) or isinstance(end, Operand) or isinstance(step, Operand):
        count: Size = emit("Ceil", emit.apply("Div", emit.apply("Sub", emit.cast(end, exact), start), step))
    else:
        count = math.ceil((end - start) / step)
    return emit.cast(emit.apply("Add", emit.times(emit.cast(emit.arange(count), exact), step), start), wanted)


@aten("linspace")
def _linspace(emit: Emitter, start: Scalar, end: Scalar, steps: Size, dtype: Type = None) -> Operand:
    if not is_float(wanted := element_type(dtype, FLOAT)):
        start, end = (emit.cast(emit.cast(each, DOUBLE), wanted) for each in (start, end))
    span = emit.apply("Sub", emit.cast(end, DOUBLE), start)
    shares = emit.apply("Div", emit.cast(emit.arange(steps), DOUBLE), emit.count("Max", emit.count("Sub", steps, 1), 1))
    return emit.cast(emit.apply("Add", emit("Mul", shares, span), start), wanted)


@aten("eye")
def _eye(emit: Emitter, n: Size, m: Size | None = None, dtype: Type = None) -> Operand:
    same = emit("Equal", emit.unsqueeze(emit.arange(n), 1), emit.arange(n if m is None else m))
    return emit.cast(same, element_type(dtype, FLOAT))
