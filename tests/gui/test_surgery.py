"""Editing the graph and cutting parts out of it, in the window."""

import numpy as np
import onnxruntime
import pytest
from faults import write_network
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from netloupe.engine.editing import InsertNode, RemoveNode, SetAttribute
from netloupe.engine.model.outline import outline_of
from netloupe.gui.dialogs import FormDialog
from netloupe.gui.graph_layout import scene
from netloupe.gui.graph_layout.display import Detail, display_of
from netloupe.io import load
from netloupe.io.comparing.references import Reference


def dialog_of(user, command):
    user.command(command)
    [dialog] = user.dialogs(FormDialog)
    return dialog


def marks(user):
    boxes = user.canvas.scene.display.boxes
    return {
        boxes[box].node.name if boxes[box].node else boxes[box].title: word
        for box, word in user.canvas.marks.changed.items()
    }


def test_an_edit_keeps_the_run_marks_its_nodes_and_is_undone(user):
    user.press("F5")
    before, first = user.run.value("y"), user.run.records[0]
    user.click_node("relu")
    user.type(dialog_of(user, "insert-node").operator, "Mul(0)")
    assert not user.dialogs(FormDialog) and user.workspace.selected_node.name == "relu_Mul"
    assert marks(user) == {"relu_Mul": "inserted", "conv2": "rewired"}
    np.testing.assert_array_equal(user.run.value("y"), user.run.value("x"))
    assert "Insert Mul(0) after b; Output 'y' changed by up to" in user.news and user.run.records[0] is first
    user.command("compare-saved")
    user.click(user.bench.compare.kind.buttons["nodes"])
    assert [each.title for each in user.bench.compare.sheet.rows] == ["relu_Mul", "conv2"]
    user.press("Ctrl+Z")
    assert user.news.startswith("Undone: Insert") and not marks(user)
    np.testing.assert_array_equal(user.run.value("y"), before)


def test_a_refusal_stays_in_the_dialog_and_the_other_edits_follow(user):
    user.click_node("relu")
    user.type((dialog := dialog_of(user, "reconnect")).fields[0], "c")
    assert "cycle" in dialog.problem.text() and not user.model.modified
    dialog.reject()
    user.type(dialog_of(user, "replace-operator").operator, "LeakyRelu")
    user.type(dialog_of(user, "set-attributes").fields["alpha"], "0.5")
    user.type(dialog_of(user, "rename-value").name, "leaked")
    user.command("add-output")
    user.click_node("last")
    user.command("drop-output")
    user.command("drop-unused")
    user.type(dialog_of(user, "set-sizes").fields["x"], "n, 1, 2, 6, 8")
    user.press("F5")
    a = user.run.value("a")
    assert a.shape == (1, 4, 2, 6, 8) and list(user.model.graph.outputs) == ["leaked"] and len(user.model.history) == 8
    np.testing.assert_allclose(user.run.value("leaked"), np.maximum(a, a / 2))
    user.click_node("relu")
    QTest.keyClick(user.canvas, Qt.Key.Key_Delete)
    user.wait()
    assert [each.name for each in user.model.graph.nodes] == ["conv1"]


def test_another_size_keeps_the_drawing_and_shows_on_it(user):
    drawn = user.canvas.scene
    user.type(dialog_of(user, "set-sizes").fields["x"], "3, 1, 2, 6, 8")
    assert user.canvas.scene is drawn and user.canvas.marks.types["a"].shape == (3, 4, 2, 6, 8)
    assert marks(user) == {"x": "resized"}
    user.click_node("relu")
    user.press("F5")
    assert drawn.display.box_of_node["relu"] in user.canvas.marks.costs and len(user.run.value("y")) == 3


def test_a_value_that_an_edit_has_reshaped_has_no_difference_from_the_saved_one(user):
    user.click_node("relu")
    user.type(dialog_of(user, "replace-operator").operator, "GlobalMaxPool")
    user.press("Ctrl+D")
    assert user.reading is None and "The shapes are 1×4×1×1×1 (A: now) and" in user.bench.inspector.focus.absence


def test_selected_nodes_are_cut_out_with_their_values(user, tmp_path):
    user.click_node("conv1")
    user.canvas.reveal(box := user.canvas.scene.display.box_of_node["conv2"])
    user.click(
        user.canvas,
        (user.canvas.place_of(box).topLeft() + QPointF(60, 10)).toPoint(),
        Qt.KeyboardModifier.ShiftModifier,
    )
    assert len(user.canvas.marks.also_selected) == 3
    user.type(dialog_of(user, "cut-part").file, str(path := tmp_path / "part.onnx"))
    assert "3 nodes (Conv, Relu)" in user.answer()
    [found] = onnxruntime.InferenceSession(path).run(None, dict(np.load(tmp_path / "part.inputs.npz")))
    np.testing.assert_allclose(found, np.load(tmp_path / "part.outputs.npz")["c"], atol=1e-5)


def test_a_divergence_is_cut_out_and_opened(newcomer, tmp_path):
    newcomer.drop(write_network(tmp_path / "bad.onnx", "channel"))
    newcomer.workspace.comparing.start(Reference.of_file(write_network(tmp_path / "good.onnx")))
    newcomer.wait()
    newcomer.type(dialog_of(newcomer, "cut-divergence").file, str(tmp_path / "part.onnx"))
    newcomer.answer("Open the part")
    assert [each.name for each in newcomer.model.graph.nodes] == ["dec.conv2"]
    np.testing.assert_array_equal(newcomer.run.value("a1"), np.load(tmp_path / "part.inputs.npz")["a1"])


@pytest.mark.parametrize(
    "edit",
    [
        InsertNode("a1", "Clip(0, 6)"),
        InsertNode("x", "Relu"),
        RemoveNode("enc.act"),
        SetAttribute("dec.head", "group", 1),
    ],
    ids=str,
)
def test_a_large_layout_is_patched_without_overlaps_or_loose_edges(tmp_path, monkeypatch, edit):
    def drawn(before=None):
        return scene.Scene(display_of(model.graph, outline_of(model.graph), Detail()), None, before)

    model = load(write_network(tmp_path / "net.onnx"))
    old = drawn()
    edit.apply(model)
    monkeypatch.setattr(scene, "LARGE", 0)
    monkeypatch.setattr(scene, "lay_out", None)
    boxes = (new := drawn(old)).layout.boxes
    assert (boxes[1:, 1] > boxes[:-1, 3]).all()
    for number, link in enumerate(new.edges):
        route = new.layout.route(number)
        assert (route[0][1], route[-1][1]) == (boxes[link.source, 3], boxes[link.target, 1])
