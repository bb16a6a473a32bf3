"""Arrays that will never change, such as weights, and what has been worked out from them, such as packed filters."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from netloupe.engine.arrays import Array, read_only
from netloupe.engine.model.tensors import Tensor

Result = TypeVar("Result")

_derived: dict[int, dict[Hashable, Any]] = {}


class Unread:
    """Stands in for filters that are only wanted packed, so that they are not held twice. `np.asarray` reads them."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.shape, self.dtype, self.itemsize = tensor, tensor.shape, tensor.dtype, tensor.dtype.itemsize
        _register(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.tensor.read(), dtype, copy=copy)


def _register(constant: object) -> None:
    _derived[id(constant)] = {}
    weakref.finalize(constant, _derived.pop, id(constant))


def freeze(array: Array) -> Array:
    """A read-only view that `derived` may cache things on. The caller vouches that nobody writes to `array`."""
    _register(view := read_only(array))
    return view


def is_frozen(array: object) -> bool:
    return id(array) in _derived


def derived(array: Array, key: Hashable, make: Callable[[], Result]) -> Result:
    """`make()`, which is remembered for as long as `array` lives if that is frozen. It must not refer to `array`."""
    known = _derived.get(id(array), {})
    if key not in known:
        known[key] = make()
    result: Result = known[key]
    return result
