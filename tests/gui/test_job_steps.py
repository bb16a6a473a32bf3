"""The steps of the first four jobs lead to a right result, from wherever the user stands."""

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from pasting import pasted
from PySide6.QtWidgets import QApplication
from repeated_blocks import write_blocks
from safetensors.numpy import save_file

from netloupe.cli import main
from netloupe.engine import Criteria
from netloupe.engine.arrays import shape_text
from netloupe.gui.commands.jobs import JOBS
from netloupe.gui.editing.dialog import OperationDialog
from netloupe.gui.state.requests import SURGERY
from netloupe.gui.tensors.grouping import grouped
from netloupe.gui.window.palette import Palette

X = np.linspace(100, 200, 8, dtype=np.float32)[None]


def overflowing(path, dtype=np.float32, gain=1000):
    """Its first product is beyond float16, and its second is small again."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    weights = {"up": np.eye(8) * gain, "down": np.eye(8) / 1024}
    nodes = [
        helper.make_node("Cast", ["x"], ["narrow"], "enter", to=kind),
        helper.make_node("MatMul", ["narrow", "up"], ["large"], "grow"),
        helper.make_node("MatMul", ["large", "down"], ["small"], "shrink"),
        helper.make_node("Cast", ["small"], ["wide"], "leave", to=TensorProto.FLOAT),
        helper.make_node("Neg", ["wide"], ["y"], "negate"),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 8]) for name in "xy")
    tensors = [numpy_helper.from_array(each.astype(dtype), name) for name, each in weights.items()]
    graph = helper.make_graph(nodes, "hot", [x], [y], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def begin(user, job, model):
    np.save(sample := model.with_name("x.npy"), X)
    user.drop(model, sample)
    user.command(f"job-{job}")
    return user.window.job_bar.steps


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_overflow_is_found_again_mended_and_saved(newcomer, tmp_path, dtype):
    user, wide = newcomer, overflowing(tmp_path / "wide.onnx")
    steps = begin(user, "nan", overflowing(tmp_path / "hot.onnx", dtype))
    if dtype == np.float32:
        user.click(steps["first-nan"])
        assert user.news == "No NaN or Inf in the forward pass"
        user.click(steps["precision-float16"])
    else:
        assert user.window.toolbar.precision.text() == "as stored"
    user.click(steps["first-nan"])
    user.press("F5")
    user.click(steps["first-nan"])
    user.click(steps["repair-float16"])
    if dtype == np.float16:
        user.choose_file(wide)
    assert user.workspace.debugger.paused.step.name == "grow" and "ends at 65504" in user.bench.pause.reason.text()
    user.click(steps["repair-save"])
    user.choose_file(tmp_path / "mixed.onnx")
    [y] = ReferenceEvaluator(str(tmp_path / "mixed.onnx")).run(None, {"x": X})
    np.testing.assert_allclose(y, -X * 1000 / 1024, rtol=2e-3)


def test_the_copied_command_gives_the_windows_verdict(newcomer, tmp_path):
    user = newcomer
    steps = begin(user, "conversion", overflowing(tmp_path / "converted model.onnx", gain=1010))
    user.choose_file(overflowing(tmp_path / "original.onnx"))
    for criteria, status in ((Criteria(), 1), (Criteria(atol=0, rtol=0.02), 0), (Criteria(atol=0, rtol=0.005), 1)):
        user.workspace.comparing.set_criteria(criteria)
        user.wait()
        user.click(steps["copy-comparison"])
        assert user.workspace.comparing.result.differs == status
        assert CliRunner().invoke(main, pasted(QApplication.clipboard().text())[1:]).exit_code == status
    user.click_tensor("up")
    user.press("Ctrl+D")
    user.edit("up", "x / 2")
    assert not steps["copy-comparison"].isEnabled()


def test_the_output_before_a_node_was_removed_is_that_of_the_saved_model(newcomer, tmp_path):
    user = newcomer
    steps = begin(user, "patch", overflowing(tmp_path / "shipped.onnx"))
    user.click(steps["go-to"])
    [palette] = user.dialogs(Palette)
    user.type(palette.query, "ne")  # Many commands start so.
    assert user.workspace.selected_node.name == "negate"
    steps[SURGERY].menu().actions()[0].trigger()
    user.wait()
    user.click(steps["before-and-after"])
    now, saved = user.reading, user.reading.companions[0]
    assert (now.title, saved.title) == ("A: now", "B: as saved")
    np.testing.assert_allclose([now.tensor.read(), -saved.tensor.read()], [X * 1000 / 1024] * 2, rtol=1e-6)


def test_two_folders_are_compared_with_room_for_the_changes(newcomer, tmp_path, monkeypatch):
    monkeypatch.delattr("netloupe.io.formats.hugging_face.exporting.exported")  # It would take up to a minute.
    user, names = newcomer, [f"layers.{number}.weight" for number in range(30)]
    for step in (1, 2):
        (folder := tmp_path / f"step-{step}").mkdir()
        tensors = {name: np.full((2, 2), step if name != names[3] else 1, np.float32) for name in names}
        save_file(tensors, folder / "model.safetensors")
        (folder / "config.json").write_text("{}")
    user.click(user.window.welcome.cards["checkpoint"].folder)
    user.choose_file(folder)
    assert user.bench.overview.isVisible() and user.bench.overview.title.text() == "step-2/model.safetensors"
    user.click(user.window.job_bar.steps["compare-folder"])
    user.choose_file(tmp_path / "step-1")
    assert set(user.workspace.comparing.result.changed) == set(names) - {names[3]}
    assert user.workspace.comparing.title == "step-1/model.safetensors"
    assert user.bench.compare.sheet.viewport().height() >= 10 * 22


def test_a_file_with_a_graph_has_an_overview_too(user):
    overview = user.bench.overview
    user.edit("net.conv1.bias", "x + 1")
    user.command("job-checkpoint")
    assert overview.isVisible() and "3 tensors · 116 values" in overview.totals.text()
    assert overview.table.edited == {"net.conv1.bias"} and not overview.offer.isVisible()
    user.click(overview.back)
    assert user.canvas.isVisible() and user.window.commands.by_id["find"].isEnabled()


def test_the_overview_has_figures_for_weights_that_are_titled_by_their_layer(newcomer, tmp_path):
    write_blocks(path := tmp_path / "blocks.onnx", 2)
    newcomer.drop(path)
    newcomer.command("overview")
    table = newcomer.bench.overview.table
    row = next(row for row, item in enumerate(table.items) if item.label != item.key)
    assert table.cell(row, 1).text == shape_text(newcomer.model.tensors[table.items[row].key].shape)


def test_numbered_layers_are_listed_in_their_order():
    [layers] = grouped(sorted(f"layers.{number}.weight" for number in range(12)))
    assert [each.label for each in layers.children] == [f"{number}.weight" for number in range(12)]


def test_every_step_shows_in_the_smallest_window(user):
    user.window.resize(user.window.minimumSize())
    for job in JOBS:
        user.window.jobs.show(job)
        user.wait()
        steps = user.window.job_bar.steps.values()
        assert all(each.isVisible() and each.width() >= each.sizeHint().width() for each in steps), job.id


def test_the_weight_to_edit_is_that_of_the_selected_node(user):
    user.click_node("conv1")
    user.command("edit-formula")
    [dialog] = user.dialogs(OperationDialog)
    user.type(dialog.focusWidget(), "0")
    assert user.model.edited == ["net.conv1.weight"]
