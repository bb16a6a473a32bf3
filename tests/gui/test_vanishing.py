"""Where the gradient dies, and a NaN cut out for a bug report, each by the steps of its job."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from netloupe.gui.editing.cutting import CutDialog

FIRST, LAST = np.float32([[1, 2], [3, 4]]), np.float32([[1, 0, 5], [0, 1, 7]])
X = np.float32([[1, 2]])


def begin(user, folder, job, middle, first=FIRST):
    """x → first → the `middle` operators → last → y."""
    nodes = [helper.make_node("MatMul", ["x", "w1"], ["v0"], "first")]
    for number, (op, attributes) in enumerate(middle):
        nodes.append(helper.make_node(op, [f"v{number}"], [f"v{number + 1}"], f"middle{number}", **attributes))
    nodes.append(helper.make_node("MatMul", [f"v{len(middle)}", "w2"], ["y"], "last"))
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size]) for name, size in (("x", 2), ("y", 3)))
    weights = [numpy_helper.from_array(first, "w1"), numpy_helper.from_array(LAST, "w2")]
    graph = helper.make_graph(nodes, "net", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "net.v2.onnx")
    np.save(folder / "x.npy", X)
    user.drop(folder / "net.v2.onnx", folder / "x.npy")
    user.command(f"job-{job}")
    return user.window.job_bar.steps


@pytest.mark.parametrize(
    ("middle", "told"),
    [
        ([("Neg", {}), ("Relu", {})], "dies at 'middle1'"),
        ([("Cast", {"to": TensorProto.INT32}), ("Cast", {"to": TensorProto.FLOAT})], "which passes none back"),
    ],
    ids=["zero", "blocked"],
)
def test_it_goes_to_where_the_gradient_dies(newcomer, tmp_path, middle, told):
    newcomer.click(begin(newcomer, tmp_path, "explain", middle)["vanishing"])
    assert told in newcomer.news and f"'{newcomer.workspace.selection.node.name}'" in newcomer.news
    assert newcomer.workspace.diagram.colouring.id == "gradient"


def test_without_a_target_it_follows_the_prediction_that_was_explained(newcomer, tmp_path):
    user, steps = newcomer, begin(newcomer, tmp_path, "explain", [("Relu", {})])
    for step in ("show-output", "why", "vanishing"):
        user.click(steps[step])
    norm = np.linalg.norm(X @ FIRST)  # That of the last weight's gradient, for any one output.
    assert user.news == f"The gradient of y[0, 2] dies nowhere. The weakest layer is 'last', with a norm of {norm:.3g}"
    user.click(steps["why"])
    np.testing.assert_allclose(user.reading.array.ravel(), FIRST @ LAST[:, 2])


@pytest.mark.parametrize(("anonymous", "told"), [(False, "outputs hold NaN"), (True, "no longer gives NaN")])
def test_the_first_nan_is_cut_out(newcomer, tmp_path, anonymous, told):
    steps = begin(newcomer, tmp_path, "cut", [("Relu", {})], np.float32([[1, 2], [3, 3e38]]))
    newcomer.click(steps["first-nan"])
    newcomer.click(steps["cut-part"])
    [dialog] = newcomer.dialogs(CutDialog)
    assert dialog.way.currentText() == "first"
    dialog.anonymous.setChecked(anonymous)
    newcomer.click(dialog.use)
    assert told in newcomer.answer()
    [saved] = np.load(tmp_path / "net.v2-part.outputs.npz").values()
    assert np.isfinite(saved).all() == anonymous
