"""What the user does while a file is still being read, or an edit is on its way to the window."""

import threading

import numpy as np
from PySide6.QtWidgets import QDialog

from netloupe.engine import Key
from netloupe.engine.editing import RemoveNode, RenameValue
from netloupe.gui.state import document, requests
from netloupe.io.inputs.feeds import Feeds

BIAS = "net.conv1.bias"


def held_up(monkeypatch, name, owner=document):
    """The function of that name does not return until the event is set."""
    begun, go_on, function = threading.Event(), threading.Event(), getattr(owner, name)

    def slow(*arguments, **options):
        result = function(*arguments, **options)
        begun.set()
        go_on.wait(20)
        return result

    monkeypatch.setattr(owner, name, slow)
    return begun, go_on


def test_questions_about_a_model_go_with_it(user, make_model, monkeypatch):
    """Or else "Write .onnx" would put the new model in the old one's file."""
    _, go_on = held_up(monkeypatch, "load")
    user.drop(make_model("other.onnx"), wait=False)
    user.press("Ctrl+S", wait=False)
    user.qtbot.waitUntil(lambda: bool(user.dialogs(QDialog)))
    user.window.commands.by_id["set-sizes"].trigger()
    assert len(user.dialogs(QDialog)) == 2
    go_on.set()
    user.wait()
    assert user.model.path.name == "other.onnx" and not user.dialogs(QDialog)


def test_an_edit_is_not_lost_to_opening_again(user, monkeypatch):
    begun, go_on = held_up(monkeypatch, "reopened")
    user.workspace.reopen()
    user.qtbot.waitUntil(begun.is_set)
    requests.set_cells(user.workspace, BIAS, "", "7")
    go_on.set()
    user.wait()
    np.testing.assert_equal(user.model.tensors[BIAS].read(), 7)


def test_the_window_keeps_to_one_graph_until_it_is_told_of_the_next(user):
    user.click_node("relu")
    node = user.workspace.selected_node
    (editor := threading.Thread(target=RemoveNode("relu").apply, args=[user.model])).start()
    editor.join()
    assert "relu" not in user.model.graph.by_name and user.workspace.selected_node is node
    user.wait()
    assert user.workspace.document.graph is user.model.graph and user.workspace.selected_node is not node


def test_inputs_that_are_being_read_outlast_an_edit_of_the_graph(user, tmp_path, monkeypatch):
    user.press("F6")
    np.save(path := tmp_path / "other.npy", other := user.run.value("x") + 1)
    begun, go_on = held_up(monkeypatch, "samples", Feeds)
    user.workspace.feed_files([path])
    user.qtbot.waitUntil(begun.is_set)
    with user.qtbot.waitSignal(user.workspace.document.graph_replaced):
        user.workspace.document.change(lambda model, _: RenameValue("x", "scan").apply(model))
    go_on.set()
    user.wait()
    np.testing.assert_array_equal(user.run.value("scan"), other)
    assert user.run.reached(Key("scan", "gradient"))
