"""Pools, one axis at a time."""

from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.channels import channel_sums
from netloupe.engine.kernels.resampling import Taps, resample, route_to_maxima
from netloupe.engine.operators.registry import Unsupported, operator
from netloupe.engine.operators.windows import windows

Sizes = tuple[int, ...]


def _taps(
    x: Array, kernel_shape: Sizes, *, count_include_pad: int = 0, storage_order: int = 0, **placing: Any
) -> list[tuple[int, Taps]]:
    """The axes that the pool changes. The weights are an average's."""
    found = []
    for axis, each in enumerate(windows(x.shape[2:], kernel_shape, **placing), 2):
        cells = (
            np.add.outer(np.arange(each.outputs) * each.stride, np.arange(each.kernel) * each.dilation) - each.before
        )
        real = (cells >= 0) & (cells < each.size)
        counted = cells < each.size + each.after if count_include_pad else real
        if each.kernel > 1 or each.outputs != each.size or each.before:
            found.append((axis, Taps.of(cells, real / np.maximum(counted.sum(1, keepdims=True), 1), each.size)))
    return found


@operator("MaxPool")
def max_pool(
    x: Array,
    *,
    kernel_shape: Sizes,
    strides: Sizes | None = None,
    dilations: Sizes | None = None,
    pads: Sizes | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
    outputs: int,
) -> Array:
    if outputs > 1:
        raise Unsupported
    placing = {"strides": strides, "dilations": dilations, "pads": pads, "auto_pad": auto_pad, "ceil_mode": ceil_mode}
    for axis, taps in _taps(x, kernel_shape, **placing):  # type: ignore[arg-type]
        x = resample(x, axis, taps, maximum=True)
    return x


@max_pool.gradient("x")
def _(upstream: Array, x: Array, **attributes: Any) -> Array:
    # Pooling the last axis first makes the winner of a tie the first in row-major order.
    stages = []
    for axis, taps in reversed(_taps(x, **attributes)):
        stages.append((x, x := resample(x, axis, taps, maximum=True), axis, taps))
    for stage in reversed(stages):
        upstream = route_to_maxima(upstream, *stage)
    return upstream


@operator("AveragePool")
def average_pool(
    x: Array,
    *,
    kernel_shape: Sizes,
    strides: Sizes | None = None,
    dilations: Sizes | None = None,
    pads: Sizes | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Array:
    placing = {"strides": strides, "dilations": dilations, "pads": pads, "auto_pad": auto_pad, "ceil_mode": ceil_mode}
    for axis, taps in _taps(x, kernel_shape, count_include_pad=count_include_pad, **placing):
        x = resample(x, axis, taps)
    return x


@average_pool.gradient("x")
def _(upstream: Array, x: Array, **attributes: Any) -> Array:
    for axis, taps in reversed(_taps(x, **attributes)):
        upstream = resample(upstream, axis, taps.transposed())
    return upstream


@operator("GlobalAveragePool")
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
    gradient = np.zeros_like(rows)
    np.put_along_axis(gradient, rows.argmax(2, keepdims=True), upstream.reshape(*x.shape[:2], 1), 2)
    return gradient.reshape(x.shape)
