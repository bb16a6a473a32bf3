"""Quantising and back. Gradients go straight through the rounding, and stop where the range saturates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, DType, is_float, limits
from netloupe.engine.kernels.frozen import Quantised
from netloupe.engine.operators.elementwise import blockwise
from netloupe.engine.operators.registry import Unsupported, operator
from netloupe.engine.quantization import dequantized, spread

CODE_TYPES = ("int8", "uint8", "int4", "uint4")


def saturated(levels: Array, dtype: DType) -> Array:
    """A NaN becomes the lowest level, as in ONNX Runtime. Its quantiser gives a mask of -inf a scale of inf."""
    low, high = limits(dtype)
    return np.asarray(np.minimum(np.fmax(levels, low), high).astype(dtype))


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
    if is_float(dtype):
        raise Unsupported
    # As in ONNX Runtime, the quotient is a float32 whatever the `precision`: in float16 it could overflow.
    x = x.astype(np.float32, copy=False)
    factors = (spread(each, x.shape, axis, block_size) for each in (scale, zero_point))
    return blockwise(lambda x, scale, zero: saturated(np.rint(x / scale) + zero, dtype), x, *factors)


@quantize.gradient("x")
def _(
    upstream: Array, x: Array, scale: Array, zero_point: Array | None, axis: int, block_size: int, output_dtype: int
) -> Array:
    low, high = limits(_stored_type(zero_point, output_dtype))

    def through(upstream: Array, x: Array, scale: Array, zero: Array) -> Any:
        level = np.rint(x / scale) + zero
        return np.where((level < low) | (level > high), 0, upstream / scale)

    return blockwise(through, upstream, x, *(spread(each, x.shape, axis, block_size) for each in (scale, zero_point)))


@operator("DequantizeLinear", computes=False, dequantises=True)
def dequantize(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    if not (x.dtype.kind in "iu" or x.dtype.name in CODE_TYPES) or scale.dtype != np.float32 or output_dtype:
        raise Unsupported
    factors = (spread(each, x.shape, axis, block_size) for each in (scale, zero_point))
    return blockwise(dequantized, x, *factors)


dequantize.gradient("x")(
    lambda upstream, scale, axis, block_size: upstream * spread(scale, upstream.shape, axis, block_size)
)


def is_plainly_quantised(codes: DType | None, scale: DType | None) -> bool:
    return codes is not None and codes.name in CODE_TYPES and scale == np.float32


def codes_of(x: Array, scale: Array, zero_point: Array | None = None, *, axis: int, block_size: int) -> Quantised:
    """The operands of a DequantizeLinear."""
    shape = (*x.shape[:axis], -(-x.shape[axis] // block_size), *x.shape[axis:][1:]) if block_size else None
    factors = [
        each.astype(np.float32).reshape(shape)
        if shape and each is not None and each.size > 1
        else spread(each, x.shape, axis, 0)
        for each in (scale, zero_point)
    ]
    scale, zero = (np.array(each, ndmin=x.ndim, copy=None) for each in np.broadcast_arrays(*factors))
    return Quantised(x, scale, zero, block_size)


def _range_of(x: Array) -> tuple[Array, Array]:
    """The scale and zero point that spread `x`, and zero, over a byte."""
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray(1 if low == high else (high - low) / 255, np.float32)
    return scale, np.asarray(np.rint(np.clip(-low / scale, 0, 255)), np.uint8)


def rounded_to_bytes(x: Array) -> Array:
    """What is left of it after a DynamicQuantizeLinear and its undoing."""
    scale, zero = _range_of(x)
    return np.asarray((np.clip(np.rint(x / scale) + zero, 0, 255) - zero) * scale)


@operator("DynamicQuantizeLinear", computes=False, quantises=True)
def quantize_dynamically(x: Array) -> tuple[Array, Array, Array]:
    scale, zero_point = _range_of(x := x.astype(np.float32, copy=False))
    return quantize(x, scale, zero_point), scale, zero_point


@quantize_dynamically.gradient("x")
def _(upstreams: Sequence[Array | None], x: Array) -> Array:
    """The range counts as a constant, so that quantising and scaling back has a slope of one."""
    if upstreams[0] is None:
        return np.zeros_like(x)
    return blockwise(lambda upstream, scale: upstream / scale, upstreams[0], _range_of(x)[0])
