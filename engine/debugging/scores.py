"""An output that is one row of scores, as a classifier's is."""

import numpy as np

from netloupe.engine.arrays import Array, is_float, widened
from netloupe.engine.debugging.breakpoints import Element

LEADERS, MOST_SCORES = 5, 1 << 20


def leaders(array: Array) -> dict[Element, float]:
    """Its highest scores, the best first. Nothing if it is no single row of finite floats."""
    if not (isinstance(array, np.ndarray) and is_float(array.dtype) and 1 < array.size <= MOST_SCORES):
        return {}
    if array.size not in array.shape or not np.isfinite(scores := widened(array).ravel()).all():
        return {}
    best = np.argsort(-scores, kind="stable")[:LEADERS]
    return {tuple(map(int, np.unravel_index(place, array.shape))): float(scores[place]) for place in best}


def class_of(element: Element) -> int:
    """All other axes of a single row have the index 0."""
    return max(element)
