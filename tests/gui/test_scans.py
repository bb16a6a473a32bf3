"""Job 6: segment whole scans, find the worst case and its wrong voxel, debug that window, and edit."""

import csv
import threading

import nibabel
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from tiny import node, write_onnx
from window_checks import faults_of

from netloupe.engine.editing import RenameValue
from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.engine.viewing.legends import LABELS
from netloupe.gui.commands.jobs import JOBS
from netloupe.gui.files import scans
from netloupe.gui.scans.dialog import SegmentDialog
from netloupe.gui.state import requests
from netloupe.io import load

AFFINE = nibabel.affines.from_matvec(np.diag([1.0, 2, 3]), (-8, -10, 0))
TRUTH = np.zeros((20, 14, 12), np.uint8)
TRUTH[2:9, 2:9, 2:9], TRUTH[12:19, 4:11, 3:10] = 1, 4
CLEAN = np.float32(np.minimum(TRUTH, 2))
FAINT = CLEAN.copy()
FAINT[14:17, 6:9, 5:8] = 1.4
"""A part of the tumour is too faint, and is taken for organ. Its middle is at R 7, A 4, S 18."""
FAINT[0, 0, 0] = 1


def predicted(scan, cut=1.5):
    return np.select([scan > cut, scan > 0.5], [4, 1], 0)


def dice(found, label):
    return 2 * ((found == label) & (label == TRUTH)).sum() / ((found == label).sum() + (label == TRUTH).sum())


def mean_dice(found):
    return (dice(found, 1) + dice(found, 4)) / 2


def thresholds(path, cut=1.5):
    weights = {"slopes": np.float32([0, 8, 16]).reshape(3, 1, 1, 1, 1), "offsets": np.float32([0, -4, -4 - 8 * cut])}
    nodes = [node("Conv", ["x", "slopes", "offsets"], ["logits"], "head")]
    return write_onnx(path, nodes, {"x": np.zeros((1, 1, 8, 8, 8), "f")}, weights, ["logits"])


@pytest.fixture
def dialog(newcomer, tmp_path):
    for name, scan, codes in (("clean", CLEAN, "RAS"), ("faint", FAINT, "PIL")):
        turn = ornt_transform(io_orientation(AFFINE), axcodes2ornt(codes))
        for folder, array in (("scans", scan), ("labels", TRUTH)):
            (tmp_path / folder).mkdir(exist_ok=True)
            nibabel.Nifti1Image(array, AFFINE).as_reoriented(turn).to_filename(tmp_path / folder / f"{name}.nii.gz")
    newcomer.drop(thresholds(tmp_path / "net.onnx"))
    newcomer.drop(tmp_path / "scans")
    [found] = newcomer.dialogs(SegmentDialog)
    found.paths["Labels"].setText(str(tmp_path / "labels"))
    found.options["classes"].setText("background,organ,tumour=4")
    found.options["orientation"].setText("LAS")
    return found


def cells(sheet):
    model = sheet.model()
    shown = [column for column in range(model.columnCount()) if not sheet.isColumnHidden(column)]
    return [[model.index(row, column).data() for column in shown] for row in range(model.rowCount())]


def place(user):
    return [pane.coordinate for pane in user.inspector.slices.images]


def top_layer(user):
    return user.inspector.slices.images[0].layers[-1][1]


def canonical(path):
    return np.asarray(nibabel.as_closest_canonical(nibabel.load(path)).dataobj)


def test_the_labels_beside_the_scans_are_offered(dialog, tmp_path):
    scans, labels = dialog.paths["Scans"], dialog.paths["Labels"]
    images, beside = (
        (tmp_path / "scans").rename(tmp_path / "imagesTs"),
        (tmp_path / "labels").rename(tmp_path / "labelsTs"),
    )
    scans.setText(str(images))
    assert labels.text() == str(tmp_path / "labels")
    labels.clear()
    (beside / "clean.nii.gz").unlink()
    for path, offered in ((images / "faint.nii.gz", beside), (images / "clean.nii.gz", ""), (images, beside)):
        scans.setText(str(path))
        assert labels.text() == str(offered)
    dialog.reject()


