"""Pooling and resizing work one axis at a time: each output is a weighted sum, or the maximum, of a few inputs."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array, memory_order
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.layout import JOB_ELEMENTS
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    fma,
    kernel,
    load_part,
    pointer,
    splat,
    store_part,
    take_jobs,
    where,
)
from netloupe.engine.kernels.workers import share

BAND = 1 << 18
"""In floats."""


class Taps(NamedTuple):
    """A sparse matrix by rows: output j reads `sources[starts[j] : starts[j + 1]]` of an axis `length` long."""

    starts: Array
    sources: Array
    weights: Array
    length: int

    @classmethod
    def of(cls, sources: Array, weights: Array, length: int) -> "Taps":
        """From tables of outputs × taps. A tap of weight 0 is not read, so a NaN there does not spread."""
        used = weights != 0
        starts = np.concatenate([[0], np.cumsum(used.sum(1))]).astype(np.int64)
        return cls(starts, sources[used].astype(np.int64), weights[used].astype(np.float64), length)

    @property
    def outputs(self) -> int:
        return len(self.starts) - 1

    @property
    def targets(self) -> Array:
        return np.repeat(np.arange(self.outputs), np.diff(self.starts))

    def transposed(self) -> "Taps":
        order = np.argsort(self.sources, kind="stable")
        starts = np.searchsorted(self.sources[order], np.arange(self.length + 1)).astype(np.int64)
        return Taps(starts, self.targets[order], self.weights[order], self.outputs)


def _around(x: Array, axis: int) -> tuple[list[int], int, int]:
    """An order in memory, and the elements outside and inside the axis in it. Vectors run along the inside."""
    order = memory_order(x)
    if (
        math.prod(x.shape[each] for each in order[order.index(axis) + 1 :]) < LANES <= x.shape[min(1, axis)]
        and axis > 1
    ):
        order = list(layout.channels_last_order(x.ndim))
    sizes, place = [x.shape[each] for each in order], order.index(axis)
    return order, math.prod(sizes[:place]), math.prod(sizes[place + 1 :])


def _with_length(x: Array, axis: int, length: int) -> tuple[int, ...]:
    return (*x.shape[:axis], length, *x.shape[axis + 1 :])


def resample(x: Array, axis: int, taps: Taps, *, maximum: bool = False, into: Array | None = None) -> Array:
    """The result is `into`, if that has its shape and layout."""
    shape = _with_length(x, axis, taps.outputs)
    if x.dtype != np.float32 or not (x.size and all(shape)):
        return _resample_in_numpy(x, axis, taps, maximum)
    order, outer, inner = _around(x, axis)
    if (y := into) is None or y.shape != shape or not layout.is_arranged(y, order):
        y = buffers.empty(shape, order=order)
    rows, count = max(1, JOB_ELEMENTS // inner), outer * taps.outputs
    share(_resample, -(-count // rows), layout.arranged(x, order), taps, maximum, inner, rows, count, y, blind=True)
    return y


def resample_axes(x: Array, axes: Sequence[tuple[int, Taps]], *, maximum: bool = False) -> Array:
    """One after the other. A large volume goes through them a band at a time, so that the stages take little memory."""
    order, band = layout.channels_last_order(x.ndim), -(-BAND // max(1, x[:1, :, :1].size))
    is_long = len(axes) > 1 and axes[0][0] == 2 and axes[0][1].outputs > band
    if not (is_long and x.dtype == np.float32 and layout.is_arranged(x, order)):
        for axis, taps in axes:
            x = resample(x, axis, taps, maximum=maximum)
        return x
    (_, first), lengths, stages = axes[0], {axis: taps.outputs for axis, taps in axes}, dict[int, Array]()
    y = buffers.empty([lengths.get(axis, size) for axis, size in enumerate(x.shape)], order=order)
    for n, start in itertools.product(range(len(x)), range(0, first.outputs, band)):
        part, own = x[n : n + 1], first._replace(starts=first.starts[start : start + band + 1])
        stages[axes[-1][0]] = place = y[n : n + 1, :, start : start + band]
        for axis, taps in ((2, own), *axes[1:]):
            stages[axis] = part = resample(part, axis, taps, maximum=maximum, into=stages.get(axis))
        if part is not place:
            layout.copy(place, part)
    return y


def route_to_maxima(upstream: Array, x: Array, y: Array, axis: int, taps: Taps) -> Array:
    """The gradient of `y = resample(x, maximum=True)`. Of equal maxima, the first gets it all."""
    if x.dtype != np.float32 or not (x.size and y.size):
        return _route_in_numpy(upstream, x, y, axis, taps)
    order, outer, inner = _around(x, axis)
    gradient = buffers.empty(x.shape, order=order)
    operands = [layout.arranged(each, order) for each in (upstream, x, y)]
    band = min(inner, max(LANES, 4 * JOB_ELEMENTS // taps.length // LANES * LANES))
    share(_route, outer * -(-inner // band), *operands, taps, inner, band, gradient)
    return gradient


def _resample_in_numpy(x: Array, axis: int, taps: Taps, maximum: bool) -> Array:
    lowest = 0 if not maximum else -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    y, read = np.full(_with_length(x, axis, taps.outputs), lowest, x.dtype), np.moveaxis(x, axis, -1)[..., taps.sources]
    combine, terms = (np.maximum, read) if maximum else (np.add, (read * taps.weights).astype(x.dtype))
    combine.at(np.moveaxis(y, axis, 0), taps.targets, np.moveaxis(terms, -1, 0))
    return y


def _route_in_numpy(upstream: Array, x: Array, y: Array, axis: int, taps: Taps) -> Array:
    gradient = np.zeros_like(x)
    left, x, y, target = (np.moveaxis(each, axis, 0) for each in (np.array(upstream), x, y, gradient))
    for output, source in zip(taps.targets, taps.sources, strict=True):
        won = (x[source] == y[output]) | np.isnan(x[source])
        target[source] += np.where(won, left[output], 0)
        left[output] = np.where(won, 0, left[output])
    return gradient


@kernel
def _resample(
    seat: int, xs: Pointer, taps: Taps, maximum: bool, inner: int, rows: int, count: int, ys: Pointer
) -> None:
    starts, sources, outputs = pointer(taps.starts), pointer(taps.sources), len(taps.starts) - 1
    for job in take_jobs(seat):
        for row in range(job * rows, min((job + 1) * rows, count)):
            x, output = xs + row // outputs * taps.length * inner, row % outputs
            for at in range(0, inner, LANES):
                y = splat(-np.inf if maximum else 0.0)
                for tap in range(starts[output], starts[output + 1]):
                    value = load_part(x + (sources[tap] * inner + at), inner - at)
                    if maximum:
                        y = where((value > y) | (value != value), value, y)
                    else:
                        y = fma(value, splat(taps.weights[tap]), y)
                store_part(ys + (row * inner + at), y, inner - at)


@kernel
def _route(
    seat: int, upstreams: Pointer, xs: Pointer, ys: Pointer, taps: Taps, inner: int, band: int, gradients: Pointer
) -> None:
    starts, sources, outputs = pointer(taps.starts), pointer(taps.sources), len(taps.starts) - 1
    bands, zero = -(-inner // band), splat(0)
    for job in take_jobs(seat):
        first, start = job % bands * band, job // bands * taps.length * inner
        end, x, gradient = min(first + band, inner), xs + start, gradients + start
        for source in range(taps.length):
            for at in range(first, end, LANES):
                store_part(gradient + (source * inner + at), zero, end - at)
        for output in range(outputs):
            for at in range(first, end, LANES):
                place = (job // bands * outputs + output) * inner + at
                left, y = load_part(upstreams + place, end - at), load_part(ys + place, end - at)
                for tap in range(starts[output], starts[output + 1]):
                    place = sources[tap] * inner + at
                    value, so_far = load_part(x + place, end - at), load_part(gradient + place, end - at)
                    won = (value == y) | (value != value)
                    store_part(gradient + place, so_far + where(won, left, zero), end - at)
                    left = where(won, zero, left)
