"""Exact statistics of an array of any size and type. Nothing is sampled: the outlier is what the user is after."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, is_number, memory_order

BLOCK = 1 << 16


@dataclass(frozen=True)
class Statistics:
    """Range, mean and deviation are those of the finite values, and NaN if there are none."""

    count: int = 0
    nans: int = 0
    infinities: int = 0
    zeros: int = 0
    minimum: float = math.nan
    maximum: float = math.nan
    mean: float = math.nan
    std: float = math.nan

    @property
    def finite(self) -> int:
        return self.count - self.nans - self.infinities

    @property
    def magnitude(self) -> float:
        return max(abs(self.minimum), abs(self.maximum))

    @property
    def norm(self) -> float:
        return math.sqrt(self.finite) * math.hypot(self.mean, self.std) if self.finite else 0.0

    @classmethod
    def merged(cls, parts: Iterable["Statistics"]) -> "Statistics":
        parts = list(parts)
        count, nans = sum(part.count for part in parts), sum(part.nans for part in parts)
        infinities, zeros = sum(part.infinities for part in parts), sum(part.zeros for part in parts)
        parts, finite = [part for part in parts if part.finite], count - nans - infinities
        if not parts:
            return cls(count, nans, infinities, zeros)
        mean = sum(part.mean * (part.finite / finite) for part in parts)
        std = math.hypot(*(math.hypot(part.std, part.mean - mean) * math.sqrt(part.finite / finite) for part in parts))
        low, high = min(part.minimum for part in parts), max(part.maximum for part in parts)
        return cls(count, nans, infinities, zeros, low, high, mean, std)


def statistics(array: Array) -> Statistics:
    if not is_number(array.dtype):
        return Statistics(array.size)
    return Statistics.merged(map(_of_block, _blocks(array)))


def histogram(array: Array, low: float, high: float, bins: int = 96) -> tuple[Array, Array]:
    """The counts of the values from `low` to `high`, and the edges of their bins."""
    if high - low <= (room := max(abs(low), abs(high)) * 1e-12):
        margin = max(0.5, room * 1e9)
        low, high = low - margin, high + margin
    counts = np.zeros(bins, np.int64)
    for block in _blocks(array):
        counts += np.histogram(block, bins, (low, high))[0]
    return counts, np.linspace(low, high, bins + 1)


def _blocks(array: Array) -> Iterator[Array]:
    flat = array.transpose(memory_order(array)).reshape(-1)
    for start in range(0, flat.size, BLOCK):
        with np.errstate(invalid="ignore"):
            block = flat[start : start + BLOCK].astype(np.float64)
        yield block


def _of_block(block: Array) -> Statistics:
    finite = block if (mask := np.isfinite(block)).all() else block[mask]
    nans = 0 if finite is block else int(np.isnan(block).sum())
    counts = block.size, nans, block.size - finite.size - nans, int(np.count_nonzero(finite == 0))
    if not finite.size:
        return Statistics(*counts)
    with np.errstate(over="ignore", invalid="ignore"):
        return Statistics(*counts, float(finite.min()), float(finite.max()), float(finite.mean()), float(finite.std()))
