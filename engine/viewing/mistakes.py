"""Where a label map is wrong, and where it got better or worse. Hidden classes count as background."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import Box, slices
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.viewing.labels import Derived
from netloupe.engine.viewing.legends import LegendEntry

# Okabe and Ito's colours, which the colour-blind can tell apart.
MISTAKES = (
    LegendEntry(1, "false positive", 0xFF6A00),
    LegendEntry(2, "false negative", 0x56B4E9),
    LegendEntry(3, "wrong class", 0xF0E442),
)
OUTCOMES = (
    LegendEntry(1, "now right", 0x00C896),
    LegendEntry(2, "now wrong", 0xFF6A00),
    LegendEntry(3, "still wrong", 0xF0E442),
)


@dataclass(frozen=True, eq=False)
class Mistakes(Derived):
    """By the numbers of `MISTAKES`."""

    labels: Tensor
    target: Tensor
    hidden: Collection[int] = ()

    def _part(self, box: Box) -> Array:
        found, wanted = (_shown(each, box, self.hidden) for each in (self.labels, self.target))
        return np.select([found == wanted, wanted == 0, found == 0], [0, 1, 2], 3).astype(self.dtype)


@dataclass(frozen=True, eq=False)
class Outcomes(Derived):
    """Where the label changed, by the numbers of `OUTCOMES`. Without a target, every change is 1."""

    labels: Tensor
    before: Tensor
    target: Tensor | None
    hidden: Collection[int] = ()

    def _part(self, box: Box) -> Array:
        now, before = (_shown(each, box, self.hidden) for each in (self.labels, self.before))
        wanted = _shown(self.target, box, self.hidden) if self.target else now
        return np.select([now == before, now == wanted, before == wanted], [0, 1, 2], 3).astype(self.dtype)


def _shown(labels: Tensor, box: Box, hidden: Collection[int]) -> Array:
    values = labels.read(slices(box))
    return np.where(np.isin(values, list(hidden)), 0, values) if hidden else values
