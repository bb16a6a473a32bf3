"""The part of a run's budget that is left for the loop that is running."""

from contextvars import ContextVar
from typing import NamedTuple

from netloupe.engine.cancellation import Assigned
from netloupe.engine.memory import MB, default_budget
from netloupe.engine.running.cache import Cache

LEAST_ROOM = MB
"""So that a budget of nothing, which keeps no values, still runs small loops."""


class Room(NamedTuple):
    budget: int | None = None
    """None in a plain run, which has the default."""
    cache: Cache | None = None
    """The values that make way."""
    taken: int = 0
    """By the loops around."""

    @property
    def left(self) -> int:
        return max(LEAST_ROOM, (default_budget() if self.budget is None else self.budget) - self.taken)

    @property
    def half(self) -> int:
        """What may go to states that only save time."""
        return (self.left if self.cache is None else max(LEAST_ROOM, self.cache.budget - self.taken)) // 2

    def take(self, nbytes: int) -> "Room":
        """Gives what is then left for the loops inside."""
        if self.cache is not None:
            self.cache.trim(self.taken + nbytes)
        return Room(self.budget, self.cache, self.taken + nbytes)

    def applied(self) -> "Assigned[Room]":
        return Assigned(_current, self)


_current: ContextVar[Room] = ContextVar("room")


def current_room() -> Room:
    return _current.get(None) or Room()
