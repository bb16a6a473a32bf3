"""The interpreter of elementwise chains, against NumPy in float64."""

import math

import numpy as np
import pytest
from building import assert_close, normal
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine.kernels.elementwise import functions
from netloupe.engine.kernels.elementwise.interpreter import interpret
from netloupe.engine.kernels.elementwise.tracing import Program, Traced, Untraceable
from netloupe.engine.kernels.settings import Settings
from netloupe.engine.operators.elementwise import SMALLEST_TRACED, blockwise

TINY = np.finfo(np.float32).tiny
erfc = np.vectorize(math.erfc)
TWINS = {
    np.exp: np.exp,
    np.expm1: np.expm1,
    np.log: np.log,
    np.log1p: np.log1p,
    np.tanh: np.tanh,
    np.sqrt: np.sqrt,
    functions.erf: np.vectorize(math.erf),
    functions.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    functions.silu: lambda x: x * (1 / (1 + np.exp(-x))),
    functions.gelu: lambda x: x * erfc(-x / math.sqrt(2)) / 2,
    functions.gelu_by_tanh: lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    functions.hard_swish: lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}
CANCELLING = (functions.gelu, functions.gelu_by_tanh, functions.hard_swish)
"""By their definitions, the gate is the difference of two numbers near 1."""


def interpreted(function, *arrays, threads=2):
    inputs = [Traced(each.shape) for each in arrays]
    with Settings(threads).applied():
        program = Program.of(inputs, function(*inputs))
        return interpret(program, np.broadcast_shapes(*(each.shape for each in arrays)), arrays)


@pytest.mark.parametrize("function", TWINS, ids=lambda each: getattr(each, "instruction", None) or each.__name__)
def test_functions_at_every_magnitude(function):
    sizes = np.r_[0, np.geomspace(1e-30, 3e38, 3000), np.linspace(0, 110, 5000), np.inf, np.nan]
    x = np.r_[sizes, -sizes].astype(np.float32)
    with np.errstate(all="ignore"):
        got, want = interpreted(function, x), TWINS[function](x.astype(np.float64)).astype(np.float32)
        slack = 1e-35 + 3e-7 * np.minimum(abs(np.nan_to_num(x)), 8) * (function in CANCELLING)
        wrong = ~np.isclose(got, want, rtol=2e-6, atol=slack, equal_nan=True)
    assert not wrong.any(), (x[wrong], got[wrong], want[wrong])
    assert not ((got != 0) & (abs(got) < TINY)).any()


STEPS = [
    *(np.add, np.subtract, np.multiply, np.maximum, np.minimum),
    lambda a, b: a / (abs(b) + 1),
    lambda a, b: np.where(a > b, a * 0.5, -b),
    lambda a, b: np.clip(a, -1, 2) + b**2,
    lambda a, b: ((a <= 0) | (b == 0)).astype(np.float32),
]


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([1, 2, 5, 16, 33, 70]), min_size=1, max_size=3), st.randoms(use_true_random=True))
def test_chains_on_any_layouts(shape, rng):
    def operand(seed):
        own = [size if not seed or rng.random() < 0.7 else 1 for size in shape]
        order = rng.sample(range(len(own)), len(own))
        x = normal(*(2 * own[axis] for axis in order), seed=seed).transpose(np.argsort(order))
        x = x[tuple(rng.choice([slice(size), slice(0, None, 2), slice(size - 1, None, -1)]) for size in own)]
        x[(0,) * x.ndim] = rng.choice([0, 1, np.nan, np.inf])
        return x

    arrays = [operand(seed) for seed in range(3)]
    steps = [(rng.choice(STEPS), rng.randrange(3 + count)) for count in range(rng.randint(1, 12))]

    def chain(*values):
        values = [*values[1:], values[0]]
        for step, other in steps:
            values.append(step(values[-1], values[other]))
        return values[-1]

    with np.errstate(all="ignore"):
        assert_close(got := interpreted(chain, *arrays), chain(*arrays), 1e-6)
    np.testing.assert_array_equal(interpreted(chain, *arrays, threads=5), got)


@pytest.mark.parametrize("function", [np.sin, lambda x: x + np.float64(1), lambda x: x - x.mean(), lambda x: x > 0])
def test_what_the_interpreter_would_get_wrong_is_left_to_numpy(function):
    with pytest.raises(Untraceable):
        interpreted(function, normal(8))


def test_a_trace_is_used_again_only_for_the_same_numbers():
    def times(factor):
        return lambda x: x * factor

    x, changing = normal(SMALLEST_TRACED), np.ones((), np.float32)
    for factor in (2.0, 3.0, 0.0, -0.0):
        changing[()] = factor
        for found in (blockwise(times(factor), x), blockwise(times(changing), x), blockwise(np.multiply, x, changing)):
            assert found.tobytes() == (x * factor).tobytes()
