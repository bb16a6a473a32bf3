"""From a segmentation's channels to labels: by arg-max under a softmax, or by a threshold under a sigmoid."""

import math
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import Box, slices
from netloupe.engine.probabilities import sigmoid_threshold
from netloupe.engine.viewing import ranking
from netloupe.engine.viewing.axes import Axes
from netloupe.engine.viewing.planes import real

MOST_CLASSES, COARSEST = 256, 8
MOST_ASKED = 16
"""Of a region, so many cells along each axis are asked for their class."""


@dataclass(frozen=True)
class LabelDecoding:
    activation: str = "softmax"
    are_probabilities: bool = False
    regions: tuple[int, ...] = ()
    """A sigmoid's channels from the largest to the smallest, so that one which lies inside another is seen."""

    @classmethod
    def of(cls, array: Array, axis: int | None, activation: str, are_probabilities: bool) -> "LabelDecoding":
        if axis is None or array.shape[axis] == 1:
            return cls("sigmoid", are_probabilities)
        if (plain := cls(activation, are_probabilities)).activation == "softmax":
            return plain
        sizes = [np.count_nonzero(channel > plain.threshold) for channel in np.moveaxis(array, axis, 0)]
        return cls(activation, are_probabilities, tuple(sorted(range(len(sizes)), key=lambda each: -sizes[each])))

    @property
    def threshold(self) -> float:
        return sigmoid_threshold(self.are_probabilities)

    def probabilities(self, scores: Array) -> Array:
        """Of one cell's channels."""
        return ranking.probabilities(scores, None if self.are_probabilities else self.activation)

    def predicted(self, array: Array, axis: int, box: Box) -> int:
        """The channel whose label shows most in a box. The background only counts where there is nothing else."""
        sparse = [span[:: -(-len(span) // MOST_ASKED)] for span in box]
        sparse[axis] = range(array.shape[axis])
        scores = np.moveaxis(real(array[slices(tuple(sparse))]), axis, 0).reshape(array.shape[axis], -1)
        labels = np.full(scores.shape[1], -1) if self.regions else scores.argmax(0)
        for region in self.regions:
            labels[scores[region] > self.threshold] = region
        shown = labels[labels >= (0 if self.regions else 1)]
        return int(np.bincount(shown).argmax() if shown.size else scores.max(1).argmax() if self.regions else 0)


def looks_like_classes(output: Axes, source: Axes) -> bool:
    """With nothing else to go by: not a picture like its input, nor a backbone's many coarse features."""
    channels, fed = (1 if each.channel is None else each.shape[each.channel] for each in (output, source))
    cells, fed_cells = (math.prod(each.shape[axis] for axis in each.spatial) for each in (output, source))
    return 1 < channels <= MOST_CLASSES and channels != fed and cells * COARSEST ** len(output.shown) >= fed_cells
