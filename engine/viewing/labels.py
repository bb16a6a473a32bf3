"""A tensor of scores as the map of the classes that win."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.model.boxes import Box, part_of, pieces, sides, slices, whole
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.probabilities import sigmoid_threshold
from netloupe.engine.viewing.axes import Axes
from netloupe.engine.viewing.label_decoding import LabelDecoding
from netloupe.engine.viewing.legends import Legend, LegendEntry
from netloupe.engine.viewing.planes import BLOCK, real
from netloupe.engine.viewing.survey import Survey

MOST_NAMED = 256
CHANGED = (LegendEntry(1, "changed", 0xF03E3E),)


class Derived(Tensor):
    """Computed part by part, as it is read."""

    reads_parts = True

    def _decode(self) -> Array:
        return self._part(whole(self.shape))


@dataclass(frozen=True, eq=False)
class Winners(Derived):
    """The arg-max along an axis, or else whether each score passes a threshold. A NaN stays one."""

    scores: Tensor
    axis: int | None
    threshold: float
    regions: Sequence[int] = ()
    """If the channels overlap: the order in which they are painted. Each has its number plus one, and the rest 0."""

    def held_open(self) -> AbstractContextManager[object]:
        return self.scores.held_open()

    def _part(self, box: Box) -> Array:
        labels = np.empty(sides(box), self.dtype)
        for piece in pieces(whole(labels.shape), max(1, BLOCK * self.size // self.scores.size)):
            index = list(slices(part_of(box, piece)))
            if self.axis is None:
                scores = real(self.scores.read(tuple(index)))
                winners, lost = scores > self.threshold, np.isnan(scores)
            else:
                index[self.axis] = slice(None)
                scores = real(self.scores.read(tuple(index)))
                winners, lost = scores.argmax(self.axis, keepdims=True), np.isnan(scores.max(self.axis, keepdims=True))
                if self.regions:
                    winners[...] = 0
                for region in self.regions:
                    winners[scores.take([region], self.axis) > self.threshold] = region + 1
            labels[slices(piece)] = np.where(lost, np.nan, winners)
        return labels


@dataclass(frozen=True, eq=False)
class ChangedLabels(Derived):
    """1 where two label maps differ."""

    first: Tensor
    second: Tensor

    def _part(self, box: Box) -> Array:
        first, second = (_memberships(each, box) for each in (self.first, self.second))
        differs = (first != second) & ~(np.isnan(first) & np.isnan(second))
        if isinstance(self.first, Winners) and self.first.regions:
            differs = differs.any(self.first.axis, keepdims=True)
        return np.asarray(differs, self.dtype)


def _memberships(labels: Tensor, box: Box) -> Array:
    """Regions are compared one by one, since a change in one may lie hidden under another."""
    if not (isinstance(labels, Winners) and labels.regions):
        return real(labels.read(slices(box)))
    index = tuple(slice(None) if axis == labels.axis else part for axis, part in enumerate(slices(box)))
    scores = real(labels.scores.read(index))
    return np.where(np.isnan(scores), np.nan, scores > labels.threshold)


def legend_of(labels: Tensor, survey: Survey | None) -> Legend:
    """For classes that have no names. A region is called by its channel."""
    if isinstance(labels, ChangedLabels):
        return CHANGED
    if isinstance(labels, Winners):
        count = 2 if labels.axis is None else labels.scores.shape[labels.axis]
        first = 0 if labels.regions else 1
        return [LegendEntry.of_class(each - first + 1, str(each)) for each in range(first, min(count, MOST_NAMED))]
    highest = survey.statistics.maximum if survey and survey.statistics.finite else 0
    return list(map(LegendEntry.of_class, range(1, min(math.floor(highest) + 1, MOST_NAMED))))


def label_map(
    tensor: Tensor, axes: Axes, survey: Survey | None, decoding: LabelDecoding | None = None
) -> tuple[Tensor, Axes]:
    """Several channels compete, unless they are a sigmoid's.

    Without a `decoding`, a single one holds labels if its values are whole, else probabilities or logits.
    """
    dtype, channel = np.dtype(np.float32), axes.channel
    if channel is not None and axes.shape[channel] > 1 and channel not in axes.shown:
        axes, regions = axes.resized(channel, 1), decoding.regions if decoding else ()
        return Winners(axes.shape, dtype, tensor, channel, decoding.threshold if decoding else 0, regions), axes
    if decoding:
        return Winners(axes.shape, dtype, tensor, None, decoding.threshold), axes
    if not is_float(tensor.dtype) or (survey and survey.integral):
        return tensor, axes
    probabilities = survey and survey.statistics.minimum >= 0 and survey.statistics.maximum <= 1
    return Winners(axes.shape, dtype, tensor, None, sigmoid_threshold(bool(probabilities))), axes
