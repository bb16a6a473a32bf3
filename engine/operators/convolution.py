"""Conv and ConvTranspose. Each is the other's input gradient, and they share the weight gradient."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.kernels.channels import channel_sums
from netloupe.engine.kernels.conv import choice
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.volumes import Triple
from netloupe.engine.kernels.epilogue import NOTHING, Epilogue
from netloupe.engine.operators import flops
from netloupe.engine.operators.attributes import Sizes
from netloupe.engine.operators.registry import Unsupported, operator
from netloupe.engine.operators.windows import per_axis, split_padding, stated_pads, windows


@operator(
    "Conv", replayable=True, filters=1, flops=flops.convolution, contracts=True, channels_first=True, windows="sliding"
)
def conv(
    x: Array,
    w: Array,
    b: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes | None = None,
    group: int = 1,
    kernel_shape: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
    epilogue: Epilogue = NOTHING,
) -> Array:
    g = _geometry(x.shape, w.shape, auto_pad, dilations, group, kernel_shape, pads, strides)
    return _convolve(g, x, w, b, epilogue, transposed=False)


@conv.gradient("x", replayable=True)
def conv_input_gradient(upstream: Array, operand_shape: Sizes, w: Array, **attributes: Any) -> Array:
    return _convolve(_geometry(operand_shape, w.shape, **attributes), upstream, w, transposed=True)


@conv.gradient("w")
def conv_filter_gradient(upstream: Array, x: Array, w: Array, **attributes: Any) -> Array:
    g = _geometry(x.shape, w.shape, **attributes)
    return choice.weight_gradient(g, _as_volume(x), _as_volume(upstream)).reshape(w.shape)


@operator(
    "ConvTranspose",
    replayable=True,
    filters=1,
    flops=flops.transposed_convolution,
    contracts=True,
    channels_first=True,
    windows="transposed",
    same_size=((0, 1), (1, 0)),
)
def conv_transpose(
    x: Array,
    w: Array,
    b: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes | None = None,
    group: int = 1,
    kernel_shape: Sizes | None = None,
    pads: Sizes | None = None,
    strides: Sizes | None = None,
    output_padding: Sizes | None = None,
    output_shape: Sizes | None = None,
    epilogue: Epilogue = NOTHING,
) -> Array:
    attributes = auto_pad, dilations, group, kernel_shape, pads, strides, output_padding, output_shape
    return _convolve(_transposed_geometry(x.shape, w.shape, *attributes), x, w, b, epilogue, transposed=True)


@conv_transpose.gradient("x", replayable=True)
def _(upstream: Array, operand_shape: Sizes, w: Array, **attributes: Any) -> Array:
    return _convolve(_transposed_geometry(operand_shape, w.shape, **attributes), upstream, w, transposed=False)


@conv_transpose.gradient("w")
def _(upstream: Array, x: Array, w: Array, **attributes: Any) -> Array:
    g = _transposed_geometry(x.shape, w.shape, **attributes)
    return choice.weight_gradient(g, _as_volume(upstream), _as_volume(x)).reshape(w.shape)


@conv.gradient("b")
@conv_transpose.gradient("b")
def _(upstream: Array) -> Array:
    return np.asarray(channel_sums(upstream).sum(0))


def _convolve(
    g: ConvGeometry, x: Array, w: Array, b: Array | None = None, epilogue: Epilogue = NOTHING, *, transposed: bool
) -> Array:
    channels = g.inputs if transposed else g.outputs
    if w.dtype != x.dtype or (b is not None and b.dtype != x.dtype) or x.dtype.kind != "f":
        raise ValueError(f"its input and weights must be floats of one type, but are {x.dtype} and {w.dtype}")
    if b is not None and b.shape != (channels,):
        raise ValueError(f"the bias is {shape_text(b.shape)}, but there are {channels} output channels")
    if (addend := epilogue.addend) is not None:
        epilogue = epilogue._replace(addend=_as_volume(addend[(None,) * (x.ndim - addend.ndim)]))
    if x.ndim == 5:
        return choice.convolve(g, x, w, b, epilogue, transposed=transposed)
    if epilogue.into is not None:
        epilogue = epilogue._replace(into=_as_volume(epilogue.into))
    y = choice.convolve(g, _as_volume(x), w, b, epilogue, transposed=transposed)
    return y.squeeze(tuple(range(2, 7 - x.ndim)))


def _as_volume(array: Array) -> Array:
    return array[:, :, *[None] * (5 - array.ndim)]


def _triple(values: Sequence[int], filler: int = 1) -> Triple:
    d, h, w = (*[filler] * (3 - len(values)), *values)
    return d, h, w


def _check(x: Sizes, w: Sizes, channels: int, group: int, kernel_shape: Sizes | None) -> None:
    if len(x) != len(w) or len(x) < 3:
        raise ValueError("the input and the weights must have the same number of axes, three or more")
    if len(x) > 5:
        raise Unsupported("in more than three dimensions")
    if group < 1 or w[0] % group:
        raise ValueError(f"{w[0]} filters cannot be split into {group} groups")
    if x[1] != channels:
        raise ValueError(f"the input has {x[1]} channels, but the weights take {channels}")
    if kernel_shape and tuple(kernel_shape) != w[2:]:
        raise ValueError(f"kernel_shape is {shape_text(kernel_shape)}, but the filters are {shape_text(w[2:])}")


@lru_cache(maxsize=4096)
def _geometry(
    x: Sizes,
    w: Sizes,
    auto_pad: str,
    dilations: Sizes | None,
    group: int,
    kernel_shape: Sizes | None,
    pads: Sizes | None,
    strides: Sizes | None,
) -> ConvGeometry:
    _check(x, w, w[1] * group if len(w) > 1 else 0, group, kernel_shape)
    size, kernel, stride, dilation, before, _, out = zip(
        *windows(x[2:], w[2:], strides, dilations, pads, auto_pad), strict=True
    )
    return ConvGeometry(
        x[0], x[1], w[0], group, *map(_triple, (size, out, kernel, stride, dilation)), _triple(before, 0)
    )  # type: ignore[call-arg]


@lru_cache(maxsize=4096)
def _transposed_geometry(
    x: Sizes,
    w: Sizes,
    auto_pad: str,
    dilations: Sizes | None,
    group: int,
    kernel_shape: Sizes | None,
    pads: Sizes | None,
    strides: Sizes | None,
    output_padding: Sizes | None,
    output_shape: Sizes | None,
) -> ConvGeometry:
    """That of the convolution whose transpose this is."""
    _check(x, w, w[0] if w else 0, group, kernel_shape)
    rank = len(x) - 2
    strides, dilations = per_axis("strides", strides, rank, 1), per_axis("dilations", dilations, rank, 1)
    pads = stated_pads(pads, auto_pad, rank)
    axes = zip(x[2:], w[2:], strides, dilations, per_axis("output_padding", output_padding, rank, 0, 0), strict=True)
    full = [(n - 1) * stride + (k - 1) * dilation + 1 + extra for n, k, stride, dilation, extra in axes]
    if output_shape or auto_pad.startswith("SAME"):
        size = list(output_shape[-rank:]) if output_shape else [n * s for n, s in zip(x[2:], strides, strict=True)]
        before = [split_padding(max(whole - n, 0), auto_pad)[0] for whole, n in zip(full, size, strict=True)]
    else:
        size, before = [whole - pads[axis] - pads[rank + axis] for axis, whole in enumerate(full)], list(pads[:rank])
    if min(size) < 1 <= min(x):
        raise ValueError("the padding leaves nothing of the output")
    grids = map(_triple, (size, x[2:], w[2:], strides, dilations))
    return ConvGeometry(x[0], w[1] * group, w[0], group, *grids, _triple(before, 0))  # type: ignore[call-arg]
