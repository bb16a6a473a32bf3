"""Folding, walking, finding, colouring and exporting, on a model that is big enough to open folded."""

from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QContextMenuEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu

from netloupe.gui import render_graph
from netloupe.gui.graph_layout.scene import Hit
from netloupe.gui.graph_view.tips import tip_of
from netloupe.io import load

BLOCKS, Key = 9, Qt.Key


@pytest.fixture
def blocks(tmp_path):
    """Each block doubles its input, masks it, and adds two branches. The seventh's weight is infinite."""
    nodes, weights, x = [], [], "x"

    def add(block, op, *inputs):
        nodes.append(helper.make_node(op, inputs, [f"{block}{op}"], f"/block{block}/{op}"))
        return f"{block}{op}"

    for block in range(BLOCKS):
        weights.append(numpy_helper.from_array(np.full(4, np.inf if block == 6 else 2, np.float32), f"w{block}"))
        y = add(block, "Sub", add(block, "Mul", x, f"w{block}"), "mask")
        x = add(
            block, "Reshape", add(block, "Add", add(block, "Relu", y), add(block, "Tanh", y)), add(block, "Shape", y)
        )
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [3, 4]) for name in ("x", "mask", x)]
    graph = helper.make_graph(nodes, "blocks", ends[:2], ends[2:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "blocks.onnx")
    return tmp_path / "blocks.onnx"


@pytest.fixture
def user(newcomer, blocks):
    newcomer.drop(blocks)
    return newcomer


def box(user, name):
    return user.canvas.scene.display.box_of_node[name]


def title(user, number):
    return user.canvas.scene.display.boxes[number].title


def frames(user):
    return [group.title for group in user.canvas.scene.display.frames]


def command(user, name):
    user.window.commands.by_id[name].trigger()
    user.wait()


def keys(user, widget, *pressed):
    for key in pressed:
        QTest.keyClick(widget, key)
        user.wait()


def test_a_group_unfolds_and_folds_where_it_is(user):
    group = user.workspace.diagram.folded_group_of("/block3/Relu")
    assert not frames(user) and len(group.nodes) == 7
    user.canvas.reveal(group)
    corner = user.canvas.place_of(group).topLeft()
    for expected in (["block3"], []):
        user.click(user.canvas, (corner + QPointF(20, 14)).toPoint())
        assert frames(user) == expected and user.canvas.place_of(group).topLeft() == corner
    user.press("Ctrl+]")
    assert len(frames(user)) == BLOCKS and title(user, box(user, "/block0/Shape")) == "Reshape"
    scene = user.canvas.scene
    assert [title(user, number) for number in scene.stubs_into] == ["Sub"] * (BLOCKS - 1)
    command(user, "shape-arithmetic")
    assert title(user, box(user, "/block0/Shape")) == "Shape"
    user.press("Ctrl+[")
    assert not frames(user)


def test_stepping_leaves_groups_folded_and_they_sum_up_their_members(user):
    user.press("F10", "F10")
    assert not frames(user) and title(user, user.canvas.marks.next_box) == "block0"
    user.press("F5")
    costs = {title(user, number): cost for number, cost in user.canvas.marks.costs.items()}
    assert costs["block1"].forward == pytest.approx(sum(user.run.records[step].seconds for step in range(7, 14)))
    assert [name for name, cost in sorted(costs.items()) if cost.non_finite] == ["block6", "block7", "block8"]

    user.click_node("/block6/Mul")
    user.click_tab(user.inspector.tabs, user.inspector.node)
    assert not frames(user) and user.workspace.selection.key.name == "6Reshape"
    shown = user.canvas.scene.display.boxes[user.canvas.marks.selected_box]
    assert "block6 · 7 nodes" in tip_of(Hit(shown, group=shown.group), user.canvas.scene.display, user.canvas.marks)
    tree = user.inspector.node.tree
    user.click_item(tree, tree.indexFromItem(tree.findItems("/block6/Mul", Qt.MatchFlag.MatchRecursive)[0]))
    assert frames(user) == ["block6"] and title(user, user.canvas.marks.selected_box) == "Mul"
    assert user.canvas.rect().contains(user.canvas.place_of(user.canvas.marks.selected_box).toRect())


def test_arrow_keys_walk_and_what_a_node_depends_on_is_traced(user):
    user.click_node("/block1/Mul")
    keys(user, user.canvas, Key.Key_Return)
    user.click_node("/block1/Sub")
    keys(user, user.canvas, Key.Key_Down)
    first = user.workspace.selection.node.op
    on_left = user.canvas.marks.selected_box == min(
        (box(user, f"/block1/{op}") for op in ("Relu", "Tanh")), key=lambda each: user.canvas.place_of(each).left()
    )
    keys(user, user.canvas, Key.Key_Right if on_left else Key.Key_Left)
    assert {first, second := user.workspace.selection.node.op} == {"Relu", "Tanh"}
    command(user, "trace-upstream")
    assert {title(user, each) for each in user.canvas.marks.traced} == {"x", "mask", "block0", "Mul", "Sub", second}
    keys(user, user.canvas, Key.Key_Up, Key.Key_Up, Key.Key_Up)
    assert user.workspace.selection.group.name == "block0" and frames(user) == ["block1"]


def test_finding_counts_inside_folded_groups_and_goes_there(user):
    finder = user.bench.graph.finder
    user.press("Ctrl+F")
    user.type(finder.query, "op:tanh", enter=False)
    assert finder.count.text() == "9 found" and len(user.canvas.marks.matches) == BLOCKS and not frames(user)
    keys(user, finder.query, Key.Key_Return)
    user.press("Shift+F3")
    assert (finder.count.text(), user.workspace.selection.node.name) == ("9 of 9", "/block8/Tanh")
    assert frames(user) == ["block0", "block8"]
    keys(user, finder.query, Key.Key_Escape)
    assert not finder.isVisible() and not user.canvas.marks.matches


def test_a_dead_branch_is_not_coloured_by_the_gradient_of_its_bypass(newcomer, make_model):
    user = newcomer
    user.drop(make_model())
    user.edit("net.conv1.bias", "-1000")
    user.press("F6")
    command(user, "colour-gradient")
    assert np.linalg.norm(user.run.gradient("x")) > 0
    assert user.canvas.marks.heat.numbers[user.canvas.scene.display.box_of_node["conv1"]] == 0


def test_colourings_give_the_numbers_of_the_run(newcomer, make_model):
    user = newcomer
    user.drop(make_model())
    command(user, "colour-gradient")
    assert not user.canvas.marks.heat.numbers
    user.press("F6")
    b = user.run.value("b")
    expected = {
        "gradient": np.linalg.norm(user.run.gradient("a")),
        "zeros": (b == 0).mean(),
        "range": abs(b).max(),
        "memory": b.nbytes,
        "flops": b.size,
    }
    for name, number in expected.items():
        command(user, f"colour-{name}")
        assert user.canvas.marks.heat.numbers[box(user, "relu")] == pytest.approx(number, rel=1e-4)
        for _ in range(2):  # Near and far.
            user.canvas.repaint()
            user.canvas.zoom = 1.1 - user.canvas.zoom


def test_the_backward_graph_is_grouped_as_the_forward_one(user):
    user.press("Ctrl+B")
    assert title(user, box(user, "∂ /block2/Relu")) == "∂ block2" == title(user, box(user, "update w2"))
    user.press("F5", "F10", "F10")
    assert title(user, user.canvas.marks.next_box) == "∂ block8" and not frames(user)
    user.click_node("∂ /block2/Relu")
    user.press("Ctrl+.")
    assert frames(user) == ["∂ block2"]


def test_the_context_menu_exports_what_is_shown(user, tmp_path):
    point = user.canvas.place_of(box(user, "/block0/Mul")).center().toPoint()
    QApplication.sendEvent(user.canvas, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, point))
    [menu] = user.dialogs(QMenu)
    user.click(menu, menu.actionGeometry(user.window.commands.by_id["fold"]).center())
    command(user, "export-graph")
    user.choose_file(tmp_path / "shown.svg")
    assert texts(tmp_path / "shown.svg").count("Tanh") == 1


