"""Pools, one axis at a time."""

import itertools
from functools import lru_cache
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.channels import channel_sums
from netloupe.engine.kernels.resampling import Taps, resample, resample_axes, route_to_maxima
from netloupe.engine.operators import flops
from netloupe.engine.operators.attributes import Sizes
from netloupe.engine.operators.registry import operator
from netloupe.engine.operators.windows import AxisWindow, windows


def _cells(window: AxisWindow) -> Array:
    """Outputs × taps: the cell that each reads, which may lie outside the axis."""
    return (
        np.add.outer(np.arange(window.outputs) * window.stride, np.arange(window.kernel) * window.dilation)
        - window.before
    )


@lru_cache(maxsize=256)
def _taps(
    shape: Sizes, kernel_shape: Sizes, count_include_pad: int | None = None, **placing: Any
) -> list[tuple[int, Taps]]:
    """For the axes that the pool changes. With `count_include_pad` the weights are an average's; without, ones."""
    found = []
    for axis, window in enumerate(windows(shape[2:], kernel_shape, **placing), 2):
        cells = _cells(window)
        real = (cells >= 0) & (cells < window.size)
        counted = cells < window.size + window.after if count_include_pad else real
        if window.dilation > 1 and count_include_pad and not counted.all():
            raise ValueError(
                "ONNX's own tests and ONNX Runtime disagree on a dilated average that overhangs the padding"
            )
        divisor = 1 if count_include_pad is None else np.maximum(counted.sum(1, keepdims=True), 1)
        if window.kernel > 1 or window.outputs != window.size or window.before:
            found.append((axis, Taps.of(cells, real / divisor, window.size)))
    return found


def _unpooled(upstream: Array, taps: list[tuple[int, Taps]]) -> Array:
    return resample_axes(upstream, [(axis, along.transposed()) for axis, along in reversed(taps)])


@operator("MaxPool", replayable=True, flops=flops.pooling, channels_first=True, windows="sliding")
def max_pool(x: Array, *, storage_order: int = 0, outputs: int, **attributes: Any) -> tuple[Array, ...]:
    y = resample_axes(x, _taps(x.shape, **attributes), maximum=True)
    return (y, _winners(x, y, storage_order, **attributes)) if outputs > 1 else (y,)


def _winners(x: Array, y: Array, storage_order: int, kernel_shape: Sizes, **placing: Any) -> Array:
    """Each maximum's place in the flattened input. A padding cell is stood in for by a real one of its window."""
    places = np.arange(x.size).reshape(*x.shape[:2], *x.shape[2:][:: -1 if storage_order else 1])
    places = places.transpose(0, 1, *range(x.ndim - 1, 1, -1)) if storage_order else places
    tables = []
    for window in windows(x.shape[2:], kernel_shape, **placing):
        real = ((cells := _cells(window)) >= 0) & (cells < window.size)
        tables.append(np.where(real, cells, np.take_along_axis(cells, real.argmax(1)[:, None], 1)).T)
    winners = np.zeros(y.shape, np.int64)
    for tap in reversed(list(itertools.product(*tables))):
        read = x[..., *np.ix_(*tap)]
        winners = np.where((read == y) | (read != read), places[..., *np.ix_(*tap)], winners)
    return winners


@max_pool.gradient("x")
def _(upstream: Array, x: Array, storage_order: int, **attributes: Any) -> Array:
    # Pooling the last axis first makes the winner of a tie the first in row-major order.
    stages, x = [], x.astype(upstream.dtype, copy=False)
    for axis, taps in reversed(_taps(x.shape, **attributes)):
        stages.append((x, x := resample(x, axis, taps, maximum=True), axis, taps))
    for stage in reversed(stages):
        upstream = route_to_maxima(upstream, *stage)
    return upstream


@operator("AveragePool", replayable=True, flops=flops.pooling, channels_first=True, windows="sliding")
def average_pool(x: Array, *, count_include_pad: int = 0, **attributes: Any) -> Array:
    return resample_axes(x, _taps(x.shape, count_include_pad=count_include_pad, **attributes))


average_pool.gradient("x")(lambda upstream, x, **attributes: _unpooled(upstream, _taps(x.shape, **attributes)))


@operator("LpPool", since=2, channels_first=True, windows="sliding")
def lp_pool(x: Array, *, p: int = 2, **attributes: Any) -> Array:
    return np.asarray(resample_axes(np.abs(x) ** p, _taps(x.shape, **attributes)) ** (1 / p))


@lp_pool.gradient("x")
def _(upstream: Array, x: Array, output: Array, p: int, **attributes: Any) -> Array:
    shared = _unpooled(np.where(output == 0, 0, upstream * output ** (1 - p)), _taps(x.shape, **attributes))
    return np.asarray(shared * np.sign(x) * np.abs(x) ** (p - 1))


@operator("GlobalAveragePool", cancels=True)
def global_average_pool(x: Array) -> Array:
    means = channel_sums(x) / np.prod(x.shape[2:])
    return np.asarray(means, x.dtype).reshape(*x.shape[:2], *[1] * (x.ndim - 2))


@global_average_pool.gradient("x")
def _(upstream: Array, x: Array) -> Array:
    return np.broadcast_to(upstream / int(np.prod(x.shape[2:])), x.shape)


@operator("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return np.asarray(x.max(tuple(range(2, x.ndim)), keepdims=True))


@global_max_pool.gradient("x")
def _(upstream: Array, x: Array) -> Array:
    rows = x.reshape(*x.shape[:2], -1)
    gradient = np.zeros_like(rows, upstream.dtype)
    np.put_along_axis(gradient, rows.argmax(2, keepdims=True), upstream.reshape(*x.shape[:2], 1), 2)
    return gradient.reshape(x.shape)
