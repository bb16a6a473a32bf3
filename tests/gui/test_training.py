import threading

import numpy as np
import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox

from netloupe.engine import Adam, Key, Run, Trainer
from netloupe.gui.state.requests import set_cells
from netloupe.gui.training.settings import SettingsDialog
from netloupe.io import load

BIAS, WEIGHT = "net.conv1.bias", "net.conv1.weight"


@pytest.fixture
def panel(user):
    user.click_panel("Training")
    return user.bench.training


@pytest.fixture
def under_way(user, panel):
    """A training that would go on for ever has taken some steps."""
    user.press("F6")
    user.type(panel.steps, "9999999")
    user.press("F8", wait=False)
    user.qtbot.waitUntil(lambda: user.workspace.training.progress.taken > 2, timeout=60_000)
    assert panel.start.text() == "Pause"


def samples(count=4):
    generator = np.random.default_rng(1)
    return {name: generator.normal(size=(count, 1, 4, 6, 8)).astype(np.float32) for name in "xy"}


def settings(user, panel):
    user.click(panel.settings)
    [dialog] = user.dialogs(SettingsDialog)
    return dialog


def test_training_on_the_present_input_is_one_edit_across_pauses(user, panel):
    user.type(panel.steps, "5")
    user.click(panel.one_step)
    assert panel.start.text() == "Resume"
    user.click(panel.start)
    numbers, losses = panel.curve.line.getData()
    assert list(numbers) == [1, 2, 3, 4, 5] and losses[-1] < losses[0]
    assert [each.label for each in user.model.history[1:]] == ["Train 5 steps with SGD"]
    user.click(panel.norms, panel.norms.slot(1).center().toPoint())
    assert user.reading.key == Key(BIAS)
    user.press("Ctrl+Z")
    assert not user.model.modified


def test_an_archive_trains_as_the_api_does_and_a_project_goes_on(user, panel, tmp_path):
    np.savez(tmp_path / "data.npz", **samples())
    user.window.commands.by_id["data-file"].trigger()
    user.choose_file(tmp_path / "data.npz")
    QTest.keyClicks(panel.minimizer, "Adam")
    QTest.keyClicks(panel.loss, "l1")
    dialog = settings(user, panel)
    user.type(dialog.batch, "2", enter=False)
    user.type(dialog.hyperparameters["beta1"], "2")
    assert "beta1 must be" in dialog.problem.text()
    user.type(dialog.hyperparameters["beta1"], "0.5")
    user.type(panel.steps, "3")
    user.click(panel.start)
    expected = load(tmp_path / "tiny.onnx")
    list(Trainer(expected, samples(), Adam(beta1=0.5), "l1", batch=2).train(3))
    np.testing.assert_array_equal(user.model.tensors[WEIGHT].read(), expected.tensors[WEIGHT].read())

    user.press("Ctrl+Shift+S")
    user.choose_file(tmp_path / "trained.sqlite")
    user.drop(tmp_path / "trained.sqlite")
    assert (
        user.workspace.debugger.update_settings.minimizer == Adam(beta1=0.5)
        and user.window.toolbar.rate.text() == "0.001"
    )
    assert "Adam goes on from the 3 steps" in panel.hint.text()
    user.click_tensor(WEIGHT)
    user.click(user.inspector.heading.saved["v"])
    np.testing.assert_array_equal(user.reading.array, expected.training.auxiliary[WEIGHT]["v"].read())


def test_a_folder_trains_and_one_without_data_is_refused(user, panel, tmp_path):
    (folder := tmp_path / "cases").mkdir()
    user.window.commands.by_id["data-folder"].trigger()
    user.choose_file(folder)
    user.click(panel.one_step)
    assert "no training data" in user.answer() and panel.start.text() == "Start"
    for name, array in samples(1).items():
        np.save(folder / f"a_{name}.npy", array)
    user.click(panel.one_step)
    assert user.model.training.steps == 1


@pytest.mark.parametrize("key", ["F7", "Ctrl+F8"])
def test_frozen_tensors_are_left_alone_by_minimize_and_by_training(user, panel, key):
    dialog = settings(user, panel)
    user.type(dialog.frozen.filter, "conv1", enter=False)
    user.click(dialog.frozen.freeze)
    user.click(dialog.use)
    user.press(key)
    assert user.model.edited == ["net.conv2.weight"]


def test_a_nan_loss_pauses_before_it_reaches_the_weights(user, panel):
    user.type(user.window.toolbar.rate, "900000")
    user.click(panel.start)
    assert panel.problem.isVisible() and "has not changed the weights" in panel.problem.text()
    assert panel.start.text() == "Resume"
    assert all(np.isfinite(tensor.read()).all() for tensor in user.model.tensors.values())


def test_the_run_is_only_brought_up_to_date_once_training_rests(user, panel, monkeypatch):
    user.press("F6")
    loss, refresh, seen = user.run.loss, Run.refresh, set()
    monkeypatch.setattr(
        Run, "refresh", lambda run, control: (seen.add(run.model.training.steps), refresh(run, control))
    )
    user.type(panel.steps, "20")
    user.click(panel.start)
    assert seen == {20} and user.workspace.debugger.session.loss < loss


def test_undo_during_training_takes_all_of_it_back(user, panel, under_way):
    user.qtbot.waitUntil(user.window.commands.by_id["undo"].isEnabled)
    user.press("Ctrl+Z")
    assert not user.model.modified and len(user.model.history) == 2


def test_an_edit_pauses_training_and_stop_ends_it(user, panel, under_way):
    set_cells(user.workspace, BIAS, "", "0")
    user.wait()
    assert not user.model.tensors[BIAS].read().any() and panel.start.text() == "Resume"
    user.click(panel.stop)
    assert panel.start.text() == "Start" and len(user.model.history) == 3


def test_opening_another_file_during_training_asks_first(user, panel, under_way, make_model):
    user.drop(make_model("other.onnx"))
    assert "1 unsaved edit" in user.answer(QMessageBox.StandardButton.Discard)
    assert user.model.path.name == "other.onnx" and panel.start.text() == "Start" and not panel.isVisible()
    assert user.click_panel("Training").hint.isVisible()


def test_closing_during_training_asks_and_joins_the_workers(user, under_way):
    assert not user.window.close()
    user.wait()
    user.answer(QMessageBox.StandardButton.Discard)
    user.qtbot.waitUntil(lambda: not user.window.isVisible())
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("netloupe-edit")]


def test_another_minimizer_after_a_pause_starts_its_own_curve_and_edit(user, panel):
    user.press("Ctrl+F8")
    user.press("Ctrl+F8")
    QTest.keyClicks(panel.minimizer, "LAMB")
    user.press("Ctrl+F8")
    assert list(panel.curve.line.getData()[0]) == [1]
    assert [each.label for each in user.model.history[1:]] == ["Train 2 steps with SGD", "Train 1 step with LAMB"]


def test_saving_during_training_pauses_it_and_keeps_every_step(user, panel, under_way, tmp_path):
    user.workspace.document.save(tmp_path / "trained.sqlite")
    user.wait()
    assert panel.start.text() == "Resume" and not user.model.modified
    assert load(tmp_path / "trained.sqlite").training.steps == user.workspace.training.progress.taken
