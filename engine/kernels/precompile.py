"""Calls every kernel once, which compiles it. Each has one signature, so no later call compiles anything."""

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import (
    blending,
    channels,
    differences,
    halves,
    label_maps,
    layout,
    moments,
    norms,
    recurrence,
    resampling,
    rows,
)
from netloupe.engine.kernels.conv import depthwise, direct, direct_gradient, voxelwise, winograd, winograd_gradient
from netloupe.engine.kernels.conv.costs import candidates
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.phases import ONES
from netloupe.engine.kernels.conv.volumes import Result
from netloupe.engine.kernels.elementwise.functions import erf
from netloupe.engine.kernels.elementwise.interpreter import interpret
from netloupe.engine.kernels.elementwise.tracing import Program, Traced
from netloupe.engine.kernels.epilogue import NOTHING
from netloupe.engine.kernels.products import attention, attention_gradient, choice
from netloupe.engine.kernels.products.matrices import Panels
from netloupe.engine.kernels.workers import load_team

SMALL = ConvGeometry(1, 8, 8, 1, (8, 8, 8), (8, 8, 8), (3, 3, 3), ONES, ONES, ONES)


def _operands() -> tuple[Array, Array, Result]:
    x = np.ones((1, 8, 8, 8, 8), np.float32).transpose(0, 4, 1, 2, 3)
    return x, np.ones((8, 8, 3, 3, 3), np.float32), Result.of(np.empty_like(x), None, NOTHING)


def exercise_convolutions() -> None:
    (x, w, result), plan = _operands(), candidates(SMALL)[0]
    winograd.convolve(SMALL, plan, x, filters := winograd.packed(SMALL, w, plan), result)
    winograd_gradient.weight_gradient(SMALL, plan.schemes, x, x)
    direct.convolve(SMALL, x, w, result, transposed=False)
    voxelwise.convolve(SMALL, plan, x, filters, result, np.arange(1))
    depthwise.convolve(SMALL._replace(groups=8), x, w[:, :1], result, transposed=False)
    direct_gradient.weight_gradient(SMALL, x, x)
    _exercise_label_maps()


def _exercise_label_maps() -> None:
    sums, totals = np.ones((1, 1, 1, 1), np.float32), np.ones((1, 1, 1), np.float32)
    pairs = [blending.Pairs(np.zeros((1, 2), np.int64), np.ones((1, 2)))] * 3
    blending.accumulate(sums, totals, (0, 0, 0), sums.copy(), totals.copy(), (0, 0, 0), (1, 1, 1), ())
    blending.divide(sums, totals)
    labels = label_maps.resampled(blending.labelled(sums, pairs, [1], None), pairs)
    label_maps.nearest_distances(label_maps.largest_component(labels > 0), np.zeros((1, 3), np.int64), (1, 1, 1))


def exercise_the_rest() -> None:
    x = _operands()[0]
    matrix = x[0, 0, 0]
    load_team()
    moments.quick_statistics(layout.contiguous(x))
    moments.summed_spans(np.ones((1, 6)), np.array([[0, 1]], np.int64))
    differences.block_errors(flat := layout.flat(x), flat, 1.0)
    channels.channel_affine(x, channels.channel_sums(x), 1.0, 0.0)
    norms.normalized(x, matrix[0], matrix[0], 1.0, 1, NOTHING)
    erf(halves.as_half(x))
    interpret(Program.of([traced := Traced(x.shape)], traced), x.shape, [x])
    taps = resampling.Taps.of(np.arange(8)[:, None], np.ones((8, 1)), 8)
    resampling.route_to_maxima(x, x, resampling.resample(x, 2, taps), 2, taps)
    rows.softmax_gradient(x, rows.softmax(x, 1), 1)
    rows.normalize(x, matrix[0], None, 1, centred=True)
    rows.normalize_gradients(x, x, matrix[0], 1, centred=True)
    choice.linear(x, 1, Panels.of(matrix))
    attention_gradient.attention_gradients(attention.attend(x, x, x, 1, []), x, x, x, 1, [])
    one = np.ones((1, 1, 1), np.float32)
    extras, curves, states = (np.ones(shape, np.float32) for shape in ((1, 3, 1), (1, 3, 4), (1, 2, 1, 1)))
    recurrence.recur(recurrence.RNN, [one], one, extras, curves, [states])
