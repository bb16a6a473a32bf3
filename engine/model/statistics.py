"""Exact statistics of an array of any size and type. Nothing is sampled: the outlier is what the user is after."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from netloupe.engine.arrays import Array, is_number, memory_order
from netloupe.engine.cancellation import Control
from netloupe.engine.model.boxes import pieces, slices, whole
from netloupe.engine.model.tensors import Tensor

BLOCK = 1 << 16
"""So many values stay in the processor's cache from one pass to the next."""
FEW = 16
"""So many, as in a shape, are measured before NumPy has begun."""
TALLIED_BLOCK = 1 << 19
SMALLEST_TALLIED = 1 << 17
LARGEST_READ = 1 << 22
SAFE_EXPONENT = 400
"""Between two to the minus and the plus this, squares neither vanish nor overflow in float64."""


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
    def has_faults(self) -> bool:
        """NaN or Inf."""
        return bool(self.nans or self.infinities)

    @property
    def magnitude(self) -> float:
        return max(abs(self.minimum), abs(self.maximum))

    @property
    def norm(self) -> float:
        return math.sqrt(self.finite) * math.hypot(self.mean, self.std) if self.finite else 0.0

    def repeated(self, times: int) -> "Statistics":
        nans, infinities, zeros = self.nans * times, self.infinities * times, self.zeros * times
        return replace(self, count=self.count * times, nans=nans, infinities=infinities, zeros=zeros)

    @classmethod
    def merged(cls, parts: Iterable["Statistics"]) -> "Statistics":
        if len(parts := list(parts)) == 1:
            return parts[0]
        count, nans = sum(part.count for part in parts), sum(part.nans for part in parts)
        infinities, zeros = sum(part.infinities for part in parts), sum(part.zeros for part in parts)
        parts, finite = [part for part in parts if part.finite], count - nans - infinities
        if not parts:
            return cls(count, nans, infinities, zeros)
        mean = sum(part.mean * (part.finite / finite) for part in parts)
        low, high = min(part.minimum for part in parts), max(part.maximum for part in parts)
        mean = min(max(mean, low), high)
        # Weighted before they are subtracted, so that the widest range does not overflow.
        shares = ((part, math.sqrt(part.finite / finite)) for part in parts)
        std = math.hypot(*(math.hypot(part.std * share, part.mean * share - mean * share) for part, share in shares))
        return cls(count, nans, infinities, zeros, low, high, mean, std)


def statistics(array: Array, control: Control | None = None) -> Statistics:
    """The range, mean and deviation of an array's finite values, and its counts of NaN, Inf and zeros."""
    if not is_number(array.dtype):
        return Statistics(array.size)
    if 0 < array.size <= FEW and (array.dtype.kind in "biu" or array.dtype == np.float32):
        numbers = [*map(float, array.ravel().tolist())]
        if math.isfinite(sum(numbers)):
            return _of_few(numbers)
    if _is_tallied(array):
        return _of_tally(*_tally(array, control))
    return Statistics.merged(map(_of_block, _blocks(array, BLOCK, control)))


def tensor_statistics(tensor: Tensor, control: Control | None = None) -> Statistics:
    """Piece by piece where a piece can be read alone. Any other tensor is decoded once."""
    if not is_number(tensor.dtype):
        return Statistics(tensor.size)
    control = control or Control()
    if tensor.size <= LARGEST_READ:
        return statistics(tensor.read(), control)
    tensor, boxes, parts = tensor.sliceable(), pieces(whole(tensor.shape), LARGEST_READ), []
    with tensor.held_open():
        for done, box in enumerate(boxes):
            with control.part(done, len(boxes)):
                parts.append(statistics(tensor.read(slices(box)), control))
    return Statistics.merged(parts)


def histogram(array: Array, low: float, high: float, bins: int = 96) -> tuple[Array, Array]:
    """The counts of the values from `low` to `high`, and the edges of their bins."""
    if high - low <= (room := max(abs(low), abs(high)) * 1e-12):
        margin = max(0.5, room * 1e9)
        low, high = max(low - margin, -sys.float_info.max), min(high + margin, sys.float_info.max)
    scale = 2 if math.isinf(high - low) else 1
    with np.errstate(over="ignore"):
        edges = (scale * np.linspace(low / scale, high / scale, bins + 1)).clip(low, high)
    if _is_tallied(array):
        values, counts = _tally(array, None)
        return np.histogram(values, edges, weights=counts)[0], edges
    # NumPy sorts with vector instructions, which is quicker than working out each value's bin.
    bounds, below = np.append(edges[:-1], math.nextafter(high, math.inf)), np.zeros(bins + 1, np.int64)
    with np.errstate(invalid="ignore"):
        for block in _blocks(array, BLOCK, None):
            below += np.sort(_native(block)).searchsorted(bounds)
    return np.diff(below), edges


