"""A tensor of scores as the map of the classes that win."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.model.boxes import Box, part_of, pieces, sides, slices, whole
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.viewing.axes import Axes
from netloupe.engine.viewing.planes import BLOCK, real
from netloupe.engine.viewing.survey import Survey


@dataclass(frozen=True, eq=False)
class Winners(Tensor):
    """The arg-max along an axis, or else whether each score passes a threshold. A NaN stays one."""

    scores: Tensor
    axis: int | None
    threshold: float

    @property
    def reads_parts(self) -> bool:
        return True

    def held_open(self) -> AbstractContextManager[object]:
        return self.scores.held_open()

    def _decode(self) -> Array:
        return self._part(whole(self.shape))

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
            labels[slices(piece)] = np.where(lost, np.nan, winners)
        return labels


def highest_label(labels: Tensor, survey: Survey | None) -> int:
    """Of what `label_map` gave."""
    if isinstance(labels, Winners):
        return 1 if labels.axis is None else labels.scores.shape[labels.axis] - 1
    return int(survey.statistics.maximum) if survey and survey.statistics.finite else 0


def label_map(tensor: Tensor, axes: Axes, survey: Survey | None) -> tuple[Tensor, Axes]:
    """Several channels compete. A single one holds labels if its values are whole, else probabilities or logits."""
    dtype, channel = np.dtype(np.float32), axes.channel
    if channel is not None and axes.shape[channel] > 1 and channel not in axes.shown:
        axes = axes.resized(channel, 1)
        return Winners(axes.shape, dtype, tensor, channel, 0), axes
    if not is_float(tensor.dtype) or (survey and survey.integral):
        return tensor, axes
    probabilities = survey and survey.statistics.minimum >= 0 and survey.statistics.maximum <= 1
    return Winners(axes.shape, dtype, tensor, None, 0.5 if probabilities else 0), axes
