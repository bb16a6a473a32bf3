"""MNN's int8 ops against integer arithmetic in NumPy, and saving their weights."""

import numpy as np
import pytest
from mnn_building import op, write_net

from netloupe.engine import Session
from netloupe.io import load, save

random = np.random.default_rng(0)
X = (random.integers(-600, 600, (2, 3, 5, 6)) / 8).astype(np.float32)
# Powers of two make ties common, and the arithmetic exact.
SCALES = np.float32([2, 1, 0.5])


def channels(vector):
    return np.reshape(vector, (-1, 1, 1))


def rounded(x, low=-128):
    return np.trunc(x + np.copysign(0.5, x)).clip(low, 127)


def cast(kind, scales=SCALES, **more):
    return op(kind, "QuantizedFloatParam", tensorScale=scales, **more)


def convolution(weight, kind="ConvInt8", relu=False, **more):
    common = {"kernelX": 2, "kernelY": 2, "outputCount": 3, "padX": 1, "relu": relu}
    numbers = {"weight": weight, "bias": [100, -200, 0], "scale": SCALES / 16, **more}
    return op(kind, "Convolution2D", common=common, symmetricQuan=numbers)


def net(tmp_path, *ops):
    return load(write_net(tmp_path / "net.mnn", X.shape, [cast("FloatToInt8"), *ops, cast("Int8ToFloat")]))


LEVELS = rounded(X * channels(SCALES))
W = random.integers(-5, 6, (3, 3, 2, 2)).astype(np.int8)


@pytest.mark.parametrize(("kind", "relu"), [("ConvInt8", False), ("DepthwiseConvInt8", True)])
def test_convolution(tmp_path, run, kind, relu):
    stored, full = (W, W) if kind == "ConvInt8" else (W[:, :1], W[:, :1] * np.eye(3)[..., None, None])
    cells = np.lib.stride_tricks.sliding_window_view(np.pad(LEVELS, [(0, 0)] * 3 + [(1, 1)]), (2, 2), (2, 3))
    sums = np.einsum("ncyxij,ocij->noyx", cells, full) + channels([100, -200, 0])
    want = rounded(sums * channels(SCALES / 16), 0 if relu else -128) * channels(SCALES)
    np.testing.assert_array_equal(run(net(tmp_path, convolution(stored, kind, relu)), {"x": X})["y"], want)


def test_a_sum_truncates(tmp_path, run):
    scales = {"inputQuan0": SCALES, "inputQuan1": SCALES[::-1], "outputQuan": [0.25, 0.25, 1]}
    added = op("EltwiseInt8", "EltwiseInt8", [1, 1], **{key: {"tensorScale": each} for key, each in scales.items()})
    want = np.trunc(LEVELS * channels((SCALES + SCALES[::-1]) * [0.25, 0.25, 1])).clip(-127, 127) * channels(SCALES)
    np.testing.assert_array_equal(run(net(tmp_path, added), {"x": X})["y"], want)


def test_gradients_pass_straight_through_the_rounding(tmp_path):
    weight = np.zeros_like(W)
    weight[range(3), range(3), 0, 0] = 16
    session, x = Session(net(tmp_path, convolution(weight)), threads=1), X / 16
    y = session.run({"x": x})["y"]
    want = np.broadcast_to(2 / y.size * channels(SCALES**3), (2, 3, 4, 6))
    np.testing.assert_allclose(session.gradients({"x": x}, {"y": y - 1}, loss="mse")["x"][:, :, :4], want, 1e-5)


def test_edits_are_saved_in_place(tmp_path):
    model = net(tmp_path, convolution(W))
    edits = {"op1.weight": -W, "op1.bias": np.int32([1, 2, 3]), "op1.scale": SCALES / 3, "op0.scale": SCALES * 3}
    for name, values in edits.items():
        assert model.tensors[name].dtype == values.dtype
        model.edit(name, values)
    save(model, out := tmp_path / "out.mnn")
    assert out.stat().st_size == (tmp_path / "net.mnn").stat().st_size
    for name, values in edits.items():
        np.testing.assert_array_equal(load(out).tensors[name].read(), values)


@pytest.mark.parametrize(
    ("refused", "reason"),
    [
        (convolution(W, zeroPoint=3), "zeroPoint"),
        (convolution(W, bias=[1]), "symmetricQuan.bias"),
        (convolution([]), "symmetricQuan"),
        (op("ReLU"), "int8 input"),
        (cast("Int8ToFloat", []), "tensorScale"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, refused, reason):
    assert reason in net(tmp_path, refused).graph.nodes[1].problem
