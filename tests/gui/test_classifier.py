"""A picture goes into a classifier, and the user asks why."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_building import save, value
from PIL import Image

from netloupe.engine import Key


@pytest.fixture
def ranking(newcomer, tmp_path):
    """The classes as ONNX Runtime ranks them, once the user has run the model."""
    generator = np.random.default_rng(3)
    shapes = {"filters": (6, 3, 3, 3), "head": (6, 40)}
    weights = (numpy_helper.from_array(generator.standard_normal(shape, "f"), name) for name, shape in shapes.items())
    nodes = [helper.make_node("Constant", [], [each.name], value=each) for each in weights]
    layers = "Conv x,filters c", "Relu c a", "GlobalAveragePool a p", "Flatten p f", "MatMul f,head logits"
    nodes += [helper.make_node(op, reads.split(","), [out], out) for op, reads, out in map(str.split, layers)]
    path = save(tmp_path / "net.onnx", nodes, [value("x", shape=(1, 3, 8, 8))], [value("logits", shape=(1, 40))])
    Image.fromarray(pixels := generator.integers(0, 256, (8, 8, 3), np.uint8)).save(tmp_path / "photo.png")
    newcomer.drop(path, tmp_path / "photo.png")
    newcomer.press("F5")
    [scores] = onnxruntime.InferenceSession(path).run(None, {"x": np.float32(pixels / 255).transpose(2, 0, 1)[None]})
    return np.argsort(-scores[0]).tolist()


def test_the_run_ends_on_the_winner_and_lists_the_runners_up(newcomer, ranking):
    assert newcomer.inspector.focus.position == (0, ranking[0]) != (0, 0)
    assert "from 0 to 1" in newcomer.news
    buttons = newcomer.inspector.leaders.buttons
    assert [int(each.text().partition(":")[0]) for each in buttons] == ranking[:5]
    newcomer.click(buttons[1])
    assert newcomer.inspector.focus.position == (0, ranking[1])
    newcomer.type(newcomer.inspector.editor.index, f"0, {ranking[0]}", enter=False)
    newcomer.type(newcomer.inspector.editor.expression, "-1000")
    assert f"now highest at {ranking[1]}, not {ranking[0]}" in newcomer.news


def test_backward_from_a_map_starts_at_the_logit_that_it_explains(newcomer, ranking):
    newcomer.press("F4")
    newcomer.press("F4")
    newcomer.press("Shift+F6")
    assert newcomer.news.startswith(f"Backward from logits[0, {ranking[0]}]")
    assert newcomer.reading.key == Key("x", "gradient")


def test_a_text_model_is_explained_token_by_token(newcomer, tmp_path):
    """It sums the squares of the embeddings, so the gradient for each is twice itself."""
    table = np.random.default_rng(0).standard_normal((9, 4), "f")
    nodes = [
        helper.make_node("Constant", [], ["table"], value=numpy_helper.from_array(table)),
        helper.make_node("Gather", ["table", "ids"], ["vectors"]),
        helper.make_node("Mul", ["vectors", "vectors"], ["squares"]),
        helper.make_node("ReduceSum", ["squares"], ["y"]),
    ]
    path = save(tmp_path / "text.onnx", nodes, [value("ids", TensorProto.INT64, (1, "n"))], [value("y", shape=None)])
    np.save(tmp_path / "ids.npy", ids := np.array([[3, 8, 1, 3, 5]]))
    newcomer.drop(path, tmp_path / "ids.npy")
    newcomer.press("F5")
    newcomer.press("F4")
    np.testing.assert_allclose(newcomer.reading.array, 2 * np.sqrt((table[ids] ** 2).sum(-1)), rtol=1e-5)
