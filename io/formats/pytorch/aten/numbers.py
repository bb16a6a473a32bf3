"""Sizes and Python's numbers. Those that only a run knows share their arithmetic with tensors."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from netloupe.engine.arrays import DType, is_float
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.operands import (
    BOOL,
    DOUBLE,
    INT64,
    SCALAR_TYPES,
    Operand,
    Scalar,
    Size,
    dtype_of,
    kind,
)
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.lowering.builder import CannotLower


def _power(base: float, exponent: float) -> float:
    inexact = math.pow(base, exponent)  # This overflows where whole numbers would take all memory.
    return base**exponent if abs(inexact) < 1 << 63 else inexact


OPERATORS = "add sub mul neg abs eq ne lt le gt ge floordiv"
FOLDED: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in OPERATORS.split()},
    **{name: getattr(math, name) for name in ["floor", "ceil", "trunc", "sqrt", "exp", "log", "sin", "cos", "tanh"]},
    **{"div": operator.truediv, "remainder": operator.mod, "pow": _power, "min": min, "max": max},
    **{"__and__": operator.and_, "__or__": operator.or_, "__xor__": operator.xor, "__not__": operator.not_},
    **{"Int": int, "Float": float, "Bool": bool},
}


def folded(op: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """The result, if all the arguments are Python's numbers."""
    if keywords or not arguments or not all(isinstance(each, int | float) for each in arguments):
        return None
    found = function(*arguments) if (function := FOLDED.get(op.partition(".")[0])) else None
    if isinstance(found, int) and abs(found) > 1 << 63:
        raise CannotLower("its result does not fit 64 bits")
    return found


def _number(emit: Emitter, x: Operand, dtype: DType) -> Operand:
    return replace(emit.cast(x if x.known_shape == () else emit.reshape(x, []), dtype), is_number=True)


for _name, _dtype in {
    "Int": INT64,
    "IntImplicit": INT64,
    "Float": DOUBLE,
    "FloatImplicit": DOUBLE,
    "Bool": BOOL,
    "is_nonzero": BOOL,
}.items():
    aten(_name)(lambda emit, x, *, dtype=_dtype: _number(emit, x, dtype))


@aten("item", "_local_scalar_dense", "ScalarImplicit")
def _item(emit: Emitter, x: Operand) -> Operand:
    return _number(emit, x, (BOOL, INT64, DOUBLE)[kind(x.dtype)])


@aten("NumToTensor")
def _to_tensor(emit: Emitter, x: Scalar) -> Operand:
    return replace(emit.cast(x, dtype_of(x)), is_number=False)


@aten("size", "sym_size")
def _size(emit: Emitter, x: Operand, dim: int | None = None) -> Size | list[Size]:
    return emit.sizes(x) if dim is None else emit.size(x, dim)


aten("numel", "sym_numel")(lambda emit, x: emit.product(emit.sizes(x)))
aten("len")(lambda emit, x: emit.size(x, 0))
aten("dim")(lambda emit, x: x.rank)
aten("dtype")(lambda emit, x: {dtype: code for code, dtype in SCALAR_TYPES.items()}[x.dtype])
aten("is_floating_point")(lambda emit, x: is_float(x.dtype))


@aten(
    "_assert_tensor_metadata", "_assert_scalar", "_assert_async", "sym_constrain_range", "sym_constrain_range_for_size"
)
def _check(emit: Emitter, *arguments: Any, **keywords: Any) -> None:
    """These restate what held when the program was exported, and compute nothing."""
