"""Arrays that will never change, such as weights, and what has been worked out from them, such as packed filters."""

import math
import weakref
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from netloupe.engine.arrays import Array, DType, read_only
from netloupe.engine.kernels.settings import unnoted

Result = TypeVar("Result")


class _Frozen(weakref.ref[object]):
    """Lighter than a finalizer, for graphs with thousands of constants."""

    __slots__ = "derived", "identity"
    derived: dict[Hashable, Any]
    identity: int


_frozen: dict[int, _Frozen] = {}


class Quantised(NamedTuple):
    """(codes − zero) · scale. All three have the same axes, and along one `block` codes may share the others."""

    codes: Array
    scale: Array
    zero: Array
    block: int

    def changed(self, view: Callable[[Array], Array]) -> "Quantised":
        return Quantised(view(self.codes), view(self.scale), view(self.zero), self.block)


class Unread:
    """Stands in for filters that are only wanted packed, so that they are not held twice. `np.asarray` reads them."""

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        read: Callable[[], Array],
        quantised: Callable[[], Quantised] | None = None,
    ) -> None:
        self.shape, self.ndim, self.size, self.dtype, self.itemsize = (
            shape,
            len(shape),
            math.prod(shape),
            dtype,
            dtype.itemsize,
        )
        self._read, self.quantised = read, quantised
        _register(self)

    @cached_property
    def widened(self) -> "Unread":
        read = self._read
        return Unread(self.shape, np.dtype(np.float32), lambda: read().astype(np.float32))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._read(), dtype, copy=copy)


def _register(constant: object) -> None:
    _frozen[id(constant)] = entry = _Frozen(constant, _forget)
    entry.derived, entry.identity = {}, id(constant)


def _forget(entry: _Frozen, frozen: dict[int, _Frozen] = _frozen) -> None:
    """It may be called when Python has already cleared the module."""
    del frozen[entry.identity]


def freeze(array: Array) -> Array:
    """A read-only view that `derived` may cache things on. The caller vouches that nobody writes to `array`."""
    _register(view := read_only(array))
    return view


def is_frozen(array: object) -> bool:
    return id(array) in _frozen


def derived(array: Array | Unread, key: Hashable, make: Callable[[], Result]) -> Result:
    """`make()`, which is remembered for as long as `array` lives if that is frozen. It must not refer to `array`."""
    if (entry := _frozen.get(id(array))) is None:
        return make()
    if key not in (known := entry.derived):
        known[key] = unnoted(make)
    result: Result = known[key]
    return result
