import errno
import gc
import shutil
import threading
import weakref

import numpy as np
import pytest
from file_system import link_or_skip
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit, QMessageBox

from netloupe.gui.state import document
from netloupe.gui.state.requests import set_cells
from netloupe.io import load, save
from netloupe.io.errors import FileChanged

Button = QMessageBox.StandardButton
BIAS = "net.conv1.bias"


def bias(path):
    return load(path).tensors[BIAS].read().tolist()


@pytest.fixture
def project(newcomer, make_model, tmp_path):
    """Open, with one edit. Its suffix says nothing."""
    save(load(make_model()), tmp_path / "p.sqlite")
    newcomer.drop(path := (tmp_path / "p.sqlite").rename(tmp_path / "p.model"))
    newcomer.edit(BIAS, "7")
    return path


@pytest.fixture
def gate(monkeypatch):
    """Holds a save up before it writes or, if `late`, after."""

    class Gate:
        reached, opened, late = threading.Event(), threading.Event(), False

    def slow(*arguments, **options):
        written = Gate.late and save(*arguments, **options)
        Gate.reached.set()
        Gate.opened.wait(30)
        return written or save(*arguments, **options)

    monkeypatch.setattr(document, "save", slow)
    yield Gate
    Gate.opened.set()


def test_another_format_is_asked_about_once(user):
    user.edit(BIAS, "7")
    user.press("Ctrl+S")
    assert "ONNX" in user.answer("Write .onnx")
    user.edit(BIAS, "8")
    user.press("Ctrl+S")
    assert bias(user.model.path) == [8] * 4 and not user.window.isWindowModified()


@pytest.mark.parametrize("late", [False, True])
def test_a_cancelled_save_tells_the_truth(newcomer, project, gate, late):
    user, before, gate.late = newcomer, bias(project), late
    user.press("Ctrl+S", wait=False)
    user.qtbot.waitUntil(lambda: gate.reached.is_set() and user.window.status.cancel.isVisible())
    user.window.status.cancel.click()
    gate.opened.set()
    user.wait()
    assert bias(project) == ([7] * 4 if late else before) and user.window.isWindowModified() != late
    assert ("Saved p.model" if late else "The file is as it was") in user.news


def test_an_edit_during_the_save_on_closing_is_asked_about(newcomer, project, gate):
    user = newcomer
    user.window.close()
    user.dialogs(QMessageBox)[0].button(Button.Save).click()
    set_cells(user.workspace, BIAS, "", "9")
    gate.opened.set()
    user.wait()
    assert bias(project) == [7] * 4 and "1 unsaved edit" in user.answer(Button.Save)
    user.qtbot.waitUntil(user.window.isHidden)
    assert bias(project) == [9] * 4


def test_a_full_disk_offers_another_place(newcomer, project, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("netloupe.io.formats.ccv.Ccv.write", full)
        newcomer.press("Ctrl+S")
    assert "No space" in newcomer.answer("Save as…")
    newcomer.choose_file(tmp_path / "other.sqlite")
    assert bias(tmp_path / "other.sqlite") == [7] * 4 != bias(project)


def test_a_changed_file_can_be_overwritten(newcomer, project, monkeypatch):
    def wary(*arguments, overwrite, **options):
        if not overwrite:
            raise FileChanged("another program has changed it", project)
        return save(*arguments, overwrite=True, **options)

    monkeypatch.setattr(document, "save", wary)
    newcomer.press("Ctrl+S")
    assert "another program" in newcomer.answer("Overwrite")
    assert bias(project) == [7] * 4


def test_save_as_has_a_codec_and_a_key_for_checkpoints(newcomer, tmp_path):
    np.savez(tmp_path / "w.npz", w=np.zeros((64, 64), np.float32))
    newcomer.drop(tmp_path / "w.npz")
    newcomer.press("Ctrl+Shift+S")
    [dialog] = newcomer.dialogs(QFileDialog)
    dialog.findChild(QLineEdit, "fileNameEdit").setText("w.ckpt")
    dialog.codec.setCurrentText("zip")
    QTest.keyClicks(dialog.key, "unet")
    dialog.findChild(QLineEdit, "fileNameEdit").setText("w.safetensors")
    assert not dialog.codec.isEnabled() and not dialog.key.isEnabled()
    newcomer.choose_file(tmp_path / "w.ckpt")
    assert "zip" in load(tmp_path / "w.ckpt").tensors["__unet__[w]"].encoding


def test_an_export_has_the_selection_and_saves_nothing(newcomer, project, tmp_path):
    newcomer.command("export-tensors")
    newcomer.choose_file(part := tmp_path / "part.npz")
    assert {name: array.tolist() for name, array in np.load(part).items()} == {BIAS: [7] * 4}
    assert newcomer.window.isWindowModified() and newcomer.workspace.document.path == project


def test_a_snapshot_gets_a_project_and_the_edits_stay_unsaved(user, tmp_path):
    user.model.take_snapshot("start")
    user.edit(BIAS, "7")
    user.window.files.save_saved_items()
    user.choose_file(path := tmp_path / "p.sqlite")
    assert bias(path) == bias(user.model.path) and user.news == "Saved p.sqlite, without 1 unsaved edit"


def test_the_breakpoints_of_a_project_count_as_unsaved(newcomer, project):
    newcomer.press("Ctrl+S")
    newcomer.workspace.debugger.breakpoints.toggle_at("relu")
    newcomer.press("Ctrl+W")
    assert "breakpoints" in newcomer.answer(Button.Save)
    assert newcomer.model is None and load(project).settings["breakpoints"]


def test_close_lets_go_of_the_model(user, make_model):
    user.press("F5", "F5")
    user.click_node("conv1")
    user.edit(BIAS, "7")
    held = [weakref.ref(each) for each in (user.model, user.run, user.model.graph, *user.model.tensors.values())]
    user.press("Ctrl+W")
    user.answer(Button.Discard)
    gc.unfreeze()
    gc.collect()
    assert user.window.welcome.isVisible() and user.window.windowTitle() == "Netloupe[*]"
    assert [type(each()) for each in held if each()] == []
    user.drop(make_model("other.onnx"))
    user.press("F5")
    assert user.canvas.isVisible() and user.state == "Forward pass done"


@pytest.mark.parametrize("way", ["absolute", "dots", "link"])
def test_a_project_reads_outside_its_folder_only_when_allowed(newcomer, make_model, tmp_path, way):
    np.save(secret := tmp_path / "secret.npy", np.ones((4, 6, 8), np.float32))
    (folder := tmp_path / "sent").mkdir()
    if way == "link":
        link_or_skip(folder / "link.npy", secret)
    shutil.copy(secret, folder / "own.npy")
    model = load(make_model())
    path = {"absolute": secret, "dots": folder / ".." / secret.name, "link": folder / "link.npy"}[way]
    model.settings = {"inputs": {"input": {"x": str(path)}, "target": {"y": str(folder / "own.npy")}}}
    save(model, folder / "p.sqlite")
    newcomer.drop(folder / "p.sqlite")
    notes, debugger = newcomer.bench.notes, newcomer.workspace.debugger
    assert not debugger.feeder.inputs.samples and debugger.feeder.feeds.goals["y"].path.name == "own.npy"
    assert notes.paths.text() == str(secret)
    newcomer.click(notes.use)
    assert debugger.feeder.inputs.samples["x"].array.all() and notes.isHidden()
    newcomer.drop(folder / "p.sqlite")
    assert debugger.feeder.inputs.samples["x"].path and notes.isHidden()
