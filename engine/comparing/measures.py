"""How far two arrays of one shape are apart."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, is_number, memory_order

BLOCK = 1 << 16


@dataclass(frozen=True)
class Difference:
    """The figures cover the elements that are finite in both. NaN against NaN is no difference."""

    count: int
    unequal: int = 0
    faults: int = 0
    """The elements where one is NaN or Inf and the other is not the same."""
    largest: float = 0.0
    element: tuple[int, ...] | None = None
    """Of the first such fault, or else of the largest error."""
    scale: float = 0.0
    """The largest magnitude in either. It is not worked out for arrays that are equal."""
    cosine: float = 1.0
    snr: float = math.inf
    """In decibels, with B as the signal."""

    @property
    def relative(self) -> float:
        """The largest error over the largest magnitude."""
        return math.inf if self.faults else self.largest / self.scale if self.largest else 0.0


def difference(a: Array, b: Array) -> Difference:
    if not (is_number(a.dtype) and is_number(b.dtype)):
        unequal = int(np.count_nonzero(a != b))
        return Difference(a.size, unequal, unequal)
    if a.dtype == b.dtype and np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}")):
        return Difference(a.size)
    order = memory_order(a)
    walked = [each.transpose(order) for each in (a, b)]
    blocks = np.nditer(
        walked, ["external_loop", "buffered", "zerosize_ok"], None, ["f8", "f8"], "C", "unsafe", buffersize=BLOCK
    )
    start, faults, largest, scale, worst, first_fault, sums = 0, 0, 0.0, 0.0, None, None, np.zeros(4)
    with np.errstate(all="ignore"):
        for x, y in blocks:
            if not np.isfinite(error := np.abs(x - y)).all():
                finite = np.isfinite(x) & np.isfinite(y)
                wrong = ~finite & (x != y) & ~(np.isnan(x) & np.isnan(y))
                first_fault = start + int(wrong.argmax()) if wrong.any() and not faults else first_fault
                faults += int(wrong.sum())
                x, y, error = (np.where(finite, each, 0) for each in (x, y, error))
            if error[place := int(error.argmax())] > largest:
                largest, worst = float(error[place]), start + place
            scale = max(scale, x.max(), -x.min(), y.max(), -y.min())
            sums += x @ x, y @ y, x @ y, error @ error
            start += len(x)
        unequal = int(np.count_nonzero((a != b) & ((a == a) | (b == b))))
        lengths = math.sqrt(sums[0]) * math.sqrt(sums[1])
        cosine = float(np.clip(sums[2] / lengths, -1, 1)) if lengths else float(not largest)
        snr = float(10 * np.log10(sums[1] / sums[3])) if sums[3] else math.inf
    flat, element = worst if first_fault is None else first_fault, None
    if flat is not None:
        element = tuple(int(at) for _, at in sorted(zip(order, np.unravel_index(flat, walked[0].shape), strict=True)))
    return Difference(a.size, unequal, faults, largest, element, float(scale), cosine, snr)


def subtracted(a: Array, b: Array) -> Array:
    """A − B in a type that holds it. Where both are the same NaN or Inf, it is zero."""
    dtype: Any = np.float64 if max(a.itemsize, b.itemsize) > 4 or a.dtype.kind in "iu" else np.float32
    with np.errstate(all="ignore"):
        x, y = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, x - y)
