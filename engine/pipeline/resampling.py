"""Resampling a scan's channels, and its labels, on the pool."""

from collections.abc import Sequence

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import label_maps, layout
from netloupe.engine.kernels.blending import Pairs
from netloupe.engine.kernels.resampling import Taps, resample
from netloupe.engine.pipeline.geometry import Zoom


def resampled(array: Array, zooms: Sequence[Zoom], thick: int | None) -> Array:
    """A spline overshoots, so each channel is clipped to its range: slice by slice across a `thick` axis."""
    if all(zoom.is_identity for zoom in zooms):
        return array
    result = np.empty((len(array), *(zoom.size for zoom in zooms)), np.float32)
    for channel, room in zip(array, result, strict=True):
        channel = _zoomed(channel, zooms, [axis for axis in range(3) if axis != thick], clips=True)
        layout.copy(room, _zoomed(channel, zooms, [] if thick is None else [thick], clips=False))
    return result


def _zoomed(channel: Array, zooms: Sequence[Zoom], axes: list[int], *, clips: bool) -> Array:
    result, moving = channel, [axis for axis in axes if not zooms[axis].is_identity]
    # Shrinking comes first, so that no array on the way is larger than both ends.
    for axis in sorted(moving, key=lambda axis: -zooms[axis].scale):
        result = resample(result[None], axis + 1, Taps.of(*zooms[axis].taps(), zooms[axis].length))[0]
    if clips and any(zooms[axis].order > 1 for axis in moving):
        np.clip(result, channel.min(tuple(axes), keepdims=True), channel.max(tuple(axes), keepdims=True), out=result)
    return result


def resampled_labels(labels: Array, zooms: Sequence[Zoom]) -> Array:
    """As if each label's mask were resampled linearly, and the greatest taken."""
    if all(zoom.is_identity for zoom in zooms):
        return labels
    return label_maps.resampled(labels, [Pairs(*zoom._replace(order=min(zoom.order, 1)).taps()) for zoom in zooms])
