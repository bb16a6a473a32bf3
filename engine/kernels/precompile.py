"""Calls every kernel once, which compiles it. Each has one signature, so no later call compiles anything."""

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import channels, differences, layout, moments, pointwise, resampling
from netloupe.engine.kernels.conv import depthwise, direct, direct_gradient, voxelwise, winograd, winograd_gradient
from netloupe.engine.kernels.conv.costs import candidates
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.volumes import Result
from netloupe.engine.kernels.epilogue import NOTHING

ONES = (1, 1, 1)
SMALL = ConvGeometry(1, 8, 8, 1, (8, 8, 8), (8, 8, 8), (3, 3, 3), ONES, ONES, ONES)


def _operands() -> tuple[Array, Array, Result]:
    x = np.ones((1, 8, 8, 8, 8), np.float32).transpose(0, 4, 1, 2, 3)
    return x, np.ones((8, 8, 3, 3, 3), np.float32), Result.of(np.empty_like(x), np.zeros(8, np.float32), NOTHING)


def exercise_winograd() -> None:
    (x, w, result), plan = _operands(), candidates(SMALL)[0]
    winograd.convolve(SMALL, plan, x, winograd.packed(SMALL, w, plan), result)
    winograd_gradient.weight_gradient(SMALL, plan.schemes, x, x)


def exercise_the_rest() -> None:
    x, w, result = _operands()
    direct.convolve(SMALL, x, w, result, transposed=False)
    voxelwise.convolve(SMALL, x, voxelwise.packed(SMALL, w), result, np.arange(1))
    depthwise.convolve(SMALL._replace(groups=8), x, w[:, :1], result, transposed=False)
    direct_gradient.weight_gradient(SMALL, x, x)
    moments.quick_statistics(layout.contiguous(x))
    differences.block_errors(flat := layout.flat(x), flat, 1.0)
    channels.channel_affine(x, channels.channel_sums(x), 1.0, 0.0)
    pointwise.leaked(pointwise.finished(x, NOTHING), pointwise.erf(pointwise.as_half(x)), 0.0)
    taps = resampling.Taps.of(np.arange(8)[:, None], np.ones((8, 1)), 8)
    resampling.route_to_maxima(x, x, resampling.resample(x, 2, taps), 2, taps)
