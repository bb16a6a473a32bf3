import numpy as np
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QTextDocumentFragment
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from netloupe.engine import Key
from netloupe.gui.graph.scene import HEADER
from netloupe.gui.look import theme
from netloupe.gui.panels.lists import MARKED
from netloupe.gui.window.commands import MENUS, SEPARATOR
from netloupe.gui.window.palette import Palette

WEIGHT = "net.conv1.weight"


def test_all_panels_share_one_selection(user):
    user.click_node("conv1", below=HEADER + 5)
    assert user.reading.key == Key(WEIGHT)
    assert user.bench.tensors.view.currentIndex() == user.bench.tensors.index_of(WEIGHT)

    user.click_tab(user.bench.lists, user.bench.nodes)
    user.click_item(user.bench.nodes.view, user.bench.nodes.index_of("conv2"))
    assert user.canvas.marks.selected_box == user.canvas.scene.display.box_of_node["conv2"]
    assert "Not computed yet" in user.inspector.slices.hint.text()

    user.click_tab(user.inspector.tabs, user.inspector.node)
    tree = user.inspector.node.tree
    [link] = tree.findItems("b", Qt.MatchFlag.MatchRecursive | Qt.MatchFlag.MatchExactly)
    user.click_item(tree, tree.indexFromItem(link))
    assert user.workspace.selection.node.name == "relu"


def test_the_filter_hides_tensors_and_leaves_the_selection(user):
    tensors = user.bench.tensors
    user.click_tensor(WEIGHT)
    user.type(tensors.filter, "BIAS", enter=False)
    assert tensors.index_of("net.conv1.bias").isValid() and not tensors.index_of(WEIGHT).isValid()
    assert user.reading.key == Key(WEIGHT)


def test_the_slices_are_linked_and_keep_their_place_while_stepping(user):
    user.press("F10")
    slices = user.inspector.slices
    user.click(slices.images[0], QPoint(1, slices.images[0].height() // 2 + 2))
    QTest.keyClick(user.inspector.sliders.rows[0][1], Qt.Key.Key_End)
    assert user.inspector.focus.position == (0, 3, 2, 3, 0)
    user.press("F10")
    assert slices.readout.text() == f"[0, 3, 2, 3, 0] = {user.run.value('b')[0, 3, 2, 3, 0]!s}"


def test_nan_has_its_own_colour_and_marks_the_nodes_that_it_reaches(user):
    user.press("F5")
    user.edit(WEIGHT, "nan", "0, 0, 1, 0, 2")
    assert user.inspector.slices.images[0].image.pixelColor(2, 0) == QColor(theme.current().nan)
    assert user.inspector.figures.figures["NaN / Inf"].text() == "1 / 0"
    assert all(cost.non_finite for cost in user.canvas.marks.costs.values())
    assert "holds NaN or Inf" in user.news


def test_an_expression_applies_to_the_selected_cells_and_history_undoes_it(user):
    original = user.model.tensors[WEIGHT].read()
    user.click_tensor(WEIGHT)
    user.click_tab(user.inspector.tabs, user.inspector.table)
    table = user.inspector.table.view
    user.click_item(table, table.model().index(0, 1))
    user.click_item(table, table.model().index(1, 2), Qt.KeyboardModifier.ShiftModifier)
    user.type(user.inspector.editor.expression, "x * 2")
    expected = original.copy()
    expected[0, 0, 1, 0:2, 1:3] *= 2
    np.testing.assert_array_equal(user.reading.array, expected)
    assert user.bench.tensors.index_of(WEIGHT).data(MARKED)

    history = user.bench.history.view
    assert history.item(1).text() == f"{WEIGHT}[0, 0, 1, 0:2, 1:3] = x * 2"
    user.click_item(history, history.model().index(0, 0))
    np.testing.assert_array_equal(user.reading.array, original)
    assert not user.bench.tensors.index_of(WEIGHT).data(MARKED)
    user.press("Ctrl+Shift+Z")
    np.testing.assert_array_equal(user.reading.array, expected)


def test_a_refused_edit_says_why_and_changes_nothing(user):
    user.edit(WEIGHT, "1e99")
    assert WEIGHT in user.answer()
    assert not user.model.modified


def test_values_cannot_be_edited(user):
    cells = user.inspector.table.cells
    assert not user.inspector.editor.isVisible() and not cells.flags(cells.index(0, 0)) & Qt.ItemFlag.ItemIsEditable


def test_the_graph_pans_zooms_and_fits(user):
    canvas, top = user.canvas, user.canvas.view.top()
    QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=QPoint(20, 200))
    QTest.mouseMove(canvas, QPoint(20, 150))
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=QPoint(20, 150))
    assert canvas.view.top() == top + 50
    user.press("Ctrl+=", "Ctrl+=", "Ctrl+=")
    assert canvas.zoom > 1.9 and canvas.minimap.isVisible()
    user.press("Ctrl+0")
    assert canvas.view.contains(QPointF(0, 0)) and canvas.view.contains(
        QPointF(canvas.scene.width, canvas.scene.height)
    )


def test_the_palette_finds_commands_and_nodes(user):
    for words in ("constant", "alias"):
        user.press("Ctrl+K")
        user.type(user.dialogs(Palette)[0].query, words)
    assert user.canvas.scene.display.boxes[user.canvas.marks.selected_box].node.name == "alias"


def test_every_command_is_in_a_menu(newcomer):
    assert set(" ".join(MENUS.values()).split()) - {SEPARATOR} == set(newcomer.window.commands.by_id)


def test_the_theme_can_be_changed(user):
    for name in ("light", "dark"):
        user.window.commands.by_id[f"theme-{name}"].trigger()
        user.wait()
        assert user.canvas.grab().toImage().pixelColor(2, 2) == QColor(theme.named(name).canvas)


def test_everything_fits_a_small_screen(user):
    user.click_tensor(WEIGHT)
    assert user.window.size().toTuple() == (1366, 740)
    assert user.window.minimumSizeHint().height() < 680
    assert user.window.toolbar.sizeHint().width() <= 1366


def test_names_are_never_markup(newcomer, make_model):
    name = "<h1>a & b<h1>"
    newcomer.drop(make_model(names={WEIGHT: name}))
    newcomer.click_tensor(name)
    labels = [label for label in newcomer.window.findChildren(QLabel) if name in label.text()]
    assert labels and all(label.textFormat() == Qt.TextFormat.PlainText for label in labels)
    tip = newcomer.bench.tensors.index_of(name).data(Qt.ItemDataRole.ToolTipRole)
    assert QTextDocumentFragment.fromHtml(tip).toPlainText().splitlines()[0] == name
