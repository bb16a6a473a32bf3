"""Calls every kernel once, which compiles it. Each has one signature, so no later call compiles anything."""

import numpy as np

from netloupe.engine.kernels import channels, layout, moments, pointwise, resampling
from netloupe.engine.kernels.conv import direct, direct_gradient, winograd, winograd_gradient
from netloupe.engine.kernels.conv.costs import candidates
from netloupe.engine.kernels.conv.geometry import Geometry
from netloupe.engine.kernels.conv.volumes import Result
from netloupe.engine.kernels.epilogue import NOTHING


def exercise() -> None:
    size, ones = (8, 8, 8), (1, 1, 1)
    g = Geometry(1, 8, 8, 1, size, size, (3, 3, 3), ones, ones, ones)
    x, w = layout.channels_last(np.ones((1, 8, *size), np.float32)), np.ones((8, 8, 3, 3, 3), np.float32)
    result, recipe = Result.of(np.empty_like(x), np.zeros(8, np.float32), NOTHING), candidates(g)[0]
    direct.convolve(g, x, w, result, transposed=False)
    direct_gradient.weight_gradient(g, x, x)
    winograd.convolve(g, recipe, x, winograd.packed(g, w, recipe), result)
    winograd_gradient.weight_gradient(g, recipe.schemes, x, x)
    moments.quick_statistics(x)
    channels.channel_affine(x, channels.channel_sums(x), 1.0, 0.0)
    pointwise.leaked(pointwise.finished(x, NOTHING), pointwise.erf(x), 0.0)
    taps = resampling.Taps.of(np.arange(8)[:, None], np.ones((8, 1)), 8)
    resampling.route_to_maxima(x, x, resampling.resample(x, 2, taps), 2, taps)