def test_a_poor_score_without_normalising_asks_about_that(newcomer, dialog):
    dialog.options["clip"].setText("0:0.1")
    newcomer.click(dialog.use)
    assert newcomer.bench.scan_bar.verdict.text().startswith("Dice 0.000. The pipeline does not normalise")


def test_from_a_folder_to_the_wrong_voxel_and_an_edit_that_mends_it(newcomer, dialog, tmp_path):
    user, bar, page = newcomer, newcomer.bench.scan_bar, newcomer.bench.scan
    (tmp_path / "scans" / "broken.nii").write_bytes(b"no scan")
    dialog.paths["Save in"].setText(str(tmp_path / "out"))
    dialog.options["spacing"].setText("fine")
    user.click(dialog.use)
    assert dialog.problem.text().startswith("Spacing: 'fine' is not understood")
    dialog.options["spacing"].clear()
    docked = user.inspector.width()
    user.click(dialog.use)

    before = mean_dice(found := predicted(FAINT))
    assert cells(page.cases.sheet) == [["faint", f"{before:.3f}"], ["clean", "1.000"], ["broken", "failed"]]
    assert [row[:2] for row in cells(page.classes.sheet)] == [
        ["organ", f"{dice(found, 1):.3f}"],
        ["tumour", f"{dice(found, 4):.3f}"],
    ]
    np.testing.assert_array_equal(canonical(tmp_path / "out" / "faint.nii.gz"), found)
    assert bar.title.text() == "faint" and not user.bench.shows("Lists")
    assert sum(pane.width() for pane in user.inspector.slices.images) > 0.6 * user.window.width()
    user.press("Ctrl+PgUp")
    assert "broken.nii" in bar.verdict.text()
    user.press("Ctrl+PgDown")

    user.click(bar.buttons["largest-error"])
    assert user.news == "The largest error: tumour is taken for organ"
    assert place(user) == ["S 18.0", "A 4.0", "R 7.0"] and "organ · target tumour" in user.inspector.readout.text()
    assert np.bincount(top_layer(user).cells.values.astype(int).ravel())[1:].tolist() == [0, 0, 9]
    sheet = page.classes.sheet
    user.click(sheet.viewport(), sheet.visualRect(sheet.model().index(0, 0)).topLeft() + QPoint(10, 11))
    assert np.bincount(top_layer(user).cells.values.astype(int).ravel())[1:].tolist() == [0, 9]
    user.command("show-classes")

    user.click(bar.buttons["debug-voxel"])
    assert user.bench.shows("Lists") and user.state == "Forward pass done" and user.inspector.width() == docked
    assert place(user) == ["S 18.0", "A 4.0", "R 7.0"] and "target tumour" in user.inspector.readout.text()
    assert user.run.value("x")[(0, 0, *user.inspector.focus.position[2:])] == np.float32(1.4)
    user.press("Ctrl+L")
    assert {*(top_layer(user).pixels & 0xFFFFFF).ravel().tolist()} - {0} == {LABELS[0], LABELS[3]}
    user.press("F6")
    assert "dice_cross_entropy against the labels of faint" in user.news

    user.press("Ctrl+G")
    user.edit("offsets", "-14", "2")
    after = mean_dice(predicted(FAINT, 1.25))
    assert bar.verdict.text() == f"Dice {before:.3f} → {after:.3f}: better after the edit"
    np.testing.assert_array_equal(canonical(tmp_path / "out" / "faint.nii.gz"), found)
    user.click(bar.buttons["show-scan"])
    user.click(bar.overlays["changes"])
    assert place(user) == ["S 18.0", "A 4.0", "R 7.0"] and (top_layer(user).cells.values == 1).sum() == 9
    assert cells(page.cases.sheet)[1][:2] == ["clean", "old 1.000"]
    user.command("save-labels")
    user.choose_file(tmp_path / "mended.nii.gz")
    np.testing.assert_array_equal(canonical(tmp_path / "mended.nii.gz"), predicted(FAINT, 1.25))
    user.press("Ctrl+Z")
    assert bar.verdict.text() == f"Dice {before:.3f}"


