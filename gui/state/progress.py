"""How far the segmenting of a case is, and how long it and the others will take. No Qt."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from netloupe.engine import Control
from netloupe.engine.arrays import Array
from netloupe.engine.model.model import Revision
from netloupe.gui.state.cases import CaseResults

LEAST_SECONDS, LEAST_FRACTION = 1.0, 0.002
"""Before that, no rate can be told."""


class Progress(NamedTuple):
    text: str
    fraction: float
    """Of this case. 0 while it is unknown."""
    seconds_left: float | None
    """For all that are waiting too."""


@dataclass(eq=False)
class Task:
    """One case by one model. The worker writes it, and the views only read."""

    results: CaseResults
    revision: Revision
    is_other: bool
    begun: float = field(default_factory=time.monotonic)
    stage: str = "Reading"
    control: Control | None = None
    """While the network runs."""
    labels: Array | None = None
    slabs: int = 0
    """How many of them are in `labels`."""
    names: dict[int, str] = field(default_factory=dict)
    _first: tuple[float, float] | None = None
    """The time and the fraction when the windows were first seen to move."""

    def progress(self, waiting: int, seconds_taken: Sequence[float], other: str) -> Progress:
        """`seconds_taken` are those of the cases that are finished."""
        now, fraction, left = time.monotonic(), self.control.fraction if self.control else 0.0, None
        usual = statistics.fmean(seconds_taken) if seconds_taken else None
        if fraction > LEAST_FRACTION:
            then, start = self._first = self._first or (now, fraction)
            if now - then > LEAST_SECONDS and fraction > start:
                left = (now - then) * (1 - fraction) / (fraction - start)
        if left is None and usual is not None:
            left = max(0.0, usual - (now - self.begun))
        if left is not None:
            left += waiting * (now - self.begun + left if usual is None else usual)
        text = f"{self.stage} {self.results.name}{f' with {other}' if self.is_other else ''}"
        return Progress(f"{text}, then {waiting:,} more" if waiting > 0 else text, fraction, left)
