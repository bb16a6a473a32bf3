"""Computed values, within a budget. What was used longest ago goes first."""

import operator
import threading
from collections import OrderedDict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.frozen import Unread, is_frozen
from netloupe.engine.model.keys import Key
from netloupe.engine.model.sequences import TensorSequence

LARGEST_SHARED = 1 << 12
"""In bytes."""


class Cache:
    """One thread changes it; any may `get`."""

    def __init__(self, budget: int) -> None:
        self.budget, self.nbytes = budget, 0
        self._values: dict[Key, Any] = {}
        self._evictable: dict[Key, None] = {}
        """The one that was used last stands last."""
        self._views: dict[int, int] = {}
        self.expiring: list[tuple[int, Key]] = []
        """A heap of those that `eviction` will drop, by the number of the step before which it does."""

    def __contains__(self, key: Key) -> bool:
        return key in self._values

    def get(self, key: Key) -> Any:
        return self._values.get(key)

    def use(self, key: Key) -> Any:
        if self._evictable.pop(key, True) is None:
            self._evictable[key] = None
        return self._values.get(key)

    def put(self, key: Key, value: Any, *, repeatable: bool = True) -> None:
        """A value that would come out otherwise a second time, such as a random one, is never evicted."""
        if key in self._values:
            self.drop([key])
        self._values[key] = value
        if (owner := _owner(value)) is not None:
            self._views[id(owner)] = views = self._views.get(id(owner), 0) + 1
            self.nbytes += owner.nbytes * (views == 1)
            if repeatable:
                self._evictable[key] = None
        if self.nbytes > self.budget:
            self.trim()

    def put_all(self, values: Mapping[Key, Array]) -> None:
        """Many at once, none of which is `is_shared`."""
        if not self._values.keys().isdisjoint(values.keys()):
            self.drop(values)
        self._values.update(values)
        self._evictable.update(dict.fromkeys(values))
        views = self._views
        for owner in map(buffers.owner, values.values()):
            views[id(owner)] = count = views.get(id(owner), 0) + 1
            if count == 1:
                self.nbytes += owner.nbytes
        self.trim()

    def put_shared(self, values: Mapping[Key, Any]) -> None:
        """Many at once, all of which are `is_shared`."""
        if not self._evictable.keys().isdisjoint(values.keys()):
            self.drop(values)
        self._values.update(values)

    def spare_half(self) -> int:
        """Makes room for what a loop keeps, and gives its size."""
        self.trim(self.budget // 2)
        return self.budget // 2

    def trim(self, spare: int = 0) -> None:
        while self.nbytes > self.budget - spare and self._evictable:
            self.drop([next(iter(self._evictable))])

    def drop(self, keys: Collection[Key]) -> None:
        for key in keys:
            self._evictable.pop(key, None)
            if (owner := _owner(self._values.pop(key, None))) is not None:
                self._views[id(owner)] -= 1
                if not self._views[id(owner)]:
                    del self._views[id(owner)]
                    self.nbytes -= owner.nbytes

    def copy(self) -> "Cache":
        twin = Cache(self.budget)
        twin.nbytes, twin._views = self.nbytes, self._views.copy()
        twin._values, twin._evictable = dict(self._values), dict(self._evictable)
        return twin


class Memo:
    """Results by what they were made from, within a budget. What was used longest ago goes first."""

    def __init__(self, budget: int) -> None:
        self.budget, self._nbytes, self._lock = budget, 0, threading.Lock()
        self.has_evicted = False
        self._entries: OrderedDict[Hashable, tuple[Sequence[object], Sequence[Any], int]] = OrderedDict()

    def get(self, key: Hashable, sources: Sequence[object]) -> Sequence[Any] | None:
        """What is still known for these very `sources`."""
        with self._lock:
            known = self._entries.get(key)
            if known and len(known[0]) == len(sources) and all(map(operator.is_, known[0], sources)):
                self._entries.move_to_end(key)
                return known[1]
        return None

    def put(self, key: Hashable, sources: Sequence[object], results: Sequence[Any]) -> Sequence[Any]:
        nbytes = sum(map(_held_bytes, (*sources, *results)))
        with self._lock:
            self._nbytes += nbytes - self._entries.pop(key, ((), (), 0))[2]
            self._entries[key] = sources, results, nbytes
            while self._nbytes > self.budget:
                self._nbytes -= self._entries.popitem(last=False)[1][2]
                self.has_evicted = True
        return results


def is_shared(value: Any) -> bool:
    """A few constant numbers are the same array in every run, so they count against no budget."""
    return is_frozen(value) and isinstance(value, np.ndarray) and buffers.owner(value).nbytes <= LARGEST_SHARED


def _held_bytes(value: Any) -> int:
    """Filters that are `Unread` take about as much once they are packed."""
    return int(value.size * value.itemsize) if isinstance(value, np.ndarray) or type(value) is Unread else 0


def _owner(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return None if is_shared(value) else buffers.owner(value)
    return value if isinstance(value, TensorSequence) else None
