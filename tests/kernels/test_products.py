"""Matrix products, attention, softmax and layer norm, against their definitions in float64."""

import numpy as np
import pytest
from building import assert_close, normal
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine.kernels import rows
from netloupe.engine.kernels.elementwise.functions import gelu
from netloupe.engine.kernels.epilogue import Epilogue
from netloupe.engine.kernels.frozen import Quantised
from netloupe.engine.kernels.products import choice
from netloupe.engine.kernels.products.attention import HIDDEN_ROWS, NAN_ROWS, NO_ROWS, Term, attend
from netloupe.engine.kernels.products.attention_gradient import attention_gradients
from netloupe.engine.kernels.products.codes import Codes
from netloupe.engine.kernels.products.matrices import Panels
from netloupe.engine.kernels.settings import Settings

quick = settings(max_examples=50, deadline=None, derandomize=True, database=None)
sizes, randoms = st.sampled_from([1, 3, 16, 37, 96, 130]), st.randoms(use_true_random=True)
poisons = st.sampled_from([None, None, np.nan, np.inf, -np.inf])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def anyhow(rng, *shape, poison=None):
    """With its axes in any order in memory."""
    order = rng.sample(range(len(shape)), len(shape))
    x = normal(*(shape[axis] for axis in order), seed=rng.randrange(99)).transpose(np.argsort(order))
    if poison:
        x[tuple(map(rng.randrange, shape))] = poison
    return x


def on_any_threads(function, *arguments, **keywords):
    with Settings(1).applied():
        alone = function(*arguments, **keywords)
    with Settings(5).applied():
        np.testing.assert_equal(function(*arguments, **keywords), alone)
    return alone


@quick
@given(sizes, st.sampled_from([1, 7, 64, 512, 901, 4200]), sizes, poisons, randoms)
def test_linear_maps_with_an_epilogue(count, depth, columns, poison, rng):
    x, b = anyhow(rng, 2, count, depth, poison=poison), anyhow(rng, depth, columns) / np.float32(depth**0.5)
    bias, scale, addend = (
        normal(columns),
        normal(columns, seed=1),
        anyhow(rng, *rng.choice([(2, count), (1,)]), columns),
    )
    activation = rng.choice([{}, {"slope": 0.1}, {"low": 0.0, "high": 6.0}, {"curve": gelu}])
    epilogue = Epilogue(rng.choice([None, addend]), addend_last=rng.random() < 0.5, scale=scale, **activation)
    got = on_any_threads(choice.linear, x, -1, rng.choice([b, Panels.of(b)]), bias, epilogue)
    assert_close(got, epilogue.apply(x.astype(np.float64) @ b + bias, -1), 2e-5)
    assert_close(on_any_threads(choice.outer_sums, x, addend := anyhow(rng, 2, count, columns), -1), outer(x, addend))


def outer(x, y):
    return np.einsum("nri,nrj->ij", x.astype(np.float64), y)


@quick
@given(sizes, sizes, sizes, poisons, randoms)
def test_batches_broadcast(count, depth, columns, poison, rng):
    a, b = anyhow(rng, 2, 1, count, depth), anyhow(rng, 3, depth, columns, poison=poison)
    assert_close(on_any_threads(choice.batched, a, b), a.astype(np.float64) @ b)


