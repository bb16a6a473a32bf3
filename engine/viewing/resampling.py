"""Resampling one axis between cell centres, for samples and pictures. It is plain NumPy, so it needs no compiling."""

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.taps import LINEAR, centres, taps


def nearest(array: Array, axis: int, size: int) -> Array:
    return np.asarray(array.take((2 * np.arange(size) + 1) * array.shape[axis] // (2 * size), axis))


def linear(array: Array, axis: int, size: int) -> Array:
    """A triangle filter between pixel centres. It widens when shrinking, so that fine detail does not alias."""
    length = array.shape[axis]
    sources, weights = taps(centres(length, size), length, LINEAR, squeeze=min(1, size / length), inside=True)
    weights = weights.astype(np.result_type(array.dtype, np.float32))
    cells = np.moveaxis(array, axis, 0)[sources]
    cells[weights == 0] = 0  # A tap without weight must not bring in a NaN, or make one of an infinity.
    blended: Array = np.einsum("ot,ot...->o...", weights, cells)
    return np.moveaxis(blended, 0, axis)
