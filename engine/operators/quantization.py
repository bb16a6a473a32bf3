"""Quantising and back. Gradients go straight through the rounding, and stop where the range saturates."""

from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, DType, limits
from netloupe.engine.operators.elementwise import blockwise
from netloupe.engine.operators.registry import Unsupported, operator


def _spread(parameter: Array | None, x: Array, axis: int, block_size: int) -> Array:
    """A scale or zero point that is per tensor, per axis or per block, as floats that broadcast against `x`."""
    if parameter is None or parameter.size == 1:
        return np.array(0 if parameter is None else parameter.item(), np.float32)
    if block_size:
        return np.repeat(parameter, block_size, axis).take(np.arange(x.shape[axis]), axis).astype(np.float32)
    axis %= x.ndim
    if parameter.size != x.shape[axis]:
        raise ValueError(f"it has {parameter.size} scales or zero points for an axis of {x.shape[axis]}")
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis)).astype(np.float32)


def _stored_type(zero_point: Array | None, output_dtype: int) -> DType:
    from onnx.helper import tensor_dtype_to_np_dtype

    if output_dtype:
        return tensor_dtype_to_np_dtype(output_dtype)
    return np.dtype(np.uint8) if zero_point is None else zero_point.dtype


@operator("QuantizeLinear", computes=False, quantises=True)
def quantize(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Array:
    dtype = _stored_type(zero_point, output_dtype)
    if dtype.kind not in "iu" or precision or not x.dtype == scale.dtype == np.float32:
        raise Unsupported
    factors = (_spread(each, x, axis, block_size) for each in (scale, zero_point))
    return blockwise(
        lambda x, scale, zero: np.clip(np.rint(x / scale) + zero, *limits(dtype)).astype(dtype), x, *factors
    )


@quantize.gradient("x")
def _(
    upstream: Array, x: Array, scale: Array, zero_point: Array | None, axis: int, block_size: int, output_dtype: int
) -> Array:
    low, high = limits(_stored_type(zero_point, output_dtype))

    def through(upstream: Array, x: Array, scale: Array, zero: Array) -> Any:
        level = np.rint(x / scale) + zero
        return np.where((level < low) | (level > high), 0, upstream / scale)

    return blockwise(through, upstream, x, *(_spread(each, x, axis, block_size) for each in (scale, zero_point)))


@operator("DequantizeLinear", computes=False)
def dequantize(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    if x.dtype.kind not in "iu" or scale.dtype != np.float32 or output_dtype:
        raise Unsupported
    factors = (_spread(each, x, axis, block_size) for each in (scale, zero_point))
    return blockwise(lambda x, scale, zero: (x.astype(np.float32) - zero) * scale, x, *factors)


dequantize.gradient("x")(
    lambda upstream, scale, axis, block_size: upstream * _spread(scale, upstream, axis, block_size)
)
