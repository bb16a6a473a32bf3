"""How far two arrays of one shape are apart."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, Index, is_float, is_number, memory_order

BLOCK = 1 << 16
PLACES = np.sort(np.arange(2048) * (math.sqrt(5) - 1) / 2 % 1)
"""Where an array is sampled. Even steps could fall on the same channel every time."""
TAIL = 8
"""An ordinary element is at most so many times the magnitude that nine tenths stay under."""
GAP, LEAST_MASK = 64, 1e3
"""Elements of this size, with nothing for such a factor below them, are a mask, however many they are."""
WIDE_MASK, CLAMPED_MASK = 1e8, 9e3
"""Converters to float16 clamp a mask of the first size, to 10,000 or more."""
HIGHEST_CLAMPED = 65600
"""A little above the largest float16."""
TINIEST = 1e-15
"""Below this, squares vanish in float32."""


@dataclass(frozen=True)
class Difference:
    """The figures cover the elements that are finite in both. NaN against NaN is no difference."""

    count: int
    unequal: int = 0
    faults: int = 0
    """The elements where one is NaN or Inf and the other is not the same."""
    largest: float = 0.0
    element: tuple[int, ...] | None = None
    """Of the first such fault, or else of the largest relative error."""
    scale: float = 0.0
    """The largest magnitude in either. It is not worked out for arrays that are equal."""
    cosine: float = 1.0
    snr: float = math.inf
    """In decibels, with B as the signal. Like the cosine, it leaves out masks and outliers that both have."""
    relative: float = 0.0
    """The largest error over the largest ordinary magnitude. An outlier's own error counts against itself alone."""

    @property
    def rms(self) -> float:
        """The root mean square of the errors over that of B."""
        return math.inf if self.faults or self.snr < -1000 else float(10 ** (-self.snr / 20))


@dataclass
class _Totals:
    """`ordinary` is the magnitude above which an element is an outlier."""

    ordinary: float
    is_clamped: bool
    unequal: int = 0
    faults: int = 0
    first_fault: int | None = None
    scale: float = 0.0
    largest: float = 0.0
    share: float = 0.0
    worst: int | None = None
    squares: Array = field(default_factory=lambda: np.zeros(3))
    """Of A, of B and of the errors."""

    def add(self, x: Array, y: Array, start: int) -> None:
        """Some elements, from the flat position `start` on."""
        unequal = (x != y) & ((x == x) | (y == y))
        x, y = x.astype(np.float64), y.astype(np.float64)
        greater, lesser = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
        if not greater.max() <= min(GAP * self.ordinary, CLAMPED_MASK):
            finite, alike = np.isfinite(greater), np.sign(x) == np.sign(y)
            clamped = alike & (greater >= WIDE_MASK) & (lesser >= CLAMPED_MASK) & self.is_clamped
            clamped &= np.where(finite, lesser < HIGHEST_CLAMPED, (x < 0) & (lesser >= WIDE_MASK))
            if (wrong := ~finite & unequal & ~clamped).any():
                self.first_fault = start + int(wrong.argmax()) if not self.faults else self.first_fault
                self.faults += int(wrong.sum())
            x, y, greater = (np.where(finite & ~clamped, each, 0) for each in (x, y, greater))
            counted: Index = ~(alike & (lesser > GAP * self.ordinary))
        else:
            counted = ...
        error = abs(x - y)
        shares = np.where(np.isfinite(error), error / np.maximum(greater, self.ordinary), 2)
        if shares[place := int(shares.argmax())] > self.share:
            self.share, self.worst = float(shares[place]), start + place
        self.largest, self.scale = max(self.largest, float(error.max())), max(self.scale, float(greater.max()))
        self.unequal += int(np.count_nonzero(unequal))
        self.squares += [(part := each[counted] / self.ordinary) @ part for each in (x, y, error)]

    def add_quickly(self, x: Array, y: Array) -> None:
        """Whole float32 vectors. Only blocks with NaN, Inf or extreme magnitudes, and the worst, take the slow way."""
        from netloupe.engine.kernels import differences, tallies

        rows, size = differences.block_errors(x, y, self.ordinary), tallies.BLOCK
        magnitudes = rows[:, 0]
        usual = np.isfinite(rows).all(1) & (magnitudes <= min(GAP * self.ordinary, CLAMPED_MASK))
        usual &= (magnitudes > TINIEST) | (magnitudes == 0)
        usual[np.where(usual, rows[:, 2], -1).argmax()] = False
        if len(rows := rows[usual]):
            self.scale, self.largest = map(float, rows[:, :2].max(0))
            self.unequal, self.squares = int(rows[:, 3].sum()), rows[:, 4:].sum(0) / self.ordinary**2
        edges = np.flatnonzero(np.diff([True, *usual, len(x) % size == 0, True])) * size
        for first, end in edges.reshape(-1, 2).tolist():
            for start in range(first, min(end, len(x)), BLOCK):
                self.add(x[start : min(start + BLOCK, end)], y[start : min(start + BLOCK, end)], start)


