"""One huge value leaves alone the results that do not read it, and ordinary data stays with Winograd."""

from unittest import mock

import naive
import numpy as np
import pytest
from building import model_of, node, normal
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import Session
from netloupe.engine.kernels.conv import choice, costs, voxelwise
from netloupe.engine.kernels.conv.geometry import ConvGeometry
from netloupe.engine.kernels.conv.phases import Phases
from netloupe.engine.kernels.epilogue import Epilogue
from netloupe.engine.kernels.settings import Settings
from netloupe.engine.kernels.tile import TILES

quick = settings(max_examples=80, deadline=None, derandomize=True, database=None)
ONES = (1, 1, 1)
SHAPES = [
    ConvGeometry(1, 16, 16, 1, (9, 10, 11), (9, 10, 11), (3, 3, 3), ONES, ONES, ONES),
    ConvGeometry(2, 12, 56, 1, (1, 19, 22), (1, 17, 20), (1, 3, 3), ONES, ONES, (0, 0, 0)),
    ConvGeometry(1, 8, 24, 1, (1, 14, 15), (1, 14, 15), (1, 5, 5), ONES, ONES, (0, 2, 2)),
    ConvGeometry(1, 16, 32, 2, (3, 17, 16), (3, 17, 16), (3, 3, 3), ONES, (1, 2, 2), (1, 2, 2)),
    ConvGeometry(1, 16, 24, 1, (8, 26, 26), (4, 13, 13), (3, 3, 3), (2, 2, 2), ONES, ONES),
    ConvGeometry(1, 4, 32, 1, (1, 28, 30), (1, 14, 15), (1, 7, 7), (1, 2, 2), ONES, (0, 3, 3)),
]
SIZES = st.sampled_from([1e3, -1e3, 1e4, -1e6, -1e9, 1e20, -3e38])


def phases_of(g):
    return Phases.of(g, 1) if g.kernel[2] == 7 else None


def plans(g):
    plain = phases.geometry if (phases := phases_of(g)) else g
    kinds = st.sampled_from(costs.candidates(plain)), st.sampled_from(TILES), st.booleans()
    return st.builds(lambda plan, tile, stored: plan._replace(tile=tile, stored=stored), *kinds)


def operands(g):
    w = normal(g.outputs, g.group_inputs, *g.kernel) / np.float32(np.sqrt(g.group_inputs * g.taps))
    return normal(g.batch, g.inputs, *g.size), w, normal(g.batch, g.outputs, *g.out_size, seed=1)


def _path(plan, g, transposed):
    if plan is None or (transposed and g.stride != ONES):
        return None
    return plan, phases_of(g)


def by(plan, product, *arguments, threads=2, **keywords):
    with (
        mock.patch.object(choice, "best_plan", lambda g, transposed: _path(plan, g, transposed)),
        (used := Settings(threads)).applied(),
    ):
        return product(*arguments, **keywords), used.methods[0]


def spoil(array, data):
    """Put a huge value into one voxel or a region, in one channel or all. Returns where, as ones among zeros."""
    corner = [data.draw(st.integers(0, size - 1)) for size in array.shape[2:]]
    cells = [slice(start, None) for start in corner] if data.draw(st.booleans()) else corner
    where = np.zeros_like(array)
    where[0, data.draw(st.sampled_from([3, slice(None)])), *cells] = 1
    array[where == 1] = data.draw(SIZES)
    return where


def assert_unspoiled(got, want, unread, tolerance=5e-5):
    """Against the range of the results that do not read the huge value, so that zeros must be exact."""
    np.testing.assert_allclose(got[unread], want[unread], rtol=0, atol=tolerance * abs(want[unread]).max(initial=0))


@quick
@given(st.sampled_from(SHAPES), st.booleans(), st.booleans(), st.data())
def test_a_huge_input_or_upstream_gradient(g, transposed, among_zeros, data):
    (x, w, y), plan = operands(g), data.draw(plans(g))
    source, twin = (y, naive.transpose) if transposed else (x, naive.convolve)
    source *= not among_zeros
    unread = twin(g, spoil(source, data), np.ones_like(w)) == 0
    alone, shared = (by(plan, choice.convolve, g, source, w, transposed=transposed, threads=n)[0] for n in (1, 3))
    np.testing.assert_array_equal(alone, shared)
    assert_unspoiled(alone, twin(g, source, w), unread)


@quick
@given(st.sampled_from(SHAPES), st.data())
def test_the_epilogue_is_applied_to_what_is_computed_again(g, data):
    (x, w, addend), bias = operands(g), normal(g.outputs)
    unread = naive.convolve(g, spoil(x, data), np.ones_like(w)) == 0
    got, _ = by(data.draw(plans(g)), choice.convolve, g, x, w, bias, Epilogue(addend, 0.25, -1.0, 6.0))
    summed = naive.convolve(g, x, w) + bias.reshape(-1, 1, 1, 1) + addend
    assert_unspoiled(got, np.clip(np.where(summed < 0, summed / 4, summed), -1, 6), unread)


