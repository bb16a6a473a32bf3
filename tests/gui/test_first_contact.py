"""Files as people bring them, and the way on from each."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnx_building import save, value
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit, QMessageBox

from netloupe.gui.tensors.running import HowToRun
from netloupe.io import load

TOKENS = {"ids": np.array([[101, 7, 102]]), "mask": np.array([[1, 1, 0]])}


@pytest.fixture
def encoder(tmp_path):
    inputs = [value(name, TensorProto.INT64, (1, "length")) for name in TOKENS]
    output = value("y", TensorProto.INT64, None)
    return save(tmp_path / "encoder.onnx", [helper.make_node("Sub", list(TOKENS), ["y"])], inputs, [output])


def accept_the_name(user):
    [dialog] = user.dialogs(QFileDialog)
    QTest.keyClick(dialog.findChild(QLineEdit, "fileNameEdit"), Qt.Key.Key_Return)
    user.wait()


@pytest.mark.parametrize("way", ["flag", "archive", "arrays"])
def test_several_inputs_are_fed_by_name(newcomer, encoder, tmp_path, way):
    np.savez(archive := tmp_path / "sentence.npz", **TOKENS)
    for name, array in TOKENS.items():
        np.save(tmp_path / f"{name}.npy", array)
    if way == "flag":
        newcomer.workspace.open(encoder, inputs={"": archive})
        newcomer.wait()
    else:
        newcomer.drop(encoder, *([archive] if way == "archive" else [tmp_path / "mask.npy", tmp_path / "ids.npy"]))
    newcomer.press("F5")
    assert newcomer.run.value("y").tolist() == [[100, 6, 102]]


def test_more_files_than_inputs_are_refused(user, tmp_path):
    user.drop(tmp_path / "a.npy", tmp_path / "b.npy")
    assert "has 1 input" in user.answer()


def test_a_training_checkpoint_tells_how_to_run_it_and_its_prefix_is_found(newcomer, make_model, tmp_path):
    weights = {f"state_dict.model.{name}": each.read() * 2 for name, each in load(make_model()).tensors.items()}
    np.savez(tmp_path / "last.npz", epoch=3, **weights)
    newcomer.drop(tmp_path / "last.npz")
    assert "needs a graph" in newcomer.state and newcomer.reading.key.name.endswith("conv1.weight")
    newcomer.click(newcomer.bench.overview.how)
    dialog = newcomer.bench.overview.findChild(HowToRun)
    newcomer.click(dialog.copy)
    assert QGuiApplication.clipboard().text().splitlines()[2] == 'torch.export.save(program, "model.pt2")'
    newcomer.click(dialog.bind)
    newcomer.choose_file(tmp_path / "tiny.onnx")
    assert newcomer.model.graph and newcomer.window.workspace.document.key == "state_dict.model"
    for name, tensor in newcomer.model.tensors.items():
        np.testing.assert_array_equal(tensor.read(), weights[f"state_dict.model.{name}"])


def test_long_notes_can_be_read_in_full(user, tmp_path):
    strangers = {f"a.rather.long.name.of.layer.{number}.weight": np.ones(1) for number in range(9)}
    np.savez(tmp_path / "part.npz", **strangers, **{"net.conv1.bias": np.ones(4, "f")})
    user.command("bind-weights")
    user.choose_file(tmp_path / "part.npz")
    assert "mixture of two models" in user.answer("Bind those that match")
    assert "left as the model has them" in user.bench.notes.text.text()
    user.click(user.bench.notes.more)
    assert user.answer() == "\n\n".join(user.model.notes)


def test_faulty_and_changed_tensors_are_found_among_many(newcomer, tmp_path):
    before = {f"w{number}": np.full(3, number + 1.0) for number in range(40)}
    np.savez(tmp_path / "before.npz", **before)
    np.savez(tmp_path / "after.npz", **before | {"w5": before["w5"] * 1.01, "w20": [np.nan] * 3, "w33": np.zeros(3)})
    newcomer.drop(tmp_path / "after.npz")
    newcomer.click(newcomer.bench.overview.troubled)
    assert newcomer.bench.overview.table.keys == ["w20"]
    newcomer.press("Ctrl+Shift+O")
    newcomer.choose_file(tmp_path / "before.npz")
    assert [row.a for row in newcomer.bench.compare.sheet.rows[:4]] == ["w20", "w33", "w5", "w0"]
    assert newcomer.reading.key.name == "w20"


def test_a_patch_is_saved_as_a_copy_that_its_own_runtime_loads(user, tmp_path):
    original = (tmp_path / "tiny.onnx").read_bytes()
    user.edit("net.conv2.weight", "0")
    user.press("Ctrl+S")
    user.answer("Save a copy…")
    accept_the_name(user)
    x = np.ones((1, 1, 4, 6, 8), "f")
    np.testing.assert_array_equal(onnxruntime.InferenceSession(tmp_path / "tiny-edited.onnx").run(None, {"x": x})[0], x)
    assert (tmp_path / "tiny.onnx").read_bytes() == original and not user.dialogs(QMessageBox)


def test_an_export_starts_in_the_checkpoints_own_format(newcomer, tmp_path):
    np.savez(tmp_path / "all.npz", u=np.ones(2), w=np.zeros(3))
    newcomer.drop(tmp_path / "all.npz")
    newcomer.click_tensor("w")
    newcomer.command("export-tensors")
    accept_the_name(newcomer)
    with np.load(tmp_path / "all-tensors.npz") as exported:
        assert exported.files == ["w"]


def test_a_save_says_that_it_leaves_an_override_out(user, tmp_path):
    user.press("F5")
    user.type(user.inspector.editor.expression, "0")
    user.press("Ctrl+S")
    user.answer("Write .onnx")
    assert "Overrides and precisions are not saved" in user.news


def test_a_weight_without_a_name_is_found_by_its_node(newcomer, make_model):
    newcomer.drop(make_model(names={"net.conv1.weight": "onnx::Conv_7", "conv1": "/stem/Conv"}))
    newcomer.type(newcomer.bench.tensors.filter, "stem", enter=False)
    assert newcomer.bench.tensors.keys == ["onnx::Conv_7"] and "/stem/Conv" in newcomer.bench.tensors.tip(0)


def test_a_comparison_says_that_its_input_is_made_up(user, make_model):
    user.press("Ctrl+Shift+O")
    user.choose_file(make_model("twin.onnx"))
    assert "seeded random" in user.news
