import numpy as np
import pytest
from onnx import helper
from onnx_building import save, value
from pasting import pasted
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox

from netloupe.gui.inputs.dialog import InputsDialog


def test_a_dropped_array_becomes_the_input_and_the_run_keeps_its_place(user, tmp_path):
    np.save(tmp_path / "ones.npy", np.ones((4, 6, 8)))
    user.press("F10", "F10")
    user.drop(tmp_path / "ones.npy")
    assert user.run.cursor == 2 and (user.run.value("x") == 1).all()
    assert "ones.npy" in user.window.toolbar.buttons["inputs"].text()


def test_an_input_that_does_not_fit_is_refused_and_the_old_one_stays(user, tmp_path):
    np.save(tmp_path / "small.npy", np.ones((2, 2)))
    run = user.run
    user.drop(tmp_path / "small.npy")
    assert "small.npy" in user.answer()
    assert user.run is run


def test_the_inputs_dialog_sets_free_sizes_target_and_loss(newcomer, make_model, tmp_path):
    user = newcomer
    np.save(tmp_path / "target.npy", np.ones((1, 1, 5, 6, 8), np.float32))
    user.drop(make_model(depth="depth"))
    user.press("Ctrl+I")
    [dialog] = user.dialogs(InputsDialog)
    user.type(dialog.sizes["depth"], "5", enter=False)
    dialog.show_page(dialog.outputs["y"])
    user.type(dialog.outputs["y"].file, str(tmp_path / "absent.npy"), enter=False)
    dialog.outputs["y"].loss.setCurrentText("l1")
    user.click(dialog.use)
    assert "absent.npy" in user.answer()
    user.type(dialog.outputs["y"].file, str(tmp_path / "target.npy"))
    assert not user.dialogs(InputsDialog)

    user.press("F6")
    assert user.run.loss == pytest.approx(np.abs(user.run.value("y") - 1).mean())
    assert "l1 against target.npy" in user.news
    assert user.canvas.marks.types["a"].shape == (1, 4, 5, 6, 8)


def test_each_output_has_its_own_target_and_loss(newcomer, tmp_path):
    user = newcomer
    nodes = [helper.make_node("Neg", ["x"], ["scores"]), helper.make_node("Relu", ["x"], ["y"])]
    user.drop(save(tmp_path / "two.onnx", nodes, [value("x")], [value("scores"), value("y")]))
    np.save(tmp_path / "classes.npy", np.array([[2], [0]]))
    user.press("Ctrl+I")
    [dialog] = user.dialogs(InputsDialog)
    user.type(dialog.outputs["scores"].file, str(tmp_path / "classes.npy"), enter=False)
    QTest.keyClicks(dialog.outputs["y"].loss, "mean")
    user.click(dialog.use)
    user.press("F6")
    scores = user.run.value("scores")
    entropy = np.mean(np.log(np.exp(scores).sum(1)) - scores[[0, 1], [2, 0]])
    assert user.run.loss == pytest.approx(entropy + user.run.value("y").mean(), rel=1e-5)


def test_a_key_pressed_while_an_input_is_read_runs_on_that_input(user, tmp_path):
    np.save(tmp_path / "ones.npy", np.ones((4, 6, 8)))
    user.press("F10")
    user.drop(tmp_path / "ones.npy", wait=False)
    user.press("F10")
    assert user.run.cursor == 2 and (user.run.value("x") == 1).all()


def take(user, title):
    [box] = user.dialogs(QMessageBox)
    user.click(next(each for each in box.buttons() if each.text().startswith(title)))


def test_a_volume_of_the_wrong_size_is_fitted_on_request_and_remembered(user, tmp_path):
    array = np.random.default_rng(0).random((6, 6, 10), np.float32)
    np.save(tmp_path / "big.npy", array)
    user.workspace.open(user.model.path, None, {"": tmp_path / "big.npy"}, {"": tmp_path / "big.npy"})
    user.wait()
    assert user.workspace.feeder.inputs.samples["x"].path is None
    take(user, "Crop or pad")
    assert "fit centre" in user.news
    user.workspace.document.save(tmp_path / "p.sqlite")
    user.wait()
    user.drop(tmp_path / "p.sqlite")
    inputs = user.workspace.feeder.inputs
    for sample in (inputs.samples["x"], inputs.targets["y"]):
        np.testing.assert_array_equal(sample.array[0, 0], array[1:5, :, 1:9])
    np.save(tmp_path / "ones.npy", np.ones((4, 6, 8)))
    user.workspace.open(tmp_path / "p.sqlite", None, {"": tmp_path / "ones.npy"})
    user.wait()
    assert "'x' is prepared: fit centre" in user.news and not user.workspace.feeder.feeds.goals


