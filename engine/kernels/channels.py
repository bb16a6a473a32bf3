"""Single passes over N×C×… arrays that treat each channel of each sample alike: normalisations and their gradients."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import layout
from netloupe.engine.kernels.epilogue import NOTHING, Activation, Epilogue, activated, bend_rows
from netloupe.engine.kernels.simd import (
    LANES,
    Pointer,
    fma,
    kernel,
    load,
    load_part,
    scratch,
    splat,
    store,
    store_part,
    take_jobs,
)
from netloupe.engine.kernels.tallies import NO_TALLY, Tally, deliver, piece_rows, tally_by_rows
from netloupe.engine.kernels.workers import share

STRIP = 64
"""The rows that are summed in float32 before the sum moves on to float64."""


class ChannelsPlan(NamedTuple):
    """An array as rows of channels. Few channels are taken several voxels to a row, so that vectors are full."""

    batch: int
    channels: int
    fold: int
    rows: int
    """In a sample."""
    width: int
    padded: int
    job_rows: int
    jobs: int
    """For a sample."""

    def table(self, *values: Array | float) -> Array:
        """[value, sample, padded row] from values that broadcast to N×C."""
        table = np.zeros((len(values), self.batch, self.padded), np.float32)
        for number, value in enumerate(values):
            table[number, :, : self.channels] = value
        if self.fold > 1:
            table[..., : self.width] = np.tile(table[..., : self.channels], self.fold)
        return table


@lru_cache(maxsize=4096)
def plan_of(shape: tuple[int, ...], dense: bool) -> ChannelsPlan:
    channels, voxels = shape[1], math.prod(shape[2:])
    fold = math.gcd(voxels, LANES // math.gcd(channels, LANES)) if dense else 1
    width, rows = channels * fold, voxels // fold
    job_rows = max(8, 2 * layout.JOB_ELEMENTS // width)
    return ChannelsPlan(
        shape[0], channels, fold, rows, width, -(-width // LANES) * LANES, job_rows, -(-rows // job_rows)
    )


def _sums(x: Array, other: Array | None, centre: Array | float) -> tuple[Array, Array]:
    x, pitch = layout.as_rows(x, 1)
    other, other_pitch = (None, pitch) if other is None else layout.as_rows(other, 1)
    plan = plan_of(x.shape, pitch == other_pitch == x.shape[1])
    found, operands = (
        np.zeros((plan.batch * plan.jobs, 2, plan.padded)),
        (x, pitch * plan.fold, other, other_pitch * plan.fold),
    )
    share(_sum, len(found), plan, *operands, plan.table(centre), found, scratch=(2 * plan.padded,))
    folded = found.reshape(plan.batch, plan.jobs, 2, -1).sum(1)[..., : plan.width]
    folded = folded.reshape(plan.batch, 2, plan.fold, -1).sum(2) if plan.fold > 1 else folded
    return folded[:, 0], folded[:, 1]


def has_kernel(x: Array) -> bool:
    return x.dtype == np.float32 and x.size > 0


def lies_in_planes(x: Array) -> bool:
    """Large channels that lie one after the other need no copy: each can be taken for a sample of one channel."""
    voxels = math.prod(x.shape[2:])
    return x.flags.c_contiguous and x.shape[1] > 1 and voxels % LANES == 0 and voxels >= layout.SMALLEST_FOR_KERNELS


def as_samples(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:2]), 1, -1)


def _per_channel(value: Array | float, x: Array) -> Array:
    return np.broadcast_to(value, x.shape[:2]).astype(x.dtype).reshape(*x.shape[:2], *[1] * (x.ndim - 2))


def channel_products(upstream: Array, x: Array, centre: Array | float) -> tuple[Array, Array]:
    """Σ upstream and Σ upstream·(x − centre), as N×C in float64."""
    if has_kernel(x):
        return _sums(x, upstream, centre)
    space = tuple(range(2, x.ndim))
    return upstream.sum(space, np.float64), (upstream * (x - _per_channel(centre, x))).sum(space, np.float64)


def channel_sums(x: Array) -> Array:
    """N×C, in float64."""
    if has_kernel(x):
        return _sums(x, None, 0)[0]
    return np.asarray(x.sum(tuple(range(2, x.ndim)), np.float64))


def channel_affine(
    x: Array,
    centre: Array | float,
    scale: Array | float,
    shift: Array | float,
    epilogue: Epilogue = NOTHING,
    *,
    other: Array | None = None,
    other_scale: Array | float = 1.0,
) -> Array:
    """The epilogue of (x − centre)·scale + shift + other·other_scale. The factors broadcast to N×C."""
    if not has_kernel(x):
        y = (x - _per_channel(centre, x)) * _per_channel(scale, x) + _per_channel(shift, x)
        return epilogue.apply(y if other is None else y + other * _per_channel(other_scale, x))
    if epilogue is NOTHING and other is None and lies_in_planes(x):
        centre, scale, shift = (np.broadcast_to(each, x.shape[:2]).reshape(-1, 1) for each in (centre, scale, shift))
        return channel_affine(as_samples(x), centre, scale, shift).reshape(x.shape)
    if epilogue.scale is not None:
        scale, shift = scale * epilogue.scale, shift * epilogue.scale
    if epilogue.shift is not None:
        shift = shift + epilogue.shift
    factors = centre, scale, shift, *([] if other is None else [other_scale])
    return affine_by_table(x, lambda plan: plan.table(*factors), epilogue, other)


def affine_by_table(
    x: Array, table_for: Callable[[ChannelsPlan], Array], epilogue: Epilogue, other: Array | None = None
) -> Array:
    """The table has taken in the epilogue's scale and shift."""
    (x, pitch), (y, y_pitch) = layout.as_rows(x, 1), layout.result_rows(x.shape, 1, epilogue.into)
    second = epilogue.addend if other is None else other
    if second is not None and second.shape != x.shape:
        second = np.broadcast_to(second, x.shape)
    second, second_pitch = (None, pitch) if second is None else layout.as_rows(second, 1)
    plan = plan_of(x.shape, pitch == y_pitch == second_pitch == x.shape[1])
    table = table_for(plan)
    pitches = pitch * plan.fold, second_pitch * plan.fold, y_pitch * plan.fold
    jobs, is_dense = plan.batch * plan.jobs, y_pitch == x.shape[1]
    tally, room = tally_by_rows(y, jobs, plan.width) if is_dense else (NO_TALLY, 0)
    share(
        _affine,
        jobs,
        plan,
        x,
        second,
        other is not None,
        table,
        epilogue.activation,
        y,
        pitches,
        tally,
        scratch=(room,),
        blind=True,
    )
    return y


