"""Softmax and layer normalisation of float32 along one axis, and their gradients. A row is read from memory once."""

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.layout import JOB_ELEMENTS, as_rows, result_rows
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    Vec,
    first_lanes,
    fma,
    functions,
    greater,
    greatest_lane,
    inlined,
    kernel,
    lane,
    load,
    load_part,
    prefetch,
    scratch,
    splat,
    store,
    store_part,
    sum_of_lanes,
    take_jobs,
    where,
)
from netloupe.engine.kernels.simd.vectors import for_kernels
from netloupe.engine.kernels.tallies import Tally, deliver, piece_rows, tally_by_rows
from netloupe.engine.kernels.workers import share

RUN = 2048
"""A long row is summed in runs of this length, which float32 survives."""
AHEAD = 2048
"""Memory would be idle during the exponentials, so what lies so far ahead is fetched then."""
FEWEST_SUMMED_ROWS = 32
"""For a job that has sums of its own for the scale's and the bias's gradients."""
_decay, _log = for_kernels(functions.decay), for_kernels(functions.log)
_root = for_kernels(lambda x: x.call("sqrt", x))
Sizes = tuple[int, int, int]
"""The rows, their length, and the rows of a job."""


def _jobs(x: Array, axis: int, fewest_rows: int = 1) -> tuple[int, Sizes]:
    length = x.shape[axis]
    rows, job_rows = x.size // length, max(fewest_rows, JOB_ELEMENTS // length)
    return -(-rows // job_rows), (rows, length, job_rows)


def softmax(x: Array, axis: int, *, logarithm: bool = False) -> Array:
    y, (jobs, sizes) = result_rows(x.shape, axis)[0], _jobs(x, axis)
    tally, room = tally_by_rows(y, jobs, x.shape[axis])
    operands = sizes, *as_rows(x, axis), logarithm, y, tally
    share(_softmax, jobs, *operands, scratch=(room,), blind=True, in_place=not logarithm)
    return y


def softmax_gradient(upstream: Array, y: Array, axis: int) -> Array:
    gradient = result_rows(y.shape, axis)[0]
    share(_softmax_gradient, *_jobs(y, axis), *as_rows(upstream, axis), *as_rows(y, axis), gradient, blind=True)
    return gradient


def normalize(x: Array, scale: Array, bias: Array | None, epsilon: float, *, centred: bool) -> tuple[Array, Array]:
    """Along the last axis. Also gives each row's mean and inverse deviation, as two arrays."""
    y, moments = result_rows(x.shape, -1)[0], buffers.empty((2, *x.shape[:-1], 1))
    factors = np.ascontiguousarray(scale), None if bias is None else np.ascontiguousarray(bias)
    share(_normalize, *_jobs(x, -1), *as_rows(x, -1), *factors, float(epsilon), centred, y, moments, blind=True)
    return y, moments


def normalize_gradients(upstream: Array, x: Array, scale: Array, epsilon: float, *, centred: bool) -> tuple[Array, ...]:
    """For x, the scale and the bias."""
    (jobs, sizes), gradient = _jobs(x, -1, FEWEST_SUMMED_ROWS), result_rows(x.shape, -1)[0]
    sums, operands = (
        buffers.empty((jobs, 2, -(-x.shape[-1] // LANES) * LANES)),
        (*as_rows(upstream, -1), *as_rows(x, -1)),
    )
    share(
        _normalize_gradients,
        jobs,
        sizes,
        *operands,
        np.ascontiguousarray(scale),
        float(epsilon),
        centred,
        gradient,
        sums,
    )
    return gradient, *sums.sum(0, np.float64)[:, : x.shape[-1]]


@inlined
def _load_or(at: Pointer, lanes: int, filler: Vec) -> Vec:
    return load(at) if lanes >= LANES else where(first_lanes(lanes), load_part(at, lanes), filler)


@inlined
def _softmax_row(x: Pointer, y: Pointer, length: int, logarithm: bool) -> None:
    whole, lowest, total = length // LANES * LANES, splat(-np.inf), splat(0)
    highest = rest = _load_or(x + whole, length - whole, lowest)
    for at in range(0, whole, LANES):
        highest = greater(load(x + at), highest)
    highest = greatest_lane(highest)
    for start in range(0, whole, RUN):
        part = splat(0)
        for at in range(start, min(start + RUN, whole), LANES):
            prefetch(x + (at + AHEAD))
            power = _decay(load(x + at) - highest)
            store(y + at, power)
            part += power
        total += part
    last = _decay(rest - highest) if whole < length else splat(0)
    total = sum_of_lanes(total + last)
    factor, least = _log(total) if logarithm else splat(1) / total, total * splat(2.0**-125)
    for at in range(0, whole, LANES):
        power = load(y + at)
        store(y + at, load(x + at) - highest - factor if logarithm else where(power < least, splat(0), power) * factor)
    value = rest - highest - factor if logarithm else where(last < least, splat(0), last) * factor
    store_part(y + whole, value, length - whole)


@kernel
def _softmax(
    seat: int, rooms: tuple[int], sizes: Sizes, xs: Pointer, pitch: int, logarithm: bool, ys: Pointer, tally: Tally
) -> None:
    rows, length, job_rows = sizes
    most = piece_rows(length)
    for job in take_jobs(seat):
        end = min((job + 1) * job_rows, rows)
        for top in range(job * job_rows, end, most):
            count, y = min(most, end - top), ys + top * length
            piece = scratch(seat, rooms, 0) if tally.streams else y
            for row in range(count):
                _softmax_row(xs + (top + row) * pitch, piece + row * length, length, logarithm)
            deliver(tally, job, piece, count * length, y, piece)


@kernel
def _softmax_gradient(
    seat: int, sizes: Sizes, upstreams: Pointer, upstream_pitch: int, ys: Pointer, pitch: int, gradients: Pointer
) -> None:
    rows, length, job_rows = sizes
    for job in take_jobs(seat):
        for row in range(job * job_rows, min((job + 1) * job_rows, rows)):
            upstream, y, mean = upstreams + row * upstream_pitch, ys + row * pitch, splat(0)
            for start in range(0, length, RUN):
                part = splat(0)
                for at in range(start, min(start + RUN, length), LANES):
                    part = fma(load_part(upstream + at, length - at), load_part(y + at, length - at), part)
                mean += part
            mean = sum_of_lanes(mean)
            for at in range(0, length, LANES):
                value = load_part(y + at, length - at) * (load_part(upstream + at, length - at) - mean)
                store_part(gradients + (row * length + at), value, length - at)


@inlined
def _moments(x: Pointer, length: int, epsilon: float, centred: bool) -> tuple[Vec, Vec]:
    """The mean, or zero, and the inverse deviation about it."""
    mean = squares = splat(0)
    for start in range(0, length if centred else 0, RUN):
        part = splat(0)
        for at in range(start, min(start + RUN, length), LANES):
            part += load_part(x + at, length - at)
        mean += part
    mean = sum_of_lanes(mean) / splat(length)
    for start in range(0, length, RUN):
        part = splat(0)
        for at in range(start, min(start + RUN, length), LANES):
            value = _load_or(x + at, length - at, mean) - mean
            part = fma(value, value, part)
        squares += part
    return mean, splat(1) / _root(sum_of_lanes(squares) / splat(length) + splat(epsilon))


@kernel
def _normalize(
    seat: int,
    sizes: Sizes,
    xs: Pointer,
    pitch: int,
    scale: Pointer,
    bias: Pointer,
    epsilon: float,
    centred: bool,
    ys: Pointer,
    moments: Pointer,
) -> None:
    rows, length, job_rows = sizes
    means, inverses = moments, moments + rows
    for job in take_jobs(seat):
        # With the writing apart, the processor works on several rows' moments at once.
        for top in range(job * job_rows, min((job + 1) * job_rows, rows), 8):
            end = min(top + 8, (job + 1) * job_rows, rows)
            for row in range(top, end):
                mean, inverse = _moments(xs + row * pitch, length, epsilon, centred)
                means[row], inverses[row] = lane(mean, 0), lane(inverse, 0)
            for row in range(top, end):
                x, y, mean, inverse = xs + row * pitch, ys + row * length, splat(means[row]), splat(inverses[row])
                for at in range(0, length, LANES):
                    lanes = length - at
                    value, term = (
                        (load_part(x + at, lanes) - mean) * inverse,
                        load_part(bias + at, lanes) if bias else splat(0),
                    )
                    store_part(y + at, fma(value, load_part(scale + at, lanes), term), lanes)


@kernel
def _normalize_gradients(
    seat: int,
    sizes: Sizes,
    upstreams: Pointer,
    upstream_pitch: int,
    xs: Pointer,
    pitch: int,
    scale: Pointer,
    epsilon: float,
    centred: bool,
    gradients: Pointer,
    sums: Pointer,
) -> None:
    rows, length, job_rows = sizes
    padded = -(-length // LANES) * LANES
    for job in take_jobs(seat):
        for_scale, for_bias = sums + 2 * job * padded, sums + (2 * job + 1) * padded
        for at in range(0, 2 * padded, LANES):
            store(for_scale + at, splat(0))
        for row in range(job * job_rows, min((job + 1) * job_rows, rows)):
            upstream, x = upstreams + row * upstream_pitch, xs + row * pitch
            mean, inverse = _moments(x, length, epsilon, centred)
            plain = along = splat(0)
            for start in range(0, length, RUN):
                plain_part = along_part = splat(0)
                for at in range(start, min(start + RUN, length), LANES):
                    arriving, y = (
                        load_part(upstream + at, length - at),
                        (_load_or(x + at, length - at, mean) - mean) * inverse,
                    )
                    store(for_scale + at, fma(arriving, y, load(for_scale + at)))
                    store(for_bias + at, arriving + load(for_bias + at))
                    scaled = arriving * load_part(scale + at, length - at)
                    plain_part, along_part = plain_part + scaled, fma(scaled, y, along_part)
                plain, along = plain + plain_part, along + along_part
            plain, along = (
                sum_of_lanes(plain) / splat(length) if centred else splat(0),
                sum_of_lanes(along) / splat(length),
            )
            for at in range(0, length, LANES):
                lanes = length - at
                scaled, y = (
                    load_part(upstream + at, lanes) * load_part(scale + at, lanes),
                    (load_part(x + at, lanes) - mean) * inverse,
                )
                store_part(gradients + (row * length + at), (scaled - y * along - plain) * inverse, lanes)
