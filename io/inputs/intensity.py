"""Clipping and normalising the values of a sample."""

import warnings

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.io.inputs.preparation import Preparation

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def adjusted(array: Array, spatial: range, channel: int | None, steps: Preparation, white: float) -> Array:
    """`white` is the value of a picture's brightest pixel. Raises a ValueError if a step does not suit the array."""
    channels = 1 if channel is None else array.shape[channel]

    def by_channel(step: str, values: tuple[float, ...]) -> Array:
        if len(values) not in (1, channels):
            raise ValueError(f"'{step}' is for {len(values)} channels, but it has {channels}")
        return np.array(values, array.dtype).reshape([-1 if axis == channel else 1 for axis in range(array.ndim)])

    if steps.sets_values:
        array = array.astype(np.result_type(array.dtype, np.float32))
    if steps.clip:
        array = array.clip(steps.clip[0], steps.clip[1])
    if steps.normalise == "zscore":
        array = _zscore(array, tuple(spatial))
    elif steps.normalise in ("range", "signed"):
        array = _unit(array, steps.clip, (*spatial, *(() if channel is None else (channel,))))
        array = array * 2 - 1 if steps.normalise == "signed" else array
    elif steps.normalise:
        array = _unit(array, steps.clip or (0, white), ())
        if (array < -1e-4).any() or (array > 1 + 1e-4).any():
            raise ValueError(f"'{steps.normalise}' needs values from 0 to {white:g}. Give their range as 'clip'")
        if steps.normalise == "bytes":
            array = array * 255
        else:
            array = (array - by_channel("imagenet", IMAGENET_MEAN)) / by_channel("imagenet", IMAGENET_STD)
    if steps.mean:
        array = array - by_channel("mean", steps.mean)
    if steps.std:
        array = array / by_channel("std", steps.std)
    if steps.channels == "bgr":
        if channel is None or channels not in (3, 4):
            raise ValueError(f"'bgr' is for 3 or 4 channels, but it has {channels}")
        array = array.take([2, 1, 0, 3][:channels], channel)
    return array


def _zscore(array: Array, axes: tuple[int, ...]) -> Array:
    finite = np.isfinite(array)
    with warnings.catch_warnings(action="ignore"):  # A channel may have no finite value.
        mean = array.mean(axes, np.float64, keepdims=True, where=finite)
        std = array.std(axes, np.float64, keepdims=True, where=finite)
    return np.asarray((array - mean.astype(array.dtype)) / np.where(std > 0, std, 1).astype(array.dtype))


def _unit(array: Array, window: tuple[float, ...], axes: tuple[int, ...]) -> Array:
    """The window, or else the finite range over `axes`, as 0 to 1."""
    if window:
        return (array - window[0]) / (window[1] - window[0])
    finite = np.isfinite(array)
    low = array.min(axes, keepdims=True, where=finite, initial=np.inf)
    high = array.max(axes, keepdims=True, where=finite, initial=-np.inf)
    with np.errstate(invalid="ignore"):
        return np.asarray((array - low) / np.where(high > low, high - low, 1))
