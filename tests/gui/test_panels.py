from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QTextDocumentFragment
from PySide6.QtWidgets import QLabel, QMenu

from netloupe.engine import Key
from netloupe.gui.graph_layout.scene import HEADER
from netloupe.gui.widgets import theme
from netloupe.gui.window.palette import Palette

WEIGHT = "net.conv1.weight"


def test_all_panels_share_one_selection(user):
    user.click_node("conv1", below=HEADER + 5)
    assert user.reading.key == Key(WEIGHT)
    assert user.bench.tensors.view.currentIndex() == user.bench.tensors.index_of(WEIGHT)

    user.click_panel("Nodes")
    user.click_item(user.bench.nodes.view, user.bench.nodes.index_of("conv2"))
    assert user.canvas.marks.selected_box == user.canvas.scene.display.box_of_node["conv2"]
    assert "Not computed yet" in user.inspector.slices.hint.text()

    user.click_tab(user.inspector.tabs, user.inspector.node)
    tree = user.inspector.node.tree
    [link] = tree.findItems("b", Qt.MatchFlag.MatchRecursive | Qt.MatchFlag.MatchExactly)
    user.click_item(tree, tree.indexFromItem(link))
    assert user.workspace.selection.node.name == "relu"


def test_the_palette_finds_commands_and_nodes(user):
    for words in ("constant", "alias"):
        user.press("Ctrl+K")
        user.type(user.dialogs(Palette)[0].query, words)
    assert user.canvas.scene.display.boxes[user.canvas.marks.selected_box].node.name == "alias"


def test_every_command_is_in_a_menu(newcomer):
    listed = {action for menu in newcomer.window.menuBar().findChildren(QMenu) for action in menu.actions()}
    actions = newcomer.window.commands.by_id.values()
    assert listed.issuperset(actions)
    keys = [key.toString() for action in actions for key in action.shortcuts()]
    assert len(keys) == len(set(keys))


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