@quick
@given(sizes, st.sampled_from([9, 64, 403, 901, 4200]), sizes, st.sampled_from([0, 8, 50]), randoms)
def test_codes(count, depth, columns, block, rng):
    codes, x = (anyhow(rng, depth, columns) * 40).clip(-128, 127).astype(np.int8), anyhow(rng, count, depth)
    scale, zero = (anyhow(rng, -(-depth // block) if block else 1, columns) for _ in range(2))
    got = on_any_threads(choice.linear, x, -1, Codes.of(Quantised(codes, scale, zero.round(), block)))
    scale, zero = (each.astype(float).repeat(block or depth, 0)[:depth] for each in (scale, zero.round()))
    assert_close(got, x @ ((codes - zero) * scale))


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def slopes_of_softmax(upstream, y, axis=-1):
    return y * (upstream - (upstream * y).sum(axis, keepdims=True))


@quick
@given(sizes, sizes, st.sampled_from([1, 8, 24, 64]), st.sampled_from([3, 16, 40]), st.integers(0, 2), randoms)
def test_attention(queries, keys, depth, value_depth, term_count, rng):
    q, k, v = anyhow(rng, 2, 3, queries, depth), anyhow(rng, 2, 1, keys, depth), anyhow(rng, 2, 3, keys, value_depth)
    bias, mask = anyhow(rng, 3, queries, keys), anyhow(rng, 2, 1, rng.choice([1, queries]), keys) > 1
    terms, upstream = [Term(bias), Term(mask, -1e4)][:term_count], anyhow(rng, 2, 3, queries, value_depth)
    kept = ~mask if term_count > 1 else True
    weights = softmax(np.where(kept, np.float64(0.3) * q @ k.mT + bias * (term_count > 0), -1e4))
    assert_close(on_any_threads(attend, q, k, v, 0.3, terms), weights @ v)
    slopes = slopes_of_softmax(np.float64(upstream) @ v.mT, weights) * kept
    got = on_any_threads(attention_gradients, upstream, q, k, v, 0.3, terms, for_term=term_count > 0)
    wanted = 0.3 * slopes @ k, 0.3 * slopes.mT @ q, weights.mT @ upstream, slopes.sum(0)
    for each, want in zip(got, wanted[: 3 + (term_count > 0)], strict=True):
        np.testing.assert_allclose(each, want, rtol=0, atol=2e-5 * max(abs(want).max(), 1))


@pytest.mark.parametrize(("zeroed", "rows"), [(NO_ROWS, []), (HIDDEN_ROWS, [4]), (NAN_ROWS, [4, 9])])
def test_a_query_that_is_masked_whole_or_not_finite_spoils_only_itself(zeroed, rows):
    q, k, v, mask = normal(20, 8), normal(30, 8), normal(30, 5), np.arange(20)[:, None] + np.zeros(30) == 4
    q[9, 0] = np.nan
    want = softmax(np.where(mask, -np.inf, np.float64(q) @ k.T))
    got = on_any_threads(attend, q, k, v, 1.0, [Term(mask, -np.inf)], zeroed=zeroed)
    want[rows] = 0
    assert_close(got, want @ v)


@quick
@given(sizes, st.sampled_from([1, 2, 15, 48, 5000]), st.sampled_from([1, 30]), poisons, randoms)
def test_softmax(count, length, spread, poison, rng):
    x, upstream = anyhow(rng, count, length, 2, poison=poison) * spread, anyhow(rng, count, length, 2)
    assert_close(y := on_any_threads(rows.softmax, x, 1), want := softmax(np.float64(x), 1))
    shifted = np.float64(x) - x.max(1, keepdims=True)
    logarithm = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    np.testing.assert_allclose(on_any_threads(rows.softmax, x, 1, logarithm=True), logarithm, 1e-5, 1e-6)
    gradient = on_any_threads(rows.softmax_gradient, upstream, y, 1)
    np.testing.assert_allclose(gradient, slopes_of_softmax(upstream, want, 1), rtol=0, atol=1e-5)


@quick
@given(sizes, st.sampled_from([3, 15, 48, 5000]), st.booleans(), st.sampled_from([0, 50]), poisons, randoms)
def test_layer_and_rms_norm(count, length, centred, offset, poison, rng):
    x, upstream = anyhow(rng, 2, count, length, poison=poison) + offset, anyhow(rng, 2, count, length)
    scale, bias = normal(length), normal(length, seed=1)
    d = np.float64(x) - (np.float64(x).mean(-1, keepdims=True) if centred else 0)
    y = d * (inverse := 1 / np.sqrt((d * d).mean(-1, keepdims=True) + 0.01))
    assert_close(on_any_threads(rows.normalize, x, scale, bias, 0.01, centred=centred)[0], y * scale + bias, 5e-5)
    scaled = np.float64(upstream) * scale
    for_x = inverse * (scaled - y * (scaled * y).mean(-1, keepdims=True) - centred * scaled.mean(-1, keepdims=True))
    got = on_any_threads(rows.normalize_gradients, upstream, x, scale, 0.01, centred=centred)
    for each, want in zip(got, (for_x, (upstream * y).sum((0, 1)), upstream.sum((0, 1))), strict=True):
        assert_close(each, want, 1e-4)
