"""The moments of each channel of each sample, and the norms that follow from them with no Python between."""

import math

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.channels import (
    STRIP,
    ChannelsPlan,
    affine_by_table,
    as_samples,
    has_kernel,
    lies_in_planes,
    plan_of,
)
from netloupe.engine.kernels.epilogue import NOTHING, Epilogue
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
    take_jobs,
    where,
)
from netloupe.engine.kernels.workers import share


def channel_moments(x: Array) -> tuple[Array, Array]:
    """The mean and the biased variance, as N×C in float64."""
    if not has_kernel(x):
        space = tuple(range(2, x.ndim))
        return x.mean(space, np.float64), x.var(space, np.float64)
    mean, variance = _moments(as_samples(x) if lies_in_planes(x) else x).reshape(2, *x.shape[:2])
    return mean, variance


def normalized(x: Array, scale: Array, bias: Array, epsilon: float, group: int, epilogue: Epilogue) -> Array:
    """For what `has_kernel`. So many neighbouring channels share their moments."""
    if epilogue.scale is not None:
        scale, bias = scale * epilogue.scale, bias * epilogue.scale
    if epilogue.shift is not None:
        bias = bias + epilogue.shift
    factors = [np.ascontiguousarray(each, np.float32) for each in (scale, bias)]
    rows = as_samples(x) if epilogue is NOTHING and lies_in_planes(x) else layout.as_rows(x, 1)[0]
    moments = _moments(rows)

    def table(plan: ChannelsPlan) -> Array:
        found = buffers.empty((3, plan.batch, plan.padded))
        share(_tabulate, 1, plan, moments, x.shape[1], group, *factors, float(epsilon), found, blind=True)
        return found

    y = affine_by_table(rows, table, epilogue)
    return y if y.shape == x.shape else y.reshape(x.shape)


def _moments(x: Array) -> Array:
    """Two rows, with an entry for each channel of each sample."""
    x, pitch = layout.as_rows(x, 1)
    plan = plan_of(x.shape, pitch == x.shape[1])
    parts = buffers.empty((plan.batch * plan.jobs, 3, plan.padded), np.float64)
    moments = buffers.empty((2, plan.batch * plan.channels), np.float64)
    share(_sum_squares, len(parts), plan, x, pitch * plan.fold, parts, scratch=(3 * plan.padded,), blind=True)
    share(_merge, plan.batch, plan, parts, moments, blind=True)
    return moments


@kernel
def _sum_squares(seat: int, sizes: tuple[int], plan: ChannelsPlan, xs: Pointer, pitch: int, parts: Array) -> None:
    """Each job gives a centre for each column, the sum of the distances from it, and that of their squares.

    Squares about zero would cancel where the mean is large. So a strip is summed about its own first row.
    """
    width, padded, centres = plan.width, plan.padded, scratch(seat, sizes, 0)
    sums, squares = centres + padded, centres + 2 * padded
    for job in take_jobs(seat):
        n = job // plan.jobs
        first = n * plan.rows + job % plan.jobs * plan.job_rows
        end = min(first + plan.job_rows, (n + 1) * plan.rows)
        for top in range(first, end, STRIP):
            rows = min(STRIP, end - top)
            for c in range(0, padded, LANES):
                x = load_part(xs + (top * pitch + c), width - c)
                store(centres + c, where(abs(x) < splat(np.inf), x, splat(0)))
                store(sums + c, splat(0))
                store(squares + c, splat(0))
            # Eight rows at a time keep the reading nearly sequential, and the sums mostly in registers.
            for group in range(top, top + rows, 8):
                for c in range(0, padded, LANES):
                    centre, plain, squared = load(centres + c), splat(0), splat(0)
                    for row in range(group, min(group + 8, end)):
                        x = load_part(xs + (row * pitch + c), width - c) - centre
                        plain, squared = plain + x, fma(x, x, squared)
                    store(sums + c, load(sums + c) + plain)
                    store(squares + c, load(squares + c) + squared)
            for c in range(padded if top == first else 0):
                parts[job, 0, c], parts[job, 1, c], parts[job, 2, c] = centres[c], 0, 0
            for c in range(padded):
                shift = centres[c] - parts[job, 0, c]
                parts[job, 1, c] += sums[c] + rows * shift
                parts[job, 2, c] += squares[c] + shift * (2 * np.float64(sums[c]) + rows * shift)


@kernel
def _merge(seat: int, plan: ChannelsPlan, parts: Array, moments: Array) -> None:
    channels, count = plan.channels, plan.rows * plan.fold
    for n in take_jobs(seat):
        first, at = n * plan.jobs, n * channels
        for c in range(channels):
            moments[0, at + c] = moments[1, at + c] = 0
        for job in range(first, first + plan.jobs):
            rows = min(plan.job_rows, plan.rows - (job - first) * plan.job_rows)
            for start in range(0, plan.width, channels):
                for c in range(channels):
                    shift, plain = parts[job, 0, start + c] - parts[first, 0, c], parts[job, 1, start + c]
                    moments[0, at + c] += plain + rows * shift
                    moments[1, at + c] += parts[job, 2, start + c] + shift * (2 * plain + rows * shift)
        for c in range(channels):
            distance = moments[0, at + c] / count
            variance = moments[1, at + c] / count - distance * distance
            moments[0, at + c], moments[1, at + c] = parts[first, 0, c] + distance, 0 if variance < 0 else variance


@kernel
def _tabulate(
    seat: int,
    plan: ChannelsPlan,
    moments: Array,
    channels: int,
    group: int,
    scale: Pointer,
    bias: Pointer,
    epsilon: float,
    table: Pointer,
) -> None:
    """As `ChannelsPlan.table` does, of the mean, the factor and the bias. The plan may take channels for samples."""
    step = plan.batch * plan.padded
    for _ in take_jobs(seat):
        for at in range(0, 3 * step, LANES):
            store(table + at, splat(0))
        for first in range(0, plan.batch * plan.channels, group):
            mean = variance = 0.0
            for at in range(first, first + group):
                mean += moments[0, at] / group
            for at in range(first, first + group):
                variance += (moments[1, at] + (moments[0, at] - mean) ** 2) / group
            inverse = 1 / math.sqrt(variance + epsilon)
            for at in range(first, first + group):
                row = table + at // plan.channels * plan.padded
                for c in range(at % plan.channels, plan.width, plan.channels):
                    row[c], row[c + step] = np.float32(mean), np.float32(scale[at % channels] * inverse)
                    row[c + 2 * step] = bias[at % channels]
