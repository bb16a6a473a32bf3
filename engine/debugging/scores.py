"""An output that is one row of scores, as a classifier's is."""

import numpy as np

from netloupe.engine.arrays import Array, is_float, widened
from netloupe.engine.debugging.breakpoints import Element
from netloupe.engine.model.model import Model
from netloupe.engine.objectives.activations import final_activation
from netloupe.engine.viewing import ranking
from netloupe.engine.viewing.quantized import in_real_values

LEADERS, MOST_SCORES = 5, 1 << 20
SHORTEST_SIGNAL = 128
SMOOTH = 0.9
"""Neighbouring samples of a sound correlate better than this, and the scores of neighbouring classes worse."""


def ranked(model: Model, value: str, array: Array) -> dict[Element, float]:
    """The leaders of an output, unless it is a signal, such as a waveform."""
    best = leaders(array := in_real_values(model.graph, value, array))
    if not best or array.size < SHORTEST_SIGNAL or (model.graph and final_activation(model.graph, value) == "softmax"):
        return best
    # Each class has weights of its own, while a signal's length comes from the input.
    if not any(array.size in tensor.shape for tensor in model.tensors.values()):
        return {}
    with np.errstate(all="ignore"):
        row = array.astype(np.float64).ravel()
        return {} if np.corrcoef(row[1:], row[:-1])[0, 1] > SMOOTH else best


def leaders(array: Array) -> dict[Element, float]:
    """Its highest scores, the best first. Nothing if it is no single row of finite floats."""
    if not (isinstance(array, np.ndarray) and is_float(array.dtype) and 1 < array.size <= MOST_SCORES):
        return {}
    if array.size not in array.shape or not np.isfinite(scores := widened(array).ravel()).all():
        return {}
    return {
        tuple(map(int, np.unravel_index(place, array.shape))): float(scores[place])
        for place in ranking.best(scores, LEADERS)
    }


def class_of(element: Element) -> int:
    """All other axes of a single row have the index 0."""
    return max(element)
