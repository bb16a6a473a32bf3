"""Opening a fused node."""

from pathlib import Path

import numpy as np
from contrib_cases import Case, f
from PySide6.QtCore import Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMenu

from netloupe.engine import Key


def open_by_context_menu(user, name):
    box = user.canvas.scene.display.box_of_node[name]
    user.canvas.reveal(box)
    point = user.canvas.place_of(box).center().toPoint()
    QApplication.sendEvent(user.canvas, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, point))
    [menu] = user.dialogs(QMenu)
    user.click(menu, menu.actionGeometry(user.window.commands.by_id["inner-values"]).center())


def test_an_attention_opens_on_its_weights(newcomer, tmp_path):
    user, case = newcomer, Case("Attention", f(1, 3, 8), f(8, 24), f(24), stored=(1, 2), num_heads=2)
    user.drop(case.saved(tmp_path))
    user.press("F5")
    open_by_context_menu(user, "node")
    choice = user.inspector.heading.node_values
    assert choice.currentText() == "weights" and user.inspector.heading.title.text() == "node/weights"
    np.testing.assert_allclose(user.reading.array.sum(-1), np.ones((1, 2, 3)), atol=1e-6)

    QTest.keyClick(choice, Qt.Key.Key_Up)
    user.wait()
    assert user.reading.key == Key("node/scores")
    user.press("F6")
    user.click_node("node")
    user.click(user.inspector.heading.gradient)
    user.click_tab(user.inspector.tabs, page := user.inspector.node)
    [item] = page.tree.findItems("queries", Qt.MatchFlag.MatchRecursive)
    assert item.text(1) == "float32 1×2×3×4"
    user.click_item(page.tree, page.tree.indexFromItem(item))
    assert user.reading.key == Key("node/queries", "gradient") and user.reading.array.any()
    assert choice.currentText() == "queries" and user.workspace.selection.node.name == "node"


def test_nodes_of_other_formats_open_too(newcomer):
    user = newcomer
    user.drop(next(Path(__file__).parents[1].glob("data/mnn/*/*.mnn")))
    user.press("F5")
    node = next(each for each in user.model.graph.nodes if each.inner_values)
    open_by_context_menu(user, node.name)
    assert user.reading.key.name in node.inner_values
    assert np.array_equal(user.reading.array, user.run.value(user.reading.key.name))


def test_a_plain_node_offers_no_choice(user):
    user.click_node("relu")
    assert not user.inspector.heading.node_values.isVisible()


def test_a_head_is_switched_off_by_overriding_its_weights(newcomer, tmp_path):
    user = newcomer
    user.drop(Case("Attention", f(1, 3, 8), f(8, 24), f(24), stored=(1, 2), num_heads=2).saved(tmp_path))
    user.press("F5")
    before = user.run.value("y0")
    open_by_context_menu(user, "node")
    user.type(user.inspector.editor.index, ":, 1", enter=False)
    user.type(user.inspector.editor.expression, "0")
    assert before.all() and not user.reading.array[:, 1].any()
    np.testing.assert_allclose(user.run.value("y0"), before * np.repeat([1, 0], 4), atol=1e-6)
    user.click(user.inspector.heading.diff)
    assert user.reading.title == "A: now" and user.reading.key.name == "node/weights"
