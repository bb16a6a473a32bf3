"""The summaries that need a pass over a whole tensor: statistics, a histogram, the channels, and the extremes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.model.boxes import Box, slices, whole
from netloupe.engine.model.statistics import SAFE_EXPONENT, Statistics, histogram, statistics
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.viewing.attention_masks import Mask
from netloupe.engine.viewing.axes import Position
from netloupe.engine.viewing.planes import blocks, is_drawable, real

BINS = 80
MOST_CHANNELS = 1 << 18
COLUMNS = ("min", "max", "mean", "std", "zeros", "NaN", "Inf")


class Channels:
    """Statistics for each index along one axis. Range, mean and deviation are those of the finite values."""

    def __init__(self, shape: tuple[int, ...], axis: int) -> None:
        self.axis, self.count, self._each = axis, shape[axis], math.prod(shape) // shape[axis]
        self._low, self._high = np.full((2, self.count), np.nan)
        self._finite, self._mean, self._squares, self._zeros, self._nans = np.zeros((5, self.count))
        self._exponent = np.zeros(self.count, np.intc)
        """Means and squares are of the values over two to this power, or those of extreme doubles would overflow."""

    def add(self, box: Box, values: Array, summary: Statistics) -> None:
        here, others = slices(box)[self.axis], tuple(axis for axis in range(len(box)) if axis != self.axis)
        values = values.astype(float)
        self._zeros[here] += np.count_nonzero(values == 0, others)
        count, wrong = np.full(len(box[self.axis]), values.size // len(box[self.axis])), None
        if summary.has_faults:
            self._nans[here] += np.isnan(values).sum(others)
            wrong = ~np.isfinite(values)
            count, values[wrong] = count - wrong.sum(others), np.nan
        self._low[here] = np.fmin(self._low[here], np.fmin.reduce(values, others))
        self._high[here] = np.fmax(self._high[here], np.fmax.reduce(values, others))
        counted = True if wrong is None else ~wrong
        with np.errstate(all="ignore"):
            if (exponent := self._rescale(here)).any():
                np.ldexp(values, -np.expand_dims(exponent, others), values)
            mean = values.sum(others, where=counted) / count.clip(1)
            values -= np.expand_dims(mean, others)
            shift, share = mean - self._mean[here], count / (self._finite[here] + count).clip(1)
            self._squares[here] += np.square(values, values).sum(others, where=counted)
            self._squares[here] += shift * (shift * self._finite[here] * share)
            self._mean[here] += shift * share
        self._finite[here] += count

    def _rescale(self, here: slice) -> Array:
        exponent: Array = np.frexp(np.nan_to_num(np.fmax(-self._low[here], self._high[here])))[1]
        exponent[abs(exponent) <= SAFE_EXPONENT] = 0
        change, self._exponent[here] = self._exponent[here] - exponent, exponent
        self._mean[here] = np.ldexp(self._mean[here], change)
        self._squares[here] = np.ldexp(self._squares[here], 2 * change)
        return exponent

    def table(self) -> Array:
        """A row for each channel, under `COLUMNS`. Zeros are a fraction."""
        finite = np.where(self._finite > 0, self._finite, np.nan)
        mean, std = np.where(self._finite > 0, self._mean, np.nan), np.sqrt(self._squares / finite)
        mean, std = np.ldexp([mean, std], self._exponent)
        infinities = self._each - self._finite - self._nans
        columns = [self._low, self._high, mean, std, self._zeros / self._each, self._nans, infinities]
        return np.stack(columns, 1).astype(float)

    def is_dead(self, channel: int) -> bool:
        return bool(self._zeros[channel] == self._each)

    @property
    def dead(self) -> list[int]:
        """The channels that hold nothing but zeros."""
        return list(np.flatnonzero(self._zeros == self._each).tolist())


def ranking(table: Array, column: int | None, descending: bool) -> Array:
    """The order of a table's rows by one column, or else by number. Rows without a figure come last."""
    keys = np.arange(len(table)) if column is None else table[:, column]
    return np.argsort(-keys if descending else keys, kind="stable")


@dataclass(frozen=True, eq=False)
class Survey:
    statistics: Statistics
    histogram: tuple[Array, Array] | None
    """The logarithms of the counts, in which one outlier shows, and the edges of the bins."""
    landmarks: Mapping[str, Position]
    """Where "min", "max" and the first "fault", a NaN or Inf, are."""
    channels: Channels | None
    integral: bool = False
    """Whether all values are whole numbers, as labels are."""
    mask: Mask | None = None
    """The histogram leaves its values out."""

    @classmethod
    def of(cls, tensor: Tensor, channel: int | None, control: Control, *, may_be_masked: bool = True) -> "Survey":
        if not (tensor.size and is_drawable(tensor.dtype)):
            return cls(Statistics(tensor.size), None, {}, None)
        fits = channel is not None and tensor.shape[channel] <= MOST_CHANNELS
        channels = Channels(tensor.shape, channel) if fits and channel is not None else None
        parts: dict[Box, Statistics] = {}
        faults, marks, bars, integral, mask = [], {}, None, True, None
        with tensor.held_open():
            with control.part(0, 2):
                for box, values in blocks(tensor, whole(tensor.shape), control):
                    parts[box] = part = statistics(values)
                    if part.has_faults:
                        faults.append(_first(box, ~np.isfinite(values)))
                    integral = integral and bool((values == values.round()).all())
                    if channels:
                        channels.add(box, values, part)
            summary = Statistics.merged(parts.values())
            if faults:
                marks["fault"] = min(faults)
            if summary.finite:
                lowest = next(box for box, part in parts.items() if part.minimum == summary.minimum)
                highest = next(box for box, part in parts.items() if part.maximum == summary.maximum)
                for name, box, value in (("min", lowest, summary.minimum), ("max", highest, summary.maximum)):
                    marks[name] = _first(box, real(tensor.read(slices(box))).astype(float) == value)
                with control.part(1, 2):
                    mask = Mask.of(tensor, summary, control) if may_be_masked else None
                    spanned = mask.rest if mask else summary
                    counts = [
                        histogram(values, spanned.minimum, spanned.maximum, BINS)
                        for _, values in blocks(tensor, whole(tensor.shape), control)
                    ]
                bars = np.log1p(np.sum([each for each, _ in counts], 0)), counts[0][1]
        return cls(summary, bars, marks, channels, integral, mask)


def _first(box: Box, found: Array) -> Position:
    return tuple(span[index] for span, index in zip(box, np.unravel_index(found.argmax(), found.shape), strict=True))
