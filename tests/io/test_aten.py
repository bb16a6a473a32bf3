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


def called(op, x, *rest, **named):
    """With free sizes. `...` stands for `x` again."""
    builder = GraphBuilder()
    value = builder.input("x", ValueType(x.dtype, (None,) * x.ndim))
    return results(builder, builder.call(op, [value, *(value if each is ... else each for each in rest)], named), x)[0]


@pytest.mark.parametrize(
    ("op", "rest", "oracle"),
    [
        ("div", [100_000], lambda x: x / 1e5),
        ("mul", [1e-8], lambda x: x * 1e-8),
        ("std", [], lambda x: x.std(ddof=1)),
        ("softplus", [100.0], lambda x: x.clip(0)),
        ("linalg_vector_norm", [3], lambda x: np.linalg.norm(x.ravel(), 3)),
        ("scaled_dot_product_attention", [..., ...], lambda x: x),
        ("batch_norm", [*[None] * 4, True, 0.1, 1e-5], lambda x: (x - x.mean(0)) / x.std(0)),
    ],
)
def test_halves_overflow_only_where_they_do_in_pytorch(op, rest, oracle):
    x = np.float16([[900, -700], [-800, 1000]])
    wanted = oracle(x.astype(np.float64)).astype(np.float16)
    np.testing.assert_allclose(called(op, x, *rest), wanted, 2e-3, strict=True)


@pytest.mark.parametrize(
    ("op", "size", "rest", "wanted"),
    [
        ("upsample_bilinear2d", 5, [False, [1.0, 1.1]], np.arange(5)),
        ("upsample_bilinear2d", 90, [False, [1.0, 0.7]], (np.arange(62) + 0.5) / 0.7 - 0.5),
        ("upsample_nearest2d", 5, [[1.0, 2.1]], np.arange(10) // 2),
        ("upsample_nearest2d", 70, [[1.0, 2.01]], np.arange(140) // 2.01),
    ],
)
def test_a_scale_with_a_fraction_samples_where_pytorch_does(op, size, rest, wanted):
    got = called(op, np.arange(size, dtype=FLOAT).reshape(1, 1, 1, -1), None, *rest)
    np.testing.assert_allclose(got.ravel(), wanted, 1e-5)


INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("op", "dtype", "arguments", "named", "wanted"),
    [
        ("sign", "f4", [[NAN, -INF, 2]], {}, [0, -1, 1]),
        ("sgn", "f2", [[NAN, -INF, 2]], {}, [0, -1, 1]),
        ("floor_divide", "f4", [[-1, 1, 1, INF, 1], [INF, -INF, INF, 2, 0]], {}, [-1, -1, 0, NAN, INF]),
        ("floor_divide", "f2", [[1, 82], 0.1], {}, [9, 819]),
        ("div", "f2", [[INF, 0.1], 0.1], {"rounding_mode": "trunc"}, [INF, 0]),
        ("remainder", "f4", [[-1, 1, INF], [INF, INF, 2]], {}, [INF, 1, NAN]),
        ("addcmul", "f2", [[1, -6e4], [0.1, 300], [-6e4, 300]], {}, [-5996, 30000]),
        ("addcdiv", "f2", [[0, 0], [0, 1], [1, 1000]], {"value": 1e5}, [0, 100]),
        ("lerp", "f4", [[1e8, 2], [1, 4], [1, 0.25]], {}, [1, 2.5]),
        ("argsort", "f4", [[1, NAN, 1, INF, NAN]], {"descending": True, "stable": True}, [1, 4, 3, 0, 2]),
    ],
)
def test_edge_values_are_those_of_pytorch(op, dtype, arguments, named, wanted):
    """As PyTorch 2.13 gave them."""
    builder = GraphBuilder()
    fed = {f"x{at}": np.array(each, dtype) for at, each in enumerate(arguments) if isinstance(each, list)}
    inputs = [builder.input(name, ValueType(each.dtype, each.shape)) for name, each in fed.items()]
    graph = builder.graph(builder.call(op, [*inputs, *arguments[len(fed) :]], named))
    [got] = Session(Model(graph, {})).run(fed).values()
    np.testing.assert_array_equal(got, np.array(wanted, "i8" if op == "argsort" else dtype), strict=True)


def test_a_tensor_without_axes_is_sorted_already():
    builder, x = started()
    assert results(builder, builder.call("sort", [x]), np.array(3, FLOAT)) == [3, 0]


def test_rare_forms_of_arguments():
    builder, x = started(2, 2)
    array, call = np.float32([[3, 5], [4, 12]]), builder.call
    row, whole = call("select", [x, 0, 0]), call("to", [x, np.dtype(np.int64)])
    cases = [
        (call("_weight_norm", [x, call("ones", [[2, 1]]), -2]), array / np.hypot(*array.T)[:, None]),
        (call("logsumexp", [whole, [0]]), np.logaddexp(*array)),
        (call("masked_scatter", [row, call("gt", [x, 4]), x]), [[3, 3], [3, 5]]),
        (call("clamp_min", [row, call("sqrt", [call("sub", [row, 4])])]), [np.nan, 5]),
        (call("vstack", [call("unbind", [row])]), [[3], [5]]),
        (call("any", [x, []]), np.ones((2, 2))),
        (call("linspace", [4.9, 0, 3, np.dtype(np.int64)]), [4, 2, 0]),
    ]
    for got, (_, wanted) in zip(results(builder, [each for each, _ in cases], array), cases, strict=True):
        np.testing.assert_allclose(got.astype(float), np.float64(wanted), 1e-6, strict=True)
    call("avg_pool1d", [whole, [2]])
    call("arange", [2.5], {"dtype": whole.dtype})
    assert [node.op for node in builder.problems] == ["avg_pool1d", "arange"]
