"""The one set of compiler flags. There is no `fastmath`: it would let NaN and Inf vanish."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import extending

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing. Without Numba's runtime they count no references either, which threads would fight over.
FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INDEX = ir.IntType(64)


def routine(function: Function) -> Function:
    """Called from kernels only."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **FLAGS))


def bulky(function: Function) -> Function:
    """A routine that is compiled once, where Numba would compile it again for each set of constant arguments."""
    return cast(Function, extending.register_jitable(**FLAGS)(function))


def inlined(function: Function) -> Function:
    """A routine that is too short to be worth a call."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, forceinline=True, **FLAGS))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` takes a typing context and the arguments' types, and returns a signature and an emitter of LLVM IR."""
    return cast(Callable[..., Any], extending.intrinsic(function))