def difference(a: Array, b: Array, *, is_clamped: bool = False, quickly: bool = False) -> Difference:
    """With `is_clamped`, a mask agrees with what float16 has made of it. `quickly` uses a kernel."""
    if not (is_number(a.dtype) and is_number(b.dtype)):
        unequal = int(np.count_nonzero(a != b))
        return Difference(a.size, unequal, unequal, relative=math.inf if unequal else 0.0)
    order = memory_order(a)
    x, y = (each.transpose(order).reshape(-1) for each in (a, b))
    if not a.size or (a.dtype == b.dtype and _are_same_bits(x, y)):
        return Difference(a.size)
    with np.errstate(all="ignore"):
        totals = _Totals(ordinary_magnitude(y), is_clamped)
        if quickly and a.size >= BLOCK // 8 and all(is_float(each.dtype) and each.itemsize <= 4 for each in (a, b)):
            totals.add_quickly(np.ascontiguousarray(x, np.float32), np.ascontiguousarray(y, np.float32))
        else:
            for start in range(0, a.size, BLOCK):
                totals.add(_comparable(x[start : start + BLOCK]), _comparable(y[start : start + BLOCK]), start)
        xx, yy, ee = totals.squares
        lengths = math.sqrt(xx) * math.sqrt(yy)
        cosine = float(np.clip((xx + yy - ee) / 2 / lengths, -1, 1)) if lengths else float(not ee)
        snr = float(10 * np.log10(yy / ee)) if ee else math.inf
    relative = totals.share * max(1, totals.ordinary / totals.scale) if totals.share else 0.0
    flat, element = totals.worst if totals.first_fault is None else totals.first_fault, None
    if flat is not None:
        places = np.unravel_index(flat, [a.shape[axis] for axis in order])
        element = tuple(int(at) for _, at in sorted(zip(order, places, strict=True)))
    figures = totals.largest, element, totals.scale, cosine, snr, math.inf if totals.faults else relative
    return Difference(a.size, totals.unequal, totals.faults, *figures)


def _are_same_bits(x: Array, y: Array) -> bool:
    """The first block tells of most that differ. A long double has padding, which holds anything."""
    x, y = (each.view(f"u{each.itemsize}") if each.itemsize <= 8 else each for each in (x, y))
    return all(np.array_equal(x[at : at + 4 * BLOCK], y[at : at + 4 * BLOCK]) for at in range(0, len(x), 4 * BLOCK))


def _comparable(block: Array) -> Array:
    return block.astype(np.float32) if block.dtype.kind == "V" else block


def ordinary_magnitude(flat: Array) -> float:
    """Never below 1: probabilities span many orders of magnitude, and the largest of them are no outliers."""
    sample = flat[(PLACES * len(flat)).astype(np.intp)] if len(flat) > len(PLACES) else flat
    for cells in (sample, flat):  # If all of the sample is a mask, the few that are not may lie anywhere.
        sizes = abs(cells.astype(np.float64))
        sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
        gaps = np.flatnonzero((sizes[1:] >= LEAST_MASK) & (sizes[1:] > GAP * sizes[:-1]))
        sizes = sizes[: gaps[0] + 1] if len(gaps) else sizes
        if not len(sizes) or sizes[0] < LEAST_MASK:
            break
    return max(1.0, min(TAIL * float(sizes[(len(sizes) - 1) * 9 // 10]), 1e300)) if len(sizes) else 1.0


def subtracted(a: Array, b: Array) -> Array:
    """A − B in a type that holds it. Where both are the same NaN or Inf, it is zero."""
    dtype: Any = np.float64 if max(a.itemsize, b.itemsize) > 4 or a.dtype.kind in "iu" else np.float32
    with np.errstate(all="ignore"):
        x, y = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, x - y)
