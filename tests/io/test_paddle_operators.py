"""Paddle Lite's operators against plain NumPy, above all the variants that no converted file here has."""

import math

import numpy as np
import pytest
from building import assert_close, normal

from netloupe.engine import ArrayTensor, Model, Session
from netloupe.engine.model.graph import GraphSource
from netloupe.io.formats.paddle import PaddleLite

TAG = "__@kernel_type_attr@__"


def op(type, inputs=None, outputs=None, **attributes):
    roles = [inputs or {"X": "x"}, outputs or {"Out": "y"}]
    inputs, outputs = ({role: names.split() for role, names in each.items()} for each in roles)
    return {"type": type, "inputs": inputs, "outputs": outputs, "attributes": attributes}


def model_of(ops, rank, **weights):
    document = {
        "ops": [op("feed", {"X": "feed"}, {"Out": "x"}), *ops, op("fetch", {"X": "y"}, {"Out": "fetch"})],
        "inputs": {"x": {"dtype": "float32", "shape": [None] * rank}},
        "weights": {name: {"dtype": a.dtype.name, "shape": list(a.shape)} for name, a in weights.items()},
    }
    tensors = {name: ArrayTensor.of(array) for name, array in weights.items()}
    return Model(PaddleLite().lower(GraphSource(PaddleLite.name, lambda: document), tensors), tensors)


@pytest.fixture
def check(run):
    def check(ops, x, want, **weights):
        model = model_of(ops, x.ndim, **weights)
        assert not [node.problem for node in model.graph.nodes if node.problem]
        assert_close(run(model, {"x": x})["y"], np.asarray(want, np.float32), 1e-5)

    return check


def same_pads(size, k, stride):
    total = max((math.ceil(size / stride) - 1) * stride + k - size, 0)
    return total // 2, total - total // 2


def windows(size, k, stride, pads, ceil_mode):
    before, after = pads or same_pads(size, k, stride)
    for index in range(int((size + before + after - k + (stride - 1) * ceil_mode) / stride) + 1):
        start = index * stride - before
        yield slice(max(start, 0), start + k), min(start + k, size + before) - start


@pytest.mark.parametrize(("kind", "exclusive"), [("max", True), ("avg", True), ("avg", False)])
@pytest.mark.parametrize(
    ("k", "stride", "pads", "ceil_mode", "sizes"),
    [
        (2, 2, (0, 0), False, (1, 7)),
        (3, 2, (1, 1), False, (6, 7)),
        (3, 2, (1, 1), True, (6, 7)),
        (3, 1, (2, 0), True, (4, 3)),
        (3, 2, None, False, (6, 7)),
        (2, 1, (0, 1), False, (4, 3)),
        (2, 3, None, False, (6, 7)),
    ],
)
def test_pooling(check, kind, exclusive, k, stride, pads, ceil_mode, sizes):
    x = normal(2, 3, *sizes)
    rows, columns = (list(windows(size, k, stride, pads, ceil_mode)) for size in sizes)
    want = np.empty((2, 3, len(rows), len(columns)))
    for i, j in np.ndindex(want.shape[2:]):
        cells = x[:, :, rows[i][0], columns[j][0]]
        count = cells[0, 0].size if exclusive else rows[i][1] * columns[j][1]
        want[:, :, i, j] = cells.max((2, 3)) if kind == "max" else cells.sum((2, 3)) / count
    padding = {"paddings": [*pads, *pads]} if pads else {"padding_algorithm": "SAME"}
    settings = {"pooling_type": kind, "exclusive": exclusive, "ceil_mode": ceil_mode, **padding}
    check([op("pool2d", ksize=[k, k], strides=[stride, stride], **settings)], x, want)


@pytest.mark.parametrize(("target", "beyond"), [(2, np.finfo(np.float32).min), (4, 0)])
def test_a_maximum_beyond_the_input(run, target, beyond):
    settings = {"ksize": [1, 1], "strides": [1, 2], "ceil_mode": True, TAG: f"pool2d/def/{target}/1/1"}
    model, x = model_of([op("pool2d", pooling_type="max", **settings)], 4), np.float32([[[[-1, 2]]]])
    assert run(model, {"x": x})["y"].ravel().tolist() == [-1, beyond]


