"""Resampling one axis between cell centres, for samples and pictures. It is plain NumPy, so it needs no compiling."""

import math

import numpy as np

from netloupe.engine.arrays import Array


def nearest(array: Array, axis: int, size: int) -> Array:
    return np.asarray(array.take((2 * np.arange(size) + 1) * array.shape[axis] // (2 * size), axis))


def linear(array: Array, axis: int, size: int) -> Array:
    """A triangle filter between pixel centres. It widens when shrinking, so that fine detail does not alias."""
    length = array.shape[axis]
    reach, centres = max(1, length / size), (np.arange(size)[:, None] + 0.5) * length / size - 0.5
    taps = np.floor(centres - reach).astype(np.intp) + 1 + np.arange(math.ceil(2 * reach))
    weights = np.maximum(0, 1 - np.abs(taps - centres) / reach) * ((taps >= 0) & (taps < length))
    weights = (weights / weights.sum(1, keepdims=True)).astype(np.result_type(array.dtype, np.float32))
    cells = np.moveaxis(array, axis, 0)[taps.clip(0, length - 1)]
    cells[weights == 0] = 0  # A tap without weight must not bring in a NaN, or make one of an infinity.
    blended: Array = np.einsum("ot,ot...->o...", weights, cells)
    return np.moveaxis(blended, 0, axis)
