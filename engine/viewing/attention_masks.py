"""The huge negative numbers that models add to scores in order to hide them from a softmax."""

from dataclasses import dataclass

from netloupe.engine.arrays import is_float
from netloupe.engine.cancellation import Control
from netloupe.engine.model.boxes import whole
from netloupe.engine.model.statistics import Statistics, statistics
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.viewing.planes import blocks

USUAL = (-1e4, -65504.0, -1e9, -1e30)
"""The last stands for anything lower too, such as the lowest float32. Any other outlier is no mask, but a finding."""
NEAR, GAP = 0.1, 4
"""A masked score lies within a tenth of its mask, and all others are at least four times as small."""


@dataclass(frozen=True)
class Mask:
    ceiling: float
    """The highest value that is masked."""
    rest: Statistics

    @classmethod
    def of(cls, tensor: Tensor, summary: Statistics, control: Control) -> "Mask | None":
        for usual in USUAL if is_float(tensor.dtype) else ():
            if summary.minimum > usual * (1 - NEAR) or abs(summary.maximum) > -usual / GAP:
                continue
            mask = cls._below(usual, tensor, control)
            if mask and (usual == USUAL[-1] or mask.ceiling > usual * (1 + NEAR)):
                return mask
        return None

    @classmethod
    def _below(cls, usual: float, tensor: Tensor, control: Control) -> "Mask | None":
        masked, rest = [], []
        for _, values in blocks(tensor, whole(tensor.shape), control):
            is_masked = (values <= usual * (1 - NEAR)) & (values > float("-inf"))
            masked.append(statistics(values[is_masked]))
            rest.append(statistics(values[~is_masked]))
            if rest[-1].minimum < usual / GAP:
                return None
        return cls(Statistics.merged(masked).maximum, Statistics.merged(rest))
