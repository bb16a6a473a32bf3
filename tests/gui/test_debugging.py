"""Planted faults, found in the window by mouse and keys."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from faults import SCAN, write_network
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog, QMessageBox

from netloupe.engine import Criteria, Key, Objective, Session
from netloupe.gui.debugging.breakpoints import BreakpointDialog
from netloupe.gui.debugging.runs import SaveRunDialog
from netloupe.gui.debugging.saved_run import SavedRunWindow
from netloupe.gui.window.palette import Palette
from netloupe.io import load, save

CONVERTED = Path(__file__).parents[1] / "data/converted"
WEIGHT = "dec.conv2.weight"


@pytest.fixture
def opened(newcomer, tmp_path):
    def with_fault(fault=None):
        np.save(tmp_path / "scan.npy", SCAN)
        newcomer.drop(write_network(tmp_path / "net.onnx", fault), tmp_path / "scan.npy")
        return newcomer

    return with_fault


def click_row(user, sheet, wanted):
    [number] = [number for number, row in enumerate(sheet.rows) if wanted(row)]
    user.click_item(sheet, sheet.model().index(number, 1 if sheet.model().columnCount() > 1 else 0))


def compare_with(user, path):
    user.press("Ctrl+Shift+O")
    user.choose_file(path)
    return user.workspace.comparing.result


def test_a_nan_weight_is_found_mended_and_the_run_goes_on(opened):
    (user := opened("nan")).press("F5")
    assert "first shows at 'dec.conv2'" in user.news
    user.click(user.window.toolbar.buttons["break-on-nan"])
    banner, focus = user.bench.pause, user.inspector.focus
    assert "'dec.conv2'" in banner.title.text() and "came in by the weight" in banner.reason.text()
    assert user.reading.key == Key("c2") and np.isnan(user.reading.array[focus.position])
    user.click(banner.source)
    assert (user.reading.key, focus.position) == (Key(WEIGHT), (1, 2, 1, 1, 1))
    user.type(user.inspector.editor.expression, "nan_to_num(x)")
    assert not banner.isVisible() and "No more NaN or Inf" in user.news
    user.press("F5")
    assert user.state == "Forward pass done" and np.isfinite(user.run.value("y")).all()


def test_an_overflow_shows_only_in_float16_and_its_node_and_reader_in_float32_cure_it(opened):
    (user := opened("overflow")).press("Ctrl+Shift+N", "F5")
    assert user.state == "Forward pass done"
    user.press("Ctrl+K")
    user.type(user.dialogs(Palette)[0].query, "run in float16")
    assert user.window.toolbar.precision.text() == "float16"
    assert "'enc.conv1'" in user.bench.pause.title.text() and "beyond float16" in user.bench.pause.reason.text()
    user.click(user.bench.pause.widen)
    user.press("F5")
    assert user.state == "Forward pass done" and np.isfinite(user.run.value("y")).all()
    what_ifs = user.click_panel("What if")
    assert [each.text for each in what_ifs.sheet.rows] == [
        "all nodes in float16",
        "enc.conv1 in float32",
        "enc.norm in float32",
    ]
    for _ in range(2):
        user.click(what_ifs.remove)
    assert user.workspace.debugger.paused.step.name == "enc.conv1"


def test_a_nan_that_an_edit_or_another_input_puts_behind_the_cursor_pauses_the_run_there(opened, tmp_path):
    (user := opened()).press("Ctrl+Shift+N", "F5")
    user.edit(WEIGHT, "nan", "1")
    assert "'dec.conv2'" in user.bench.pause.title.text() and user.reading.key == Key("c2")
    user.press("F5")
    user.click_node("enc.act")
    user.press("F9")
    assert user.state == "Forward pass done"  # A fault that has been seen does not call the run back.
    user.press("Ctrl+Shift+N", "Ctrl+Shift+N")
    assert user.workspace.debugger.paused.step.name == "dec.conv2"
    np.save(tmp_path / "holed.npy", np.where(SCAN > 2, np.nan, SCAN))
    user.drop(tmp_path / "holed.npy")
    assert "'enc.conv1'" in user.bench.pause.title.text() and "by the input" in user.bench.pause.reason.text()


def test_a_renamed_twin_differs_only_by_its_changed_channel(opened, tmp_path):
    user = opened()
    assert not compare_with(user, write_network(tmp_path / "same.onnx", renamed=True)).differs
    assert "They agree" in user.bench.compare.verdict.text()
    compare_with(user, write_network(tmp_path / "twin.onnx", "channel", renamed=True))
    assert user.workspace.selection.node.name == "dec.conv2" and user.inspector.focus.position[1] == 2
    a, b, apart = (each.array for each in (user.reading, *user.inspector.focus.beside))
    np.testing.assert_array_equal(apart, a - b)
    assert np.flatnonzero(np.abs(apart).max((0, 2, 3, 4))).tolist() == [2]
    box_of = user.canvas.scene.display.box_of_node
    heat = user.canvas.marks.heat.numbers
    assert heat[box_of["enc.act"]] == 0 < heat[box_of["dec.conv2"]]
    user.command("own-errors")
    assert {name for name, each in user.workspace.comparing.own_errors.items() if each.unequal} == {"c2"}
    user.edit(WEIGHT, "x * 1.2", "2")
    assert user.workspace.comparing.result.first_divergence is None


def test_the_bias_that_mnns_converter_loses_is_found(newcomer):
    newcomer.drop(CONVERTED / "source.onnx")
    compare_with(newcomer, CONVERTED / "model.mnn")
    node, apart = newcomer.workspace.selection.node, newcomer.inspector.focus.beside[1].array
    assert node.op == "ConvTranspose" and "arises here" in newcomer.bench.compare.verdict.text()
    bias = newcomer.model.tensors[node.inputs[2]].read()
    np.testing.assert_allclose(apart[0, :, newcomer.inspector.focus.position[2], 0, 0], bias, atol=1e-4)


def test_two_checkpoints_are_compared_and_a_bad_reference_is_named(newcomer, tmp_path):
    np.savez(tmp_path / "a.npz", u=np.arange(9.0), w=np.ones(4))
    np.savez(tmp_path / "b.npz", u=np.arange(9.0), w=[1, 1, 3.0, 1])
    newcomer.drop(tmp_path / "a.npz")
    assert compare_with(newcomer, tmp_path / "b.npz").changed == ["w"]
    assert newcomer.bench.compare.isVisible() and newcomer.inspector.focus.position == (2,)
    (tmp_path / "junk.npz").write_text("junk")
    assert compare_with(newcomer, tmp_path / "junk.npz") is None and "junk.npz" in newcomer.answer()


def test_breakpoints_on_nodes_and_conditions_pause_and_are_kept_in_the_project(opened, tmp_path):
    (user := opened()).click_node("enc.act")
    user.press("F9", "Shift+F9")
    [dialog] = user.dialogs(BreakpointDialog)
    user.type(dialog.expression, "open('x')")
    assert "open" in dialog.problem.text()
    user.type(dialog.expression, "x.shape[1] == 2")
    user.press("F5")
    assert user.run.next_step.name == "enc.act" and list(user.canvas.marks.breakpoints.values()) == [True]
    user.press("F5")
    assert user.workspace.debugger.paused.step.name == "dec.head"
    sheet = user.bench.breakpoints.sheet
    user.click_item(sheet, sheet.model().index(0, 0))
    save(user.model, tmp_path / "net.sqlite")
    user.drop(tmp_path / "net.sqlite")
    assert [(str(each), each.enabled) for each in sheet.rows] == [("enc.act", False), ("x.shape[1] == 2", True)]


def test_stepping_over_a_folded_group_and_running_to_a_node(opened):
    (user := opened()).press("Ctrl+[")
    user.press("F11")
    assert user.run.next_step.name == "dec.conv2"
    user.workspace.select_node(user.model.graph.by_name["dec.head"])
    user.wait()
    user.press("Ctrl+F10")
    assert user.run.next_step.name == "dec.head"
    user.press("F10", "F10", "F10", "F10", "F10", "F11")
    assert (user.run.next_step.phase, user.run.steps[user.run.cursor - 1].name) == ("update", "enc.conv1")


def test_zeroing_a_channel_at_a_pause_shows_the_output_before_and_after(opened):
    (user := opened()).press("F10", "F10", "F10")
    first = user.run.records[0]
    user.type(user.inspector.editor.index, ":, 1", enter=False)
    user.type(user.inspector.editor.expression, "0")
    user.press("Ctrl+Shift+D")
    oracle = load(user.model.path)
    before = Session(oracle).run({"x": SCAN})["y"]
    oracle.edit(WEIGHT, 0, np.s_[:, 1])
    np.testing.assert_allclose(user.reading.array, Session(oracle).run({"x": SCAN})["y"], atol=1e-4)
    np.testing.assert_allclose(user.inspector.focus.beside[0].array, before, atol=1e-4)
    assert user.run.cursor == 3 and user.run.records[0] is first and not user.model.modified
    user.type(user.inspector.editor.index, "0, 9", enter=False)
    user.type(user.inspector.editor.expression, "0")
    assert "'y' (1×2×6×7×8) cannot be overridden" in user.answer()


def test_problems_lead_to_their_place_and_the_profile_sorts(opened):
    (user := opened()).edit("enc.shift", "-99", "3")
    user.press("F5")
    click_row(user, user.click_panel("Problems").sheet, lambda problem: problem.kind == "dead")
    assert (user.reading.key, user.inspector.focus.position[1]) == (Key("a1"), 3)
    profile = user.click_panel("Profile")
    header = profile.sheet.horizontalHeader()
    user.click(header.viewport(), QPoint(header.sectionViewportPosition(3) + 9, 5))
    assert [each.name for each in profile.sheet.rows[:2]] == ["dec.conv2", "enc.conv1"]
    user.click(profile.grouping.buttons["operators"])
    assert (profile.sheet.rows[0].op, profile.sheet.rows[0].nodes) == ("Conv", 3)


def test_layer_cam_grad_cam_hires_cam_and_the_input_gradient_lie_over_the_input(opened):
    (user := opened()).press("F5")
    element = user.inspector.focus.position
    user.press("F4")
    why = user.inspector.why
    slope = Session(user.model).gradients({"x": SCAN}, [Objective("y", "sum", index=element)], wrt=["a2"])["a2"]
    up, down = Qt.Key.Key_Up, Qt.Key.Key_Down
    for weights, keys in ((slope.clip(0), [up]), (slope.mean((2, 3, 4), keepdims=True), [down, down]), (slope, [])):
        heat = (user.run.value("a2") * weights).sum(1, keepdims=True).clip(0)
        np.testing.assert_allclose(user.reading.array, heat, atol=1e-5)
        for key in keys:
            QTest.keyClick(why.method, key)
        user.wait()
    assert user.inspector.appearance.overlay_of(user.reading) == "values" and user.reading.backdrop.key == Key("x")
    QTest.keyClick(why.method, Qt.Key.Key_Down)
    user.wait()
    slopes = Session(user.model).gradients({"x": SCAN}, [Objective("y", "sum", index=element)], wrt=["x"])
    np.testing.assert_allclose(user.reading.array, abs(slopes["x"]), atol=1e-5)


def test_a_saturated_voxel_of_the_example_is_explained_by_its_logit(newcomer):
    newcomer.click(newcomer.window.welcome.example)
    for keys in ("F5", "Ctrl+M", "F4"):
        newcomer.press(keys)
    hottest = np.unravel_index(newcomer.reading.array.argmax(), newcomer.reading.array.shape)
    lesions = newcomer.workspace.feeder.inputs.targets["output_0"].array[..., ::2, ::2, ::2]
    assert newcomer.reading.array.any() and lesions[hottest] == 1


def test_a_small_budget_changes_nothing_but_the_memory(opened):
    (user := opened()).command("budget")
    [dialog] = user.dialogs(QInputDialog)
    dialog.setTextValue("6e-6")
    dialog.accept()
    user.press("F6")
    user.click_node("enc.conv1")
    user.click(user.inspector.heading.value)
    np.testing.assert_array_equal(user.reading.array, Session(user.model).run({"x": SCAN}, ["c1"])["c1"])
    assert user.run.nbytes <= user.run.budget == 6000


def test_a_run_is_saved_reopened_compared_and_deleted(opened, tmp_path):
    save((user := opened()).model, project := tmp_path / "net.sqlite")
    user.drop(project)
    user.press("F5")
    user.press("Ctrl+R")
    [dialog] = user.dialogs(SaveRunDialog)
    QTest.keyClick(dialog.values, Qt.Key.Key_End)
    user.type(dialog.name, "<b>first")
    assert list(load(project).runs) == ["<b>first"] and not user.model.modified
    shutil.copy(project, tmp_path / "copy.sqlite")
    user.drop(tmp_path / "copy.sqlite")
    user.click_panel("Tensors")
    user.edit(WEIGHT, "0", "0")
    user.click(user.click_panel("Runs").compare)
    assert user.workspace.comparing.result.first_divergence.node == "dec.conv2"
    user.click(user.bench.runs.open)
    [window] = user.dialogs(SavedRunWindow)
    click_row(user, window.sheet, lambda entry: entry.key == Key("c2"))
    assert user.reading.array[0, 0].any() and "<b>first" in user.inspector.heading.title.text()
    user.click(window.again)
    assert user.state == "Forward pass done" and not user.run.value("c2")[0, 0].any()
    user.click(user.bench.runs.delete)
    user.answer(QMessageBox.StandardButton.Yes)
    kept = load(tmp_path / "copy.sqlite")
    assert not kept.runs and kept.tensors[WEIGHT].read(0).any() and user.model.modified


def test_an_explanation_does_not_outlast_its_input(opened, tmp_path):
    (user := opened()).press("F5")
    user.press("F4")
    user.click(user.inspector.why.done.button)
    np.save(tmp_path / "other.npy", -SCAN)
    user.drop(tmp_path / "other.npy")
    assert user.reading.key == Key("a2")


def test_a_probe_is_not_called_the_loss_and_never_trains_the_weights(opened):
    (user := opened()).press("F5")
    user.press("Shift+F6")
    user.workspace.debugger.go_to(len(user.run.steps))
    user.wait()
    assert not user.model.modified and "loss" not in user.window.status.totals.text()


def test_a_precision_chosen_while_an_input_is_read_holds(opened, tmp_path):
    np.save(tmp_path / "other.npy", -SCAN)
    (user := opened()).drop(tmp_path / "other.npy", wait=False)
    user.command("precision-float16")
    assert str(user.run.alterations.precision) == "float16" and (user.run.value("x") == -SCAN).all()


def test_a_cancelled_comparison_leaves_no_old_verdict(opened):
    (user := opened()).command("compare-saved")
    comparing = user.workspace.comparing
    comparing.set_criteria(Criteria(0.5))
    user.workspace.workers.announced.control.stop()
    user.wait()
    assert comparing.result is None and not user.bench.compare.verdict.isVisible()
