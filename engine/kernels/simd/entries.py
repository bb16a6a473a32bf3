"""The functions that Python calls. A float32 array of any shape arrives as a `Pointer`, and None as a null one."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserProvidedCacheLocator

from netloupe.engine.kernels.cache import cache_folder, checked_files
from netloupe.engine.kernels.simd.compiler import FLAGS
from netloupe.engine.kernels.simd.pointers import CHECKED, FLOATS

KERNELS: list["Kernel"] = []
_loading = threading.Lock()


class _Locator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Numba's own goes by the source's path, and in the download by the program too. `cache_folder` needs neither."""

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator":
        return cls(py_func, py_file)

    def get_cache_path(self) -> str:
        return str(cache_folder() / Path(self._py_file).parent.name)

    def get_source_stamp(self) -> str:
        return cache_folder().name


class _CacheImpl(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl


class _ForLoading:
    """Numba's context, less the step that imports all of the compiler, and SciPy if it is there. That takes a second,
    and machine code from the cache needs none of it."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class Kernel:
    """The first call settles the arguments' types. Later ones go straight to the machine code, cached on disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.dispatcher = numba.njit(function, nogil=True, **FLAGS)
        self._cache = self.dispatcher._cache = _Cache(function)
        self.call: Callable[..., Any] = self._checked
        KERNELS.append(self)

    def _checked(self, *arguments: Any) -> Any:
        signature, function = tuple(map(_type_of, arguments)), self.dispatcher.py_func
        with _loading:
            if not self.dispatcher.overloads:
                # On a full disk the kernel is compiled all the same, and only not kept.
                with checked_files(function), suppress(OSError):
                    if cached := self._cache.load_overload(signature, _ForLoading(self.dispatcher.targetctx)):
                        self.dispatcher.add_overload(cached)
                    else:
                        self.dispatcher.compile(signature)
        if signature not in self.dispatcher.overloads:
            raise TypeError(f"{function.__name__} takes {self.dispatcher.signatures[0]}, not {signature}")
        entry = self.dispatcher.overloads[signature].entry_point
        if not CHECKED:
            self.call = entry
        return entry(*arguments)


kernel = Kernel


def _type_of(value: Any) -> Any:
    if value is None or (isinstance(value, np.ndarray) and value.dtype == np.float32):
        return FLOATS
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(each) for each in value], type(value))
    kind = numba.typeof(value)
    return kind.copy(readonly=False) if isinstance(kind, types.Array) else kind
