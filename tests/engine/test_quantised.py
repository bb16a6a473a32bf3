"""Exact integer sums, and straight-through gradients in the three forms that ONNX Runtime's quantiser writes."""

import numpy as np
import onnx
import pytest
from building import assert_close, by_onnxruntime, model_of, node, normal
from onnx import numpy_helper, parser
from onnxruntime import quantization

from netloupe.engine import NodeError, Objective, Session
from netloupe.io import load


def large_codes(*shape):
    return np.random.default_rng(shape).integers(230, 256, shape).astype(np.uint8)


@pytest.mark.parametrize("depth", [250, 4000, 20000])
def test_products_are_exact_beyond_what_float32_holds(depth):
    a, b = large_codes(5, depth), large_codes(depth, 40)
    a[0], zero = 255 - a[0], np.uint8([255, 1, 2, 3, 4])
    session = Session(model_of([node("MatMulInteger", "x b zero", "y")], b=b, zero=zero))
    for _ in range(3):
        np.testing.assert_array_equal(session.run({"x": a})["y"], (a.astype(int) - zero[:, None]) @ b.astype(int))


@pytest.mark.parametrize(("channels", "size"), [(24, 3), (128, 3), (600, 3), (512, 1)])
def test_convolutions_are_exact_beyond_what_float32_holds(channels, size):
    model = model_of([node("ConvInteger", "x w", "y", pads=(size // 2,) * 4)], w=large_codes(32, channels, size, size))
    feeds = {"x": large_codes(1, channels, 16, 16)}
    np.testing.assert_array_equal(Session(model).run(feeds)["y"], by_onnxruntime(model, feeds)["y"])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("size", [64, 40_000])
def test_a_mask_with_a_scale_of_inf_is_quantised_as_in_onnxruntime(dtype, size):
    model = model_of([node("QuantizeLinear", "x scale zero", "y")], scale=np.float32(np.inf), zero=dtype(3))
    feeds = {"x": np.resize(np.float32([0, -np.inf, np.nan, 1]), size)}
    np.testing.assert_array_equal(Session(model).run(feeds)["y"], by_onnxruntime(model, feeds)["y"])


def test_zero_points_that_fit_no_axis_are_refused():
    model = model_of([node("MatMulInteger", "x b - zero", "y")], b=large_codes(4, 3), zero=large_codes(4))
    with pytest.raises(NodeError, match="4 scales or zero points for an operand of 4×3"):
        Session(model).run({"x": large_codes(2, 4)})


def test_a_quantised_product_has_the_gradients_of_its_spelled_out_form():
    ends = [node("QuantizeLinear", "x s z", "a"), node("QuantizeLinear", "w s z", "b")]
    ends.append(node("DequantizeLinear", "q t z", "y"))
    fused = [node("QLinearMatMul", "a s z b s z t z", "q")]
    spelled = [node("DequantizeLinear", f"{name} s z", name * 2) for name in "ab"]
    spelled += [node("MatMul", "aa bb", "p"), node("QuantizeLinear", "p t z", "q")]
    weights = {"w": normal(2, 8, 5), "s": np.float32(1 / 32), "t": np.float32(1 / 64), "z": np.uint8(128)}
    got, want = (
        Session(model_of(ends + middle, **weights)).gradients({"x": normal(6, 8)}, {"y": normal(2, 6, 5)})
        for middle in (fused, spelled)
    )
    assert got.keys() == {"x", "w"}
    for name in got:
        assert_close(got[name], want[name])


@pytest.mark.parametrize(
    "middle",
    [
        node("Split", "q", "m rest", axis=1, num_outputs=2),
        node("MaxPool", "q", "m", kernel_shape=(2, 2)),
        node("ReduceMax", "q", "m"),
        node("Concat", "q q", "m", axis=1),
        node("Resize", "q - scales", "m"),
        node("Pad", "q pads", "m"),
        node("Gather", "q pads", "m"),
    ],
    ids=lambda each: each.op,
)
def test_a_gradient_passes_through_operators_that_move_quantised_bytes(middle):
    weights = {"s": np.float32(0.125), "z": np.int8(0), "scales": np.float32([1, 1, 2, 2]), "pads": np.arange(8) % 2}
    narrow = [node("QuantizeLinear", "x s z", "q"), middle, node("DequantizeLinear", "m s z", "y")]
    wide = [node("Identity", "x", "q"), middle, node("Identity", "m", "y")]
    feeds = {"x": np.rint(normal(2, 4, 20, 20) * 8) / 8}
    got, want = (
        Session(model_of(nodes, **weights)).gradients(feeds, [Objective("y", "sum")])["x"] for nodes in (narrow, wide)
    )
    assert_close(got, want)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.remaining = iter([feeds])

    def get_next(self):
        return next(self.remaining, None)


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_an_int8_model_has_nearly_the_float_models_gradient(tmp_path, form):
    proto = parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        g (float[2, 3, 8, 8] x) => (float[2, 5] y) <int64[2] shape = {2, 128}> {
            c = Conv <pads = [1, 1, 1, 1]> (x, w, b)
            r = Relu (c)
            p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
            t = Transpose <perm = [0, 2, 3, 1]> (p)
            f = Reshape (t, shape)
            y = MatMul (f, m)
        }"""
    )
    weights = {"w": normal(8, 3, 3, 3), "b": normal(8), "m": normal(128, 5)}
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(proto, wide := tmp_path / "float.onnx")
    narrow, feeds = tmp_path / "int8.onnx", {"x": normal(2, 3, 8, 8)}
    if form == "dynamic":
        quantization.quantize_dynamic(wide, narrow)
    else:
        quantization.quantize_static(wide, narrow, Calibration(feeds), quantization.QuantFormat[form], per_channel=True)
    want = Session(load(wide)).gradients(feeds, [Objective("y", "sum")], wrt=["x"])["x"]
    session = Session(load(narrow))
    (run := session.start(feeds)).plan([Objective("y", "sum")])
    run.finish()
    for got in (run.gradient("x"), session.gradients(feeds, [Objective("y", "sum")])["x"]):
        assert np.linalg.norm(got - want) < 0.25 * np.linalg.norm(want)
