"""An ordered collection of names with constant-time lookup."""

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
