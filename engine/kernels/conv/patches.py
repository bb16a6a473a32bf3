"""Cutting a volume into Winograd patches, and taking them to and from the transformed domain.

A patch is a tile's place in (sample, H, W). Its slices are the tiles along the depth. Where the depth is not
transformed, a slice is one plane, and neighbouring slices share their transforms between the depth's taps.
"""

import math
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.transforms import PLAIN, Scheme, transform
from netloupe.engine.kernels.conv.volumes import Triple, Volume, offset
from netloupe.engine.kernels.jobs import job_table, spans
from netloupe.engine.kernels.simd import LANES, Pointer, bulky, inlined

Schemes = tuple[Scheme, Scheme, Scheme]

STAGE_FLOATS = 4608
"""What one tile may hold between two passes, so that it stays in the L1 cache."""


class Tiling(NamedTuple):
    schemes: Schemes
    tiles: Triple
    pad: Triple
    points: int
    depth_taps: int
    """Those that are left to the register tile: 1 if the depth is transformed."""
    depth_stride: int

    @classmethod
    def of(cls, g: ConvGeometry, schemes: Schemes) -> "Tiling":
        d, h, w = (-(-size // scheme.outputs) for size, scheme in zip(g.out_size, schemes, strict=True))
        points = math.prod(scheme.points for scheme in schemes)
        return cls(schemes, (d, h, w), g.pad, points, g.kernel[0] if schemes[0] == PLAIN else 1, g.stride[0])

    def planes(self, slices: int) -> int:
        """How many are transformed for so many slices of outputs."""
        return (slices + (self.depth_taps - 1) // self.depth_stride) * self.depth_stride

    @property
    def stage_size(self) -> int:
        return max(STAGE_FLOATS, self.points * 3 * LANES)

    def blocks(self, batch: int, most_rows: int, tile_rows: int, threads: int = 1) -> Array:
        """Rows of (first slice, end slice, first patch, end patch): the cut into blocks that wastes least."""
        slices, patches = self.tiles[0], batch * self.tiles[1] * self.tiles[2]

        def waste(cuts: tuple[int, int]) -> float:
            deep, wide = -(-slices // cuts[0]), -(-patches // cuts[1])
            rows = -(-deep * wide // tile_rows) * tile_rows
            return -(-cuts[0] * cuts[1] // threads) * (rows + 0.25 * (self.depth_taps - 1) * wide + 0.15 * deep + 4)

        depths = range(1, min(slices, most_rows) + 1)
        widths = (
            (deep, wide) for deep in depths for wide in range(max(1, most_rows // deep - 24), most_rows // deep + 1)
        )
        best = min(sorted({(-(-slices // deep), -(-patches // wide)) for deep, wide in widths}), key=waste)
        return job_table(spans(slices, best[0]), spans(patches, best[1]))

    def filter_matrix(self) -> Array:
        """G for all the transformed axes at once."""
        d, h, w = (scheme.filter_matrix for scheme in self.schemes)
        return np.kron(d, np.kron(h, w)).astype(np.float32)

    def tap_order(self, g: ConvGeometry) -> list[int]:
        """The transformed taps come first, those that are left to the register tile last."""
        return np.arange(g.taps).reshape(self.depth_taps, -1).T.ravel().tolist()


def plane_size(floats: int) -> int:
    """Room for one point's matrix. An odd number of cache lines keeps the points out of each other's cache sets."""
    return (-(-floats // 16) | 1) * 16


@inlined
def patch_place(tiling: Tiling, patch: int) -> Triple:
    """Its sample, and its first output's H and W."""
    line = patch // tiling.tiles[2]
    n = line // tiling.tiles[1]
    h, w = line - n * tiling.tiles[1], patch - line * tiling.tiles[2]
    return n, h * tiling.schemes[1].outputs, w * tiling.schemes[2].outputs


@inlined
def tap_plane(tiling: Tiling, block: Pointer, tap: int) -> int:
    """The transformed planes lie phase after phase, so that each depth tap reads a run. Where this one starts."""
    stride = tiling.depth_stride
    return int(tap % stride * (block[1] - block[0] + (tiling.depth_taps - 1) // stride) + tap // stride)


@inlined
def _inside(start: int, count: int, size: int) -> tuple[int, int]:
    first = min(max(-start, 0), count)
    return first, max(min(size - start, count), first)


@bulky
def spread(
    tiling: Tiling,
    of_gradient: bool,
    x: Volume,
    block: Pointer,
    channel: int,
    channels: int,
    target: Pointer,
    pitch: int,
    plane: int,
    stage: Pointer,
) -> None:
    """Transform a block of the input, or of the output's gradient, into target[point][slice][patch][channel]."""
    sd, sh, sw = tiling.schemes
    if of_gradient:
        matrices, pad, taps = (sd.spread_gradient, sh.spread_gradient, sw.spread_gradient), (0, 0, 0), 1
        reads, stride = (sd.outputs, sh.outputs, sw.outputs), (1, 1, 1)
    else:
        matrices, pad, taps = (sd.spread_input, sh.spread_input, sw.spread_input), tiling.pad, tiling.depth_taps
        reads, stride = (sd.points, sh.points, sw.points), (tiling.depth_stride, sh.stride, sw.stride)
    chunk = min(pitch, max(LANES, STAGE_FLOATS // tiling.points // LANES * LANES))
    line, sheet = sw.points * chunk, sh.points * sw.points * chunk
    slices = block[1] - block[0] + (taps - 1) // stride[0]
    for number in range(slices * stride[0]):
        phase, slice_ = divmod(number, slices)
        if slice_ - (block[1] - block[0] - 1) > (taps - 1 - phase) // stride[0]:
            target += (block[3] - block[2]) * pitch  # No tap reads it.
            continue
        d = (block[0] + slice_) * sd.outputs * stride[0] + phase - pad[0]
        d0, d1 = _inside(d, reads[0], x.size[0])
        for patch in range(block[2], block[3]):
            n, h, w = patch_place(tiling, patch)
            h, w = h * stride[1] - pad[1], w * stride[2] - pad[2]
            h0, h1 = _inside(h, reads[1], x.size[1])
            w0, w1 = _inside(w, reads[2], x.size[2]) if d1 > d0 else (0, 0)
            corner = x.data + (offset(x, n, d, h, w + w0) + channel)
            for c in range(0, channels, chunk):
                count = min(chunk, channels - c)
                whole, inner = -(-count // LANES) * LANES, stage + w0 * chunk
                if sd.points == 1:
                    source, step = corner + c, x.step
                    transform(matrices[1], source, step[1], step[2], h0, h1, inner, line, chunk, count, w1 - w0)
                else:
                    for i in range(h0, h1):
                        source, step, to = corner + (c + i * x.step[1]), x.step, inner + i * line
                        transform(matrices[0], source, step[0], step[2], d0, d1, to, sheet, chunk, count, w1 - w0)
                    transform(matrices[1], inner, line, sheet, h0, h1, inner, line, sheet, (w1 - w0) * chunk, sd.points)
                lines = sd.points * sh.points
                transform(matrices[2], stage, chunk, line, w0, w1, target + c, plane, sw.points * plane, whole, lines)
            target += pitch


@bulky
def gather(
    tiling: Tiling, to_filter: bool, source: Pointer, plane: int, length: int, stage: Pointer, chunk: int
) -> None:
    """Take runs of source[point] back to outputs or to filter taps, as stage[d][h][w], spaced as points of `chunk`."""
    sd, sh, sw = tiling.schemes
    if to_filter:
        matrices, height, width = (sd.gather_filter, sh.gather_filter, sw.gather_filter), sh.taps, sw.taps
    else:
        matrices, height, width = (sd.gather_output, sh.gather_output, sw.gather_output), sh.outputs, sw.outputs
    line, sheet, lines = sw.points * chunk, sh.points * sw.points * chunk, sd.points * sh.points
    transform(matrices[2], source, plane, sw.points * plane, 0, sw.points, stage, chunk, line, length, lines)
    transform(matrices[1], stage, line, sheet, 0, sh.points, stage, line, sheet, width * chunk, sd.points)
    if sd.points > 1:
        transform(matrices[0], stage, sheet, line, 0, sd.points, stage, sheet, line, width * chunk, height)
