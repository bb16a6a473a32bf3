"""The one set of compiler flags. There is no `fastmath`: it would let NaN and Inf vanish."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import extending

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing. Without Numba's runtime they count no references either, which threads would fight over.
# Unless told, a function takes `forceinline` from its first caller, so that all below an inlined one would be copied.
FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "forceinline": False}
INDEX = ir.IntType(64)


def routine(function: Function) -> Function:
    """Called from kernels only. It is compiled anew for each set of constant arguments."""
    return cast(Function, numba.njit(function, no_cpython_wrapper=True, **FLAGS))


def bulky(function: Function) -> Function:
    """A routine that is not compiled again for other constant arguments."""
    return cast(Function, extending.register_jitable(**FLAGS)(function))


def inlined(function: Function) -> Function:
    """A routine that is too short to be worth a call. As in a `bulky` one, constants are left to LLVM."""
    return cast(Function, extending.register_jitable(**FLAGS | {"forceinline": True})(function))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` takes a typing context and the arguments' types, and returns a signature and an emitter of LLVM IR."""
    return cast(Callable[..., Any], extending.intrinsic(function))
