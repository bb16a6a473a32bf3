"""Convolutions and products of quantised bytes. The sums are exact, and gradients take the integers for reals."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array, limits, shape_text
from netloupe.engine.kernels.frozen import Quantised, Unread, derived, is_frozen
from netloupe.engine.kernels.settings import settings
from netloupe.engine.operators import flops
from netloupe.engine.operators.attributes import Sizes
from netloupe.engine.operators.convolution import conv, conv_filter_gradient, conv_input_gradient
from netloupe.engine.operators.elementwise import blockwise
from netloupe.engine.operators.linear import left_gradient, product, right_gradient
from netloupe.engine.operators.quantization import saturated
from netloupe.engine.operators.registry import Unsupported, operator
from netloupe.engine.quantization import spread

WHOLE = 1 << 24
"""float32 holds every integer up to this."""
FLOAT = np.dtype(np.float32)


class _Weights(NamedTuple):
    centred: Any
    """Less their zero point, as float32. Constant ones are `Unread`, and so are only held packed."""
    reach: int
    """The largest sum of their magnitudes that goes into one result."""


def _spread(parameter: Array | None, x: Array, axis: int) -> Array:
    """A vector lies along `axis`. Here a scale or zero point may also have the axes of `x` already."""
    if parameter is not None and parameter.size > 1 and parameter.ndim > 1:
        return parameter.astype(FLOAT)
    return spread(parameter, x.shape, axis)


def _single(parameter: Array | None) -> Array:
    if parameter is not None and parameter.size != 1:
        raise ValueError(f"only its weights can have {parameter.size} scales or zero points")
    return np.array(0 if parameter is None else parameter.item(), FLOAT)


def _centred(x: Array, zero: Array) -> Array:
    if x.dtype not in (np.int8, np.uint8):
        raise Unsupported(f"for {x.dtype}")
    return blockwise(lambda x, zero: x.astype(FLOAT) - zero, x, zero)


def _weights(w: Array, zero: Array, summed: Sizes) -> _Weights:
    def make() -> _Weights:
        # A view, since what is derived from an array must not keep it alive.
        centred = _centred(codes := w.view(), zero)
        reach = int(abs(centred).sum(summed, np.float64).max(initial=0))
        if not is_frozen(w) or zero.ndim > w.ndim:
            return _Weights(centred, reach)
        zeros = np.array(zero, ndmin=w.ndim)
        quantised = partial(Quantised, codes, np.ones_like(zeros), zeros, 0)
        return _Weights(Unread(w.shape, FLOAT, partial(_centred, codes, zero), quantised), reach)

    return derived(w, ("centred", zero.shape, zero.tobytes(), summed), make)


def _exactly(contract: Callable[[Array, Array], Array], x: Array, w: _Weights) -> Array:
    """As int32. The float32 kernels are exact in any order while no partial sum can pass `WHOLE`."""
    with replace(settings(), exact=True).applied():
        if 255 * w.reach <= WHOLE:
            return blockwise(lambda sums: sums.astype(np.int32), contract(x, w.centred))
        if 16 * w.reach <= WHOLE:
            high = blockwise(lambda x: np.floor(x / 16), x)
            digits = contract(high, w.centred), contract(blockwise(lambda x, high: x - 16 * high, x, high), w.centred)
            return blockwise(lambda high, low: 16 * high.astype(np.int32) + low.astype(np.int32), *digits)
        return contract(x.astype(np.float64), np.asarray(w.centred, np.float64)).astype(np.int64).astype(np.int32)


def _requantised(sums: Array, factor: Array, zero: Array) -> Array:
    if zero.dtype not in (np.int8, np.uint8):
        raise Unsupported(f"for {zero.dtype}")
    offset = _single(zero)
    return blockwise(
        lambda sums, factor: saturated(np.rint(sums.astype(FLOAT) * factor) + offset, zero.dtype),
        sums,
        factor,
    )


def _before_requantising(upstream: Array, sums: Array, factor: Array, zero: Array) -> Array:
    """Quantisers fold a ReLU into the range, so the gradient must stop where that saturates."""
    (low, high), offset = limits(zero.dtype), _single(zero)

    def through(upstream: Array, sums: Array, factor: Array) -> Array:
        level = np.rint(sums.astype(FLOAT) * factor) + offset
        return np.where((level < low) | (level > high), 0, upstream * factor)

    return blockwise(through, upstream, sums, factor)


def _factors(a: Array, b: Array, a_zero: Array | None, b_zero: Array | None) -> tuple[Array, _Weights]:
    return _centred(a, _spread(a_zero, a, -2)), _weights(b, _spread(b_zero, b, -1), (max(b.ndim - 2, 0),))


@operator("MatMulInteger", computes=False, flops=flops.product, contracts=True, levels=1)
def integer_matmul(a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    return _exactly(product, *_factors(a, b, a_zero, b_zero))


@integer_matmul.gradient("a", "b")
def _product_gradients(
    upstream: Array, a: Array, b: Array, a_zero: Array | None, b_zero: Array | None, wanted: Collection[str]
) -> list[Array | None]:
    (left, (right, _)), upstream = _factors(a, b, a_zero, b_zero), upstream.astype(FLOAT, copy=False)
    return [
        left_gradient(upstream, left, right if b.ndim > 1 else np.asarray(right)) if "a" in wanted else None,
        right_gradient(upstream, left, np.asarray(right)) if "b" in wanted else None,
    ]


@operator("QLinearMatMul", computes=False, flops=flops.product, contracts=True, quantises=True, levels=3)
def quantised_matmul(
    a: Array, a_scale: Array, a_zero: Array, b: Array, b_scale: Array, b_zero: Array, y_scale: Array, y_zero: Array
) -> Array:
    return _requantised(integer_matmul(a, b, a_zero, b_zero), _product_factor(a, a_scale, b, b_scale, y_scale), y_zero)


def _product_factor(a: Array, a_scale: Array, b: Array, b_scale: Array, y_scale: Array) -> Array:
    rows = _spread(a_scale, a, -2)
    return np.asarray((rows[..., 0] if b.ndim == 1 <= rows.ndim else rows) * _spread(b_scale, b, -1) / _single(y_scale))


@quantised_matmul.gradient("a", "b")
def _(
    upstream: Array,
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    y_scale: Array,
    y_zero: Array,
    wanted: Collection[str],
) -> list[Array | None]:
    sums, factor = integer_matmul(a, b, a_zero, b_zero), _product_factor(a, a_scale, b, b_scale, y_scale)
    return _product_gradients(_before_requantising(upstream, sums, factor, y_zero), a, b, a_zero, b_zero, wanted)


def _signal_and_filters(x: Array, w: Array, x_zero: Array | None, w_zero: Array | None) -> tuple[Array, _Weights]:
    return _centred(x, _single(x_zero)), _weights(w, _spread(w_zero, w, 0), tuple(range(1, w.ndim)))


@operator(
    "ConvInteger",
    computes=False,
    flops=flops.convolution,
    contracts=True,
    channels_first=True,
    windows="sliding",
    levels=1,
)
def integer_conv(
    x: Array,
    w: Array,
    x_zero: Array | None = None,
    w_zero: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes | None = None,
    group: int = 1,
    kernel_shape: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Array:
    convolve = partial(
        conv, auto_pad=auto_pad, dilations=dilations, group=group, kernel_shape=kernel_shape, pads=pads, strides=strides
    )
    return _exactly(convolve, *_signal_and_filters(x, w, x_zero, w_zero))


@integer_conv.gradient("x", "w")
def _conv_gradients(
    upstream: Array,
    x: Array,
    w: Array,
    x_zero: Array | None,
    w_zero: Array | None,
    wanted: Collection[str],
    **attributes: Any,
) -> list[Array | None]:
    signal, (filters, _) = _signal_and_filters(x, w, x_zero, w_zero)
    upstream = upstream.astype(FLOAT, copy=False)
    return [
        conv_input_gradient(upstream, signal.shape, filters, **attributes) if "x" in wanted else None,
        conv_filter_gradient(upstream, signal, filters, **attributes) if "w" in wanted else None,
    ]


@operator(
    "QLinearConv",
    computes=False,
    flops=partial(flops.convolution, filters=3),
    contracts=True,
    quantises=True,
    channels_first=True,
    windows="sliding",
    levels=3,
)
def quantised_conv(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    w: Array,
    w_scale: Array,
    w_zero: Array,
    y_scale: Array,
    y_zero: Array,
    b: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes | None = None,
    group: int = 1,
    kernel_shape: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
) -> Array:
    window = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    sums = _biased(integer_conv(x, w, x_zero, w_zero, auto_pad=auto_pad, group=group, **window), b)
    return _requantised(sums, _conv_factor(sums, x_scale, w_scale, y_scale), y_zero)


def _biased(sums: Array, b: Array | None) -> Array:
    if b is not None and b.shape != sums.shape[1:2]:
        raise ValueError(f"the bias is {shape_text(b.shape)}, but there are {sums.shape[1]} output channels")
    return sums if b is None else blockwise(np.add, sums, b.reshape(-1, *[1] * (sums.ndim - 2)))


def _conv_factor(sums: Array, x_scale: Array, w_scale: Array, y_scale: Array) -> Array:
    return np.asarray(_single(x_scale) * _spread(w_scale, sums, 1) / _single(y_scale))


@quantised_conv.gradient("x", "w", "b")
def _(
    upstream: Array,
    x: Array,
    x_scale: Array,
    x_zero: Array,
    w: Array,
    w_scale: Array,
    w_zero: Array,
    y_scale: Array,
    y_zero: Array,
    b: Array | None,
    wanted: Collection[str],
    **attributes: Any,
) -> list[Array | None]:
    sums = _biased(integer_conv(x, w, x_zero, w_zero, **attributes), b)
    slopes = _before_requantising(upstream, sums, _conv_factor(sums, x_scale, w_scale, y_scale), y_zero)
    for_bias = slopes.sum((0, *range(2, slopes.ndim))) if "b" in wanted else None
    return [*_conv_gradients(slopes, x, w, x_zero, w_zero, wanted, **attributes), for_bias]
