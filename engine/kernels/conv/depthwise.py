"""The depthwise path, forward or transposed. It is bound by memory, so it reads its input in place and in order."""

import itertools
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.conv.geometry import Axis, ConvGeometry, forward_axes, transposed_axes
from netloupe.engine.kernels.conv.strip import CELLS, MOST_SHARING, sum_strip
from netloupe.engine.kernels.conv.volumes import Result, Volume, offset, write_line
from netloupe.engine.kernels.frozen import derived
from netloupe.engine.kernels.jobs import job_table, spans
from netloupe.engine.kernels.settings import settings
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    inlined,
    kernel,
    pointer,
    prefetch_run,
    scratch,
    scratch_indices,
    take_jobs,
)
from netloupe.engine.kernels.workers import share

LINE_FLOATS = 1 << 13
PLANE_FLOATS = 1 << 15
JOB_FLOATS = 1 << 17
"""What a job writes of one line, of one plane and in all. The planes that it reads stay in the L2 cache."""


class _Taps(NamedTuple):
    """Those along one axis, phase after phase."""

    table: Array
    """Rows of (shift, the first weight, the step to the next, how many taps the row stands for)."""
    starts: Array
    """Each phase's first row, and the end."""
    stride: int


class _DepthwisePlan(NamedTuple):
    axes: tuple[_Taps, _Taps, _Taps]
    jobs: Array
    """Rows of (sample, first H, end H, first strip, end strip, first D, end D)."""
    taps: int


def convolve(g: ConvGeometry, x: Array, w: Array, result: Result, *, transposed: bool) -> None:
    """Lines of padding are left out, which is the same as multiplying their zeros if the weights are finite."""
    plan, weights = _plan(g, transposed, settings().threads), derived(w, "depthwise", lambda: _packed(g, w))
    share(
        _convolve,
        len(plan.jobs),
        plan,
        Volume.of(x),
        weights,
        result,
        scratch=(CELLS * _pitch(g), 4 * g.taps),
        blind=True,
    )


def _pitch(g: ConvGeometry) -> int:
    return -(-g.groups // LANES) * LANES


def _packed(g: ConvGeometry, w: Array) -> Array:
    """[vector of channels, tap, lane]"""
    padded = np.zeros((_pitch(g), g.taps), np.float32)
    padded[: g.groups] = np.reshape(w, (g.groups, g.taps))
    packed = buffers.lasting((_pitch(g) // LANES, g.taps, LANES))
    packed[...] = padded.reshape(-1, LANES, g.taps).swapaxes(1, 2)
    return packed


def _taps(axis: Axis, unit: int, *, shared: bool) -> _Taps:
    """`unit` is from one tap's weights to the next's. Taps can share loads if each reads what its neighbour will."""
    rows, starts = list[tuple[int, int, int, int]](), [0]
    for phase in axis.phases:
        adjacent = all(b - a == axis.stride for (a, _), (b, _) in itertools.pairwise(phase))
        most = MOST_SHARING if shared and adjacent else 1
        for first, end in spans(len(phase), -(-len(phase) // most)) if phase else ():
            (shift, k), (_, next_k) = phase[first], phase[min(first + 1, end - 1)]
            rows.append((shift, k * unit, (next_k - k) * unit, end - first))
        starts.append(len(rows))
    return _Taps(np.array(rows, np.int64), np.array(starts, np.int64), axis.stride)


@lru_cache(maxsize=1024)
def _plan(g: ConvGeometry, transposed: bool, threads: int) -> _DepthwisePlan:
    d, h, w = transposed_axes(g) if transposed else forward_axes(g)
    axes = (
        _taps(d, g.kernel[1] * g.kernel[2] * LANES, shared=False),
        _taps(h, g.kernel[2] * LANES, shared=False),
        _taps(w, LANES, shared=True),
    )
    strip = CELLS * len(w.phases) * g.groups
    strips = -(-w.cells // CELLS)
    wide = min(strips, max(4, LINE_FLOATS // strip))
    floats = min(JOB_FLOATS, max(LINE_FLOATS, g.batch * d.size * h.size * strips * strip // (8 * threads)))
    high = min(h.size, max(1, min(floats, PLANE_FLOATS) // (wide * strip)))
    deep = max(1, floats // (high * wide * strip))
    cuts = (spans(count, -(-count // most)) for count, most in ((h.size, high), (strips, wide), (d.size, deep)))
    return _DepthwisePlan(axes, job_table(np.arange(g.batch)[:, None], *cuts), g.taps)


@inlined
def _list_lines(along_d: _Taps, along_h: _Taps, x: Volume, n: int, d: int, h: int, lines: Pointer) -> int:
    """Rows of (place in the input, place in the weights) for the lines that an output line reads, and how many."""
    (cell_d, phase_d), (cell_h, phase_h) = divmod(d, len(along_d.starts) - 1), divmod(h, len(along_h.starts) - 1)
    count = 0
    for i in range(along_d.starts[phase_d], along_d.starts[phase_d + 1]):
        for j in range(along_h.starts[phase_h], along_h.starts[phase_h + 1]):
            depth = cell_d * along_d.stride + along_d.table[i, 0]
            height = cell_h * along_h.stride + along_h.table[j, 0]
            if 0 <= depth < x.size[0] and 0 <= height < x.size[1]:
                lines[2 * count] = offset(x, n, depth, height, 0)
                lines[2 * count + 1] = along_d.table[i, 1] + along_h.table[j, 1]
                count += 1
    return count


@kernel
def _convolve(
    seat: int, sizes: tuple[int, int], plan: _DepthwisePlan, x: Volume, weights: Pointer, result: Result
) -> None:
    (along_d, along_h, along_w), y = plan.axes, result.y
    sums, lines, pitch = scratch(seat, sizes, 0), scratch_indices(seat, sizes, 1), sizes[0] // CELLS
    stride, phases = along_w.stride, len(along_w.starts) - 1
    for number in take_jobs(seat):
        job = pointer(plan.jobs) + 7 * number
        for line in range((job[6] - job[5]) * (job[2] - job[1])):
            n, d, h = job[0], job[5] + line // (job[2] - job[1]), job[1] + line % (job[2] - job[1])
            line_count = _list_lines(along_d, along_h, x, n, d, h, lines)
            # All lines but the last have been read before. That comes from main memory, so it is fetched early.
            newest = x.data + lines[2 * max(line_count - 1, 0)]
            for cell in range(job[3] * CELLS, job[4] * CELLS, CELLS):
                along = cell * stride, stride, x.size[2], x.step[2]
                next_input = newest + (cell + 2 * CELLS) * stride * x.step[2]
                for phase in range(phases):
                    taps = pointer(along_w.table) + 4 * along_w.starts[phase]
                    tap_count = along_w.starts[phase + 1] - along_w.starts[phase]
                    for c in range(0, x.channels, LANES):
                        prefetch_run(next_input + c * CELLS * stride, LANES * CELLS * stride)
                        at, filters = x.data + c, weights + c * plan.taps
                        lanes = x.channels - c
                        sum_strip(at, lanes, along, filters, lines, line_count, taps, tap_count, sums + c, pitch)
                    w = cell * phases + phase
                    cells = min(CELLS, -((w - y.size[2]) // phases))
                    write_line(result, sums, pitch, (n, d, h, w), phases, cells, 0, x.channels)
