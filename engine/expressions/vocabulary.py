"""Everything that an expression may use. What is not listed here cannot be reached from one."""

import ast
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[..., Any]

CONSTANTS = {"nan": math.nan, "inf": math.inf, "pi": math.pi, "e": math.e}
PROPERTIES = ("T", "shape", "size", "ndim")
MOST_DECIMALS = 99

OPERATORS: dict[type[ast.AST], Function] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Invert: np.invert,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
WRAPPING = (np.add, np.subtract, np.multiply, np.power, np.square, np.negative)
"""On integers these overflow without a word."""


def _numpy(names: str) -> dict[str, Function]:
    return {name: getattr(np, name) for name in names.split()}


def _reduction(function: Function) -> Function:
    return lambda x, axis=None, keepdims=False: function(x, axis=axis, keepdims=bool(keepdims))


def _norm(x: Any, axis: Any, keepdims: bool) -> Any:
    return np.sqrt(np.sum(np.square(x, dtype=np.float64), axis=axis, keepdims=keepdims))


def _round(x: Any, decimals: Any = 0) -> Any:
    if abs(decimals) > MOST_DECIMALS:  # NumPy would give NaN, and take seconds over it.
        raise ValueError(f"round takes up to {MOST_DECIMALS} decimals")
    return np.round(x, decimals)


def _roll(x: Any, shift: Any, axis: Any = None) -> Any:
    """One axis at a time, since NumPy's work doubles with each that it is given at once."""
    for each, times in Counter(np.ravel(axis).tolist()).items():
        x = np.roll(x, int(shift) * times, each)
    return x


# By the number of arguments, which broadcast. A further one would be NumPy's `out`, and write to a tensor.
ELEMENTWISE: dict[str, tuple[int, Function]] = {
    name: (count, function)
    for count, names in {
        1: "abs sign sqrt square exp expm1 log log2 log10 log1p sin cos tanh floor ceil trunc "
        "isnan isinf isfinite zeros_like ones_like",
        2: "minimum maximum",
        3: "clip where",
    }.items()
    for name, function in _numpy(names).items()
}

# None of these gives more elements than it is given.
WHOLE: dict[str, Function] = {
    **{
        name: _reduction(function)
        for name, function in _numpy(
            "min max sum mean std var median any all argmin argmax count_nonzero nanmin nanmax nanmean nanstd"
        ).items()
    },
    "norm": _reduction(_norm),
    "round": _round,
    "nan_to_num": lambda x, nan=0.0, posinf=None, neginf=None: np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf),
    "flip": lambda x, axis=None: np.flip(x, axis),
    "roll": _roll,
    "reshape": lambda x, *shape: np.asarray(x).reshape(*shape),
    "transpose": lambda x, *axes: np.asarray(x).transpose(*axes),
}
