"""How convolution kernels see their operands, and how they write their results."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from netloupe.engine.arrays import Array, read_only
from netloupe.engine.kernels import layout
from netloupe.engine.kernels.epilogue import Epilogue, rectified
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    Vec,
    fma,
    inlined,
    load_part,
    pointer,
    prefetch,
    splat,
    store_part,
)

Triple = tuple[int, int, int]


class Volume(NamedTuple):
    """An N×C×D×H×W array whose channels are adjacent in memory. Its other strides are free, and in elements."""

    data: Array
    channels: int
    size: Triple
    sample_step: int
    step: Triple

    @classmethod
    def of(cls, array: Array, *, written: bool = False) -> "Volume":
        span, is_dense, description = _described(array.shape, array.strides)
        data = array.transpose(0, 2, 3, 4, 1).reshape(-1) if is_dense else as_strided(array, (span,), (4,))
        if not written:
            data.setflags(write=False)
        return cls(data, *description)


@lru_cache(maxsize=4096)
def _described(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, bool, tuple[int, Triple, int, Triple]]:
    """How many elements lie from the first to the last, whether they are all its own, and a volume's fields."""
    n, c, d, h, w = shape
    sample, _, sd, sh, sw = (stride // 4 if size > 1 else 0 for stride, size in zip(strides, shape, strict=True))
    span = (n - 1) * sample + (d - 1) * sd + (h - 1) * sh + (w - 1) * sw + c
    dense = zip((n, d, h, w), (sample, sd, sh, sw), (d * h * w * c, h * w * c, w * c, c), strict=True)
    return span, all(size == 1 or step == want for size, step, want in dense), (c, (d, h, w), sample, (sd, sh, sw))


def with_adjacent_channels(x: Array) -> Array:
    """`x` itself if a `Volume` can describe it, as it can a slice of a channels-last array; otherwise a copy."""
    usable = (x.shape[1] == 1 or x.strides[1] == 4) and min(x.strides) >= 0 and x.flags.aligned
    return x if usable else layout.channels_last(x)


_NO_ADDEND = Volume(read_only(np.empty(0, np.float32)), 0, (0, 0, 0), 0, (0, 0, 0))


class Result(NamedTuple):
    """Where a convolution's sums go, and what is done to them on the way."""

    y: Volume
    bias: Array
    addend: Volume
    has_addend: bool
    rectifier: tuple[float, float, float]

    @classmethod
    def of(cls, y: Array, bias: Array, epilogue: Epilogue) -> "Result":
        target = Volume.of(y, written=True)
        addend = _NO_ADDEND if epilogue.addend is None else Volume.of(epilogue.addend)
        return cls(
            target, read_only(np.ascontiguousarray(bias)), addend, epilogue.addend is not None, epilogue.rectifier
        )


@inlined
def offset(volume: Volume, n: int, d: int, h: int, w: int) -> int:
    return n * volume.sample_step + d * volume.step[0] + h * volume.step[1] + w * volume.step[2]


@inlined
def write_line(
    result: Result,
    sums: Pointer,
    sums_step: int,
    place: tuple[int, int, int, int],
    stride: int,
    count: int,
    channel: int,
    channels: int,
) -> Vec:
    """Finish `count` voxels, `stride` apart along W from `place`. Returns zeros, or NaN where a sum was not finite."""
    n, d, h, w = place
    y = pointer(result.y.data) + (offset(result.y, n, d, h, w) + channel)
    addend = pointer(result.addend.data) + (offset(result.addend, n, d, h, w) + channel)
    bias = pointer(result.bias) + channel
    poison, ahead = splat(0), count * stride * result.y.step[2]
    for _ in range(count):
        found = splat(0)
        for c in range(0, channels, LANES):
            prefetch(y + (c + ahead))  # What continues this line is written soon.
            value = load_part(sums + c, channels - c)
            found = fma(value, splat(0), found)
            value += load_part(bias + c, channels - c)
            if result.has_addend:
                value += load_part(addend + c, channels - c)
            store_part(y + c, rectified(value, result.rectifier), channels - c)
        poison += found
        sums += sums_step
        y += stride * result.y.step[2]
        addend += stride * result.addend.step[2]
    return poison