def test_adaptive_pooling_has_uneven_cells(check):
    x = normal(1, 2, 5, 4)
    want = np.stack([x[:, :, a:b].max((2, 3)) for a, b in [(0, 2), (1, 4), (3, 5)]], 2)[..., None]
    check([op("pool2d", pooling_type="max", adaptive=True, ksize=[3, 1])], x, want)


@pytest.mark.parametrize("kind", ["nearest", "bilinear"])
@pytest.mark.parametrize(("aligned", "mode"), [(True, 0), (False, 0), (False, 1)])
@pytest.mark.parametrize("size", [{"scale": [1.5, 0.75]}, {"scale": [2.0, 0.5]}, {"out_h": 1, "out_w": 23}])
def test_interpolation(check, kind, aligned, mode, size):
    want = x = normal(1, 2, 5, 7)
    for axis, scale in zip((2, 3), size.get("scale", (0, 0)), strict=True):
        old = x.shape[axis]
        new = int(old * scale) if scale else size["out_h" if axis == 2 else "out_w"]
        by_scale = scale and kind == "nearest"
        ratio = np.float32(
            0 if new == 1 else (old - 1) / (new - 1) if aligned else 1 / scale if by_scale else old / new
        )
        i = np.arange(new, dtype=np.float32)
        if kind == "nearest":
            want = want.take((ratio * i + 0.5 * aligned).astype(int), axis)
        else:
            places = ratio * i if aligned or mode else np.maximum(ratio * (i + 0.5) - 0.5, 0)
            want = np.apply_along_axis(lambda line, at=places: np.interp(at, range(len(line)), line), axis, want)
    check([op(f"{kind}_interp_v2", align_corners=aligned, align_mode=mode, **size)], x, want)


@pytest.mark.parametrize(
    ("settings", "rows", "columns"),
    [
        ({"paddings": [1, 0, 0, 2], "output_padding": [1, 0]}, slice(1, 10), slice(0, 9)),
        ({"paddings": [1, 0], "output_size": [8, 12]}, slice(1, 9), slice(0, 12)),
        ({"padding_algorithm": "SAME"}, slice(0, 8), slice(1, 10)),
    ],
)
def test_transposed_convolution(check, settings, rows, columns):
    x, w, b = normal(1, 2, 4, 5), normal(2, 3, 3, 3), normal(3)
    whole = np.zeros((1, 3, 10, 12)) + b[:, None, None]
    for i, j in np.ndindex(4, 5):
        whole[:, :, 2 * i : 2 * i + 3, 2 * j : 2 * j + 3] += np.tensordot(x[:, :, i, j], w, 1)
    roles = {"Input": "x", "Filter": "w", "Bias": "b"}, {"Output": "y"}
    check([op("conv2d_transpose", *roles, strides=[2, 2], **settings)], x, whole[:, :, rows, columns], w=w, b=b)


