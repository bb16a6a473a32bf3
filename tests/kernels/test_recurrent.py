"""The recurrent kernel against ONNX Runtime at every size of tile, and what that runtime cannot vouch for."""

import numpy as np
import pytest
from building import assert_close, by_onnxruntime, model_of, node, normal
from hypothesis import example, given, settings
from hypothesis import strategies as st

from netloupe.engine import NodeError, Objective, Session

CELLS = [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})]


def layer(cell, hidden, directions=1, inputs="x", dtype=np.float32, **attributes):
    op, gates, own = cell
    weights = {
        "w": normal(directions, gates * hidden, 6) / 2,
        "r": normal(directions, gates * hidden, hidden, seed=1) / hidden**0.5 / 2,
        "b": normal(directions, 2 * gates * hidden),
    }
    attributes = {"direction": "bidirectional" if directions == 2 else "forward", **own, **attributes}
    outputs = "y h c" if op == "LSTM" else "y h"
    nodes = [node(op, inputs.replace("x", "x w r b"), outputs, hidden_size=hidden, **attributes)]
    return model_of(nodes, inputs, outputs, **{name: each.astype(dtype) for name, each in weights.items()})


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(CELLS), st.integers(1, 140), st.integers(1, 70), st.integers(1, 2))
@example(CELLS[1], 420, 2, 1)
@example(CELLS[3], 370, 1, 1)
def test_any_size_agrees_with_onnxruntime_whatever_the_threads(cell, hidden, batch, directions):
    model = layer(cell, hidden, directions, "x lengths")
    feeds = {"x": normal(5, batch, 6), "lengths": 5 - np.arange(batch, dtype=np.int32) % 5}
    alone, shared = (Session(model, threads).run(feeds) for threads in (1, 3))
    for name, want in by_onnxruntime(model, feeds).items():
        assert_close(alone[name], want, 2e-5, name)
        np.testing.assert_array_equal(alone[name], shared[name])


@pytest.mark.parametrize("cell", CELLS)
def test_the_batch_may_come_first(cell):
    feeds = {"x": normal(5, 3, 6), "lengths": np.int32([2, 5, 4]), "start": normal(2, 3, 4)}
    turned = {name: each.swapaxes(0, 1) if each.ndim > 1 else each for name, each in feeds.items()}
    usual, other = (Session(layer(cell, 4, 2, " ".join(feeds), layout=layout)) for layout in (0, 1))
    want, got = usual.run(feeds), other.run(turned)
    assert_close(got["y"], want["y"].transpose(2, 0, 1, 3))
    assert_close(got["h"], want["h"].swapaxes(0, 1))
    want, got = (
        usual.gradients(feeds, {"y": -want["y"], "h": -want["h"]}),
        other.gradients(turned, {"y": -got["y"], "h": -got["h"]}),
    )
    for name in want:
        assert_close(got[name], want[name].swapaxes(0, 1) if name in feeds else want[name])


@pytest.mark.parametrize("cell", CELLS)
def test_a_nan_stays_in_its_item_and_one_in_the_padding_reaches_nothing(cell):
    session, feeds = Session(layer(cell, 4, 1, "x lengths")), {"x": normal(5, 2, 6), "lengths": np.int32([5, 2])}
    feeds["x"][3, 1] = np.nan
    assert all(np.isfinite(each).all() for each in session.gradients(feeds, [Objective("h", "sum")]).values())
    feeds["x"][3, 0] = np.nan
    assert np.argwhere(np.isnan(session.run(feeds)["y"]).any((1, 3))).tolist() == [[3, 0], [4, 0]]


def test_repeated_runs_follow_their_inputs_and_an_edit():
    session = Session(model := layer(CELLS[3], 40, 2))
    for seed in range(6):
        if seed == 4:
            model.edit("r", 0.01)
        feeds = {"x": normal(30, 4, 6, seed=seed)}
        assert_close(session.run(feeds)["y"], by_onnxruntime(model, feeds)["y"], 2e-5)


def test_all_outputs_keep_half_precision():
    got = Session(layer(CELLS[3], 4, dtype=np.float16)).run({"x": normal(5, 2, 6).astype(np.float16)})
    assert {each.dtype.name for each in got.values()} == {"float16"}


@pytest.mark.parametrize("shape", [(0, 2, 6), (3, 0, 6)])
def test_an_empty_input_gives_an_empty_output(shape):
    assert Session(layer(CELLS[3], 4)).run({"x": normal(*shape)})["y"].shape == (shape[0], 1, shape[1], 4)


@pytest.mark.parametrize(
    ("feeds", "attributes", "complaint"),
    [
        ({"x": normal(5, 2, 7)}, {}, "W must be 1×16×7"),
        ({"lengths": np.int32([6, 1])}, {}, "2 numbers from 0 to 5"),
        ({"start": normal(1, 3, 4)}, {}, "initial_h must be 1×2×4"),
        ({}, {"direction": "backward"}, "direction cannot be"),
        ({}, {"activations": ("Tanh", "Affine", "Tanh")}, "Affine needs a value in activation_alpha"),
        ({}, {"activations": ("Tanh",)}, "needs 3 activations"),
        ({}, {"activations": ("Tanh", "Gelu", "Tanh")}, "cannot be 'gelu'"),
    ],
)
def test_a_misshapen_layer_never_reaches_the_kernel(feeds, attributes, complaint):
    feeds = {"x": normal(5, 2, 6), "lengths": np.int32([5, 1]), "start": normal(1, 2, 4)} | feeds
    with pytest.raises(NodeError, match=complaint):
        Session(layer(CELLS[3], 4, 1, " ".join(feeds), **attributes)).run(feeds)
