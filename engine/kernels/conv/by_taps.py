"""Convolution in NumPy, one matrix product for each tap: for float64, and where only the definition will do."""

from collections.abc import Iterator

import numpy as np

from netloupe.engine.arrays import Array, Index
from netloupe.engine.cancellation import current_control
from netloupe.engine.kernels.conv.geometry import ConvGeometry


def _margins(g: ConvGeometry) -> list[tuple[int, int]]:
    axes = zip(g.size, g.out_size, g.kernel, g.stride, g.dilation, g.pad, strict=True)
    return [(max(p, 0), max((o - 1) * s + (k - 1) * d + 1 - p - n, 0)) for n, o, k, s, d, p in axes]


def _windows(g: ConvGeometry, padded: Array) -> Iterator[tuple[Index, Array]]:
    """Each tap as an index into the filters, and the view [N, group, channel, D, H, W] of what it meets."""
    grouped = padded.reshape(g.batch, g.groups, g.group_inputs, *padded.shape[2:])
    for tap in np.ndindex(g.kernel):
        current_control().check()
        starts = [k * d + max(-p, 0) for k, d, p in zip(tap, g.dilation, g.pad, strict=True)]
        window = [slice(at, at + (o - 1) * s + 1, s) for at, o, s in zip(starts, g.out_size, g.stride, strict=True)]
        yield (..., *tap), grouped[:, :, :, window[0], window[1], window[2]]


def _columns(g: ConvGeometry, array: Array) -> Array:
    return array.reshape(g.batch, g.groups, -1, int(np.prod(g.out_size)))


def _matrices(g: ConvGeometry, w: Array, tap: Index) -> Array:
    return np.ascontiguousarray(w.reshape(g.groups, g.group_outputs, g.group_inputs, *g.kernel)[tap])


def convolve(g: ConvGeometry, x: Array, w: Array) -> Array:
    y = np.zeros((g.batch, g.outputs, *g.out_size), x.dtype)
    for tap, window in _windows(g, np.pad(x, [(0, 0), (0, 0), *_margins(g)])):
        y += (_matrices(g, w, tap) @ _columns(g, window)).reshape(y.shape)
    return y


def transpose(g: ConvGeometry, y: Array, w: Array) -> Array:
    margins, columns = _margins(g), _columns(g, y)
    padded = np.zeros((g.batch, g.inputs, *(n + a + b for n, (a, b) in zip(g.size, margins, strict=True))), y.dtype)
    for tap, window in _windows(g, padded):
        window += (_matrices(g, w, tap).mT @ columns).reshape(window.shape)
    depth, height, width = (slice(a, a + n) for n, (a, _) in zip(g.size, margins, strict=True))
    return padded[:, :, depth, height, width]


def weight_gradient(g: ConvGeometry, x: Array, upstream: Array) -> Array:
    gradient, columns = np.zeros((g.outputs, g.group_inputs, *g.kernel), x.dtype), _columns(g, upstream)
    for tap, window in _windows(g, np.pad(x, [(0, 0), (0, 0), *_margins(g)])):
        gradient[tap] = (columns @ _columns(g, window).mT).sum(0).reshape(g.outputs, -1)
    return gradient
