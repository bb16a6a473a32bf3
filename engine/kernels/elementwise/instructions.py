"""What the interpreter can do to a run of floats. The names are NumPy's where it has them. Truth is 1 or 0."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numba import types
from numba.core import cgutils

from netloupe.engine.kernels.simd import LANES, Pointer, bulky, functions, load_part, store_part
from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic
from netloupe.engine.kernels.simd.functions import Lanes
from netloupe.engine.kernels.simd.pointers import FLOATS, Address
from netloupe.engine.kernels.simd.vectors import emit_load, emit_store, emit_wide_load, emit_wide_store

VECTORS = 2
WIDTH = VECTORS * LANES
"""A run is a multiple of this."""


def _comparison(sign: str) -> Callable[[Lanes, Lanes], Lanes]:
    return lambda a, b: a.choose(sign, b, 1, 0)


CURVES: dict[str, Callable[[Lanes], Lanes]] = {
    "gelu": functions.gelu,
    "gelu_by_tanh": functions.gelu_by_tanh,
    "silu": functions.silu,
    "hard_swish": functions.hard_swish,
    "sigmoid": functions.sigmoid,
}
"""Those that an epilogue can apply as well."""
INSTRUCTIONS: dict[str, Callable[..., Lanes]] = {
    "positive": lambda x: x,
    **CURVES,
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "maximum": lambda a, b: a.choose("!=", a, a, a.choose(">", b, a, b)),
    "minimum": lambda a, b: a.choose("!=", a, a, a.choose("<", b, a, b)),
    "negative": lambda x: -x,
    "absolute": lambda x: abs(x),
    "sqrt": lambda x: x.call("sqrt", x),
    "exp": functions.exp,
    "expm1": functions.expm1,
    "log": functions.log,
    "log1p": functions.log1p,
    "tanh": functions.tanh,
    "erf": functions.erf,
    "less": _comparison("<"),
    "less_equal": _comparison("<="),
    "equal": _comparison("=="),
    "not_equal": _comparison("!="),
    "where": lambda condition, a, b: condition.choose("!=", 0, a, b),
}
NUMBERS = {name: number for number, name in enumerate(INSTRUCTIONS)}


def _cases(builder: Any, number: Any, names: Sequence[str]) -> Iterator[Callable[..., Lanes]]:
    """The caller emits the code for each of these instructions in turn."""
    done = builder.append_basic_block()
    switch = builder.switch(number, done)
    for name in names:
        switch.add_case(NUMBERS[name], case := builder.append_basic_block())
        builder.position_at_end(case)
        yield INSTRUCTIONS[name]
        builder.branch(done)
    builder.position_at_end(done)


@contextmanager
def _each_place(builder: Any, count: Any) -> Iterator[Any]:
    with cgutils.for_range_slice(builder, INDEX(0), count, INDEX(WIDTH)) as (at, _):
        yield at


@intrinsic
def execute(_: Any, number: Any, count: Any, target: Any, a: Any, b: Any, c: Any) -> Any:
    """An operand is a pointer and a mask for the place: -1 for a run, and 0 for a constant that is `WIDTH` long."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pairs = [cgutils.unpack_tuple(builder, each) for each in args[3:]]
        for function in _cases(builder, args[0], list(INSTRUCTIONS)):
            with _each_place(builder, args[1]) as at:
                places = (Address(context, builder, start) + builder.and_(at, mask) for start, mask in pairs)
                operands = [emit_wide_load(next(places), VECTORS) for _ in inspect.signature(function).parameters]
                emit_wide_store(Address(context, builder, args[2]) + at, function(*operands))

    return types.void(types.int64, types.int64, FLOATS, *[types.Tuple([FLOATS, types.int64])] * 3), emit


@intrinsic
def _bend(_: Any, number: Any, run: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        run, whole = Address(context, builder, args[1]), builder.and_(args[2], INDEX(-WIDTH))
        for function in _cases(builder, args[0], list(CURVES)):
            with _each_place(builder, whole) as at:
                emit_wide_store(run + at, function(emit_wide_load(run + at, VECTORS)))
            with cgutils.for_range_slice(builder, whole, args[2], INDEX(LANES)) as (at, _):
                left = builder.sub(args[2], at)
                emit_store(run + at, function(Lanes(builder, emit_load(run + at, left))).value, left)

    return types.void(types.int64, FLOATS, types.int64), emit


@bulky
def apply_curve(
    number: int, y: Pointer, pitch: int, rows: int, length: int, addend: Pointer, addend_pitch: int
) -> None:
    """In place, on rows of any length. Then the addend is added, unless its pitch is negative."""
    if pitch == length and (addend_pitch < 0 or addend_pitch == length):
        rows, length = 1, rows * length
    for _ in range(rows):
        _bend(number, y, length)
        for at in range(0, length if addend_pitch >= 0 else 0, LANES):
            store_part(y + at, load_part(y + at, length - at) + load_part(addend + at, length - at), length - at)
        y, addend = y + pitch, addend + addend_pitch
