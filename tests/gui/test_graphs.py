"""The backward graph, subgraphs, nodes that cannot run, costs, and where a backward pass starts."""

import numpy as np
from onnx import TensorProto, helper
from onnx_building import save, value
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox

from netloupe.engine import Key
from netloupe.gui.graph_layout.scene import HEADER, ROW

WEIGHT = "net.conv1.weight"


def marked(user, box):
    return user.canvas.scene.display.boxes[box].node.name


def test_the_backward_graph_is_stepped_through_and_its_saved_tensors_inspected(user):
    QTest.keyClicks(user.bench.training.minimizer, "Adam")
    user.click(user.bench.graph.bar.backward)
    user.press("F5")
    assert marked(user, user.canvas.marks.next_box) == "loss"
    user.press("F10", "F10")
    assert [marked(user, user.canvas.marks.selected_box), marked(user, user.canvas.marks.next_box)] == [
        "∂ last",
        "∂ conv2",
    ]
    user.press("F6", "F10")
    user.click_node("∂ relu")
    assert user.reading.key == Key("a", "gradient")

    update = f"update {WEIGHT}"
    display = user.canvas.scene.display
    labels = display.boxes[display.box_of_node[update]].labels
    assert labels == tuple(f"{end} {part}" for end in ("source", "destination") for part in ("weight", "m", "v"))
    user.click_node(update, below=HEADER + ROW * labels.index("destination m") + 5)
    np.testing.assert_allclose(user.reading.array, 0.1 * user.run.gradient(WEIGHT), rtol=1e-5)
    user.click(user.inspector.heading.saved["m"])
    assert user.reading.key == Key(WEIGHT, "saved", "m") and not user.reading.array.any()
    user.press("Ctrl+B")
    assert update not in user.canvas.scene.display.box_of_node


def test_a_subgraph_opens_and_there_is_a_way_back(newcomer, tmp_path):
    user = newcomer
    branches = {
        name: helper.make_graph([helper.make_node(op, ["x"], [op.lower()], op)], name, [], [value(op.lower())])
        for name, op in (("then_branch", "Relu"), ("else_branch", "Neg"))
    }
    nodes = [helper.make_node("If", ["c"], ["y"], "choice", **branches)]
    user.drop(save(tmp_path / "if.onnx", nodes, [value("c", TensorProto.BOOL, ()), value("x")], [value("y")]))
    user.press("F5")
    user.click_node("choice")
    bar = user.bench.graph.bar
    assert user.canvas.marks.costs[user.canvas.marks.selected_box].forward > 0
    user.click(next(each for each in bar.openers if each.text() == "Open then_branch"))
    assert bar.summary.text() == "choice: then_branch · finished"
    user.click_node("Relu")
    assert user.reading.key.name == "relu"
    user.click(bar.back)
    assert marked(user, user.canvas.marks.selected_box) == "choice"
    point = user.canvas.place_of(user.canvas.marks.selected_box).center().toPoint()
    QTest.mouseDClick(user.canvas, Qt.MouseButton.LeftButton, pos=point)
    user.wait()
    assert bar.back.isVisible()


def test_a_supplied_output_gets_past_a_node_and_survives_restart(newcomer, make_model, tmp_path):
    user = newcomer
    np.save(tmp_path / "wrong.npy", np.ones(3))
    np.save(tmp_path / "y.npy", np.full((4, 6, 8), 7.0))
    user.drop(make_model(last="Mystery"))
    user.press("F5")
    [box] = user.dialogs(QMessageBox)
    user.click(next(each for each in box.buttons() if each.text().startswith("Supply")))
    user.choose_file(tmp_path / "wrong.npy")
    assert "wrong.npy" in user.answer()
    user.click(user.bench.graph.bar.supply)
    user.choose_file(tmp_path / "y.npy")
    assert user.state == "Forward pass done"
    user.press("Ctrl+Shift+F5")
    user.press("F5")
    assert (user.reading.array == 7).all() and list(user.canvas.marks.altered.values()) == ["supplied"]


def test_an_unknown_operator_is_marked_and_listed_before_any_run(newcomer, make_model):
    user = newcomer
    user.drop(make_model(last="Mystery"))
    panel = user.click_panel("Problems")
    assert [(each.kind, each.node) for each in panel.sheet.rows] == [("unrunnable", "last")]
    assert "custom.Mystery" in panel.detail.text()
    user.click_node("last")
    assert user.bench.graph.bar.supply.isVisible()


def test_parameters_and_flops_are_known_before_a_run(user):
    assert user.bench.graph.bar.summary.text().startswith("5 nodes · 116 parameters · 4")
    user.click_node("conv1")
    user.click_tab(user.inspector.tabs, user.inspector.node)
    rows = user.inspector.node.tree.topLevelItem(0)
    facts = {rows.child(row).text(0): rows.child(row).text(1) for row in range(rows.childCount())}
    assert (facts["parameters"], facts["arithmetic"]) == ("112", "41.5 kFLOPs")
    user.click_tensor(WEIGHT)
    assert user.reading.axes.names == tuple("OIDHW")


def test_the_graph_pans_zooms_and_fits(user):
    canvas, top = user.canvas, user.canvas.view.top()
    QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=QPoint(20, 200))
    QTest.mouseMove(canvas, QPoint(20, 150))
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=QPoint(20, 150))
    assert canvas.view.top() == top + 50
    user.press("Ctrl+=", "Ctrl+=", "Ctrl+=")
    assert canvas.zoom > 1.9
    user.press("Ctrl+0")
    assert canvas.view.contains(QPointF(0, 0)) and canvas.view.contains(
        QPointF(canvas.scene.width, canvas.scene.height)
    )
