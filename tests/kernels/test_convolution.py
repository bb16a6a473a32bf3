"""Every path against the naive twin, over random geometry."""

import threading
from unittest import mock

import naive
import numpy as np
import pytest
from building import assert_close, normal
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from netloupe.engine import Control, Stopped
from netloupe.engine.kernels import layout
from netloupe.engine.kernels.conv import choice, costs, winograd_gradient
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.phases import Phases
from netloupe.engine.kernels.epilogue import Epilogue
from netloupe.engine.kernels.settings import Settings
from netloupe.engine.kernels.tile import TILES

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
ONES = (1, 1, 1)


@st.composite
def geometries(draw, winograd=False):
    axes = []
    for _ in range(3):
        kernel = draw(st.sampled_from([3, 3, 3, 1, 2, 4, 5] if winograd else [1, 2, 3, 4]))
        stride, dilation = 1 if winograd else draw(st.integers(1, 3)), draw(st.sampled_from([1, 1, 1, 2, 3]))
        span, before, after = (kernel - 1) * dilation + 1, draw(st.integers(0, 3)), draw(st.integers(0, 3))
        size = max(draw(st.integers(1, 11)), span - before - after, dilation)
        axes.append((size, (size + before + after - span) // stride + 1, kernel, stride, dilation, before))
    channels = st.sampled_from([1, 2, 3, 8, 13, 16, 24, 35])
    groups, inputs, outputs = draw(st.sampled_from([1, 1, 1, 2, 3])), draw(channels), draw(channels)
    if not winograd and draw(st.integers(0, 4)) == 0:
        groups, inputs, outputs = draw(channels), 1, 1
    return ConvGeometry(draw(st.integers(1, 2)), groups * inputs, groups * outputs, groups, *zip(*axes, strict=True))


def operands(g):
    return (
        normal(g.batch, g.inputs, *g.size),
        normal(g.outputs, g.group_inputs, *g.kernel),
        normal(g.batch, g.outputs, *g.out_size, seed=1),
    )


def forced(plan, phases=None):
    """Winograd takes a transposed convolution with a stride only by phase."""

    def best_plan(g, transposed):
        return (plan, phases) if plan and (phases or not transposed or g.stride == ONES) else None

    return mock.patch.object(choice, "best_plan", best_plan)


def all_three(g, x, w, y, plan, threads=2, phases=None):
    """The three products by the given path, and the methods that were really used."""
    with forced(plan, phases), (used := Settings(threads)).applied():
        found = choice.convolve(g, x, w), choice.convolve(g, y, w, transposed=True), choice.weight_gradient(g, x, y)
    return found, used.methods


def assert_like_the_twin(g, x, w, y, plan, phases=None):
    found, methods = all_three(g, x, w, y, plan, phases=phases)
    with np.errstate(invalid="ignore"):
        wanted = naive.convolve(g, x, w), naive.transpose(g, y, w), naive.weight_gradient(g, x, y)
    for name, got, want in zip(("forward", "transposed", "weights"), found, wanted, strict=True):
        assert_close(got, want, 5e-5, name)
    return methods


def some_plan(g, data):
    assume(costs.candidates(g) and costs.candidates(g.reversed()))
    plan = data.draw(st.sampled_from(costs.candidates(g)))
    return plan._replace(stored=data.draw(st.booleans()), tile=data.draw(st.sampled_from(TILES)))


@quick
@given(geometries())
def test_direct(g):
    assert set(assert_like_the_twin(g, *operands(g), None)) <= {"direct", "pointwise", "depthwise"}


@quick
@given(geometries(winograd=True), st.data())
def test_winograd(g, data):
    # Taps that meet nothing but padding would hand the weight gradient to the direct path.
    with mock.patch.object(winograd_gradient, "has_drowned_taps", return_value=False):
        methods = assert_like_the_twin(g, *operands(g), some_plan(g, data))
    assert all(method.startswith("Winograd") for method in methods)


@st.composite
def strided(draw, kernels):
    axes = []
    for _ in range(3):
        kernel, stride, before = (
            draw(st.sampled_from(kernels)),
            draw(st.sampled_from([1, 2, 2])),
            draw(st.integers(0, 2)),
        )
        outputs = draw(st.sampled_from([2, 4, 6, 12]))
        axes.append((outputs * stride, outputs, kernel, stride, 1, min(before, kernel - 1)))
    channels = st.sampled_from([1, 2, 3, 16, 21])
    return ConvGeometry(draw(st.integers(1, 2)), draw(channels), draw(channels), 1, *zip(*axes, strict=True))


@quick
@given(strided([3]), st.sampled_from([1, 2]), st.data())
def test_winograd_with_a_stride(g, groups, data):
    g = g._replace(inputs=groups * g.inputs, outputs=groups * g.outputs, groups=groups, size=data.draw(odd(g.size)))
    assume(costs.candidates(g))
    with mock.patch.object(winograd_gradient, "has_drowned_taps", return_value=False):
        forward, _, weights = assert_like_the_twin(g, *operands(g), data.draw(st.sampled_from(costs.candidates(g))))
    assert forward.startswith("Winograd") and weights.startswith("Winograd")


def odd(sizes):
    return st.tuples(*(st.sampled_from([size, size - 1]) for size in sizes))


@quick
@given(strided([2, 3, 4, 5, 7]), st.sampled_from([1, 1, 2]), st.sampled_from([None, None, np.nan, np.inf]), st.data())
def test_by_phase(g, width, poison, data):
    assume((phases := Phases.of(g, width)) and costs.candidates(phases.geometry))
    plan, (x, w, y) = data.draw(st.sampled_from(costs.candidates(phases.geometry))), operands(g)
    if poison:
        x.flat[x.size // 2] = y.flat[y.size // 2] = poison
    with mock.patch.object(winograd_gradient, "has_drowned_taps", lambda _, counts, *rest: np.isnan(counts).any()):
        methods = assert_like_the_twin(g, x, w, y, plan, phases)
    assert poison or all(method.endswith("by phase") for method in methods)
    with forced(plan, phases):
        got = choice.convolve(
            g, y, w, bias := normal(g.inputs), Epilogue(addend := normal(*x.shape), low=0.0), transposed=True
        )
    with np.errstate(invalid="ignore"):
        assert_close(got, np.maximum(naive.transpose(g, y, w) + bias.reshape(-1, 1, 1, 1) + addend, 0), 5e-5)


@quick
@given(geometries(), st.sampled_from([2, 16, 37]), st.integers(1, 12), st.integers(0, 30), st.integers(0, 6))
def test_depthwise_with_long_lines_and_wide_kernels(g, channels, taps, spare, pad):
    span = (taps - 1) * g.dilation[2] + 1
    along_w = {"size": span + spare, "out_size": (spare + 2 * pad) // g.stride[2] + 1, "kernel": taps, "pad": pad}
    g = g._replace(**{field: (*getattr(g, field)[:2], value) for field, value in along_w.items()})
    g = g._replace(inputs=channels, outputs=channels, groups=channels)
    assert set(assert_like_the_twin(g, *operands(g), None)) == {"depthwise"}


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_depthwise_weight_that_is_not_finite_spoils_the_padding_too(poison):
    g = ConvGeometry(1, 4, 4, 4, (3, 3, 3), (3, 3, 3), (3, 3, 3), ONES, ONES, ONES)
    x, w, y = operands(g)
    w[1, 0, 0, 0, 0] = poison
    assert_like_the_twin(g, x, w, y, None)


@settings(quick, max_examples=20)
@given(geometries())
def test_float64(g):
    x, w, y = (each.astype(np.float64) for each in operands(g))
    assert set(assert_like_the_twin(g, x, w, y, None)) == {"NumPy"}


@quick
@given(st.booleans(), st.sampled_from([np.nan, np.inf, -np.inf]), st.integers(0, 2), st.data())
def test_nan_and_inf_land_where_the_definition_puts_them(winograd, poison, which, data):
    g = data.draw(geometries(winograd))
    arrays = operands(g)
    arrays[which].flat[data.draw(st.integers(0, arrays[which].size - 1))] = poison
    assert_like_the_twin(g, *arrays, some_plan(g, data) if winograd else None)


LARGE = [
    ConvGeometry(2, 40, 72, 1, (13, 21, 18), (13, 21, 18), (3, 3, 3), ONES, ONES, ONES),
    ConvGeometry(1, 150, 140, 1, (3, 9, 10), (3, 9, 10), (3, 3, 3), ONES, ONES, ONES),
    ConvGeometry(1, 128, 50, 1, (9, 16, 30), (5, 8, 15), (3, 3, 3), (2, 2, 2), ONES, ONES),
    ConvGeometry(1, 256, 200, 1, (4, 30, 31), (4, 30, 31), ONES, ONES, ONES, (0, 0, 0)),
    ConvGeometry(1, 40, 40, 40, (12, 30, 31), (12, 30, 31), (3, 3, 3), ONES, ONES, ONES),
    ConvGeometry(2, 300, 300, 300, (1, 5, 90), (1, 3, 45), (1, 3, 5), (1, 2, 2), ONES, (0, 1, 2)),
    ConvGeometry(1, 3, 20, 1, (1, 1, 3000), (1, 1, 1500), (1, 1, 7), (1, 1, 2), ONES, (0, 0, 3)),
]


@pytest.mark.parametrize("g", LARGE)
def test_many_jobs_give_the_same_bits_on_any_number_of_threads(g):
    x, w, y = operands(g)
    wanted = all_three(g, *(each.astype(np.float64) for each in (x, w, y)), None)[0]
    plans = [each._replace(stored=stored) for each in costs.candidates(g)[::4] for stored in (True, False)]
    for plan in [None, *plans]:
        alone, shared = all_three(g, x, w, y, plan, 1)[0], all_three(g, x, w, y, plan, 5)[0]
        for one, many, want in zip(alone, shared, wanted, strict=True):
            np.testing.assert_array_equal(one, many)
            assert_close(one, want, 5e-5)


@quick
@given(st.booleans(), st.sampled_from(["whole", "channel", "voxel"]), st.data())
def test_bias_addend_and_activation_on_sliced_operands(winograd, addend_kind, data):
    g = data.draw(geometries(winograd))
    (x, w, y), bias, plan = operands(g), normal(g.outputs), some_plan(g, data) if winograd else None
    addend = {"whole": y, "channel": y[:1, :, :1, :1, :1], "voxel": y[:, :1]}[addend_kind]
    inside_a_wider_array = layout.channels_last(np.concatenate([np.full_like(x, np.nan), x], 1))[:, g.inputs :]
    with forced(plan):
        got = choice.convolve(g, inside_a_wider_array, w, bias, Epilogue(addend, 0.25, -1.0, 6.0))
    summed = naive.convolve(g, x, w) + bias.reshape(-1, 1, 1, 1) + addend
    want = np.clip(np.where(summed < 0, summed / 4, summed), -1, 6)
    np.testing.assert_allclose(got, want, rtol=0, atol=5e-5 * np.abs(summed).max())


def test_exact_rules_winograd_out():
    g = LARGE[0]
    x, w, _ = operands(g)
    for exact, expected in ((False, "Winograd"), (True, "direct")):
        with (used := Settings(2, exact)).applied():
            choice.convolve(g, x, w)
        assert used.methods[0].startswith(expected)


def test_a_convolution_reports_progress_and_stops_in_the_middle():
    size = (48, 64, 64)
    g = ConvGeometry(1, 32, 32, 1, size, size, (7, 7, 7), ONES, ONES, (3, 3, 3))
    x, w = layout.channels_last(np.ones((1, 32, *size), np.float32)), np.ones((32, 32, 7, 7, 7), np.float32)
    control = Control()

    def stop_once_under_way():
        while not (control.jobs[1] > 100 and control.fraction > 0.01):
            threading.Event().wait(0.001)
        control.stop()

    watcher = threading.Thread(target=stop_once_under_way, daemon=True)
    watcher.start()
    with pytest.raises(Stopped), control.governing(), Settings(2).applied():
        choice.convolve(g, x, w)
    watcher.join()
    assert 0 < control.fraction < 1
