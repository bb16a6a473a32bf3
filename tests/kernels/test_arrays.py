"""The single-pass kernels against NumPy."""

import gc
from dataclasses import astuple
from itertools import combinations
from unittest import mock

import numpy as np
import pytest
from building import assert_close, normal
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import statistics
from netloupe.engine.arrays import is_dense, memory_order
from netloupe.engine.kernels import buffers, channels, layout, norms, resampling
from netloupe.engine.kernels.epilogue import NOTHING, Epilogue
from netloupe.engine.kernels.halves import as_half
from netloupe.engine.kernels.moments import quick_statistics
from netloupe.engine.kernels.settings import Settings
from netloupe.engine.kernels.simd.entries import KERNELS
from netloupe.engine.warmup import load_kernels

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@pytest.fixture(autouse=True, scope="module")
def on_two_threads():
    with Settings(2).applied():
        yield


@st.composite
def arrays(draw):
    """N×C×… in any order in memory, up to a few jobs large."""
    shape = [draw(st.integers(1, 3)), draw(st.sampled_from([1, 3, 8, 12, 33]))]
    shape += draw(st.lists(st.sampled_from([1, 2, 7, 16, 19]), min_size=1, max_size=3))
    order = draw(st.permutations(range(len(shape))))
    return np.ascontiguousarray(normal(*shape).transpose(order)).transpose(np.argsort(order))


@quick
@given(arrays(), st.data())
def test_rearranging_keeps_the_values(x, data):
    order = data.draw(st.permutations(range(x.ndim)))
    for arranged, axes in ((layout.arranged(x, order), order), (layout.channels_last(x), [0, *range(2, x.ndim), 1])):
        assert arranged.transpose(axes).flags.c_contiguous
        np.testing.assert_array_equal(arranged, x)


@quick
@given(arrays(), st.data())
def test_joining(x, data):
    axis = data.draw(st.integers(0, x.ndim - 1))
    want = np.concatenate([x, 2 * x[(slice(None),) * axis + (slice(1),)]], axis)
    target = buffers.empty(want.shape, order=data.draw(st.permutations(range(x.ndim))))
    layout.join(target, np.split(want, [x.shape[axis]], axis), axis)
    np.testing.assert_array_equal(target, want)


@quick
@given(arrays(), st.sampled_from([0, 1000]))
def test_channel_passes(x, offset):
    x, upstream, space = x + np.float32(offset), normal(*x.shape, seed=1), tuple(range(2, x.ndim))
    wide = x.astype(np.float64)
    mean, variance = norms.channel_moments(x)
    assert_close(mean, wide.mean(space))
    assert_close(variance, wide.var(space))
    centre, scale = mean.astype(np.float32), normal(x.shape[1])
    centred = wide - np.expand_dims(centre, space)
    sums, products = channels.channel_products(upstream, x, centre)
    assert_close(sums, upstream.sum(space, np.float64))
    assert_close(products, (upstream * centred).sum(space))
    got = channels.channel_affine(x, centre, scale, 0.5, Epilogue(low=0.0), other=upstream, other_scale=2.0)
    assert_close(got, np.maximum(centred * np.expand_dims(scale[None], space) + 0.5 + 2 * upstream, 0))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([(2, 6, 1), (3, 6, 7, 9), (2, 6, 64, 64), (1, 18, 131, 67), (1, 48, 40, 40)]),
    st.booleans(),
    st.sampled_from([1, 2, 6]),
    st.sampled_from([0, 300]),
    st.sampled_from([0, 1e6, np.inf, np.nan]),
    st.booleans(),
)
def test_norms_agree_with_float64_whatever_comes_first(shape, channels_last, group, offset, first, with_epilogue):
    x, (scale, bias, factor) = normal(*shape) + np.float32(offset), normal(3, shape[1], seed=1)
    x[0, 1].flat[0] = first
    x, along = layout.channels_last(x) if channels_last else x, (-1, *[1] * (x.ndim - 2))
    epilogue = Epilogue(normal(*shape, seed=2), 0.1, scale=factor, shift=bias) if with_epilogue else NOTHING
    groups = x.astype(np.float64).reshape(len(x), shape[1] // group, -1)
    want = (groups - groups.mean(-1, keepdims=True)) / np.sqrt(groups.var(-1, keepdims=True) + 0.01)
    want = epilogue.apply(want.reshape(shape) * scale.reshape(along) + bias.reshape(along))
    got = norms.normalized(x, scale, bias, 0.01, group, epilogue)
    np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-5 + 2e-6 * offset)


@pytest.mark.parametrize("shape", [(2, 3, 16, 16, 17), (1, 5, 70_000), (2, 3, 4099)])
def test_channels_that_lie_one_after_the_other(shape):
    offsets, space = normal(*shape[:2], seed=1) * 100, tuple(range(2, len(shape)))
    x, scale = normal(*shape) + np.expand_dims(offsets, space), normal(shape[1])
    mean, variance = norms.channel_moments(x)
    assert_close(mean, x.mean(space, np.float64))
    assert_close(variance, x.var(space, np.float64))
    want = (x - np.expand_dims(offsets, space)) * np.expand_dims(scale[None], space) + 0.5
    assert_close(channels.channel_affine(x, offsets, scale, 0.5), want)


