"""Giving a sample the batch and channel axes that a model expects. Spatial axes are never reordered or resized."""

from collections.abc import Iterator

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array


def arranged(array: Array, wanted: ValueType, has_channels: bool) -> Array | None:
    """`array` in a shape that `wanted` admits, if there is one. With `has_channels`, its last axis holds them."""
    if wanted.shape is None:
        return np.moveaxis(array, -1, 0)[None] if has_channels else array
    for candidate in _arrangements(array, wanted.shape, has_channels):
        if (missing := len(wanted.shape) - candidate.ndim) >= 0:
            batched = candidate.reshape((1,) * missing + candidate.shape)
            if wanted.admits(batched.shape):
                return batched
    return None


def _arrangements(array: Array, shape: tuple[int | str | None, ...], has_channels: bool) -> Iterator[Array]:
    """The likeliest first."""
    if not has_channels:
        yield array
        yield array[..., None]
        return
    if array.ndim == 4 and array.shape[2] == 1 and len(shape) == 4:  # A volume of one slice, for a 2D model.
        yield from _arrangements(array[:, :, 0], shape, has_channels)
    first = np.moveaxis(array, -1, 0)
    leading = shape[-array.ndim] if len(shape) >= array.ndim else None
    channels_last = len(shape) > 0 and isinstance(shape[-1], int) and not isinstance(leading, int)
    yield from (array, first) if channels_last else (first, array)
    if array.shape[-1] == 1:
        yield array[..., 0]
