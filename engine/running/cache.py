"""Computed values, within a budget. What was used longest ago goes first."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from netloupe.engine.kernels.frozen import is_frozen
from netloupe.engine.model.keys import Key


class Cache:
    """One thread changes it; any may `get`."""

    def __init__(self, budget: int) -> None:
        self.budget, self.nbytes = budget, 0
        self._values: dict[Key, Any] = {}
        self._evictable: dict[Key, None] = {}
        """The one that was used last stands last."""
        self._views: Counter[int] = Counter()

    def __contains__(self, key: Key) -> bool:
        return key in self._values

    def get(self, key: Key) -> Any:
        return self._values.get(key)

    def use(self, key: Key) -> Any:
        if self._evictable.pop(key, True) is None:
            self._evictable[key] = None
        return self._values[key]

    def put(self, key: Key, value: Any, *, repeatable: bool = True) -> None:
        """A value that would come out otherwise a second time, such as a random one, is never evicted."""
        self.drop([key])
        self._values[key] = value
        if (owner := _owner(value)) is not None:
            self._views[id(owner)] += 1
            self.nbytes += owner.nbytes * (self._views[id(owner)] == 1)
            if repeatable:
                self._evictable[key] = None
        self.trim()

    def trim(self) -> None:
        while self.nbytes > self.budget and self._evictable:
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


def _owner(value: Any) -> Any:
    """The array whose memory a value lies in. What depends on weights alone is held elsewhere anyway."""
    if not isinstance(value, np.ndarray) or is_frozen(value):
        return None
    return value.base if isinstance(value.base, np.ndarray) else value