@quick
@given(arrays(), st.data())
def test_resampling(x, data):
    axis, rng = data.draw(st.integers(0, x.ndim - 1)), np.random.default_rng(0)
    sources, weights = np.sort(rng.integers(x.shape[axis], size=(5, 3))), rng.standard_normal((5, 3))
    taps, read = resampling.Taps.of(sources, weights, x.shape[axis]), np.moveaxis(x, axis, -1)[..., sources]
    assert_close(resampling.resample(x, axis, taps), np.moveaxis((read * weights).sum(-1), -1, axis))
    maxima = resampling.resample(x, axis, taps, maximum=True)
    np.testing.assert_array_equal(maxima, np.moveaxis(read.max(-1), -1, axis))
    upstream = normal(*maxima.shape)
    winners = np.take_along_axis(np.broadcast_to(sources, read.shape), read.argmax(-1)[..., None], -1)
    want = (np.moveaxis(upstream, axis, -1)[..., None] * (winners == np.arange(x.shape[axis]))).sum(-2)
    assert_close(resampling.route_to_maxima(upstream, x, maxima, axis, taps), np.moveaxis(want, -1, axis))


@quick
@given(arrays(), st.booleans(), st.sampled_from([1, 500]))
def test_resampling_in_bands_gives_the_same_bits(x, maximum, band):
    rng, x, want = np.random.default_rng(0), layout.channels_last(x), x
    axes = [
        (axis, resampling.Taps.of(np.sort(rng.integers(size, size=(5, 3))), rng.standard_normal((5, 3)), size))
        for axis, size in enumerate(x.shape[2:], 2)
    ]
    for axis, taps in axes:
        want = resampling.resample(want, axis, taps, maximum=maximum)
    with mock.patch.object(resampling, "BAND", band):
        np.testing.assert_array_equal(resampling.resample_axes(x, axes, maximum=maximum), want)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e4), (1e-30, 0), (1e-42, 0), (5e37, 0), (0, 3)])
@pytest.mark.parametrize("spoiled", [False, True])
def test_statistics_are_exact_at_any_magnitude(scale, offset, spoiled):
    x = (normal(300_001) * scale + offset).astype(np.float32)
    x[5000:5010] *= scale == 0
    if spoiled:
        x[[7, 200_000, 300_000]] = np.nan, np.inf, -np.inf
    finite = x[np.isfinite(x)].astype(np.float64)
    counts = x.size, int(spoiled), 2 * spoiled, (x == 0).sum(), finite.min(), finite.max()
    for found in (statistics(x), quick_statistics(x)):
        assert astuple(found)[:6] == counts
        assert found.mean == pytest.approx(finite.mean(), rel=1e-9, abs=1e-6 * finite.std())
        assert found.std == pytest.approx(finite.std(), rel=1e-5, abs=1e-12 * offset)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_statistics_of_a_broadcast_array_count_every_repeat(dtype):
    (x := normal(50, 1, 3).astype(dtype))[:3, 0, 0] = np.nan, np.inf, 0
    spread = np.broadcast_to(x, (2, 50, 7, 3))
    assert astuple(quick_statistics(spread)) == pytest.approx(astuple(statistics(spread.copy())), rel=1e-5)


def test_a_buffer_is_reused_only_once_its_last_view_is_gone():
    gc.collect()
    buffers.release()
    first = buffers.empty((100, 1000))
    address, view = first.ctypes.data, first[5:, ::2]
    del first
    second = buffers.empty((100, 1000))
    assert second.ctypes.data != address
    del view
    assert buffers.empty((100, 1000)).ctypes.data == address


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.integers(1, 5000), max_size=6), max_size=8), st.randoms(use_true_random=False))
def test_arrays_that_are_lent_together_never_overlap_and_all_come_back(batches, random):
    pool, held = buffers.Pool(), []
    for sizes in batches:
        held += pool.lend_all([(4 * size, (size,), np.dtype(np.float32), (4,)) for size in sizes])
        assert not any(np.may_share_memory(*pair) for pair in combinations(held, 2))
        held = [each for each in held if random.random() < 0.5]
    held.clear()
    assert pool.is_idle
    assert len(pool._free) <= 1


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(arrays())
def test_addresses_and_density_agree_with_numpy(x):
    for each in (x, x[..., ::-1], x[..., 1:], x[:0], np.broadcast_to(x, (2, *x.shape))):
        assert buffers.address(each) == each.ctypes.data
        assert is_dense(each) == each.transpose(memory_order(each)).flags.c_contiguous


def test_warming_up_leaves_nothing_to_compile():
    """With bounds checks on, calls are dispatched by type, so this also finds a call with other types."""
    load_kernels()
    assert [each.dispatcher for each in KERNELS if len(each.dispatcher.signatures) != 1] == []


def test_rounding_to_half_agrees_with_numpy_at_and_around_every_tie():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    finite = np.sort(np.r_[halves[np.isfinite(halves)], -65536, 65536]).astype(np.float32)
    ties = (finite[1:] + finite[:-1]) / 2
    anything = np.random.default_rng(0).integers(0, 1 << 32, 1 << 16, np.uint32).view(np.float32)
    x = np.concatenate([halves, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), anything])
    with Settings(2).applied():
        got, want = as_half(x), x.astype(np.float16).astype(np.float32)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got), np.signbit(want))
