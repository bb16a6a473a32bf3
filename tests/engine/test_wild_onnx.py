"""Where real exports have differed from ONNX Runtime, or have been refused."""

import numpy as np
import onnx
import onnxruntime
import pytest
from body_cases import opened
from building import assert_close, normal

from netloupe.engine import NodeError, Objective, Session, infer_types
from netloupe.engine.viewing.axes import Axes
from netloupe.engine.viewing.channels import named_axes
from netloupe.io import load, save
from netloupe.io.comparing.onnx_runtime import OnnxRuntime

CLASSIFIER = """<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 1]>
g (float[N, C] x) => (seq(map(%s, float)) y) {
    p = Softmax (x)
    y = ai.onnx.ml.ZipMap <%s> (p)
}"""


def in_runtime(model, folder, feeds):
    save(model, path := folder / "saved.onnx")
    return onnxruntime.InferenceSession(path).run(None, feeds)[0]


@pytest.mark.parametrize(
    ("kind", "attribute", "labels"),
    [
        ("int64", "classlabels_int64s = [7, 1, 3]", [7, 1, 3]),
        ("string", 'classlabels_strings = ["z", "b", "m"]', "zbm"),
    ],
)
def test_a_zip_map_gives_a_column_for_each_label(tmp_path, kind, attribute, labels):
    proto = onnx.parser.parse_model(CLASSIFIER % (kind, attribute))
    onnx.save(proto, path := tmp_path / "classifier.onnx")
    session, feeds = Session(model := load(path)), {"x": normal(2, 3)}
    want = [[row[label] for label in labels] for row in in_runtime(model, tmp_path, feeds)]
    assert_close(session.run(feeds)["y"], np.float32(want))
    assert infer_types(model)["y"].dtype == np.float32
    assert session.gradients(feeds, [Objective("y", "mse", normal(2, 3))])["x"].any()
    (run := session.start(feeds)).finish()
    assert_close(OnnxRuntime(run).side(run).value("y"), np.float32(want))
    with pytest.raises(NodeError, match="each of its 3 labels"):
        session.run({"x": normal(2, 4)})


@pytest.mark.parametrize("length", [15, 16, 20, 400])
def test_the_first_bin_lies_on_the_same_side_of_the_axis_as_the_runtimes(tmp_path, length):
    text = f"""g (float[1, N, 1] x) => (float[1, F, B, 2] y) <int64 hop = {{5}}, int64 length = {{{length}}}> {{
        y = STFT (x, hop, "", length) }}"""
    model, feeds = opened(tmp_path, text), {"x": normal(1, 500, 1) / 10 - 1}
    got, want = Session(model).run(feeds)["y"], in_runtime(model, tmp_path, feeds)
    np.testing.assert_array_equal(np.sign(got[:, :, 0]), np.sign(want[:, :, 0]))
    assert abs(got[:, :, 0, 1]).max() < 1e-30


@pytest.mark.parametrize(("layout", "time"), [(0, 0), (1, 1)])
def test_a_recurrent_layers_output_is_drawn_as_time_by_channels(tmp_path, layout, time):
    text = f"""g (float[7, 7, 3] x, float[2, 20, 3] w, float[2, 20, 5] r) => (float[A, B, C, D] t) {{
        y, h = LSTM <hidden_size = 5, direction = "bidirectional", layout = {layout}> (x, w, r)
        t = Transpose <perm = [0, 2, 1, 3]> (y) }}"""
    types = infer_types(model := opened(tmp_path, text))
    for value, names in ((name, named_axes(model.graph, name)) for name in "yht"):
        sizes = dict(zip(names, types[value].shape, strict=True))
        assert sizes.items() <= {"time": 7, "direction": 2, "N": 7, "C": 5}.items()
    assert Axes.of(types["y"].shape, named_axes(model.graph, "y")).shown == (time, 3)