def test_render_opens_groups_and_shows_helpers_on_request(qapp, blocks, tmp_path):
    counts = []
    for options in ({}, {"expand": True}, {"expand": True, "constants": True}):
        render_graph(load(blocks), tmp_path / "graph.svg", **options)
        counts.append(texts(tmp_path / "graph.svg").count("Tanh") + texts(tmp_path / "graph.svg").count("Shape"))
    assert counts == [0, BLOCKS, 2 * BLOCKS]


def test_a_trackpad_pans_by_its_pixels_and_a_wheel_zooms_about_the_pointer(user):
    canvas, point = user.canvas, QPointF(200, 100)

    def scroll(pixels, angle, modifier):
        turn = QPoint(0, pixels), QPoint(0, angle), Qt.MouseButton.NoButton, modifier, Qt.ScrollPhase.NoScrollPhase
        QApplication.sendEvent(canvas, QWheelEvent(point, point, *turn, False))

    before = canvas.in_scene(point)
    scroll(-17, -120, Qt.KeyboardModifier.NoModifier)
    assert (fixed := canvas.in_scene(point)) - before == QPointF(0, 17)
    scroll(0, 120, Qt.KeyboardModifier.ControlModifier)
    assert 1 < canvas.zoom < 1.2
    user.qtbot.waitUntil(lambda: canvas.zoom > 1.27)
    assert (canvas.in_scene(point) - fixed).manhattanLength() < 0.01


def texts(path):
    return [each.text for each in ElementTree.parse(path).iterfind(".//{*}text")]


def test_the_next_node_is_whole_at_every_step(newcomer, tmp_path):
    """The branches lie side by side, and are wider than the view."""
    nodes = [helper.make_node(op, [x], [y]) for k in "abcde" for op, x, y in (("Neg", "x", k), ("Abs", k, 2 * k))]
    nodes.append(helper.make_node("Sum", [2 * k for k in "abcde"], ["s0"]))
    nodes += [helper.make_node("Relu", [f"s{k}"], [f"s{k + 1}"]) for k in range(8)]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [3, 4]) for name in ("x", "s8"))
    onnx.save(helper.make_model(helper.make_graph(nodes, "wide", [x], [y])), path := tmp_path / "wide.onnx")
    newcomer.window.resize(1366, 768)
    newcomer.drop(path)
    canvas = newcomer.canvas
    for _ in nodes[1:]:
        newcomer.press("F10")
        place = canvas.place_of(canvas.marks.next_box).toRect()
        assert canvas.rect().contains(place)
