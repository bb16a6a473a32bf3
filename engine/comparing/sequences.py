"""A sequence of tensors is compared as one vector of all their elements."""

from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.model.sequences import TensorSequence


def flattened(value: Any) -> Array:
    """Any other value stays as it is."""
    if isinstance(value, list) and all(isinstance(each, np.ndarray) for each in value):
        value = np.concatenate([each.ravel() for each in value] or [np.empty(0)])
    found: Array = value
    return found


def unflattened(array: Array, like: Any) -> Any:
    """As a sequence with the shapes of that one, if it is one."""
    if not isinstance(like, list):
        return array
    parts = np.split(array, np.cumsum([each.size for each in like]))
    return TensorSequence(part.reshape(each.shape) for part, each in zip(parts, like, strict=False))
