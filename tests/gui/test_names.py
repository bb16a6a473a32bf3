"""Names from a file stay text in every label, tooltip, message and status line that the window makes of them."""

import os

import numpy as np
import pytest
from file_system import QUESTION_MARK
from onnx import TensorProto, helper, numpy_helper
from PySide6.QtCore import QEvent, QModelIndex, QPoint, Qt
from PySide6.QtGui import QHelpEvent, QTextDocumentFragment
from PySide6.QtGui import Qt as QtGui
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QApplication, QDialog, QLabel, QToolTip, QWidget

MARK = "<b>Q&Z"
"""Taken for markup, it loses its tag, and on a button its ampersand. The capitals tell where it has gone."""
STEM = "R&D" if os.name == "nt" else MARK
"""Windows allows no angle brackets in the name of a file."""
FILE = f"{STEM} #1 {QUESTION_MARK}%41 é.ONNX"


def odd(name):
    return f"{MARK} ='{name}\"\n\x1b[2J"


def shown(text, format=Qt.TextFormat.AutoText):
    is_rich = format == Qt.TextFormat.RichText or (format == Qt.TextFormat.AutoText and QtGui.mightBeRichText(text))
    return QTextDocumentFragment.fromHtml(text).toPlainText() if is_rich else text


def tips_of(view, parent):
    model = view.model()
    for row in range(min(model.rowCount(parent), 12)):
        for column in range(12):
            if model.hasIndex(row, column, parent):
                yield model.index(row, column, parent).data(Qt.ItemDataRole.ToolTipRole) or ""
        if hasattr(view, "expandAll") and model.hasChildren(child := model.index(row, 0, parent)):
            yield from tips_of(view, child)


def hover_tips(widget):
    for x in range(10, widget.width(), 40):
        for y in range(10, widget.height(), 25):
            QApplication.sendEvent(widget, QHelpEvent(QEvent.Type.ToolTip, QPoint(x, y), QPoint(x, y)))
            yield QToolTip.text()


def texts(window):
    """All that mentions a name, as Qt would show it."""
    painted = [each for each in window.findChildren(QWidget) if each.isVisible() and "event" in vars(type(each))]
    found = set(map(shown, {tip for widget in painted for tip in hover_tips(widget)}))
    for widget in window.findChildren(QWidget):
        tips = [widget.toolTip()]
        if isinstance(widget, QLabel):
            found.add(shown(widget.text(), widget.textFormat()))
        elif isinstance(widget, QAbstractButton):
            found.add("&".join(part.replace("&", "") for part in widget.text().split("&&")))
        elif isinstance(widget, QAbstractItemView) and widget.isVisible():
            tips += tips_of(widget, QModelIndex())
        found.update(map(shown, set(tips)))
    return {text for text in found if "QZ" in text or "Q&Z" in text}


def check(user):
    found = texts(user.window)
    assert found and not [text for text in found if "QZ" in text or text.count("Q&Z") != text.count(MARK)]


@pytest.fixture
def named(newcomer, tmp_path):
    x, w, a, y = map(odd, "xway")
    nodes = [
        helper.make_node("Conv", [x, w], [a], odd("conv")),
        helper.make_node("Relu", [a], [y], odd("relu")),
    ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [odd("n"), 1, 4, 4])] for name in (x, y)]
    weight = numpy_helper.from_array(np.full((1, 1, 1, 1), np.nan, np.float32), w)
    model = helper.make_model(
        helper.make_graph(nodes, "", *ends, [weight]), opset_imports=[helper.make_opsetid("", 17)]
    )
    (tmp_path / FILE).write_bytes(model.SerializeToString())
    newcomer.drop(tmp_path / FILE)
    return newcomer


def test_the_panels_of_a_run(named):
    named.click(named.window.toolbar.buttons["break-on-nan"])
    named.press("F5")
    assert MARK in named.bench.pause.title.text()
    named.click_node(odd("conv"))
    check(named)
    named.edit(odd("w"), "2")
    assert MARK in named.news and named.inspector.heading.title.text() == odd("w").replace("\n", " ")
    for id in named.window.commands.by_id:
        if id.startswith("panel-"):
            named.command(id)
            check(named)
    named.command("undo")
    check(named)


@pytest.mark.parametrize("command", ["inputs", "new-breakpoint", "save-run"])
def test_the_dialogs(named, command):
    named.press("F5")
    named.click_node(odd("conv"))
    named.command(command)
    [dialog] = named.dialogs(QDialog)
    check(named)
    dialog.reject()


def test_messages_and_the_recent_files(named, tmp_path):
    np.save(tmp_path / f"{STEM}.npy", np.array(["text"]))
    named.drop(tmp_path / f"{STEM}.npy")
    check(named)
    assert odd("x") in named.answer()
    named.command("close")
    check(named)


def test_a_bare_checkpoint(newcomer, tmp_path):
    np.savez(tmp_path / f"{STEM}.npz", **{f"{MARK}.{odd(n)}.{MARK}": np.ones((3, 3)) for n in range(4)})
    newcomer.drop(tmp_path / f"{STEM}.npz")
    check(newcomer)
    newcomer.click_tensor(f"{MARK}.{odd(0)}.{MARK}")
    check(newcomer)


def test_the_check_notices_markup(named):
    QLabel(odd("x"), named.window)
    with pytest.raises(AssertionError):
        check(named)
