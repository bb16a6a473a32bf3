"""Collections of names: one with constant-time lookup, and one that hands out new names."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any


class Names(tuple[str, ...]):
    """A tuple whose `in` and `index` do not search. A loop that asks for each of a graph's inputs stays linear."""

    @cached_property
    def _places(self) -> dict[object, int]:
        return {name: place for place, name in reversed(list(enumerate(self)))}

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def index(self, name: Any, *bounds: Any) -> int:
        return self._places[name] if name in self and not bounds else super().index(name, *bounds)


class UniqueNames:
    """Hands out names that clash neither with those given at the start nor with each other."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {"", *taken}
        self._repeats: Counter[str] = Counter()

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(name)
        return name