def _blocks(array: Array, length: int, control: Control | None) -> Iterator[Array]:
    flat = array.transpose(memory_order(array)).reshape(-1)
    for start in range(0, flat.size, length):
        if control:
            control.report(start, flat.size, control.activity)
        yield flat[start : start + length]


def _native(block: Array) -> Array:
    """In a type that the processor computes with."""
    return block if block.itemsize >= 4 else block.astype(np.float32)


def _is_tallied(array: Array) -> bool:
    return array.itemsize <= 2 and array.size >= SMALLEST_TALLIED


def _tally(array: Array, control: Control | None) -> tuple[Array, Array]:
    """The values of a narrow type that occur, and how often. Counting bit patterns spares converting each element."""
    if array.dtype == np.bool_:
        true = sum(map(np.count_nonzero, _blocks(array, LARGEST_READ, control)))
        counts = np.array([array.size - true, true])
        return np.flatnonzero(counts).astype(np.float64), counts[counts > 0]
    patterns, counts = np.dtype(f"u{array.itemsize}"), np.zeros(256**array.itemsize, np.int64)
    for block in _blocks(array, TALLIED_BLOCK, control):
        counts += np.bincount(block.view(patterns), minlength=counts.size)
    present = np.flatnonzero(counts)
    with np.errstate(invalid="ignore"):
        return present.astype(patterns).view(array.dtype).astype(np.float64), counts[present]


def _of_tally(values: Array, counts: Array) -> Statistics:
    kinds = slice(None), np.isnan(values), np.isinf(values), values == 0
    count, nans, infinities, zeros = (int(counts[kind].sum()) for kind in kinds)
    if not (finite := np.isfinite(values)).any():
        return Statistics(count, nans, infinities, zeros)
    values, counts = values[finite], counts[finite]
    mean = float(np.average(values, weights=counts))
    std = math.sqrt(np.average((values - mean) ** 2, weights=counts))
    return Statistics(count, nans, infinities, zeros, float(values.min()), float(values.max()), mean, std)


def _of_few(numbers: list[float]) -> Statistics:
    count, low, high = len(numbers), min(numbers), max(numbers)
    mean = min(max(math.fsum(numbers) / count, low), high)
    return Statistics(count, 0, 0, numbers.count(0), low, high, mean, math.dist(numbers, [mean] * count) / count**0.5)


def _of_block(block: Array) -> Statistics:
    with np.errstate(invalid="ignore"):
        finite = block = _native(block)
        nans, low, high = 0, float(block.min()), float(block.max())
        # Any NaN or Inf shows in the extremes, so that a sound block needs no search for them.
        if not (math.isfinite(low) and math.isfinite(high)):
            finite, nans = block[np.isfinite(block)], int(np.count_nonzero(np.isnan(block)))
            if not finite.size:
                return Statistics(block.size, nans, block.size - nans)
            low, high = float(finite.min()), float(finite.max())
    zeros = int(np.count_nonzero(finite == 0)) if low <= 0 <= high else 0
    moments = (low, 0.0) if low == high else _moments(finite, max(-low, high))
    return Statistics(block.size, nans, block.size - finite.size - nans, zeros, low, high, *moments)


def _moments(finite: Array, magnitude: float) -> tuple[float, float]:
    """The mean and the deviation. `einsum` sums without waking BLAS's threads."""
    wide, exponent = finite.astype(np.float64, copy=False), math.frexp(magnitude)[1]
    if abs(exponent) > SAFE_EXPONENT:
        mean, std = _moments(np.ldexp(wide, -exponent), 1)
        most = math.ldexp(magnitude, -exponent)  # Rounding must not carry them past the largest float.
        return math.ldexp(max(-most, min(mean, most)), exponent), math.ldexp(min(std, most), exponent)
    mean = float(np.einsum("i->", wide)) / wide.size
    variance = float(np.einsum("i,i->", wide, wide)) / wide.size - mean * mean
    if variance < mean * mean:  # That difference has lost digits.
        wide = wide - mean
        error = float(np.einsum("i->", wide)) / wide.size
        mean, variance = mean + error, float(np.einsum("i,i->", wide, wide)) / wide.size - error * error
    return mean, math.sqrt(max(variance, 0))
