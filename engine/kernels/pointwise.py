"""The elementwise operators that every convolutional network is full of, in one pass that keeps the layout."""

import math

import numpy as np

from netloupe.engine.arrays import Array, memory_order, read_only
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.epilogue import Epilogue, rectified
from netloupe.engine.kernels.layout import JOB_ELEMENTS
from netloupe.engine.kernels.simd import LANES, kernel, load_part, pointer, splat, store_part, take_jobs, where
from netloupe.engine.kernels.workers import share

EXPONENT_BITS = 0x7F800000
SMALLEST_NORMAL_HALF, HALF_OVERFLOW, DROPPED_BY_HALF = np.float32(2**-14), np.float32(65520), np.float32(2**13)


def finished(x: Array, epilogue: Epilogue) -> Array:
    """The epilogue of `x`. An addend has its shape."""
    if x.dtype != np.float32:
        return epilogue.apply(x).astype(x.dtype, copy=False)
    order, y = memory_order(x), buffers.empty_like(x)
    flat, target = layout.flat(x, order), y.transpose(order).reshape(-1)
    addend = flat[:0] if epilogue.addend is None else layout.flat(epilogue.addend, order)
    share(lambda counter: _finish(counter, flat, addend, epilogue.rectifier, target), -(-x.size // JOB_ELEMENTS))
    return y


def leaked(upstream: Array, sign: Array, slope: float) -> Array:
    """`upstream`, times `slope` where `sign` is not positive. A slope of 0 stops NaN too, as PyTorch's ReLU does."""
    if not upstream.dtype == sign.dtype == np.float32:
        return np.where(sign <= 0, upstream * slope if slope else 0, upstream)
    order, y = memory_order(sign), buffers.empty_like(sign)
    arriving, signs, target = layout.flat(upstream, order), layout.flat(sign, order), y.transpose(order).reshape(-1)
    share(lambda counter: _leak(counter, arriving, signs, float(slope), target), -(-sign.size // JOB_ELEMENTS))
    return y


def as_half(x: Array) -> Array:
    """Float32, cast to float16 and back. NumPy takes a hundred times as long where values overflow or underflow."""
    order, y = memory_order(x), buffers.empty_like(x)
    flat, target = layout.flat(x, order), y.transpose(order).reshape(-1)
    share(lambda counter: _round_to_half(counter, flat, target), -(-x.size // JOB_ELEMENTS))
    return y


def erf(x: Array) -> Array:
    """NumPy has none."""
    y = np.empty(np.shape(x))
    _erf(read_only(np.ravel(x).astype(np.float64)), y.reshape(-1))
    return y.astype(x.dtype)


@kernel
def _finish(counter: Array, xs: Array, addends: Array, rectifier: tuple[float, float, float], ys: Array) -> None:
    for job in take_jobs(counter):
        end = min((job + 1) * JOB_ELEMENTS, len(xs))
        for at in range(job * JOB_ELEMENTS, end, LANES):
            x = load_part(pointer(xs) + at, end - at)
            if len(addends):
                x += load_part(pointer(addends) + at, end - at)
            store_part(pointer(ys) + at, rectified(x, rectifier), end - at)


@kernel
def _leak(counter: Array, upstreams: Array, signs: Array, slope: float, ys: Array) -> None:
    zero = splat(0)
    for job in take_jobs(counter):
        end = min((job + 1) * JOB_ELEMENTS, len(signs))
        for at in range(job * JOB_ELEMENTS, end, LANES):
            upstream, sign = load_part(pointer(upstreams) + at, end - at), load_part(pointer(signs) + at, end - at)
            below = upstream * splat(slope) if slope else zero
            store_part(pointer(ys) + at, where((sign < zero) | (sign == zero), below, upstream), end - at)


@kernel
def _round_to_half(counter: Array, xs: Array, ys: Array) -> None:
    for job in take_jobs(counter):
        x, y = pointer(xs) + job * JOB_ELEMENTS, pointer(ys) + job * JOB_ELEMENTS
        for at in range(min(JOB_ELEMENTS, len(xs) - job * JOB_ELEMENTS)):
            size = np.float32(abs(x[at]))
            power = np.uint32(size.view(np.uint32) & EXPONENT_BITS).view(np.float32)
            # Added to this, a number keeps only the bits that float16 has.
            large = max(power, SMALLEST_NORMAL_HALF) * DROPPED_BY_HALF
            y[at] = np.copysign(np.float32(np.inf) if size >= HALF_OVERFLOW else size + large - large, x[at])


@kernel
def _erf(xs: Array, ys: Array) -> None:
    for at in range(len(xs)):
        ys[at] = math.erf(xs[at])
