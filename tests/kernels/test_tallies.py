"""Kernels that measure their results, and stream them, against the same kernels when they do neither."""

from dataclasses import astuple
from unittest import mock

import numpy as np
import pytest
from building import normal
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import statistics
from netloupe.engine.kernels import buffers, channels, rows, tallies
from netloupe.engine.kernels.moments import quick_statistics, summed
from netloupe.engine.kernels.products import choice
from netloupe.engine.kernels.settings import Settings
from netloupe.engine.operators import elementwise

KERNELS = {
    "elementwise": lambda x: elementwise.blockwise(lambda x: np.maximum(x, 0), x),
    "broadcast": lambda x: elementwise.blockwise(np.add, x, normal(*x.shape[:0:-1]).T),
    "softmax": lambda x: rows.softmax(x, -1),
    "affine": lambda x: channels.channel_affine(x, 0.5, normal(x.shape[1]), 30.0),
    "linear": lambda x: choice.linear(x, -1, normal(x.shape[-1], 75)),
    "batched": lambda x: choice.batched(x, x.mT),
}


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(list(KERNELS)),
    st.tuples(st.sampled_from([1, 5]), st.sampled_from([3, 32, 131]), st.sampled_from([7, 64, 343, 5000])),
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, np.nan, np.inf]),
)
def test_results_stay_the_same_and_their_statistics_are_right(name, shape, turned, streams, poison):
    x, found = normal(shape[0], shape[2], shape[1]).mT if turned else normal(*shape), []
    x[0, 1, 2] = poison
    with mock.patch.object(elementwise, "SMALLEST_TRACED", 2), mock.patch.object(buffers, "SMALLEST_POOLED", 1):
        with Settings(2).applied():
            want = KERNELS[name](x)
        for threads in (1, 3):
            smallest = mock.patch.object(tallies, "SMALLEST_STREAMED", 1 if streams else 1 << 30)
            with smallest, Settings(threads, tallies=[]).applied():
                np.testing.assert_array_equal(got := KERNELS[name](x), want)
                found.append(astuple(quick_statistics(got)))
    exact = statistics(want.astype(np.float64))
    np.testing.assert_equal(found[0], found[1])
    np.testing.assert_equal(found[0][:6], astuple(exact)[:6])
    assert found[0][6:] == pytest.approx(astuple(exact)[6:], abs=1e-5 * exact.std + 1e-7 * exact.magnitude, nan_ok=True)


@pytest.mark.parametrize("name", KERNELS)
def test_a_large_result_is_measured_by_its_own_kernel(name, monkeypatch):
    monkeypatch.setattr(tallies, "SMALLEST_STREAMED", 1 << 18)
    with (used := Settings(2, tallies=[])).applied():
        y = KERNELS[name](normal(100, 100, 64))
    [(result, figures)] = used.tallies
    assert np.shares_memory(result, y) and not result.flags.writeable
    assert summed(figures).count == y.size and summed(figures).maximum == y.max()