X, W, V = normal(2, 3, 4) * 3, normal(4, 5), normal(3)
CENTRED = X - X.mean((1, 2), keepdims=True)
WITH_W, WITH_ALPHA = {"X": "x", "Y": "w"}, {"X": "x", "Alpha": "w"}
SMALL = {
    "relu6": (op("relu6", threshold=2.0), None, X.clip(0, 2)),
    "hard_swish": (op("hard_swish", offset=1.0, threshold=3.0, scale=4.0), None, X * (X + 1).clip(0, 3) / 4),
    "swish": (op("swish", beta=2.0), None, X / (1 + np.exp(-2 * X))),
    "gelu": (op("gelu", approximate=True), None, X / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (X + 0.044715 * X**3)))),
    "prelu_all": (op("prelu", WITH_ALPHA, mode="all"), V[:1], np.where(X > 0, X, V[0] * X)),
    "prelu_element": (op("prelu", WITH_ALPHA, mode="element"), X[1].ravel(), np.where(X > 0, X, X[1] * X)),
    "dropout": (op("dropout", dropout_implementation="upscale_in_train", dropout_prob=0.5), None, X),
    "lower_rank_first": (op("elementwise_sub", {"X": "w", "Y": "x"}, axis=1), V, V[:, None] - X),
    "fused": (op("fusion_elementwise_mul_activation", WITH_W, axis=1, act_type="tanh"), V, np.tanh(X * V[:, None])),
    "matmul": (op("matmul_v2", WITH_W, trans_y=True, alpha=0.5), W.T.copy(), X @ W / 2),
    "fc": (
        op("fc", {"Input": "x", "W": "w"}, in_num_col_dims=2, activation_type="relu6", alpha=1.0),
        W,
        (X @ W).clip(0, 1),
    ),
    "layer_norm": (op("layer_norm", begin_norm_axis=1, epsilon=0.0), None, CENTRED / X.std((1, 2), keepdims=True)),
    "split": (op("split", None, {"Out": "a y"}, num=2, axis=-1), None, X[..., 2:]),
    "reshape": (op("reshape2", {"X": "x", "Shape": "w"}, shape=[24]), np.int32([0, -1]), X.reshape(2, 12)),
    "flatten": (op("flatten_contiguous_range", start_axis=0, stop_axis=-2), None, X.reshape(6, 4)),
    "scale": (op("scale", scale=2.0, activation_type="leaky_relu", alpha=0.5), None, np.maximum(2 * X, X)),
    "silu": (op("silu"), None, X / (1 + np.exp(-X))),
    "clip": (op("clip", min=-1.0, max=2.0), None, X.clip(-1, 2)),
    "mean": (op("reduce_mean", dim=[0, -1]), None, X.mean((0, 2))),
    "sum_of_all": (op("reduce_sum", dim=[0], reduce_all=True), None, [X.sum()]),
    "arg_max": (op("arg_max", axis=1), None, X.argmax(1)),
    "top_k": (op("top_k_v2", None, {"Indices": "i", "Out": "y"}, k=2), None, -np.sort(-X)[..., :2]),
    "group_norm": (op("group_norm", groups=1, epsilon=0.0), None, CENTRED / X.std((1, 2), keepdims=True)),
    "rest": (op("split", None, {"Out": "y b"}, sections=[-1, 1], axis=2), None, X[..., :3]),
    "unsqueeze": (op("unsqueeze2", axes=[1, -1]), None, X[:, None, ..., None]),
    "stack": (op("stack", {"X": "x x"}, axis=-1), None, np.stack([X, X], -1)),
    "unstack": (op("unstack", None, {"Y": "a y b"}, axis=1), None, X[:, 1]),
    "tile": (op("tile", repeat_times=[2, 1]), None, np.tile(X, (2, 1))),
    "expand": (op("expand_v2", shape=[2, -1, -1, -1]), None, [X, X]),
    "roll": (op("roll", axis=[2], shifts=[5]), None, np.roll(X, 5, 2)),
    "flip": (op("flip", axis=[1]), None, X[:, ::-1]),
    "pad": (op("pad", paddings=[0, 0, 1, 0, 0, 2]), None, np.pad(X, [(0, 0), (1, 0), (0, 2)])),
    "strided_slice": (
        op("strided_slice", {"Input": "x", "StartsTensor": "w"}, axes=[2], ends=[9], strides=[2]),
        np.int32([1]),
        X[..., 1::2],
    ),
    "slice": (
        op("slice", {"Input": "x"}, axes=[1, 2], starts=[-1, 1], ends=[9, 3], decrease_axis=[1]),
        None,
        X[:, -1, 1:3],
    ),
}


@pytest.mark.parametrize("name", SMALL)
def test_small_operators(check, name):
    node, weight, want = SMALL[name]
    check([node], X, want, **({} if weight is None else {"w": weight}))


