"""Launches as the machine code was given them, so that they can be repeated in a row with no Python between."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import board

Blank = tuple[int, int, int]
"""A word of a command, the number of the array that it is to point into, and how many bytes from its start."""


class Command(NamedTuple):
    words: "array[int]"
    """As `board` describes them."""
    arrays: Sequence[tuple[range, Array]]
    """What they point to, which is so kept alive. Each comes with its words."""
    blanks: Sequence[Blank] = ()
    in_place: bool = False
    """Whether its result may take the memory of an operand that lies just as it does."""

    @classmethod
    def of(cls, latest: memoryview, room: int, arguments: tuple[Any, ...], in_place: bool) -> "Command":
        """`latest` begins with the words of the launch that had these `arguments`."""
        from netloupe.engine.kernels.simd.pointers import CHECKED

        words, arrays, at = array("q", latest[: latest[board.LENGTH]].tobytes()), [], board.HEADER
        for each in _pointed_to(arguments):
            # Numba's own arrays have two more pointers than that to their numbers. Kernels follow neither.
            end = at + (1 if not CHECKED and (each is None or each.dtype == np.float32) else 3)
            if each is not None:
                arrays.append((range(at, end), each))
            at = end
        assert at == board.HEADER + words[board.POINTERS]
        words[board.ROOM] = room
        return cls(words, arrays, (), in_place)


def _pointed_to(arguments: tuple[Any, ...]) -> Iterator[Array | None]:
    for each in arguments:
        if isinstance(each, tuple):
            yield from _pointed_to(each)
        elif each is None or isinstance(each, np.ndarray):
            yield each


class CommandBuffer:
    def __init__(self, commands: Sequence[Command], groups: Sequence[int] = (0,)) -> None:
        """The commands are timed in `groups`, which are given by their first."""
        self.commands = commands
        self.jobs = max((each.words[board.OWN_JOBS] for each in commands), default=0)
        self.room = max((each.words[board.ROOM] for each in commands), default=0)
        self.words = np.frombuffer(b"".join([each.words for each in commands]), np.int64)
        starts = [0, *accumulate(len(each.words) for each in commands)]
        self.ends = np.array([*(starts[first] for first in groups[1:]), starts[-1]], np.int64)
        """Of each group's words."""
        pairs = zip(starts, commands, strict=False)
        blanks = [(start + word, number, offset) for start, each in pairs for word, number, offset in each.blanks]
        self.blanks = np.array(blanks, np.int64).reshape(-1, 3)
