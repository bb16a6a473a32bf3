"""Single passes over N×C×… arrays that treat each channel of each sample alike: normalisations and their gradients."""

import math

import numpy as np

from netloupe.engine.arrays import Array, read_only
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.epilogue import NOTHING, Epilogue, rectified
from netloupe.engine.kernels.simd import (
    LANES,
    fma,
    kernel,
    load,
    load_part,
    pointer,
    splat,
    store,
    store_part,
    take_jobs,
)
from netloupe.engine.kernels.workers import share

STRIP = 64
"""The rows that are summed in float32 before the sum moves on to float64."""


class _Rows:
    """An array as rows of channels. Few channels are taken several voxels to a row, so that vectors are full."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.batch, self.channels, self.voxels = shape[0], shape[1], math.prod(shape[2:])
        self.order = layout.channels_last_order(len(shape))
        self.fold = math.gcd(self.voxels, LANES // math.gcd(self.channels, LANES))
        self.width, self.rows = self.channels * self.fold, self.voxels // self.fold
        self.padded = -(-self.width // LANES) * LANES
        self.job_rows = max(1, layout.JOB_ELEMENTS // self.width)
        self.jobs = -(-self.rows // self.job_rows)
        self.sizes = self.rows, self.width, self.job_rows

    def table(self, *values: Array | float) -> Array:
        """[value, sample, padded row] from values that broadcast to N×C."""
        table = np.zeros((len(values), self.batch, self.padded), np.float32)
        for row, value in zip(table, values, strict=True):
            for start in range(0, self.width, self.channels):
                row[:, start : start + self.channels] = value
        return table

    def sums(self, x: Array, other: Array | None, centre: Array | float) -> tuple[Array, Array]:
        found = np.zeros((self.batch * self.jobs, 2, self.padded))
        flat, table = layout.flat(x, self.order), self.table(centre)
        second = flat if other is None else layout.flat(other, self.order)

        def work(counter: Array) -> None:
            _sum(counter, flat, second, other is None, table, self.sizes, found, *buffers.scratch(2 * self.padded))

        share(work, len(found))
        folded = found[..., : self.width].reshape(self.batch, self.jobs, 2, self.fold, self.channels).sum((1, 3))
        return folded[:, 0], folded[:, 1]


def _has_kernel(x: Array) -> bool:
    return x.dtype == np.float32 and x.size > 0


def _per_channel(value: Array | float, x: Array) -> Array:
    return np.broadcast_to(value, x.shape[:2]).astype(x.dtype).reshape(*x.shape[:2], *[1] * (x.ndim - 2))


def channel_products(upstream: Array, x: Array, centre: Array | float) -> tuple[Array, Array]:
    """Σ upstream and Σ upstream·(x − centre), as N×C in float64."""
    if _has_kernel(x):
        return _Rows(x.shape).sums(x, upstream, centre)
    space = tuple(range(2, x.ndim))
    return upstream.sum(space, np.float64), (upstream * (x - _per_channel(centre, x))).sum(space, np.float64)


def channel_sums(x: Array) -> Array:
    """N×C, in float64."""
    if _has_kernel(x):
        return _Rows(x.shape).sums(x, None, 0)[0]
    return np.asarray(x.sum(tuple(range(2, x.ndim)), np.float64))


def channel_moments(x: Array) -> tuple[Array, Array]:
    """The mean and the biased variance, as N×C in float64."""
    if not _has_kernel(x):
        space = tuple(range(2, x.ndim))
        return x.mean(space, np.float64), x.var(space, np.float64)
    # Squares about zero would cancel where the mean is large. About a guess they do not, and one pass is enough.
    rows = _Rows(x.shape)
    voxels = layout.flat(x, rows.order).reshape(rows.batch, rows.voxels, rows.channels)
    centre = np.nan_to_num(voxels[:, :: (rows.voxels // 24) | 1].mean(1), posinf=0, neginf=0)
    for _ in range(2):
        first, second = (each / rows.voxels for each in rows.sums(x, None, centre))
        mean, variance = centre + first, np.maximum(second - first * first, 0)
        if not (first * first > 4 * variance).any():
            break
        centre = np.nan_to_num(mean, posinf=0, neginf=0).astype(np.float32)
    return mean, variance


def channel_affine(
    x: Array,
    centre: Array | float,
    scale: Array | float,
    shift: Array | float,
    epilogue: Epilogue = NOTHING,
    addend_scale: Array | float = 1.0,
) -> Array:
    """The epilogue of (x − centre)·scale + shift, with its addend scaled. The factors broadcast to N×C."""
    if not _has_kernel(x):
        if epilogue.addend is not None:
            epilogue = epilogue._replace(addend=epilogue.addend * _per_channel(addend_scale, x))
        return epilogue.apply((x - _per_channel(centre, x)) * _per_channel(scale, x) + _per_channel(shift, x))
    rows, addend = _Rows(x.shape), epilogue.addend
    table, flat = rows.table(centre, scale, shift, addend_scale), layout.flat(x, rows.order)
    second = read_only(flat[:0]) if addend is None else layout.flat(np.broadcast_to(addend, x.shape), rows.order)
    y = buffers.empty(x.shape, order=rows.order)
    target = y.transpose(rows.order).reshape(-1)
    jobs = rows.batch * rows.jobs
    share(lambda counter: _affine(counter, flat, second, table, rows.sizes, epilogue.rectifier, target), jobs)
    return y


@kernel
def _sum(
    counter: Array,
    xs: Array,
    others: Array,
    squares: bool,
    table: Array,
    sizes: tuple[int, int, int],
    found: Array,
    strip_room: Array,
) -> None:
    rows, width, job_rows = sizes
    jobs, padded, strip = -(-rows // job_rows), table.shape[2], pointer(strip_room)
    for job in take_jobs(counter):
        n, first = job // jobs, job % jobs * job_rows
        end, centres = min(first + job_rows, rows), pointer(table) + n * padded
        for top in range(first, end, STRIP):
            for c in range(0, 2 * padded, LANES):
                store(strip + c, splat(0))
            # Eight rows at a time keep the reading nearly sequential, and the sums mostly in registers.
            for group in range(top, min(top + STRIP, end), 8):
                for c in range(0, width, LANES):
                    centre, plain, products = load(centres + c), splat(0), splat(0)
                    for row in range(group, min(group + 8, end)):
                        at = (n * rows + row) * width + c
                        x = load_part(pointer(xs) + at, width - c) - centre
                        other = x if squares else load_part(pointer(others) + at, width - c)
                        plain, products = plain + other, fma(other, x, products)
                    store(strip + c, load(strip + c) + plain)
                    store(strip + (padded + c), load(strip + (padded + c)) + products)
            for c in range(padded):
                found[job, 0, c] += strip[c]
                found[job, 1, c] += strip[padded + c]


@kernel
def _affine(
    counter: Array,
    xs: Array,
    addends: Array,
    table: Array,
    sizes: tuple[int, int, int],
    rectifier: tuple[float, float, float],
    ys: Array,
) -> None:
    rows, width, job_rows = sizes
    jobs, step = -(-rows // job_rows), table.shape[1] * table.shape[2]
    for job in take_jobs(counter):
        n, first = job // jobs, job % jobs * job_rows
        for row in range(first, min(first + job_rows, rows)):
            for c in range(0, width, LANES):
                at, factors = (n * rows + row) * width + c, pointer(table) + (n * table.shape[2] + c)
                x = load_part(pointer(xs) + at, width - c) - load(factors)
                y = fma(x, load(factors + step), load(factors + 2 * step))
                if len(addends):
                    y = fma(load_part(pointer(addends) + at, width - c), load(factors + 3 * step), y)
                store_part(pointer(ys) + at, rectified(y, rectifier), width - c)
