"""Arrays that will never change, such as weights, and what has been worked out from them, such as packed filters."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from netloupe.engine.arrays import Array, read_only

Result = TypeVar("Result")

_derived: dict[int, dict[Hashable, Any]] = {}


def freeze(array: Array) -> Array:
    """A read-only view that `derived` may cache things on. The caller vouches that nobody writes to `array`."""
    view = read_only(array)
    _derived[id(view)] = {}
    weakref.finalize(view, _derived.pop, id(view))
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
