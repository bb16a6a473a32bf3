import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog, QLineEdit, QMessageBox

from netloupe.engine import ArrayTensor, Graph, Model, Node, Session
from netloupe.engine.editing import RemoveNode
from netloupe.engine.editing.selections import sharing
from netloupe.gui.editing.dialog import OperationDialog
from netloupe.gui.widgets.wording import number_text
from netloupe.io import save

WEIGHT = "net.conv1.weight"


def values(user, name=WEIGHT):
    return user.model.tensors[name].read()


def operate(user, command, **options):
    user.command(command)
    [dialog] = user.dialogs(OperationDialog)
    for name, text in options.items():
        user.type(dialog.options.controls.get(name) or getattr(dialog, name), text, enter=False)
    user.qtbot.waitUntil(lambda: not dialog._pause.isActive())
    user.wait()
    return dialog


def answer_with(user, text):
    [dialog] = user.dialogs(QInputDialog)
    user.type(dialog.findChild(QLineEdit), text)


def test_an_operation_is_previewed_and_then_applied_to_the_typed_slice(user):
    user.click_tensor(WEIGHT)
    user.type(user.inspector.editor.index, "-1", enter=False)
    assert user.inspector.focus.selected_index == "3, 0, 0:3, 0:3, 0:3" and user.inspector.editor.index.text() == "-1"
    feed, original = {"x": user.run.given["x"]}, values(user)
    before = Session(user.model).run(feed)["y"]
    dialog = operate(user, "edit-scale", factor="2,5")
    promise = dialog.outputs.text()
    assert dialog.verdict.text().startswith("27 of 27 values") and not user.model.modified
    user.click(dialog.use)
    np.testing.assert_array_equal(values(user), [*original[:3], original[3] * 2.5])
    assert f"by up to {number_text(np.abs(Session(user.model).run(feed)['y'] - before).max())}," in promise

    dialog = operate(user, "edit-cast")
    assert "round_to" in dialog.verdict.text() and not dialog.use.isEnabled()
    dialog.reject()
    user.command("copy-history-command")
    assert f'"{WEIGHT}"[-1] = scale(2.5)' in QGuiApplication.clipboard().text()


def test_a_block_is_pasted_at_the_selected_cell_or_refused(user):
    user.click_tensor(WEIGHT)
    user.click_tab(user.inspector.tabs, table := user.inspector.table)
    expected = values(user).copy()
    expected[0, 0, 1, 1:, :2] = [[1.5, 2], [3, -4]]
    QGuiApplication.clipboard().setText("1,5\t2\r\n3\t-4\r\n\r\n")
    for row in (1, 2):
        user.click_item(table.view, table.cells.index(row, 0))
        QTest.keyClick(table.view, Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier)
        user.wait()
        np.testing.assert_array_equal(values(user), expected)
    assert "room for 1×3" in user.answer()


def test_a_checkpoint_is_edited_by_pattern_and_restored_from_a_snapshot(newcomer, tmp_path):
    user, names = newcomer, ["a.weight", "a.bias", "b.weight"]
    save(Model(None, dict.fromkeys(names, ArrayTensor.of(np.ones(3)))), tmp_path / "w.sqlite")
    user.drop(tmp_path / "w.sqlite")
    user.command("take-snapshot")
    answer_with(user, "ones")
    user.command("select-pattern")
    answer_with(user, "*.weight")
    user.click(operate(user, "edit-zero").use)
    assert [values(user, name)[0] for name in names] == [0, 1, 0] and len(user.model.history) == 2
    user.click(operate(user, "edit-rename", tensors="a.bias", to="shift").use)
    assert list(user.model.tensors) == ["a.weight", "shift", "b.weight"] and user.reading.key.name == "shift"

    snapshots = user.bench.history.snapshots
    user.click(snapshots.restore)
    assert [values(user, name)[0] for name in names] == [1, 1, 1]
    user.press("Ctrl+Z")
    assert "shift" in user.model.tensors
    user.click(snapshots.delete)
    user.answer(QMessageBox.StandardButton.Yes)
    assert not user.model.snapshots


def test_a_shared_weight_names_its_users_through_an_alias():
    nodes = (
        Node("first", "Mul", ("x", "w"), ("a",)),
        Node("alias", "Identity", ("w",), ("v",)),
        Node("second", "Sum", ("a", "v", "own"), ("y",)),
    )
    graph = Graph(nodes, ("x",), {"y": "y"}, ("w", "own"))
    assert (sharing(graph, "w"), sharing(graph, "own")) == ("Shared by 2 nodes: first, second", "")


def test_the_window_follows_an_edit_of_the_graph_and_its_undoing(user, tmp_path):
    np.save(tmp_path / "scan.npy", scan := np.linspace(-3, 3, 192, dtype=np.float32).reshape(1, 1, 4, 6, 8))
    user.drop(tmp_path / "scan.npy")
    user.click_panel("Nodes")

    def shown():
        user.wait()
        user.press("F5")
        drawn, listed = user.workspace.diagram.scene.display.box_of_node, user.window.workbench.nodes.keys
        np.testing.assert_array_equal(user.run.given["x"], scan)
        return "relu" in drawn, "relu" in listed, "relu" in [step.name for step in user.run.steps]

    assert shown() == (True, True, True)
    user.workspace.document.change(RemoveNode("relu").apply)
    assert shown() == (False, False, False)
    user.press("Ctrl+Z")
    assert shown() == (True, True, True)
