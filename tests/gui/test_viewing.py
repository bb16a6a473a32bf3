import nibabel
import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialogButtonBox

from netloupe.engine import ArrayTensor, Key, Model
from netloupe.engine.viewing.legends import LABELS
from netloupe.gui.inspector import request
from netloupe.gui.inspector.axes_dialog import AxesDialog
from netloupe.io import save

WEIGHT = "net.conv1.weight"
LEFT, SHIFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.NoModifier


def command(user, id):
    action = user.window.commands.by_id[id]
    assert action.isEnabled()
    action.trigger()
    user.wait()


def point(pane, *cell):
    spans = {axis: range(index, index + 1) for axis, index in zip(pane.aim.plane, cell, strict=True)}
    return pane.cells_rect(spans).center().toPoint()


def frame(user, pane, first, last):
    QTest.mousePress(pane, LEFT, SHIFT, point(pane, *first))
    QTest.mouseMove(pane, point(pane, *last))
    QTest.mouseRelease(pane, LEFT, SHIFT, point(pane, *last))
    user.wait()


def turn(user, pane, modifier=PLAIN):
    at = QPointF(pane.rect().center())
    event = QWheelEvent(at, at, QPoint(), QPoint(0, 120), Qt.MouseButton.NoButton, modifier, Qt.ScrollPhase(0), False)
    QApplication.sendEvent(pane, event)
    user.wait()


@pytest.fixture
def checkpoint(newcomer, tmp_path):
    def open_with(**arrays):
        save(Model(None, {name: ArrayTensor.of(array) for name, array in arrays.items()}), tmp_path / "some.sqlite")
        newcomer.drop(tmp_path / "some.sqlite")
        return newcomer

    return open_with


def test_a_volume_keeps_its_spacing_under_labels_and_a_box_of_it_is_exported_in_place(user, tmp_path):
    scan = np.random.default_rng(0).normal(size=(4, 6, 8)).astype(np.float32)
    affine = np.diag([-3.0, -1, -0.5, 1])[[2, 1, 0, 3]]  # Upright as it is stored.
    nibabel.save(nibabel.Nifti1Image(scan, affine), tmp_path / "scan.nii")
    user.drop(tmp_path / "scan.nii")
    user.press("F10")
    user.press("Ctrl+L")
    main, side, _ = user.inspector.slices.images
    assert side.frame().height() / side.frame().width() == pytest.approx(12 / 4)
    values = user.run.value("a")
    expected = np.array([0, *LABELS])[values[0, :, 2].argmax(0)]
    np.testing.assert_array_equal(main.layers[1][1].pixels & 0xFFFFFF, expected)

    frame(user, main, (1, 2), (3, 6))
    frame(user, side, (1, 2), (2, 6))
    assert user.inspector.probe.index.endswith(", 1:3, 1:4, 2:7")
    for name in ("box.nii.gz", "box.png"):
        user.press("Ctrl+Shift+X")
        user.choose_file(tmp_path / name)
    image = nibabel.load(tmp_path / "box.nii.gz")
    np.testing.assert_array_equal(image.dataobj, values[0, 0, 1:3, 1:4, 2:7])
    np.testing.assert_allclose(image.affine[:3, 3], (-1, -1, -3))
    with Image.open(tmp_path / "box.png") as picture:
        assert picture.size == (5, 6)
    command(user, "export-labels")
    user.choose_file(tmp_path / "labels.nii")
    np.testing.assert_array_equal(nibabel.load(tmp_path / "labels.nii").dataobj, values[0, :, 1:3, 1:4, 2:7].argmax(0))


def test_the_wheel_scrubs_and_zooms_and_a_pinned_tensor_follows(user):
    user.press("F10")
    user.press("Ctrl+Shift+P", "F10")
    first, second, _ = user.inspector.slices.views
    turn(user, second.images[0])
    user.click(second.images[0], point(second.images[0], 1, 5))
    assert user.inspector.focus.position == (0, 0, 3, 1, 5)
    a, b = (user.run.value(name)[0, 0, 3, 1, 5] for name in "ab")
    assert user.inspector.readout.text().endswith(f"= {b!s} | {a!s}")
    turn(user, first.images[0], Qt.KeyboardModifier.ControlModifier)
    user.press("F10", "F10")
    assert first.images[0].aim.zoom == second.images[0].aim.zoom > 1


def test_the_readout_follows_the_mouse_over_the_slices_of_a_filter(user):
    user.click_tensor(WEIGHT)
    user.click_tab(user.inspector.tabs, user.inspector.channels)
    tiles = user.inspector.channels.tiles
    tile = tiles.rect_of((2,))
    # Nine columns, three for each slice: this is the second of the last slice, in the top row.
    QTest.mouseMove(tiles.viewport(), QPoint(int(tile.left() + tile.width() * 7.5 / 9), int(tile.top()) + 2))
    user.wait()
    assert user.inspector.readout.text() == f"[2, 0, 2, 0, 1] = {user.model.tensors[WEIGHT].read()[2, 0, 2, 0, 1]!s}"


