"""Which axes of a sample are spatial, and giving it the batch and channel axes that a model expects."""

from collections.abc import Iterator

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array

Shape = tuple[int | str | None, ...]
MOST_COLOURS = 4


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


def _arrangements(array: Array, shape: Shape, has_channels: bool) -> Iterator[Array]:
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


def spatial_axes(shape: Shape) -> range:
    """Those of a model's input that are neither its batch nor its channels, as far as the sizes tell."""
    rank = len(shape)
    few = [isinstance(size, int) and size <= MOST_COLOURS for size in shape]
    if rank < 3:
        return range(max(0, rank - 1), rank)
    if rank == 3:
        return range(2, 3) if few[1] else range(2) if few[2] and shape[0] != 1 else range(1, 3)
    last = isinstance(shape[-1], int) and (not isinstance(shape[1], int) or (few[-1] and not few[1]))
    return range(1, rank - 1) if last else range(2, rank)


def located(found: tuple[int, ...], shape: Shape | None) -> tuple[range, int | None]:
    """The spatial axes and the channel axis of an array that is laid out as the model's input, less leading axes."""
    rank = len(found)
    spatial = spatial_axes(shape or found)
    count = min(rank, len(spatial))
    if spatial.stop < len(shape or found) and rank > count:
        return range(rank - 1 - count, rank - 1), rank - 1
    return range(rank - count, rank), rank - count - 1 if rank > count else None


def spatial_sizes(shape: Shape | None, count: int, channels: int | None) -> list[int | None]:
    """What the model wants of `count` spatial axes; None where it does not mind. A file may know its `channels`."""
    if not shape or len(shape) < count:
        return [None] * count
    last = len(shape) > count and spatial_axes(shape).stop < len(shape)
    if channels and len(shape) > count and channels in (shape[-1], shape[-count - 1]):
        last = shape[-count - 1] != channels
    return [size if isinstance(size, int) else None for size in (shape[-count - 1 : -1] if last else shape[-count:])]
