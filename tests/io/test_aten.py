"""The builder that PyTorch's front ends share. NumPy, which has views too, is the oracle for writes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.engine import Model, Session, ValueType
from netloupe.io.formats.pytorch.aten.builder import GraphBuilder

FLOAT = np.dtype(np.float32)
VIEWS = {
    "t": ([], lambda a: a.T),
    "slice": ([0, 1], lambda a: a[1:]),
    "slice.strided": ([-1, 0, None, 2], lambda a: a[..., ::2]),
    "unsqueeze": ([1], lambda a: a[:, None]),
    "flatten": ([], lambda a: a.reshape(-1)),
    "contiguous": ([], np.ascontiguousarray),
    "clone": ([0], np.ndarray.copy),
}


def started(*shape):
    builder = GraphBuilder()
    return builder, builder.input("x", ValueType(FLOAT, shape))


def results(builder, outputs, x):
    return list(Session(Model(builder.graph(outputs), {})).run({"x": x}).values())


@pytest.mark.parametrize("shape", [(8, 6), (None, 6)])
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from([*VIEWS, "add_", "add_"]), st.integers(0, 2)), min_size=3, max_size=6))
def test_a_write_reaches_what_shares_its_memory(shape, steps):
    (builder, x), array = started(*shape), np.arange(48, dtype=FLOAT).reshape(8, 6)
    pairs = [(x, array.copy())]
    for op, back in steps:
        value, twin = pairs[-1 - back % len(pairs)]
        if op == "add_":
            builder.call(op, [value, 100])
            twin += 100
        elif len(twin) > 2:
            pairs.append((builder.call(op, [value, *VIEWS[op][0]]), VIEWS[op][1](twin)))
    for got, (_, twin) in zip(results(builder, [value for value, _ in pairs], array), pairs, strict=True):
        np.testing.assert_array_equal(got, twin)


@pytest.mark.parametrize(("size", "wanted"), [(2, [2, 0]), (4, [40, 0, 0, 0])])
def test_bodies_write_to_the_tensors_around_them(size, wanted):
    builder, x = started(None)
    first, count = builder.call("select", [x, 0, 0]), builder.call("size", [x, 0])
    builder.loop(count, True, [], lambda turn, state: (bool(builder.call("add_", [first, 1])), []))
    builder.branch(builder.call("gt", [count, 2]), lambda: [builder.call("mul_", [first, 10])][:0], list)
    assert results(builder, x, np.zeros(size, FLOAT))[0].tolist() == wanted


def test_a_write_that_a_branch_makes_doubtful_is_refused():
    builder, x = started(None)
    is_long = builder.call("gt", [builder.call("size", [x, 0]), 2])
    [y] = builder.branch(is_long, lambda: [x], lambda: [builder.call("neg", [x])])
    builder.call("relu_", [y])
    assert not builder.problems
    builder.call("sum", [x])
    assert "depends on a branch" in builder.problems[0].problem


def test_attention_keeps_a_nan_and_gives_zeros_for_a_hidden_row():
    builder, x = started(1, 3, 2)
    mask = builder.call("tril", [builder.call("ones", [[3, 3], np.dtype(bool)]), -1])
    ones = builder.call("ones_like", [x])
    y = builder.call("scaled_dot_product_attention", [x, ones, ones, mask])
    [got] = results(builder, y, np.float32([[[1, 2], [np.nan, 1], [3, 4]]]))
    np.testing.assert_allclose(got[0, :, 0], [0, np.nan, 1], 1e-6)


def test_dropout_in_training_mode_keeps_the_mean():
    builder, x = started(None)
    [got] = results(builder, builder.call("dropout", [x, 0.75, True]), np.ones(40_000, FLOAT))
    assert set(got.tolist()) == {0, 4} and got.mean() == pytest.approx(1, abs=0.1)