@kernel
def _sum(
    seat: int,
    sizes: tuple[int],
    plan: ChannelsPlan,
    xs: Pointer,
    pitch: int,
    others: Pointer,
    other_pitch: int,
    table: Pointer,
    found: Array,
) -> None:
    """Without `others`, the products are squares."""
    width, padded, strip = plan.width, plan.padded, scratch(seat, sizes, 0)
    for job in take_jobs(seat):
        n = job // plan.jobs
        first = n * plan.rows + job % plan.jobs * plan.job_rows
        end, centres = min(first + plan.job_rows, (n + 1) * plan.rows), table + n * padded
        for top in range(first, end, STRIP):
            for c in range(0, 2 * padded, LANES):
                store(strip + c, splat(0))
            # Eight rows at a time keep the reading nearly sequential, and the sums mostly in registers.
            for group in range(top, min(top + STRIP, end), 8):
                for c in range(0, width, LANES):
                    centre, plain, products = load(centres + c), splat(0), splat(0)
                    for row in range(group, min(group + 8, end)):
                        x = load_part(xs + (row * pitch + c), width - c) - centre
                        other = load_part(others + (row * other_pitch + c), width - c) if others else x
                        plain, products = plain + other, fma(other, x, products)
                    store(strip + c, load(strip + c) + plain)
                    store(strip + (padded + c), load(strip + (padded + c)) + products)
            for c in range(padded):
                found[job, 0, c] += strip[c]
                found[job, 1, c] += strip[padded + c]


@kernel
def _affine(
    seat: int,
    rooms: tuple[int],
    plan: ChannelsPlan,
    xs: Pointer,
    seconds: Pointer,
    is_scaled: bool,
    table: Pointer,
    activation: Activation,
    ys: Pointer,
    pitches: tuple[int, int, int],
    tally: Tally,
) -> None:
    """The second operand is scaled and added, or else is the epilogue's addend."""
    width, step, most = plan.width, plan.batch * plan.padded, piece_rows(plan.width)
    for job in take_jobs(seat):
        n = job // plan.jobs
        first = n * plan.rows + job % plan.jobs * plan.job_rows
        end = min(first + plan.job_rows, (n + 1) * plan.rows)
        for top in range(first, end, most):
            rows, target = min(most, end - top), ys + top * pitches[2]
            piece = scratch(seat, rooms, 0) if tally.streams else target
            x, second, y = xs + top * pitches[0], seconds + top * pitches[1], piece
            for _ in range(rows):
                for c in range(0, width, LANES):
                    factors, lanes = table + (n * plan.padded + c), width - c
                    value = fma(load_part(x + c, lanes) - load(factors), load(factors + step), load(factors + 2 * step))
                    if is_scaled:
                        value = fma(load_part(second + c, lanes), load(factors + 3 * step), value)
                    store_part(y + c, activated(value, activation, second + c, lanes), lanes)
                x, second, y = x + pitches[0], second + pitches[1], y + pitches[2]
            bend_rows(activation, piece, pitches[2], rows, width, seconds + top * pitches[1], pitches[1])
            deliver(tally, job, piece, rows * width, target, x)
