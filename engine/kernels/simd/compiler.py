"""The one set of compiler flags. There is no `fastmath`: it would let NaN and Inf vanish."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import extending

from netloupe.engine.kernels.cache import cache_folder, checked_files

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing. Without Numba's runtime they count no references either, which threads would fight over.
FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INDEX = ir.IntType(64)

KERNELS: list[Any] = []
_declaring, _loading = threading.Lock(), threading.Lock()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Called from Python, always with the same argument types, and cached on disk."""
    with _declaring:  # Numba's setting is global. Reset by another thread, it would mean the working folder.
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
        try:
            KERNELS.append(dispatcher := numba.njit(function, nogil=True, cache=True, **FLAGS))
        finally:
            numba.config.CACHE_DIR = usual
    entries: list[Callable[..., Any]] = []

    def call(*arguments: Any) -> Any:
        if entries:
            return entries[0](*arguments)
        with _loading:
            if not dispatcher.overloads:
                # On a full disk the kernel is compiled all the same, and only not kept.
                with checked_files(function), suppress(OSError):
                    dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments)))
        result = dispatcher(*arguments)
        # Working out the types of nested tuples is slow, and holds the GIL while the other threads want to start.
        if not numba.config.BOUNDSCHECK:
            entries.extend(compiled.entry_point for compiled in dispatcher.overloads.values())
        return result

    return call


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
