"""The state before any turn of a loop, within a budget: some are kept, and the others are computed again from those."""

from collections.abc import Callable, Sequence
from itertools import count
from math import comb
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
    below: int
    """The bytes of those before it. The first is an operand and the latest is at work, so neither counts."""


class Checkpoints:
    """With room for log₂ n states, going back through n turns takes n·log₂ n. With room for k, about k·n^(1 + 1/k)."""

    def __init__(self, first: State, budget: int) -> None:
        self._kept, self._budget = [Checkpoint(0, first, 0)], budget
        self._each = 0
        """What the last state cost to keep."""

    def before(self, turn: int, advance: Advance) -> State | None:
        """None if the loop has ended earlier."""
        while self._kept[-1].turn > turn:
            self._kept.pop()
        while distance := turn - self._kept[-1].turn:
            if not self._go_on(advance, self._stride(distance)):
                return None
        return self._kept[-1].state

    def count(self, advance: Advance) -> int:
        """Of all the turns."""
        while self._go_on(advance, 1):
            pass
        return self._kept[-1].turn

    def _stride(self, distance: int) -> int:
        """To the next checkpoint, by Griewank's binomial rule: k of them and r repeats serve C(k + r, k) turns."""
        if not self._each:
            return 1
        free = min((self._budget - self._kept[-1].below) // self._each, MOST_KEPT - len(self._kept))
        slots = max(1, free + (len(self._kept) == 1))
        repeats = next(each for each in count(1) if comb(slots + each, slots) > distance)
        return max(1, comb(slots + repeats - 2, slots), distance + 1 - comb(slots + repeats - 1, repeats))

    def _go_on(self, advance: Advance, stride: int) -> bool:
        start, state, _ = self._kept[-1]
        for turn in range(start, start + stride):
            if (after := advance(turn, state)) is None:
                return False
            state = after
        self._keep(start + stride, state)
        if self._exceeds(1):
            density = len(self._kept)
            while (density := density // 2) and self._exceeds(2):
                self._thin(density)
            if self._exceeds(2):  # Too few fit to be laid out before the end is known.
                self._kept[1:] = [Checkpoint(start + stride, state, 0)]
        return True

    def _exceeds(self, share: int) -> bool:
        return self._kept[-1].below * share > self._budget or len(self._kept) * share > MOST_KEPT

    def _keep(self, turn: int, state: State) -> None:
        last = self._kept[-1]
        self._each = ARRAY_OVERHEAD + sum(map(_nbytes, last.state, state))
        self._kept.append(Checkpoint(turn, state, last.below + (self._each if last.turn else 0)))

    def _thin(self, density: int) -> None:
        """Each time the distance from the latest doubles, so does the gap."""
        latest, others = self._kept[-1].turn, self._kept[1:]
        del self._kept[1:]
        for turn, state, _ in others:
            if not turn % (1 << ((latest - turn) // density).bit_length()):
                self._keep(turn, state)


def _nbytes(value: Any, later: Any) -> int:
    """What it takes besides a later value."""
    if isinstance(value, TensorSequence):
        return ARRAY_OVERHEAD + value.nbytes_besides(later)
    is_own = isinstance(value, np.ndarray) and value is not later
    return 2 * ARRAY_OVERHEAD + (buffers.owner(value).nbytes if is_own else 0)
