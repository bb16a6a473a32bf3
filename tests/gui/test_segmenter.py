"""What the inspector shows of a segmentation: its labels, its target, its changes and its reasons."""

import numpy as np
import onnxruntime
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from tiny import node, write_onnx

from netloupe.engine import Key, layer_cam
from netloupe.engine.viewing.colouring import OPAQUE
from netloupe.engine.viewing.legends import LABELS
from netloupe.gui.inputs.dialog import InputsDialog
from netloupe.io import load, save

SCAN = np.zeros((1, 1, 32, 32), np.float32)
SCAN[..., 4:12, 4:12], SCAN[..., 18:30, 18:30], SCAN[..., 22:26, 22:26] = 1, 1, 2
CLASSES = SCAN[0, 0].astype(np.int64)
REGIONS = np.float32([[CLASSES == 2, CLASSES >= 1]])
COMPETING, OVERLAPPING = ((0, 8, 16), (0, -4, -16)), ((8, 8), (-12, -4))


@pytest.fixture
def segmenter(newcomer, tmp_path):
    """It halves the scan, doubles it again, and scores each class by a slope and an offset."""

    def opened(head=COMPETING, target=None, outputs=("logits",), **choices):
        slopes, offsets = np.float32(head)
        weights = {
            "down": np.full((2, 1, 2, 2), 0.25, "f"),
            "up": np.full((2, 1, 2, 2), 0.5, "f"),
            "slopes": slopes.reshape(-1, 1, 1, 1),
            "offsets": offsets.reshape(-1, 1, 1),
        }
        nodes = [
            node("Conv", ["x", "down"], ["half"], "shrink", strides=[2, 2]),
            node("ConvTranspose", ["half", "up"], ["full"], "grow", strides=[2, 2]),
            node("Conv", ["full", "slopes"], ["scores"], "head"),
            node("Add", ["scores", "offsets"], ["logits"], "last"),
            *(node("Relu", ["half"], [name], "side") for name in outputs[1:]),
        ]
        path = write_onnx(tmp_path / "net.onnx", nodes, {"x": SCAN}, weights, outputs)
        np.save(tmp_path / "scan.npy", SCAN)
        if target is not None:
            np.save(tmp_path / "truth.npy", target)
        targets = {} if target is None else {"logits": tmp_path / "truth.npy"}
        newcomer.workspace.open(path, inputs={"x": tmp_path / "scan.npy"}, targets=targets, choices=choices)
        newcomer.wait()
        newcomer.press("F5")
        return newcomer

    return opened


def painted(user, view=0):
    """The top layer's pixels, as the numbers of their labels."""
    pixels = user.inspector.slices.views[view].images[0].layers[-1][1].pixels
    numbers = {0: 0} | {colour | OPAQUE: number for number, colour in enumerate(LABELS, 1)}
    return np.vectorize(numbers.__getitem__)(pixels.astype(object))


def captions(user):
    return [view.caption.text() for view in user.inspector.slices.views if view.caption.isVisible()]


def point(user, row, column):
    image = user.inspector.slices.images[0]
    return image.cells_rect({2: range(row, row + 1), 3: range(column, column + 1)}).center().toPoint()


def click_cell(user, row, column):
    user.click(user.inspector.slices.images[0], point(user, row, column))


