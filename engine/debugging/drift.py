"""How far the values that reach a batch norm lie from the statistics that it stored in training."""

import math

import numpy as np

from netloupe.engine.cancellation import Control
from netloupe.engine.model.graph import Primitive
from netloupe.engine.model.keys import Key
from netloupe.engine.running.run import Run

FAR = 8
"""In a pretrained ResNet-50, normalised photographs stay within about 2, and raw bytes reach 60."""
CELLS = 2048


def drift(run: Run, norm: Primitive, control: Control) -> float:
    """The root mean square distance from the stored mean, in stored deviations, of the median channel.

    The median, since a healthy network has channels whose stored variance is next to nothing.
    """
    x, mean, variance = (run.read(Key(name), control) for name in (norm.inputs[0], *norm.inputs[3:5]))
    if x.ndim < 2 or not x.size or not mean.shape == variance.shape == x.shape[1:2]:
        return 0.0
    cells = np.moveaxis(x, 1, -1)
    if (count := math.prod(cells.shape[:-1])) > CELLS:
        cells = cells[np.unravel_index(np.random.default_rng(0).integers(0, count, CELLS), cells.shape[:-1])]
    with np.errstate(all="ignore"):
        squares = np.square(cells.reshape(-1, mean.size).astype(np.float64) - mean.astype(np.float64)).mean(0)
        return float(np.median(np.sqrt(squares / (variance.astype(np.float64) + norm.attributes.get("epsilon", 1e-5)))))
