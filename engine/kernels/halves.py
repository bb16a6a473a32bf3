"""Float32, cast to float16 and back. NumPy takes a hundred times as long where values overflow or underflow."""

import numpy as np

from netloupe.engine.arrays import Array, memory_order
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.layout import JOB_ELEMENTS
from netloupe.engine.kernels.simd import Pointer, kernel, take_jobs
from netloupe.engine.kernels.workers import share

EXPONENT_BITS = 0x7F800000
SMALLEST_NORMAL_HALF, HALF_OVERFLOW, DROPPED_BY_HALF = np.float32(2**-14), np.float32(65520), np.float32(2**13)


def as_half(x: Array) -> Array:
    y = buffers.empty_like(x)
    share(_round, -(-x.size // JOB_ELEMENTS), layout.arranged(x, memory_order(x)), x.size, y)
    return y


@kernel
def _round(seat: int, xs: Pointer, count: int, ys: Pointer) -> None:
    for job in take_jobs(seat):
        x, y = xs + job * JOB_ELEMENTS, ys + job * JOB_ELEMENTS
        for at in range(min(JOB_ELEMENTS, count - job * JOB_ELEMENTS)):
            size = np.float32(abs(x[at]))
            power = np.uint32(size.view(np.uint32) & EXPONENT_BITS).view(np.float32)
            # Added to this, a number keeps only the bits that float16 has.
            large = max(power, SMALLEST_NORMAL_HALF) * DROPPED_BY_HALF
            y[at] = np.copysign(np.float32(np.inf) if size >= HALF_OVERFLOW else size + large - large, x[at])