def test_prior_boxes_and_their_decoding(check):
    settings = {"min_sizes": [2.0], "aspect_ratios": [4.0], "variances": [0.5] * 4, "offset": 0.5}
    priors = op("prior_box", {"Input": "x", "Image": "image"}, {"Boxes": "y", "Variances": "v"}, **settings)
    want = np.array([[[1, 1, 3, 3], [0, 1.5, 4, 2.5]], [[5, 1, 7, 3], [4, 1.5, 8, 2.5]]]) / [8, 4, 8, 4]
    check([priors], normal(1, 1, 1, 2), want[None], image=normal(1, 1, 4, 8))
    coder = op("box_coder", {"TargetBox": "x", "PriorBox": "p"}, code_type="decode_center_size", variance=[0.5] * 4)
    check([coder], np.float32([[[1, 0, 0, 2 * np.log(2)]]]), [[[2, 0, 4, 4]]], p=np.float32([[1, 1, 3, 3]]))


def test_yolo_boxes_are_clipped_and_doubtful_ones_are_zero(check):
    x = np.zeros((1, 6, 2, 2), np.float32)
    x[0, 4, 1] = -9
    settings = {"anchors": [12, 4], "class_num": 1, "conf_thresh": 0.1, "downsample_ratio": 8}
    yolo = op("yolo_box", {"X": "x", "ImgSize": "size"}, {"Boxes": "y", "Scores": "s"}, **settings)
    check([yolo], x, [[[0, 2, 20, 6], [12, 2, 31, 6], [0] * 4, [0] * 4]], size=np.int32([[16, 32]]))


def test_int8_rounds_away_from_zero_and_passes_gradients_straight_through(check):
    ops = [
        op("calib", {"Input": "x"}, {"Out": "q"}, scale=0.5, **{TAG: "calib/fp32_to_int8/4/2/1"}),
        op("calib", {"Input": "q"}, scale=0.5, **{TAG: "calib/int8_to_fp32/4/2/1"}),
    ]
    x, want = np.float32([0.25, -1.25, 0.7, -100]), np.float32([0.5, -1.5, 0.5, -63.5])
    check(ops, x, want)
    assert_close(Session(model_of(ops, 1)).gradients({"x": x}, {"y": want - 2})["x"], np.float32([1, 1, 1, 0]), 1e-6)


@pytest.mark.parametrize(
    ("node", "named"),
    [
        (op("multiclass_nms3"), "multiclass_nms3"),
        (op("pad3d", paddings=[1] * 6, value=0.5), "'value'"),
        (op("scale", scale=2.0, activation_type="mish"), "activation_type"),
        (op("elementwise_add", WITH_W, fuse_scale=True), "fuse_scale"),
        (op("fc", {"Input": "x", "W": "w"}, padding_weights=True), "padding_weights"),
        (op("conv2d", {"Input": "x", "Filter": "w"}, with_act=True, act_type="mish"), "mish"),
        (op("conv2d", {"Input": "x", "Filter": "w", "SecondInput": "x"}), "SecondInput"),
        (op("nearest_interp_v2", {"X": "x", "Scale": "w"}, out_h=2, out_w=2), "Scale"),
        (op("concat", {"X": "x x", "AxisTensor": "w"}), "AxisTensor"),
        (op("leaky_relu", alpha=math.nan), "not a finite float32"),
        (op("pool2d", pooling_type="max", ksize=[2]), "should hold 2 numbers"),
        (op("pool2d", data_format="NHWC"), "NHWC"),
        (op("relu", {"X": "absent"}), "absent"),
        (op("relu", **{TAG: "relu/ImageDefault/5/5/4"}), "target 5"),
    ],
)
def test_what_is_not_implemented_is_named_and_spares_the_rest(node, named):
    refused, after = model_of([node, op("relu", {"X": "y"})], 4, w=W).graph.nodes
    assert named in refused.problem
    assert after.lowering and after.inputs == refused.outputs


def test_running_statistics_are_fixed():
    roles = {"X": "x", "Scale": "s", "Bias": "b", "Mean": "m", "Variance": "v"}, {"Y": "y", "MeanOut": "m"}
    assert model_of([op("batch_norm", *roles, epsilon=0.1)], 4, s=V, b=V, m=V, v=V).graph.fixed == {"m", "v"}
