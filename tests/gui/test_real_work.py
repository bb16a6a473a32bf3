"""Nothing is lost in the window, and nothing runs on data that the user did not mean."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QMessageBox
from safetensors.numpy import load_file, save_file
from tiny import netloupe, node, write_onnx

from netloupe.engine import SGD, Control, Trainer
from netloupe.gui.inputs.dialog import InputsDialog
from netloupe.io import load, save
from netloupe.io.journal.reading import read_journal

BIAS = "net.conv1.bias"
ROW = np.array([[1, 2, 3, 5]], np.float32)


@pytest.fixture
def cases(tmp_path):
    (folder := tmp_path / "cases").mkdir()
    for number, (x, y) in enumerate(np.random.default_rng(0).random((3, 2, 4, 6, 8), np.float32)):
        np.save(folder / f"{number}_x.npy", x)
        np.save(folder / f"{number}_y.npy", y)
    return folder


@pytest.fixture
def pair(newcomer, tmp_path):
    newcomer.drop(write_onnx(tmp_path / "two.onnx", [node("Mul", ["a", "mask"], ["y"])], {"a": ROW, "mask": ROW}))
    return newcomer


def inputs_dialog(user):
    user.press("Ctrl+I")
    [dialog] = user.dialogs(InputsDialog)
    return dialog


def test_a_project_of_the_command_goes_on_in_the_window(newcomer, make_model, cases, tmp_path):
    line = f"train {make_model().as_posix()} --data {cases.as_posix()} --mean 0.5 --loss l1 --batch 2 --shuffle 3"
    line += " --freeze '*conv1*'"
    for steps in (3, 5):
        netloupe(f"{line} --steps {steps} --out {tmp_path.as_posix()}/{steps}.sqlite")
    newcomer.drop(tmp_path / "3.sqlite")
    newcomer.click_panel("Training")
    panel = newcomer.bench.training
    assert len(panel.curve.line.getData()[0]) == 3 and not newcomer.window.isWindowModified()
    assert "cases, in batches of 2 (mean 0.5)" in panel.hint.text() and "2 tensors frozen" in panel.hint.text()
    newcomer.drop(cases / "0_x.npy")
    newcomer.type(panel.steps, "2")
    newcomer.click(panel.start)
    whole = load(tmp_path / "5.sqlite")
    assert list(panel.curve.line.getData()[1]) == list(whole.training.losses)
    for name, tensor in whole.tensors.items():
        np.testing.assert_array_equal(newcomer.model.tensors[name].read(), tensor.read())


def test_a_training_on_the_present_scan_goes_on_in_the_terminal(user, cases, tmp_path):
    user.workspace.open(tmp_path / "tiny.onnx", None, {"": cases / "0_x.npy"}, {"": cases / "0_y.npy"})
    user.wait()
    user.press("Ctrl+F8", "Ctrl+Shift+S")
    user.choose_file(tmp_path / "p.sqlite")
    netloupe(f"train {tmp_path.as_posix()}/p.sqlite --steps 1 --out {tmp_path.as_posix()}/q.sqlite")
    user.press("Ctrl+F8")
    np.testing.assert_array_equal(load(tmp_path / "q.sqlite").tensors[BIAS].read(), user.model.tensors[BIAS].read())


def test_a_project_that_records_no_data_is_not_trained_on_the_scan_on_show(user, tmp_path):
    model, zeros = load(tmp_path / "tiny.onnx"), np.zeros((1, 1, 4, 6, 8), "f")
    list(Trainer(model, {"x": zeros, "y": zeros}, SGD()).train(1))
    save(model, tmp_path / "p.sqlite")
    user.drop(tmp_path / "p.sqlite")
    user.press("Ctrl+F8")
    assert "Choose Data" in user.answer() and not user.model.modified


def test_another_scan_keeps_the_loss_and_the_preparation_but_not_the_target(user, cases):
    dialog = inputs_dialog(user)
    dialog.inputs["x"].file.setText(str(cases / "0_x.npy"))
    dialog.inputs["x"].fields["mean"].setText("2")
    dialog.outputs["y"].file.setText(str(cases / "0_y.npy"))
    QTest.keyClicks(dialog.outputs["y"].loss, "dice")
    user.click(dialog.use)
    user.drop(cases / "1_x.npy")
    assert "0_y.npy is no longer the target" in user.news and user.bench.training.loss.currentText() == "dice"
    user.press("F5")
    np.testing.assert_array_equal(user.run.value("x")[0, 0], np.load(cases / "1_x.npy") - 2)
    for key, word in (("F6", "dice needs a target"), ("F8", "no target to train towards")):
        user.press(key)
        assert word in user.answer()


def test_the_dialog_takes_the_old_target_away_with_its_scan(user, cases, tmp_path):
    user.workspace.open(tmp_path / "tiny.onnx", None, {"": cases / "0_x.npy"}, {"": cases / "0_y.npy"})
    user.wait()
    (dialog := inputs_dialog(user)).inputs["x"].file.setText(str(cases / "1_x.npy"))
    assert not dialog.outputs["y"].file.text()
    dialog.reject()


def test_an_input_that_is_still_missing_is_asked_for(pair, tmp_path):
    np.savez(tmp_path / "first.npz", a=ROW)
    np.save(tmp_path / "second.npy", 2 * ROW)
    pair.drop(tmp_path / "first.npz")
    pair.press("F5")
    assert "'mask' was not given" in pair.answer(QMessageBox.StandardButton.Cancel)
    pair.drop(tmp_path / "second.npy")
    pair.press("F5")
    np.testing.assert_array_equal(pair.run.value("y"), 2 * ROW * ROW)


def test_the_dialog_feeds_an_archive_by_name_and_wants_every_input(pair, tmp_path):
    np.savez(tmp_path / "one.npz", a=ROW)
    np.savez(tmp_path / "both.npz", mask=3 * ROW, a=ROW)
    (dialog := inputs_dialog(pair)).inputs["a"].file.setText(str(tmp_path / "one.npz"))
    pair.click(dialog.use)
    assert dialog.isVisible() and "'mask'" in dialog.message.text()
    dialog.inputs["a"].file.setText(str(tmp_path / "both.npz"))
    pair.click(dialog.use)
    pair.press("F5")
    np.testing.assert_array_equal(pair.run.value("y"), 3 * ROW * ROW)


def test_save_offers_the_shards_first(newcomer, tmp_path):
    places = {name: f"model-{name}.safetensors" for name in "ab"}
    for name, place in places.items():
        save_file({name: ROW}, tmp_path / place)
    (index := tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    newcomer.drop(index)
    newcomer.edit("b", "7")
    newcomer.press("Ctrl+S")
    assert newcomer.dialogs(QMessageBox)[0].defaultButton().text() == "Write the shards"
    newcomer.answer("Write the shards")
    assert (load_file(tmp_path / places["b"])["b"] == 7).all() and not newcomer.model.modified
    newcomer.press("Ctrl+Shift+S")
    [dialog] = newcomer.dialogs(QFileDialog)
    assert dialog.selectedFiles()[0].endswith("model-edited.safetensors.index.json")
    dialog.reject()


def test_a_save_that_would_drop_something_asks(user, tmp_path):
    netloupe(f"edit {tmp_path.as_posix()}/tiny.onnx --snapshot dense --out {tmp_path.as_posix()}/p.sqlite")
    user.press("Ctrl+Shift+S")
    user.dialogs(QFileDialog)[0].setOption(QFileDialog.Option.DontConfirmOverwrite)
    user.choose_file(tmp_path / "p.sqlite")
    assert load(tmp_path / "p.sqlite").snapshots
    assert "snapshots 'dense'" in user.answer("Overwrite")
    assert not load(tmp_path / "p.sqlite").snapshots


def test_edits_outlive_a_change_of_a_large_file(newcomer, tmp_path, monkeypatch):
    monkeypatch.setattr("netloupe.io.binary.files.SMALLEST_MAPPED", 1)
    save_file({"a": ROW}, path := tmp_path / "w.safetensors")
    newcomer.drop(path)
    newcomer.edit("a", "9", "0, 0")
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(np.float32(8).tobytes())
    os.utime(path, ns=(10**18, 10**18))
    newcomer.press("Ctrl+S")
    newcomer.answer("Write .safetensors")
    assert "another program has changed" in newcomer.answer("Open it again, with my edits")
    assert newcomer.model.tensors["a"].read().tolist() == [[9, 2, 3, 8]] and newcomer.window.isWindowModified()


def test_a_training_that_goes_on_is_journalled_now_and_then(user, journals):
    user.click_panel("Training")
    user.type(user.bench.training.steps, "9999999")
    user.workspace.journalling.timer.setInterval(50)
    user.press("F8", wait=False)
    user.qtbot.waitUntil(lambda: any(journals.rglob("index.json")), timeout=60_000)
    assert user.workspace.training.running
    user.workspace.journalling.timer.stop()
    user.press("Shift+F8")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_terminated_window_leaves_its_training_in_the_journal(make_model, journals):
    program = """if True:
        import os, signal, sys
        from PySide6.QtCore import QTimer
        from PySide6.QtWidgets import QApplication
        from netloupe.gui import launch
        def act():
            [window] = [each for each in application.topLevelWidgets() if hasattr(each, "workspace")]
            if (training := window.workspace.training).progress.taken > 2:
                timer.stop()
                os.kill(os.getpid(), signal.SIGTERM)
            elif not training.running:
                training.set_steps(10**6)
                training.start_or_pause()
        application, timer = QApplication([]), QTimer(interval=100)
        timer.timeout.connect(act)
        timer.start()
        sys.exit(launch(sys.argv[1]))
    """
    done = subprocess.run([sys.executable, "-P", "-c", program, path := make_model()], timeout=180)
    assert done.returncode == 128 + signal.SIGTERM
    [index] = journals.rglob("index.json")
    assert not read_journal(index.parent).restore(model := load(path), Control())
    assert len(model.training.losses) == model.training.steps > 2 and model.settings["training"]["loss"] == "mse"
