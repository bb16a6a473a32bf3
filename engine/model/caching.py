"""Facts about nodes and primitives. An edit of a graph shares most of those, so it need not find them again."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

Part = TypeVar("Part")
Fact = TypeVar("Fact")


def weakly_cached(function: Callable[[Part], Fact]) -> Callable[[Part], Fact]:
    """Each result is kept for as long as its argument lives, and must not refer to that."""
    known = WeakKeyDictionary[Part, Fact]()

    @wraps(function)
    def cached(part: Part) -> Fact:
        try:
            return known[part]
        except KeyError:
            return known.setdefault(part, function(part))

    return cached
