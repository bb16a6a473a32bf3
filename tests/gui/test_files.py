import numpy as np
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMessageBox

from netloupe.io import load, save
from netloupe.resources import EXAMPLE

Button = QMessageBox.StandardButton


def test_a_bad_file_gives_one_message_and_the_model_stays(user, tmp_path):
    (tmp_path / "junk.onnx").write_text("<b>not a model</b>")
    model = user.model
    user.drop(tmp_path / "junk.onnx")
    assert "junk.onnx" in user.answer()
    assert user.model is model


def test_an_unexpected_error_comes_with_its_traceback(user, make_model, monkeypatch):
    monkeypatch.setattr("netloupe.gui.state.document.load", lambda *_, partial: 1 / 0)
    user.drop(make_model())
    assert "Traceback" in user.dialogs(QMessageBox)[0].detailedText()
    assert "ZeroDivisionError" in user.answer()


def test_closing_with_unsaved_edits_can_be_cancelled_or_saved(user, tmp_path):
    user.edit("net.conv1.bias", "7")
    assert not user.window.close()
    assert "1 unsaved edit" in user.answer(Button.Cancel)
    assert user.window.isVisible()

    user.window.close()
    user.answer(Button.Save)
    user.answer("Save as a project…")
    user.choose_file(tmp_path / "kept.sqlite")
    user.qtbot.waitUntil(user.window.isHidden)
    assert (load(tmp_path / "kept.sqlite").tensors["net.conv1.bias"].read() == 7).all()


def test_a_failed_save_keeps_the_window_and_the_edits(user, tmp_path):
    user.edit("net.conv1.bias", "7")
    user.window.close()
    user.answer(Button.Save)
    user.answer("Save as a project…")
    user.choose_file(tmp_path / "model.unknown")
    assert "model.unknown" in user.answer(Button.Cancel)
    assert user.window.isVisible() and user.model.modified


def test_opening_another_file_asks_first(user, make_model):
    user.edit("net.conv1.bias", "7")
    user.drop(make_model("other.onnx"))
    assert user.model.path.name == "tiny.onnx"
    user.answer(Button.Discard)
    assert user.model.path.name == "other.onnx" and not user.window.isWindowModified()


def test_the_second_save_does_not_ask(user, tmp_path):
    user.press("Ctrl+S")
    user.answer("Save as a project…")
    user.choose_file(tmp_path / "project.sqlite")
    user.edit("net.conv1.bias", "3")
    user.press("Ctrl+S")
    assert not user.dialogs(QFileDialog) and user.news == "Saved project.sqlite"
    assert (load(tmp_path / "project.sqlite").tensors["net.conv1.bias"].read() == 3).all()


def test_an_edit_can_be_undone_after_saving_over_the_open_file(newcomer, make_model, tmp_path):
    save(original := load(make_model()), tmp_path / "project.sqlite")
    newcomer.drop(tmp_path / "project.sqlite")
    newcomer.edit("net.conv1.bias", "3")
    newcomer.press("Ctrl+S", "Ctrl+Z")
    np.testing.assert_array_equal(newcomer.reading.array, original.tensors["net.conv1.bias"].read())
    assert newcomer.window.isWindowModified()


def test_closing_during_a_load_opens_nothing(newcomer, make_model):
    newcomer.drop(make_model(), wait=False)
    assert newcomer.window.close()
    newcomer.wait()
    assert newcomer.model is None


def test_a_graph_without_weights_says_so_until_they_are_bound(newcomer, tmp_path):
    (tmp_path / "graph.json").write_bytes(EXAMPLE.graph.read_bytes())
    newcomer.drop(tmp_path / "graph.json")
    assert newcomer.bench.notes.text.isVisible() and newcomer.canvas.marks.missing
    newcomer.window.commands.by_id["bind-weights"].trigger()
    newcomer.choose_file(EXAMPLE.weights)
    assert not newcomer.canvas.marks.missing


def test_a_dropped_array_opens_as_a_checkpoint_and_a_key_can_be_picked(newcomer, tmp_path):
    np.savez(tmp_path / "weights.npz", **{"module.w": np.ones(3), "step": np.ones(1)})
    newcomer.drop(tmp_path / "weights.npz")
    assert list(newcomer.model.tensors) == ["module.w", "step"]
    newcomer.window.commands.by_id["pick-key"].trigger()
    newcomer.dialogs(QInputDialog)[0].accept()
    newcomer.wait()
    assert list(newcomer.model.tensors) == ["w"]


def test_what_a_save_could_not_keep_is_told_before_the_window_closes(user, tmp_path):
    user.edit("net.conv1.bias", "7")
    user.window.close()
    user.answer(Button.Save)
    user.answer("Save as a project…")
    user.choose_file(tmp_path / "weights.safetensors")
    assert user.window.isVisible()
    assert "without the graph" in user.answer()
    user.qtbot.waitUntil(user.window.isHidden)
