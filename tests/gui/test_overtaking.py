"""What the user does while a file is still being opened."""

import threading

import numpy as np
from PySide6.QtWidgets import QDialog

from netloupe.gui.state import document, requests

BIAS = "net.conv1.bias"


def held_up(monkeypatch, name):
    """The document's function of that name does not return until the event is set."""
    begun, go_on, function = threading.Event(), threading.Event(), getattr(document, name)

    def slow(*arguments, **options):
        result = function(*arguments, **options)
        begun.set()
        go_on.wait(20)
        return result

    monkeypatch.setattr(document, name, slow)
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
