import gc
import os
import threading
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

os.environ["QT_QPA_PLATFORM"] = "offscreen"

from PySide6.QtCore import QEvent, QMimeData, QPointF, QSettings, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QMessageBox

from netloupe.gui.window.main_window import MainWindow

PATIENCE = 180_000  # The first run may have to compile the kernels.
LEFT = Qt.MouseButton.LeftButton


def write_model(path, *, depth=4, last="Add", names=None):
    """x → conv1 → relu → conv2 → (+ x) → y, with conv2's weight passing through a node of constants."""
    generator, names = np.random.default_rng(0), names or {}
    shapes = {"net.conv1.weight": (4, 1, 3, 3, 3), "net.conv1.bias": (4,), "net.conv2.weight": (1, 4, 1, 1, 1)}
    weights = [
        numpy_helper.from_array(generator.normal(0.1, 0.2, shape).astype(np.float32), names.get(name, name))
        for name, shape in shapes.items()
    ]
    first, bias, second = (weight.name for weight in weights)
    nodes = [
        helper.make_node("Conv", ["x", first, bias], ["a"], names.get("conv1", "conv1"), pads=[1] * 6),
        helper.make_node("Relu", ["a"], ["b"], "relu"),
        helper.make_node("Identity", [second], ["w"], "alias"),
        helper.make_node("Conv", ["b", "w"], ["c"], "conv2"),
        helper.make_node(last, ["c", "x"], ["y"], "last", domain="" if last == "Add" else "custom"),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1, depth, 6, 8]) for name in "xy")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom", 1)]
    onnx.save(helper.make_model(helper.make_graph(nodes, "tiny", [x], [y], weights), opset_imports=opsets), path)
    return path