def test_a_run_ends_on_the_labels_under_the_outputs_name(segmenter, tmp_path):
    user = segmenter()
    assert (user.inspector.heading.title.text(), captions(user)) == ("logits", ["Labels of logits"])
    assert len(user.inspector.slices.images[0].layers) == 2
    np.testing.assert_array_equal(painted(user), CLASSES)
    click_cell(user, 6, 6)
    odds = np.exp(onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": SCAN})[0][0, :, 6, 6])
    assert user.inspector.readout.shown.endswith(f"class 1 ({odds[1] / odds.sum():.1%})")
    user.press("Ctrl+L")
    assert captions(user) == ["Labels of logits"]
    user.press("Ctrl+L")
    assert len(user.inspector.slices.images[0].layers) == 1


def test_a_run_ends_on_the_main_output_though_another_head_comes_later(segmenter):
    assert captions(segmenter(outputs=("logits", "coarse"))) == ["Labels of logits"]


def test_the_channel_slider_shows_the_channel(segmenter):
    user = segmenter()
    QTest.keyClick(user.inspector.sliders.rows[0][1], Qt.Key.Key_Right)
    user.wait()
    np.testing.assert_array_equal(user.inspector.slices.images[0].layers[-1][1].cells.values, 8 * CLASSES - 4)


def test_a_pinned_prediction_stays_beside_the_target(segmenter):
    user = segmenter(target=CLASSES.T[::-1][None])
    user.press("Ctrl+L", "Ctrl+Shift+P")
    user.command("overlay-target")
    assert captions(user) == ["Target truth.npy", "Pinned: Labels of logits"]
    np.testing.assert_array_equal(painted(user, 0), CLASSES.T[::-1])
    np.testing.assert_array_equal(painted(user, 1), CLASSES)
    click_cell(user, 6, 6)
    assert "target 0 | class 1" in user.inspector.readout.shown


def test_the_predicted_class_is_explained_and_another_can_be_chosen(segmenter):
    click_cell(user := segmenter(), 23, 23)
    user.press("F4")
    why = user.inspector.why
    assert captions(user) == ["LayerCAM of logits[0, 2, 23, 23]"] and why.chosen.value() == 2
    assert user.reading.array[0, 0, 11, 11] == pytest.approx(2 * 2 * 0.5 * 16)  # Channels, value, `up` and slope.
    QTest.keyClick(why.chosen, Qt.Key.Key_Down)
    user.wait()
    assert captions(user) == ["LayerCAM of logits[0, 1, 23, 23]"]
    assert user.reading.array[0, 0, 11, 11] == pytest.approx(2 * 2 * 0.5 * 8)


def test_a_region_is_explained_by_its_structure_and_not_by_the_air_around_it(segmenter):
    image = (user := segmenter()).inspector.slices.images[0]
    QTest.mousePress(image, Qt.MouseButton.RightButton, pos=point(user, 0, 0))
    QTest.mouseMove(image, point(user, 15, 15))
    QTest.mouseRelease(image, Qt.MouseButton.RightButton, pos=point(user, 15, 15))
    user.press("Shift+F6")
    assert "logits[0, 1, 0:16, 0:16]" in user.news


@pytest.mark.parametrize("at", [6, 27])
def test_a_voxels_map_is_local_smooth_and_clear_elsewhere(segmenter, at):
    click_cell(user := segmenter(), at, at)
    user.press("F4")
    np.testing.assert_array_equal(user.reading.array, layer_cam(user.run, "logits", (0, 1, at, at), "half"))
    assert np.argwhere(user.reading.array[0, 0]).tolist() == [[at // 2] * 2]
    image = user.inspector.slices.images[0]
    assert len(np.unique(image.layers[-1][1].pixels)) > 10
    screen = image.grab().toImage()
    far, near = (screen.pixelColor(point(user, each // 2, each // 2) + QPoint(2, 2)) for each in (33 - at, at))
    assert far.red() == far.green() == far.blue() > 0 and near.red() > near.blue() + 20


def test_labels_of_a_diff_are_the_cells_that_changed_class(segmenter):
    (user := segmenter()).edit("offsets", "-30", "2")
    user.press("Ctrl+Shift+D")
    user.press("Ctrl+L")
    assert captions(user) == ["Labels of A: now", "Labels of B: as saved", "Where the label changed"]
    for view, expected in enumerate((CLASSES.clip(0, 1), CLASSES, CLASSES == 2)):
        np.testing.assert_array_equal(painted(user, view), expected)


def test_a_change_in_a_region_shows_under_another_region(segmenter):
    (user := segmenter(OVERLAPPING, REGIONS)).edit("offsets", "-30", "1")
    user.press("Ctrl+Shift+D")
    user.press("Ctrl+L")
    np.testing.assert_array_equal(painted(user, 2), CLASSES >= 1)


def test_a_gradient_has_no_labels(segmenter):
    (user := segmenter()).press("Ctrl+L", "F6")
    user.window.commands.refresh()
    assert user.reading.key == Key("logits", "gradient") and len(user.inspector.slices.images[0].layers) == 1
    assert not any(user.window.commands.by_id[each].isEnabled() for each in ("overlay-labels", "export-labels"))


def dice(p):
    return 1 - np.mean((2 * (p * REGIONS).sum((2, 3)) + 1e-5) / ((p + REGIONS).sum((2, 3)) + 1e-5))


def test_overlapping_regions_are_a_sigmoids_in_the_view_and_in_the_loss(segmenter, tmp_path):
    user = segmenter(OVERLAPPING, REGIONS)
    np.testing.assert_array_equal(painted(user), np.choose(CLASSES, [0, 2, 1]))
    click_cell(user, 23, 23)
    assert "region 0 (98.2%), 1 (100.0%)" in user.inspector.readout.shown
    user.press("Ctrl+I")
    [dialog] = user.dialogs(InputsDialog)
    dialog.show_page(page := dialog.outputs["logits"])
    QTest.keyClicks(page.loss, "dice")
    user.click(dialog.use)
    user.press("F6")
    odds = np.exp(user.run.value("logits"))
    assert user.run.loss == pytest.approx(dice(odds / (1 + odds)), abs=1e-5)

    user.click(user.inspector.heading.value)
    user.command("activation-softmax")
    assert painted(user).all() and user.run.loss == pytest.approx(dice(odds / odds.sum(1)), abs=1e-5)
    save(user.model, tmp_path / "net.sqlite")
    assert load(tmp_path / "net.sqlite").settings["activations"] == {"logits": "softmax"}


def test_a_flag_chooses_the_activation_and_the_dialog_takes_it_back(segmenter):
    user = segmenter(OVERLAPPING, activation={"": "sigmoid"})
    assert captions(user) == ["Regions of logits"] and not painted(user)[0, 0]
    user.press("Ctrl+I")
    [dialog] = user.dialogs(InputsDialog)
    QTest.keyClick(dialog.outputs["logits"].activation, Qt.Key.Key_Home)
    user.click(dialog.use)
    assert captions(user) == ["Labels of logits"] and painted(user).all()


def test_an_activation_chosen_with_inputs_that_are_refused_is_not_kept(segmenter, tmp_path):
    user = segmenter(OVERLAPPING, activation={"": "sigmoid"})
    (tmp_path / "junk.npy").write_text("junk")
    feeds = user.workspace.feeder.feeds.with_file(user.model.graph, tmp_path / "junk.npy")
    user.workspace.choose_feeds(feeds, lambda: None, {"logits": "softmax"})
    user.wait()
    assert "junk.npy" in user.answer() and user.model.settings["activations"] == {"logits": "sigmoid"}


def test_the_regions_outlast_their_target(segmenter, tmp_path):
    np.save(tmp_path / "next.npy", SCAN[..., ::-1])
    (user := segmenter(OVERLAPPING, REGIONS)).drop(tmp_path / "next.npy")
    assert not user.workspace.feeder.inputs.targets
    np.testing.assert_array_equal(painted(user), np.choose(CLASSES, [0, 2, 1])[:, ::-1])


def test_a_folder_of_class_indices_trains_with_cross_entropy(segmenter, tmp_path):
    for folder, array in (("images", SCAN[0]), ("labels", CLASSES)):
        (tmp_path / "data" / folder).mkdir(parents=True)
        np.save(tmp_path / "data" / folder / "a.npy", array)
    (user := segmenter(target=np.zeros((1, 3, 32, 32), "f") + 0.3)).command("data-folder")
    user.choose_file(tmp_path / "data")
    panel = user.click_panel("Training")
    assert panel.loss.currentText() == "automatic"
    user.click(panel.one_step)
    user.click(panel.one_step)
    assert panel.loss.currentText() == user.model.settings["training"]["loss"] == "cross_entropy"
    assert user.model.revision.label == "Train 2 steps with SGD"


@pytest.mark.parametrize("cell", [(6, 9), (7, 8)])
def test_the_crosshair_comes_back_from_a_coarser_layer(segmenter, cell):
    click_cell(user := segmenter(), *cell)
    user.click_node("shrink")
    assert user.inspector.focus.position[2:] == (3, 4)
    click_cell(user, 3, 4)
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Left):
        QTest.keyClick(user.inspector.slices.images[0], key)
    user.click_node("last")
    assert user.inspector.focus.position[2:] == cell
