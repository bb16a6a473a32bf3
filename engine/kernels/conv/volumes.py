"""How convolution kernels see their operands, and how they write their results."""

from functools import lru_cache
from typing import NamedTuple

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import layout
from netloupe.engine.kernels.epilogue import Activation, Epilogue, Rows, bend_rows, write_rows
from netloupe.engine.kernels.simd import Pointer, Vec, inlined

Triple = tuple[int, int, int]


class Volume(NamedTuple):
    """An N×C×D×H×W array whose channels are adjacent in memory. Its other strides are free, and in elements."""

    data: Pointer
    channels: int
    size: Triple
    sample_step: int
    step: Triple

    @classmethod
    def of(cls, array: Array) -> "Volume":
        return cls(array, *_described(array.shape, array.strides))


@lru_cache(maxsize=4096)
def _described(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, Triple, int, Triple]:
    _, c, d, h, w = shape
    sample, _, sd, sh, sw = (stride // 4 if size > 1 else 0 for stride, size in zip(strides, shape, strict=True))
    return c, (d, h, w), sample, (sd, sh, sw)


def with_adjacent_channels(x: Array) -> Array:
    """`x` itself if a `Volume` can describe it, as it can a slice of a channels-last array; otherwise a copy."""
    usable = (x.shape[1] == 1 or x.strides[1] == 4) and min(x.strides) >= 0 and x.flags.aligned
    return x if usable else layout.channels_last(x)


_NO_ADDEND = Volume(None, 0, (0, 0, 0), 0, (0, 0, 0))


class Result(NamedTuple):
    """Where a convolution's sums go, and what is done to them on the way."""

    y: Volume
    scale: Pointer
    shift: Pointer
    addend: Volume
    activation: Activation

    @classmethod
    def of(cls, y: Array, bias: Array | None, epilogue: Epilogue) -> "Result":
        addend = _NO_ADDEND if epilogue.addend is None else Volume.of(epilogue.addend)
        return cls(Volume.of(y), *epilogue.factors(bias, y.shape[1]), addend, epilogue.activation)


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
    y = Rows(result.y.data + (offset(result.y, n, d, h, w) + channel), stride * result.y.step[2])
    addend = Rows(result.addend.data + (offset(result.addend, n, d, h, w) + channel), stride * result.addend.step[2])
    scale, shift = result.scale + channel, result.shift + channel
    poison = write_rows(Rows(sums, sums_step), y, addend, scale, shift, result.activation, count, channels)
    bend_rows(result.activation, y.start, y.pitch, count, channels, addend.start, addend.pitch)
    return poison
