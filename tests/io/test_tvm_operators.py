"""What no file in tests/data exercises, typed by hand and held against plain NumPy."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest

from netloupe.engine import Session
from netloupe.engine.model.graph import Primitive
from netloupe.engine.running.shapes import Inference
from netloupe.io import load
from netloupe.io.formats.tvm.kernels import kernels_for


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def close(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def correlate(x, weight):
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[2:], axis=(2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weight)


def standardized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def adaptive(x, sizes):
    for axis, size in zip((2, 3), sizes, strict=True):
        n = x.shape[axis]
        cells = [x.take(range(i * n // size, math.ceil((i + 1) * n / size)), axis).mean(axis) for i in range(size)]
        x = np.stack(cells, axis)
    return x


X, V, U = normal(2, 3, 4, 6), normal(3), normal(3, 1)[:, 0]
W, LAST = normal(3, 3, 2, 2), normal(6)
ALONG = np.s_[:, None, None]
erf = np.vectorize(math.erf)

# Operator, its weights (the inputs after x), attributes, expected result.
CASES = [
    ("nn.bias_add", [V], {}, X + V[ALONG]),
    ("nn.bias_add", [LAST], {"axis": -1}, X + LAST),
    ("nn.conv2d", [W], {"padding": 1}, correlate(np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 1)]), W)),
    ("nn.conv2d", [W], {"padding": [0, 2]}, correlate(np.pad(X, [(0, 0), (0, 0), (0, 0), (2, 2)]), W)),
    ("nn.conv2d", [W], {"out_layout": "NHWC"}, correlate(X, W).transpose(0, 2, 3, 1)),
    (
        "nn.conv2d",
        [W.transpose(0, 2, 3, 1), V],
        {"kernel_layout": [["OHWI"]], "activation_type": [["relu"]]},
        np.maximum(correlate(X, W) + V[ALONG], 0),
    ),
    ("dnnl.conv2d_swish", [W], {}, (y := correlate(X, W)) / (1 + np.exp(-y))),
    ("dnnl.conv2d_gelu", [W, np.float32([0.5])], {}, y / 2 * (1 + erf(y / math.sqrt(2)))),
    ("dnnl.conv2d_mish", [W, np.float32([1])], {}, y * np.tanh(np.log1p(np.exp(y)))),
    ("nn.dense", [normal(3, 6), V], {}, X @ normal(3, 6).T + V),
    ("dnnl.dense_bias_relu", [normal(3, 6), V[None]], {}, np.maximum(X @ normal(3, 6).T + V, 0)),
    ("nn.batch_matmul", [normal(3, 5, 6)], {"transpose_b": 1}, X @ normal(3, 5, 6).transpose(0, 2, 1)),
    ("nn.instance_norm", [V, U], {"center": 0}, standardized(X, (2, 3)) * V[ALONG]),
    ("nn.batch_norm", [V, U, V, U * U], {"scale": 0}, (X - V[ALONG]) / np.sqrt(U * U + 1e-5)[ALONG] + U[ALONG]),
    (
        "nn.batch_norm",
        [LAST, LAST, LAST, abs(LAST)],
        {"axis": -1},
        (X - LAST) / np.sqrt(abs(LAST) + 1e-5) * LAST + LAST,
    ),
    ("ccv.batch_norm", [V, U, V, U * U], {"epsilon": 0.5}, (X - V[ALONG]) * (V / (abs(U) + 0.5))[ALONG] + U[ALONG]),
    ("nn.adaptive_avg_pool2d", [], {"output_size": [2, 3]}, adaptive(X, (2, 3))),
    ("nn.adaptive_avg_pool2d", [], {"output_size": [3, 4]}, adaptive(X, (3, 4))),
    ("nn.global_avg_pool2d", [], {"layout": "NHWC"}, X.mean((1, 2), keepdims=True)),
    ("clip", [], {"a_max": 0.5}, np.minimum(X, 0.5)),
    ("transpose", [], {}, X.T),
    ("transpose", [], {"axes": [0, -1, 1, 2]}, X.transpose(0, 3, 1, 2)),
    ("mean", [], {}, X.mean()),
    ("reshape", [], {"newshape": [0, -3, -2]}, X.reshape(2, 12, 6)),
    ("reshape", [], {"newshape": [-1, 0, 0, -4, -1, 2]}, X.reshape(2, 3, 4, 3, 2)),
    ("reshape", [], {"shape": [-1, 6]}, X.reshape(-1, 6)),
]
NEED_A_RANK = [
    ("mean", [], {"axis": [-3], "exclude": 1}, X.mean((0, 2, 3))),
    ("nn.instance_norm", [LAST, LAST], {"axis": 3}, standardized(X, (1, 2)) * LAST + LAST),
    ("nn.instance_norm", [V, U], {"channel_axis": 1, "axes": [3]}, standardized(X, 3) * V[ALONG] + U[ALONG]),
    ("nn.batch_norm", [V, U, V, U * U], {"training": 1}, standardized(X, (0, 2, 3)) * V[ALONG] + U[ALONG]),
]


def single(typed, op, weights, attributes, **more):
    named = {f"w{place}": weight for place, weight in enumerate(weights)}
    return typed([(op, list(range(len(weights) + 1)), attributes)], named, **more)


@pytest.mark.parametrize("shape", [None, X.shape], ids=["free", "declared"])
@pytest.mark.parametrize(("op", "weights", "attributes", "want"), CASES, ids=[case[0] for case in CASES])
def test_operator(typed, run, shape, op, weights, attributes, want):
    close(run(single(typed, op, weights, attributes, shape=shape), {"x": X})["output_0"], want)


@pytest.mark.parametrize(("op", "weights", "attributes", "want"), NEED_A_RANK, ids=[case[0] for case in NEED_A_RANK])
def test_operator_that_needs_a_rank(typed, run, op, weights, attributes, want):
    close(run(single(typed, op, weights, attributes, shape=[-1] * 4), {"x": X})["output_0"], want)
    assert "needs the rank of 'x'" in single(typed, op, weights, attributes).graph.nodes[0].problem


@pytest.mark.parametrize(("cuts", "pieces"), [(2, 2), ([2], [2]), ([1, 4], [1, 4])])
def test_split(typed, run, cuts, pieces):
    wanted = np.split(X, pieces, -1)
    heads = [[1, index] for index in range(len(wanted))]
    outputs = run(single(typed, "split", [], {"axis": -1, "indices_or_sections": cuts}, heads=heads), {"x": X})
    for got, want in zip(outputs.values(), wanted, strict=True):
        close(got, want)


@pytest.mark.parametrize(("op", "empty"), [("nn.max_pool2d", np.finfo(np.float32).min), ("nn.avg_pool2d", 0)])
@pytest.mark.parametrize("size", [4, 5], ids=["relax", "relay"])
def test_the_declared_shape_settles_ceil_mode(typed, run, op, empty, size):
    x, reduce = normal(1, 1, 1, 7), np.max if "max" in op else np.mean
    window = {"pool_size": [1, 2], "strides": [1, 2], "padding": [0, 1], "ceil_mode": 1, "shape": [1, 1, 1, size]}
    want = [x.flat[0], *reduce(x.ravel()[1:].reshape(3, 2), axis=1), empty][:size]
    close(run(single(typed, op, [], window, shape=x.shape), {"x": x})["output_0"].ravel(), np.float32(want))


@pytest.mark.parametrize("mode", ["asymmetric", "half_pixel", "align_corners"])
@pytest.mark.parametrize("scale", [2, 3, 1.5, 0.5])
def test_nearest_upsampling(typed, run, mode, scale):
    n, out = 7, int(7 * scale + 0.5)
    coordinate = {
        "asymmetric": lambda i: Fraction(i * n, out),
        "half_pixel": lambda i: Fraction((2 * i + 1) * n - out, 2 * out),
        "align_corners": lambda i: Fraction(i * (n - 1), out - 1) + Fraction(1, 2),
    }[mode]
    model = single(typed, "nn.upsampling3d", [], {"scale_w": scale, "coordinate_transformation_mode": mode})
    got = run(model, {"x": np.arange(n, dtype=np.float32).reshape(1, 1, 1, 1, n)})["output_0"]
    assert got.ravel().tolist() == [max(0, math.floor(coordinate(i))) for i in range(out)]


@pytest.mark.parametrize(
    ("outputs", "spelling", "top", "swapped"),
    [(5, "OIHW", {}, True), (5, "OIHW", {}, False), (3, [["OIHW"]], {}, True), (3, [["OIHW"]], {"symbol": "f"}, False)],
)
def test_old_transposed_convolutions_that_mislabel_their_kernel(typed, run, outputs, spelling, top, swapped):
    weight = normal(3, outputs, 1, 1)
    attributes = {"kernel_layout": spelling, "kernel_size": [1, 1]}
    stored = weight if swapped else weight.swapaxes(0, 1)
    model = single(typed, "nn.conv2d_transpose", [stored], attributes, shape=X.shape, **top)
    close(run(model, {"x": X})["output_0"], np.einsum("nchw,co->nohw", X, weight[:, :, 0, 0]))


@pytest.mark.parametrize(
    ("op", "weights", "attributes", "problem"),
    [
        ("qnn.conv2d", [W], {}, "does not know this operator"),
        ("nn.conv2d", [W], {"stride": 2}, "attribute 'stride'"),
        ("nn.conv2d", [W], {"strides": [0, 1]}, "cannot be less than 1"),
        ("nn.conv2d", [W], {"data_layout": "NCHW8c"}, "layout 'NCHW8c'"),
        ("nn.conv2d", [W], {"out_dtype": "int32"}, "out_dtype"),
        ("nn.conv2d", [W], {"activation_type": "elu"}, "activation 'elu'"),
        ("dnnl.conv2d_bias_relu", [], {}, "left this node's weights out"),
        ("image.resize2d", [], {"size": [8, 8], "method": "cubic"}, "'cubic', which is not implemented"),
        ("split", [], {"indices_or_sections": [["2"]]}, "a cut point or a number of pieces"),
        ("nn.relu", [W], {}, "has 2 inputs"),
    ],
)
def test_what_cannot_be_run_faithfully_opens_with_a_problem(typed, op, weights, attributes, problem):
    (node,) = single(typed, op, weights, attributes).graph.nodes
    assert problem in node.problem
    assert not node.lowering


@pytest.mark.parametrize(("op", "counted"), [("max", 0), ("avg", 0), ("avg", 1)])
def test_a_declared_shape_keeps_a_last_window_that_starts_in_the_padding(typed, run, op, counted):
    x = np.float32([[[1, -2, 4, 8, -6]]])
    attributes = {"pool_size": 2, "strides": 2, "padding": 1, "ceil_mode": 1, "count_include_pad": counted}
    model = single(typed, f"nn.{op}_pool1d", [], attributes | {"shape": [1, 1, 4]}, shape=x.shape)
    want = [1, 4, 8, np.finfo("f").min] if op == "max" else [0.5 if counted else 1, 1, 1, 0]
    close(run(model, {"x": x})["output_0"], np.float32([[want]]))


def test_a_ccv_network_gives_ccvs_output(case, run):
    files, nodes = case("ccv/cnnp_named"), [{"op": "input", "name": "x"}]

    def add(op, tensors=(), **attrs):
        inputs = list(range(len(nodes) - 1, len(nodes) + len(tensors)))
        nodes.extend({"op": "const", "name": f"__net__[{name}]"} for name in tensors)
        nodes.append({"op": "kernel", "name": op, "inputs": inputs, "attrs": attrs})

    def block(conv, norm, epsilon, count=2, **window):
        add("nn.conv2d", [f"t-{conv}-{i}" for i in range(count)], data_layout="NHWC", kernel_layout="OHWI", **window)
        add(
            "ccv.batch_norm",
            [f"t-{norm}-0", f"t-{norm}-1", f"r-{norm}-0(0)", f"r-{norm}-1(0)"],
            axis=3,
            epsilon=epsilon,
        )

    block("stem-0", "norm-0", 0.001, padding=1)
    add("nn.relu")
    block("block-0-0", "block-0-1", 0.05, strides=2)
    add("nn.relu")
    block("block-1-0", "block-1-1", 0.001, count=1)
    add("nn.batch_flatten")
    add("nn.dense", ["t-head-0-0", "t-head-0-1"])
    (files.folder / "net.json").write_text(json.dumps({"nodes": nodes}))
    model, forward = load(files.folder / "net.json", files.path), files.arrays("forward")
    assert model.graph.fixed == {name for name in model.tensors if "[r-" in name}
    close(run(model, {"x": forward["input"]})["output_0"], forward["output"])


@pytest.mark.parametrize(("low", "high"), [(0, 255), (-300, 50), (-3.4e38, 3.4e38)])
def test_clip_with_bounds_beyond_an_integer_type(tmp_path, low, high):
    given = {"op": "input", "name": "x", "attrs": {"dtype": "int8", "shape": [3]}}
    clip = {"op": "kernel", "name": "clip", "inputs": [[0, 0]], "attrs": {"a_min": low, "a_max": high}}
    (tmp_path / "clip.json").write_text(json.dumps({"nodes": [given, clip]}))
    x = np.int8([-5, 5, 100])
    close(Session(load(tmp_path / "clip.json")).run({"x": x})["output_0"], np.clip(x.astype(float), low, high))


def test_a_clip_of_an_unknown_type_is_written_with_its_own_bounds():
    clip = Primitive("Clip", ("x",), ("y",), {"min": -1.0, "max": 6.0}, opset=6)
    assert [each.attributes for each in kernels_for(clip, Inference({}, {}))] == [{"a_min": -1, "a_max": 6}]
