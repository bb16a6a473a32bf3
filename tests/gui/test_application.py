"""The frame around the panels: recent files, docks, cancelling, and what assistive tools are told."""

import threading

import pytest
from PySide6.QtCore import QSettings, Qt
from PySide6.QtGui import QAccessible, QGuiApplication
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QMessageBox,
    QSlider,
    QWidget,
)

from netloupe.gui.window.keys import KeysDialog
from netloupe.gui.window.main_window import MainWindow
from netloupe.gui.window.palette import Palette


@pytest.fixture
def relaunch(newcomer, tmp_path):
    windows = []

    def again():
        newcomer.window.close_regardless()
        windows.append(MainWindow(QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat)))
        windows[-1].show()
        return type(newcomer)(newcomer.qtbot, windows[-1])

    yield again
    for window in windows:
        window.close_regardless()
        window.deleteLater()


def test_recent_files_are_offered_at_the_next_launch(user, make_model, relaunch):
    user.drop(second := make_model("a & b.onnx"))
    user.drop(gone := make_model("gone.onnx"))
    gone.unlink()
    later = relaunch()
    later.click(later.window.welcome.files[0])
    assert "gone.onnx" in later.answer()
    assert [each.accessibleName() for each in later.window.welcome.files] == ["Open a & b.onnx", "Open tiny.onnx"]
    later.click(later.window.welcome.files[0])
    assert later.model.path == second
    later.press("Ctrl+K")
    later.type(later.dialogs(Palette)[0].query, "recent tiny")
    assert later.model.path.name == "tiny.onnx"


def test_docks_remember_their_places_until_reset(user, make_model, relaunch):
    user.bench.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, user.bench.docks["Lists"])
    user.press("Ctrl+3")
    later = relaunch()
    later.drop(make_model())
    bench = later.bench
    assert bench.dockWidgetArea(bench.docks["Lists"]) == Qt.DockWidgetArea.RightDockWidgetArea
    assert not bench.timeline.isVisible() and bench.tensors.isVisible()
    later.command("reset-layout")
    assert bench.dockWidgetArea(bench.docks["Lists"]) == Qt.DockWidgetArea.LeftDockWidgetArea
    assert bench.timeline.isVisible()


def test_long_work_can_be_cancelled_from_the_status_bar(user, make_model, monkeypatch):
    from netloupe.gui.state import document

    go_on, load, before = threading.Event(), document.load, user.model
    monkeypatch.setattr(document, "load", lambda *arguments, partial: go_on.wait(60) and load(*arguments))
    user.drop(make_model("other.onnx"), wait=False)
    user.qtbot.waitUntil(lambda: user.window.status.cancel.isVisible() and "other.onnx" in user.news, timeout=60_000)
    user.qtbot.mouseClick(user.window.status.cancel, Qt.MouseButton.LeftButton)
    go_on.set()
    user.wait()
    assert user.model is before and user.news == "Cancelled: opening other.onnx"


def test_the_details_of_an_unexpected_error_can_be_copied(user):
    user.workspace.workers.queue("test").submit(lambda _: 1 / 0)
    user.wait()
    [box] = user.dialogs(QMessageBox)
    user.click(next(each for each in box.buttons() if each.text() == "Copy the details"))
    assert "ZeroDivisionError" in QGuiApplication.clipboard().text() and user.model


def test_the_shortcuts_are_listed(newcomer):
    newcomer.press("F1")
    [dialog] = newcomer.dialogs(KeysDialog)
    [item] = dialog.table.findItems("F10", Qt.MatchFlag.MatchRecursive, 1)
    assert (item.parent().text(0), item.text(0).strip()) == ("Run", "Step")


def test_every_control_has_an_accessible_name(user):
    kinds = (QAbstractButton, QAbstractItemView, QAbstractSpinBox, QComboBox, QLineEdit, QSlider)
    user.press("F6")
    nameless = [
        (type(widget).__name__, type(widget.parent()).__name__)
        for widget in user.window.findChildren(QWidget)
        if isinstance(widget, kinds)
        and type(widget.parent()).__module__.startswith(("netloupe", "PySide6.QtWidgets"))
        and not (
            isinstance(widget.parent(), kinds) or isinstance(widget, QHeaderView) or widget.window() is not user.window
        )
        and not (widget.objectName().startswith(("qt_", "Scroll")) or widget.accessibleName())
        and not QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)
    ]
    assert not nameless