def test_labels_fill_in_and_a_stop_keeps_none_of_a_half_done_case(newcomer, dialog, tmp_path, monkeypatch):
    user, bar, go_on, segment = newcomer, newcomer.bench.scan_bar, threading.Event(), Segmenter.segment

    def slowly(self, prepared, control, on_slab):
        return segment(
            self, prepared, control, lambda labels, box: (on_slab(labels, box), labels.any() and go_on.wait(60))
        )

    monkeypatch.setattr(Segmenter, "segment", slowly)
    QTest.mouseClick(dialog.use, Qt.MouseButton.LeftButton)
    user.qtbot.waitUntil(
        lambda: bool(user.reading and user.reading.is_case and user.reading.predicted.read().any()), timeout=60_000
    )
    assert 0 < np.count_nonzero(user.reading.predicted.read()) < np.count_nonzero(TRUTH)
    assert bar.activity.text().startswith("Segmenting clean, then 1 more") and bar.progress.value()
    QTest.mouseClick(bar.buttons["stop-segmenting"], Qt.MouseButton.LeftButton)
    go_on.set()
    user.wait()
    assert bar.verdict.text() == "Not segmented" and not user.reading.predicted.read().any()

    user.click(bar.buttons["segment-rest"])
    user.command("compare-scans")
    user.choose_file(thresholds(tmp_path / "later.onnx", 1.25))
    ours, theirs = (mean_dice(predicted(FAINT, cut)) for cut in (1.5, 1.25))
    assert bar.verdict.text() == f"Dice {ours:.3f}, worse than later.onnx ({theirs:.3f})"
    user.command("export-scores")
    user.choose_file(tmp_path / "scores.csv")
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert float(rows[-1]["dice"]) == pytest.approx(dice(predicted(FAINT), 4), abs=1e-5)
    user.command("keep-scores")
    user.choose_file(tmp_path / "project.sqlite")
    assert [*load(tmp_path / "project.sqlite").evaluations[str(tmp_path / "scans")].cases] == ["clean", "faint"]
    user.command("save-all-labels")
    user.choose_file(tmp_path / "labels")
    user.answer("Replace")
    user.answer()  # The targets are not written over.
    np.testing.assert_array_equal(canonical(tmp_path / "labels" / "faint.nii.gz"), TRUTH)
    monkeypatch.setattr(scans, "WORTH_ASKING", 0)
    user.command("close-scans")
    assert "2 cases are not saved" in user.answer("Discard them")
    assert user.bench.graph.isVisible() and user.inspector.isVisible()


def test_a_nan_is_pointed_at_and_its_window_outlives_an_edit_of_the_graph(newcomer, dialog):
    user, bar = newcomer, newcomer.bench.scan_bar
    user.click(dialog.use)
    requests.set_cells(user.workspace, "offsets", "1", "nan")
    user.wait()
    assert "gives NaN" in bar.verdict.text()
    user.press("Ctrl+Return")
    assert np.isnan(user.run.value("logits")).any()
    user.press("Ctrl+Z")
    user.workspace.document.change(lambda model, _: RenameValue("x", "image").apply(model))
    user.wait()
    assert user.workspace.feeder.inputs.summary == "patch of faint" and bar.verdict.text().endswith(
        "same as before the edit"
    )


def test_the_example_opens_on_its_worst_scan(newcomer):
    newcomer.click(newcomer.window.welcome.cards["segment"].example)
    cases = newcomer.workspace.segmenting.ranked
    assert newcomer.bench.scan_bar.title.text() == "head_3"
    assert cases[0].dice < 0.8 < cases[1].dice


def test_a_scan_has_most_of_a_small_window_for_its_slices(newcomer, dialog):
    assert not faults_of(dialog)
    newcomer.click(dialog.use)
    panes, window = newcomer.inspector.slices.images, newcomer.window
    assert sum(each.width() * each.height() for each in panes) > 0.4 * window.width() * window.height()
    assert min(min(each.width(), each.height()) for each in panes) > 220
    assert not faults_of(newcomer.bench.scan) + faults_of(newcomer.bench.scan_bar)


def test_the_steps_of_the_job_stay_put_when_the_scan_shows(newcomer, dialog):
    window = newcomer.window
    window.jobs.show(next(each for each in JOBS if each.id == "segment"))
    newcomer.wait()
    before = window.job_bar.geometry()
    newcomer.click(dialog.use)
    assert not window.toolbar.isVisible() and window.job_bar.geometry() == before
