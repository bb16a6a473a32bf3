"""What each step of a run cost and gave."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from netloupe.engine.arrays import is_float
from netloupe.engine.model.graph import ValueType
from netloupe.engine.model.keys import Key
from netloupe.engine.model.statistics import Statistics


@dataclass(frozen=True, eq=False)
class Record:
    seconds: float
    method: str
    """The kernel that was chosen, or `onnx.reference`; empty if there was no choice."""
    statistics: Mapping[Key, Statistics]
    """Of each of the step's results."""
    nbytes: int = 0
    """Of those results."""
    types: Mapping[Key, ValueType] = field(default_factory=dict, repr=False)
    """As they came out. A saved run does not keep them."""

    @cached_property
    def floats(self) -> tuple[Key, ...]:
        return tuple(key for key, kind in self.types.items() if kind.dtype is not None and is_float(kind.dtype))

    @cached_property
    def summary(self) -> Statistics:
        """Of all its results together."""
        return Statistics.merged(self.statistics.values())

    @cached_property
    def signal(self) -> Statistics:
        """Of its floats and quantised bytes. Other integers are sizes and indices, such as 2**63 for a slice's end."""
        narrow = (key for key, kind in self.types.items() if kind.dtype in (np.int8, np.uint8))
        return Statistics.merged(self.statistics[key] for key in (*self.floats, *narrow))

    @cached_property
    def has_faults(self) -> bool:
        return self.summary.has_faults


class Records:
    """By step number. One thread changes them; any may take a `snapshot`, which is copied only after a change."""

    def __init__(self, records: Mapping[int, Record] = {}) -> None:
        self.current, self._changes = dict(records), 0
        self._snapshot: tuple[int, dict[int, Record]] = (-1, {})

    @property
    def snapshot(self) -> dict[int, Record]:
        if self._snapshot[0] != self._changes:
            self._snapshot = self._changes, self.current.copy()
        return self._snapshot[1]

    def add(self, number: int, record: Record) -> None:
        self.current[number] = record
        self._changes += 1

    def add_from(self, first: int, records: Sequence[Record]) -> None:
        self.current.update(enumerate(records, first))
        self._changes += 1

    def keep(self, wanted: Callable[[int], bool]) -> None:
        self.current = {number: record for number, record in self.current.items() if wanted(number)}
        self._changes += 1
