"""Finding and restoring the layers that quantising hurt, by mouse and keys."""

import numpy as np
import pytest
from narrow_models import CULPRIT, cnn, images, mlp, qdq, rows, snr_in_onnxruntime
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QMessageBox


@pytest.fixture
def files(tmp_path):
    np.savez(tmp_path / "x.npz", **images())
    return qdq(cnn(tmp_path / "wide.onnx"), tmp_path / "narrow.onnx", images()), tmp_path / "wide.onnx"


def start(user, opened, other):
    user.drop(opened)
    user.drop(opened.with_name("x.npz"))
    user.command("repair")
    user.choose_file(other)
    return user.bench.repair


@pytest.mark.parametrize("order", [1, -1], ids=["narrow open", "wide open"])
def test_rank_tick_and_save(newcomer, files, order, tmp_path):
    user, panel = newcomer, start(newcomer, *files[::order])
    repairing, sheet = user.workspace.repairing, panel.sheet
    assert panel.isVisible() and sheet.rows[0].layer.name == CULPRIT and "no layer restored" in panel.account.text()
    heat, box_of = user.canvas.marks.heat.numbers, user.canvas.scene.display.box_of_node
    assert heat[box_of[CULPRIT]] == max(heat.values()) == sheet.rows[0].share

    user.click(sheet.viewport(), QPoint(sheet.visualRect(sheet.model().index(0, 0)).left() + 10, 11))
    assert repairing.ticked == {CULPRIT} and user.workspace.selection.node.name == CULPRIT
    user.click(panel.save)
    user.choose_file(tmp_path / "mixed.onnx")
    snr = snr_in_onnxruntime(tmp_path / "mixed.onnx", files[1], images())
    assert repairing.mixed.accuracy.snr == pytest.approx(snr, abs=0.3)
    assert f"1 layer restored the outputs are at {repairing.mixed.accuracy.snr:.1f} dB" in panel.account.text()

    user.click_item(sheet, sheet.model().index(0, 1))
    QTest.keyClick(sheet, Qt.Key.Key_Space)
    user.wait()
    assert not repairing.ticked and repairing.mixed.accuracy.snr < snr - 3
    plot, (sizes, snrs) = panel.curve._plot, panel.curve.line.getData()
    user.click(plot.viewport(), plot.mapFromScene(plot.getViewBox().mapViewToScene(QPointF(sizes[2], snrs[2]))))
    assert len(repairing.ticked) == 2
    panel.count.setValue(3)
    user.click(panel.best)
    assert len(repairing.ticked) == 3 and all(name in user.news for name in repairing.ticked)


def test_it_follows_the_inputs_and_ends_with_the_model(newcomer, files, tmp_path):
    user, repairing = newcomer, newcomer.workspace.repairing
    user.drop(files[0])
    user.drop(tmp_path / "x.npz")
    tabs, place = (dock := user.bench.docks["Run"]).tabs, dock.place_of(user.bench.repair)
    user.command("compare-file")
    user.choose_file(files[1])
    assert not tabs.isTabVisible(place)
    user.click(user.bench.compare.repair)
    user.click(user.bench.repair.fewest)
    ticked, before = repairing.ticked, repairing.mixed.accuracy
    assert tabs.isTabVisible(place) and CULPRIT in ticked and before.snr >= 40
    (folder := tmp_path / "samples").mkdir()
    for seed in (1, 2):
        np.save(folder / f"{seed}.npy", images(seed)["x"])
    user.drop(folder / "1.npy")
    assert repairing.ticked == ticked and repairing.mixed.accuracy != before
    user.command("repair-samples")
    user.choose_file(folder)
    assert "worst of 2 samples" in user.bench.repair.account.text()
    user.drop(files[1])
    assert not (repairing.repair or tabs.isTabVisible(place) or user.workspace.diagram.colouring)


def test_the_defaults_lead_to_a_saved_model(newcomer, files, tmp_path):
    user, panel = newcomer, start(newcomer, files[0].rename(tmp_path / "net.int8.onnx"), files[1])
    assert user.reading and not panel.caveat.isVisible()
    shares = np.cumsum([each.share for each in panel.sheet.rows])
    user.click(panel.best)
    assert len(user.workspace.repairing.ticked) == 1 + np.searchsorted(shares, 0.5)
    user.click(panel.save)
    user.dialogs(QFileDialog)[0].accept()
    user.wait()
    assert (tmp_path / "net.int8-mixed.onnx").exists()


def test_a_stranger_is_refused(newcomer, files, tmp_path):
    start(newcomer, files[0], cnn(tmp_path / "other.onnx", seed=1))
    [box] = newcomer.dialogs(QMessageBox)
    assert "they part at 'first'" in box.text() + box.informativeText()
    newcomer.answer()
    assert newcomer.workspace.repairing.other is None


def test_float16(newcomer, tmp_path):
    np.savez(tmp_path / "x.npz", **rows())
    newcomer.drop(mlp(tmp_path / "hot.onnx", hot=1000))
    newcomer.drop(tmp_path / "x.npz")
    newcomer.command("repair-float16")
    assert newcomer.workspace.repairing.ticked == {"square", "mean", "guard", "root"}