def test_a_tile_selects_its_filter_for_editing_and_the_dead_channel_is_counted(user):
    user.click_tensor(WEIGHT)
    user.click_tab(user.inspector.tabs, user.inspector.channels)
    tiles = user.inspector.channels.tiles
    assert len(tiles.images) == 4
    user.click(tiles.viewport(), tiles.rect_of((2,)).center().toPoint())
    user.type(user.inspector.editor.expression, "0")
    assert [bool(each.any()) for each in user.reading.array] == [True, True, False, True]
    assert user.inspector.figures.figures["dead channels"].text() == "1"
    user.click_tab(user.inspector.tabs, page := user.inspector.statistics)
    header = page.view.horizontalHeader()
    user.click(header.viewport(), QPoint(header.sectionViewportPosition(4) + 15, 5))
    assert page.rows.index(0, 0).data() == "2"


def test_dragging_on_the_histogram_sets_the_window(user):
    histogram, bar = user.inspector.figures.histogram, user.inspector.slices.views[0].bar
    before, plot = bar.scale.levels, histogram.levels.getViewWidget()
    edge = plot.mapFromScene(histogram.levels.getViewBox().mapViewToScene(QPointF(0, 0.5)))
    QTest.mouseMove(plot.viewport(), edge)
    QTest.mousePress(plot.viewport(), LEFT, PLAIN, edge)
    for shift in (40, 80):
        QTest.qWait(20)
        QTest.mouseMove(plot.viewport(), edge + QPoint(shift, 0))
    QTest.mouseRelease(plot.viewport(), LEFT, PLAIN, edge + QPoint(80, 0))
    user.wait()
    assert before[0] < bar.scale.levels[0] < bar.scale.levels[1] == before[1]
    command(user, "reset-window")
    assert bar.scale.levels == before


def test_a_long_vector_is_read_from_its_file_a_little_at_a_time(checkpoint, monkeypatch):
    monkeypatch.setattr(request, "MOST_BYTES_HELD", 0)
    values = np.arange(1_200_000, dtype=np.float32)
    values[777_777] = np.nan
    user = checkpoint(long=values)
    assert not isinstance(user.reading.tensor, ArrayTensor)
    assert sum(np.isnan(low) for _, low, _ in user.inspector.slices.views[0].line.points) == 1
    user.press("Ctrl+J")
    assert user.inspector.readout.text() == "[777777] = nan"
    user.click_tab(user.inspector.tabs, table := user.inspector.table)
    user.click(table.view.viewport(), QPoint(20, 5))
    assert 777_740 < user.inspector.focus.position[0] < 777_777
    table.bars[0].setValue(table.bars[0].maximum())
    user.click_item(table.view, table.cells.index(table.cells.rowCount() - 2, 0))
    QTest.keyClick(table.view, Qt.Key.Key_Down, SHIFT)
    QTest.keyClick(table.view, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    user.wait()
    assert list(map(float, QApplication.clipboard().text().split())) == [1_199_998, 1_199_999]


def test_reassigned_axes_show_filters_in_rgb(checkpoint):
    filters = np.zeros((2, 4, 5, 3), np.float32)
    filters[..., 0] = 1
    user = checkpoint(filters=filters)
    user.click(user.inspector.buttons.by_icon["axis-arrow"])
    [dialog] = user.dialogs(AxesDialog)
    QTest.keyClick(dialog.boxes[3], "I")
    user.click(dialog.buttons.button(QDialogButtonBox.StandardButton.Ok))
    image = user.inspector.slices.images[0].layers[0][0]
    assert user.reading.axes.names == ("O", "W", "H", "I")
    assert (image.width(), image.height(), image.pixelColor(0, 0)) == (4, 5, QColor("red"))


def test_the_focus_can_be_sent_to_an_element_that_is_still_being_read(user):
    user.workspace.select_value(WEIGHT)
    user.inspector.focus.go_to(Key(WEIGHT), (3, 0, 2, 0, 1))
    user.wait()
    assert user.inspector.focus.position == (3, 0, 2, 0, 1)


def test_scalars_and_empty_tensors_can_be_exported(checkpoint, tmp_path):
    user = checkpoint(scalar=np.array(2.5, np.float32), empty=np.zeros((0, 3), np.float32))
    for name in user.model.tensors:
        user.click_tensor(name)
        user.press("Ctrl+Shift+X")
        user.choose_file(tmp_path / f"{name}.npy")
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), user.reading.array, strict=True)