def test_the_dialog_previews_offers_and_copies_flags(user, tmp_path):
    np.save(path := tmp_path / "it's big.npy", np.arange(360.0).reshape(6, 6, 10))
    user.press("Ctrl+I")
    [dialog] = user.dialogs(InputsDialog)
    page, preview = dialog.inputs["x"], dialog.preview
    user.type(page.file, str(path))
    assert "6×6×10" in preview.problem.text() and dialog.isVisible()
    user.click(preview.offers[1])
    user.type(page.fields["clip"], "9:1", enter=False)
    assert "LOW:HIGH" in preview.problem.text()
    user.type(page.fields["clip"], "100:200", enter=False)
    assert preview.figures["Shape"].text() == "6×6×10 → 1×1×4×6×8"
    assert preview.figures["Values"].text() == "0 … 359 → 100 … 200"
    assert len(preview.glance.preview.pictures) == 3
    dialog.copy.menu().actions()[0].trigger()
    flags = ["--input", f"x={path}", "--fit", "x=resize", "--clip", "x=100:200"]
    assert pasted(QApplication.clipboard().text()) == flags
    user.click(dialog.use)
    assert user.run.value("x").max() == 200


def test_uneven_halving_gets_an_offer_to_pad(newcomer, tmp_path):
    user, shape = newcomer, (1, 1, "h", "w")
    nodes = [
        helper.make_node("MaxPool", ["x"], ["half"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Constant", [], ["scales"], value_floats=[1.0, 1.0, 2.0, 2.0]),
        helper.make_node("Resize", ["half", "", "scales"], ["whole"]),
        helper.make_node("Add", ["whole", "x"], ["y"]),
    ]
    user.drop(save(tmp_path / "u.onnx", nodes, [value("x", shape=shape)], [value("y", shape=shape)]))
    np.save(tmp_path / "odd.npy", np.ones((7, 19)))
    user.drop(tmp_path / "odd.npy")
    user.press("F5")
    take(user, "Pad the input")
    assert user.run.value("y").shape == (1, 1, 16, 32)


def test_small_inputs_are_typed_and_shown_again(newcomer, tmp_path):
    user = newcomer
    user.drop(save(tmp_path / "neg.onnx", [helper.make_node("Neg", ["x"], ["y"])], [value("x")], [value("y")]))
    user.press("Ctrl+I")
    [dialog] = user.dialogs(InputsDialog)
    QTest.keyClicks(dialog.inputs["x"].generator, "Typed")
    user.click(dialog.use)
    assert "Type its values" in dialog.message.text() and dialog.inputs["x"].values.isVisible()
    user.type(dialog.inputs["x"].values, "0.5, 1, -2")
    user.press("F5")
    assert user.run.value("y").tolist() == [[-0.5, -1, 2]] * 2
    user.press("Ctrl+I")
    assert user.dialogs(InputsDialog)[0].inputs["x"].values.text() == "0.5, 1, -2"


def test_a_failure_on_guessed_sizes_leads_to_the_sizes(newcomer, tmp_path):
    user, nodes = newcomer, [helper.make_node("Squeeze", ["x"], ["s"]), helper.make_node("Det", ["s"], ["y"])]
    user.drop(save(tmp_path / "det.onnx", nodes, [value("x", shape=[3, "n"])], [value("y", shape=None)]))
    user.press("F5")
    assert "were guessed" in user.answer("Choose the sizes…")
    assert user.dialogs(InputsDialog)


def test_the_preview_finds_what_the_middle_slices_miss(user, tmp_path):
    (lesion := np.zeros((4, 6, 8), np.float32))[0, 1:4, 6] = 1
    np.save(path := tmp_path / "lesion.npy", lesion)
    user.press("Ctrl+I")
    [dialog] = user.dialogs(InputsDialog)
    user.type(dialog.inputs["x"].file, str(path), enter=False)
    pictures = dialog.preview.glance.preview.pictures
    assert [each.caption for each in pictures] == ["axis 0 = 0", "axis 1 = 3", "axis 2 = 6"]
    assert all(each.pixels.any() for each in pictures)
