"""Any convolution as one with a stride of 1, whose channels are the phases: the places within blocks of voxels.

That lets Winograd take a strided or transposed convolution, and fills the vectors of one with few channels. The filters
get taps of zero, so the result is right only where the input is finite.
"""

import math
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.volumes import Triple

ONES = (1, 1, 1)


class Phases(NamedTuple):
    whole: ConvGeometry
    geometry: ConvGeometry
    """Of the convolution of blocks."""
    blocks: tuple[Triple, Triple]
    """On the input's grid and on the output's."""

    @classmethod
    def of(cls, g: ConvGeometry, width: int) -> "Phases | None":
        """With blocks of so many outputs along W."""
        inner, outer = (g.stride[0], g.stride[1], g.stride[2] * width), (1, 1, width)
        is_even = not any(np.remainder((*g.size, *g.out_size), (*inner, *outer)))
        if not is_even or inner == ONES or g.groups > 1 or g.dilation != ONES:
            return None
        pad = -(-np.array(g.pad) // inner)
        kernel = (np.subtract(inner, g.stride) + g.kernel - 1 - g.pad) // inner + pad + 1
        size, out_size = np.floor_divide(g.size, inner), np.floor_divide(g.out_size, outer)
        size, out_size, kernel, pad = (tuple(each.tolist()) for each in (size, out_size, kernel, pad))
        channels = g.inputs * math.prod(inner), g.outputs * width
        return cls(g, ConvGeometry(g.batch, *channels, 1, size, out_size, kernel, ONES, ONES, pad), (inner, outer))

    def filters(self, w: Array) -> Array:
        g, spread = self.whole, np.zeros(self._filter_shape, np.float32)
        for place in range(len(spread)):
            spread[self._taps(place)] = np.reshape(w, (g.outputs, g.inputs, *g.kernel))
        return np.moveaxis(_blocked(spread.reshape(-1, *spread.shape[2:]), self.blocks[0]), -1, 1)

    def filter_gradient(self, gradient: Array) -> Array:
        """From that of `filters`."""
        spread = np.empty(self._filter_shape, np.float32)
        split = _split(spread.reshape(-1, *spread.shape[2:]), self.blocks[0])
        split[...] = np.moveaxis(gradient, 1, -1).reshape(split.shape)
        return np.asarray(sum(spread[self._taps(place)] for place in range(len(spread))))

    @property
    def _filter_shape(self) -> tuple[int, ...]:
        """For each output of a block, the filters among zeros, over all the voxels that the block reads."""
        reach = np.multiply(self.geometry.kernel, self.blocks[0])
        return self.blocks[1][2], self.whole.outputs, self.whole.inputs, *reach

    def _taps(self, place: int) -> tuple[int | slice, ...]:
        g = self.whole
        starts = np.multiply(self.geometry.pad, self.blocks[0]) - g.pad + (0, 0, place * g.stride[2])
        return place, slice(None), slice(None), *map(slice, starts, starts + g.kernel)


def _split(x: Array, block: Triple) -> Array:
    """A view as [sample, the three axes of blocks, the three within a block, channel]."""
    (n, c, d, h, w), (deep, high, wide) = x.shape, block
    return x.reshape(n, c, d // deep, deep, h // high, high, w // wide, wide).transpose(0, 2, 4, 6, 3, 5, 7, 1)


def _blocked(x: Array, block: Triple) -> Array:
    split = layout.contiguous(_split(x, block))
    return split.reshape(*split.shape[:4], -1)


def to_blocks(x: Array, block: Triple) -> Array:
    """With a channel for each place in a block and channel of `x`."""
    return x if block == ONES else _blocked(x, block).transpose(0, 4, 1, 2, 3)


def room_for_blocks(y: Array, block: Triple) -> Array:
    """`y`'s own memory, if its blocks lie there in one piece."""
    if block == ONES or (split := _split(y, block)).flags.c_contiguous:
        return to_blocks(y, block)
    return buffers.empty((*split.shape[:4], math.prod(split.shape[4:]))).transpose(0, 4, 1, 2, 3)


def from_blocks(y: Array, room: Array, block: Triple) -> None:
    if not np.may_share_memory(y, room):
        layout.copy(split := _split(y, block), room.transpose(0, 2, 3, 4, 1).reshape(split.shape))