class User:
    """Works the window by mouse and keys, and waits after each act until the workers are idle."""

    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.workspace = qtbot, window, window.workspace

    bench = property(lambda self: self.window.workbench)
    inspector = property(lambda self: self.bench.inspector)
    canvas = property(lambda self: self.bench.graph.canvas)
    reading = property(lambda self: self.inspector.focus.reading)
    model = property(lambda self: self.workspace.document.model)
    run = property(lambda self: self.workspace.debugger.run)
    news = property(lambda self: self.window.status.message.text())
    state = property(lambda self: self.window.status.state.text())

    def wait(self):
        def idle():
            QApplication.processEvents()
            return not self.workspace.workers.busy

        # Twice, since the widgets that the last result has added to a layout are shown only in the next pass.
        self.qtbot.waitUntil(lambda: idle() and idle(), timeout=PATIENCE)

    def press(self, *shortcuts, wait=True):
        self.window.activateWindow()
        self.qtbot.waitUntil(self.window.isActiveWindow)
        for shortcut in shortcuts:
            QTest.keySequence(self.window, QKeySequence(shortcut))
        if wait:
            self.wait()

    def click(self, widget, point=None, modifier=Qt.KeyboardModifier.NoModifier):
        assert widget.isVisible() and widget.isEnabled()
        QTest.mouseClick(widget, LEFT, modifier, widget.rect().center() if point is None else point)
        self.wait()

    def click_item(self, view, index, modifier=Qt.KeyboardModifier.NoModifier):
        view.scrollTo(index)
        self.click(view.viewport(), view.visualRect(index).center(), modifier)

    def click_tab(self, tabs, page):
        self.click(tabs.tabBar(), tabs.tabBar().tabRect(tabs.indexOf(page)).center())

    def click_panel(self, name):
        """By its tab or, if it has had nothing to say yet, from the Window menu."""
        dock = self.bench.dock_of(name)
        if not (dock.tabs.isVisible() and dock.tabs.isTabVisible(dock.place_of(dock.pages[name]))):
            self.command(f"panel-{name.lower().replace(' ', '-')}")
            return dock.page
        self.click(dock.tabs, dock.tabs.tabRect(dock.place_of(dock.pages[name])).center())
        return dock.page

    def command(self, id):
        """As from its menu."""
        self.window.commands.refresh()
        assert self.window.commands.by_id[id].isEnabled()
        self.window.commands.by_id[id].trigger()
        self.wait()

    def click_node(self, name, below=10):
        box = self.canvas.scene.display.box_of_node[name]
        self.canvas.reveal(box)
        self.click(self.canvas, (self.canvas.place_of(box).topLeft() + QPointF(60, below)).toPoint())

    def click_tensor(self, name):
        self.click_item(self.bench.tensors.view, self.bench.tensors.index_of(name))

    def type(self, field, text, enter=True):
        field.setFocus()
        field.selectAll()
        QTest.keyClicks(field, text)
        if enter:
            QTest.keyClick(field, Qt.Key.Key_Return)
        self.wait()

    def edit(self, name, expression, index=None):
        self.click_tensor(name)
        if index:
            self.type(self.inspector.editor.index, index, enter=False)
        self.type(self.inspector.editor.expression, expression)

    def drop(self, *paths, wait=True):
        data, point = QMimeData(), self.window.rect().center()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        for kind in (QDragEnterEvent, QDropEvent):
            # Qt 6.8 takes no QPointF, and the newest frown on a QPoint.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                event = kind(point, Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier)
            QApplication.sendEvent(self.window, event)
        if wait:
            self.wait()

    def dialogs(self, kind):
        return [dialog for dialog in self.window.findChildren(kind) if dialog.isVisible()]

    def choose_file(self, path):
        [dialog] = self.dialogs(QFileDialog)
        name = dialog.findChild(QLineEdit, "fileNameEdit")
        name.setText(str(path))  # Typed letter by letter, it would race with the completer's popup.
        QTest.keyClick(name, Qt.Key.Key_Return)
        self.wait()

    def answer(self, button=QMessageBox.StandardButton.Ok):
        """Dismiss the one message that is showing, and give its text. A button may be given by its title."""
        [box] = self.dialogs(QMessageBox)
        assert box.textFormat() == Qt.TextFormat.PlainText
        text = box.text()
        titled = {each.text(): each for each in box.buttons()}
        self.click(titled[button] if isinstance(button, str) else box.button(button))
        return text


@pytest.fixture(scope="session", autouse=True)
def settings_out_of_home(tmp_path_factory):
    """Qt's own file dialog keeps settings too."""
    folder = str(tmp_path_factory.mktemp("settings"))
    for format in (QSettings.Format.IniFormat, QSettings.Format.NativeFormat):
        QSettings.setPath(format, QSettings.Scope.UserScope, folder)


@pytest.fixture(autouse=True)
def journals(tmp_path_factory, monkeypatch):
    """The folder of journals, for this test and its child processes alone."""
    monkeypatch.setenv("NETLOUPE_DATA_DIR", str(folder := tmp_path_factory.mktemp("data")))
    return folder / "journals"


@pytest.fixture(autouse=True)
def no_leaked_threads():
    before = set(threading.enumerate())
    yield
    assert not [
        each.name for each in set(threading.enumerate()) - before if not each.name.startswith("netloupe-kernel")
    ]


@pytest.fixture
def make_model(tmp_path):
    return lambda name="tiny.onnx", **options: write_model(Path(tmp_path, name), **options)


@pytest.fixture
def newcomer(qtbot, tmp_path):
    """Before an empty window. A message that the test did not answer fails it."""
    window = MainWindow(QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat))
    window.resize(1366, 740)
    window.show()
    user = User(qtbot, window)
    yield user
    unanswered = [box.text() + box.detailedText() for box in user.dialogs(QMessageBox)]
    window.close_regardless()
    window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    assert not unanswered


@pytest.fixture
def user(newcomer, make_model):
    """Before a window with the tiny model open."""
    newcomer.drop(make_model())
    return newcomer
