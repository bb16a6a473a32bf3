"""Opening a model's folder, feeding it a DICOM series, and fine-tuning it, in the window."""

import shutil
from pathlib import Path

import numpy as np
from dicom_writing import write_slice
from labelled_scans import write_cases

from netloupe.engine.training.scan_setup import ScanSetup
from netloupe.engine.training.setup import TrainingSetup
from netloupe.gui.training.settings import SettingsDialog
from netloupe.io import load

DATA = Path(__file__).parents[1] / "data"


def test_a_dropped_series_feeds_the_model(user, tmp_path):
    (series := tmp_path / "series").mkdir()
    voxels = np.arange(4 * 6 * 8).reshape(4, 6, 8)
    for number in range(8):
        write_slice(series / f"IM{number}", voxels[..., number].T, (0, 0, number))
    user.drop(series)
    assert np.array_equal(user.workspace.feeder.inputs.samples["x"].array[0, 0], voxels)


def test_a_folder_is_opened_fine_tuned_and_saved_back(newcomer, tmp_path):
    user, folder = newcomer, shutil.copytree(DATA / "nnunet/plain_2d", tmp_path / "model")
    user.press("Ctrl+Alt+O")
    user.choose_file(folder)
    user.click_panel("Training")
    panel = user.bench.training
    user.command("data-folder")
    user.choose_file(write_cases(tmp_path / "cases", "ab"))
    assert "patches with 33% on the foreground" in panel.hint.text()
    user.click(panel.settings)
    [dialog] = user.dialogs(SettingsDialog)
    user.type(dialog.scans.held_out, "b", enter=False)
    user.type(dialog.scans.labels, "0;1")
    assert "are no labels" in dialog.problem.text()
    user.type(dialog.scans.labels, "0,1,4,5")
    user.type(panel.steps, "3")
    user.click(panel.one_step)
    user.click(panel.start)
    assert TrainingSetup.of(user.model).data.scans == ScanSetup(1 / 3, ((0,), (1,), (4,), (5,)), False, ("b",), 0)
    assert list(panel.dice_curve.line.getData()[0]) == [1, 3] and "best" in panel.dice.text()
    user.press("Ctrl+Shift+S")
    user.choose_file(folder := tmp_path / "tuned")
    user.answer()
    name = "decoder.transpconvs.0.weight"
    assert np.array_equal(load(folder).tensors[name].read(), user.model.tensors[name].read())
    assert not np.array_equal(user.model.opened.tensors[name].read(), user.model.tensors[name].read())
