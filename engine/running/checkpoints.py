"""The state before any turn of a loop, within a budget: some are kept, and the others are computed again from those."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.kernels import buffers
from netloupe.engine.model.sequences import ARRAY_OVERHEAD, TensorSequence

State = Sequence[Any]
Advance = Callable[[int, State], State | None]
"""Gives the state after a turn from that before it, or None if there is no such turn."""
MOST_KEPT = 1 << 13


class Checkpoint(NamedTuple):
    turn: int
    state: State
    nbytes: int
    """With those before it."""


class Checkpoints:
    """They lie closest behind the latest turn, so going back through n turns takes n·log n at worst.

    That takes log₂ n of them, which are kept even if they exceed the budget.
    """

    def __init__(self, first: State, budget: int) -> None:
        self._kept, self._budget = [Checkpoint(0, first, 0)], budget

    def before(self, turn: int, advance: Advance) -> State | None:
        """None if the loop has ended earlier."""
        while self._kept[-1].turn > turn:
            self._kept.pop()
        while self._kept[-1].turn < turn:
            if not self._go_on(advance):
                return None
        return self._kept[-1].state

    def count(self, advance: Advance) -> int:
        """Of all the turns."""
        while self._go_on(advance):
            pass
        return self._kept[-1].turn

    def _go_on(self, advance: Advance) -> bool:
        turn, before, _ = self._kept[-1]
        if (state := advance(turn, before)) is None:
            return False
        self._keep(turn + 1, state)
        if self._exceeds(1):
            density = len(self._kept)
            while (density := density // 2) and self._exceeds(2):
                self._thin(density)
        return True

    def _exceeds(self, share: int) -> bool:
        return self._kept[-1].nbytes * share > self._budget or len(self._kept) * share > MOST_KEPT

    def _keep(self, turn: int, state: State) -> None:
        last = self._kept[-1]
        self._kept.append(Checkpoint(turn, state, last.nbytes + sum(map(_nbytes, state, last.state))))

    def _thin(self, density: int) -> None:
        """Each time the distance from the latest doubles, so does the gap."""
        latest, others = self._kept[-1].turn, self._kept[1:]
        del self._kept[1:]
        for turn, state, _ in others:
            if not turn % (1 << ((latest - turn) // density).bit_length()):
                self._keep(turn, state)


def _nbytes(value: Any, earlier: Any) -> int:
    """What it takes besides an earlier value."""
    if isinstance(value, TensorSequence):
        return ARRAY_OVERHEAD + value.nbytes - (earlier.nbytes if value.extends(earlier) else 0)
    is_new = isinstance(value, np.ndarray) and value is not earlier
    return 2 * ARRAY_OVERHEAD + (buffers.owner(value).nbytes if is_new else 0)