@quick
@given(st.sampled_from(SHAPES), st.data())
def test_a_pruned_tap_does_not_read_a_huge_input(g, data):
    x, w, _ = operands(g)
    w[normal(*w.shape, seed=2) > 0] = 0
    x[0, 3, *(data.draw(st.integers(0, size - 1)) for size in g.size)] = 1e9
    got, _ = by(data.draw(plans(g)), choice.convolve, g, x, w)
    assert_unspoiled(got, naive.convolve(g, x, w), naive.convolve(g, x == 1e9, abs(w)) == 0)


@quick
@given(st.sampled_from(SHAPES), SIZES, st.data())
def test_a_huge_tap_does_not_count_where_it_meets_a_zero(g, size, data):
    x, w, _ = operands(g)
    x, tap = np.maximum(x, 0), np.zeros_like(w)
    tap[2, 3, *(data.draw(st.integers(0, taps - 1)) for taps in g.kernel)] = 1
    w[tap == 1] = size
    got, _ = by(data.draw(plans(g)), choice.convolve, g, x, w)
    assert_unspoiled(got, naive.convolve(g, x, w), naive.convolve(g, x, tap) == 0, 2e-4)


@quick
@given(st.sampled_from(SHAPES), st.booleans(), st.data())
def test_the_taps_of_a_weight_gradient_that_pair_a_huge_value_with_zeros(g, in_upstream, data):
    x, _, y = (np.maximum(each, 0) for each in operands(g))
    pairs = (x, spoil(y, data)) if in_upstream else (spoil(x, data), y)
    plan = data.draw(plans(g))
    alone, shared = (by(plan, choice.weight_gradient, g, x, y, threads=n)[0] for n in (1, 3))
    np.testing.assert_array_equal(alone, shared)
    assert_unspoiled(alone, naive.weight_gradient(g, x, y), naive.weight_gradient(g, *pairs) == 0, 2e-4)


@pytest.mark.parametrize("kind", ["ReLU", "CT", "zero background", "heavy tails", "nearly dead channels"])
def test_ordinary_data_stays_with_winograd(kind):
    g = ConvGeometry(1, 32, 32, 1, (24, 24, 24), (24, 24, 24), (3, 3, 3), ONES, ONES, ONES)
    x, w, y = operands(g)
    body = sum(axis**2 for axis in np.ix_(*[np.linspace(-2, 2, 24)] * 3)) < 1
    x = {
        "ReLU": np.maximum(x, 0),
        "CT": np.where(body, 40 + 20 * x, -1000),
        "zero background": np.where(body, 400 + 100 * x, 0),
        "heavy tails": np.random.default_rng(0).standard_t(3, x.shape),
        "nearly dead channels": np.maximum(x - np.linspace(-1, 5, 32).reshape(-1, 1, 1, 1), 0),
    }[kind].astype(np.float32)
    with mock.patch.object(voxelwise, "convolve", wraps=voxelwise.convolve) as again:
        methods = (
            by(costs.best_plan(g)[0], choice.convolve, g, x, w)[1],
            by(costs.best_plan(g)[0], choice.weight_gradient, g, x, y)[1],
        )
    assert all(method.startswith("Winograd") for method in methods)
    # The zeros just outside the body are computed again, and so come out exact.
    assert sum(len(call.args[-1]) for call in again.mock_calls) <= body.size * (0.2 if "zero" in kind else 0.002)


@pytest.mark.parametrize(
    ("op", "weights", "attributes"),
    [
        ("AveragePool", {}, {"kernel_shape": (3, 3), "pads": (1, 1, 1, 1)}),
        ("LpPool", {}, {"kernel_shape": (3, 3)}),
        ("LRN", {}, {"size": 3}),
        ("Resize", {"-": None, "scales": np.array([1, 1, 2, 2], "f")}, {"mode": "cubic"}),
        ("CumSum", {"axis": np.array(2)}, {"exclusive": 1}),
        ("CumSum", {"axis": np.array(2)}, {"reverse": 1, "exclusive": 1}),
        ("ConvTranspose", {"w": normal(8, 8, 4, 4)}, {"strides": (2, 2)}),
        ("Conv", {"w": normal(8, 1, 3, 3)}, {"group": 8}),
    ],
)
def test_other_operators_change_only_where_a_nan_would_land(op, weights, attributes):
    stored = {name: each for name, each in weights.items() if each is not None}
    session = Session(model_of([node(op, " ".join(["x", *weights]), "y", **attributes)], **stored))
    x, results = normal(1, 8, 12, 12), []
    for x[0, 4, 5, 6] in (0, np.nan, -1e15):
        results.append(session.run({"x": x})["y"])
    unread = ~np.isnan(results[1])
    assert unread.mean() > 0.9
    np.testing.assert_array_equal(results[2][unread], results[0][unread])
