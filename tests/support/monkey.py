"""A seeded monkey at the window. It takes its commands from the window's own table, and fills in every dialog."""

import random
import traceback
from collections import Counter

import numpy as np
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSlider,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QFileDialog,
    QLineEdit,
    QMenu,
    QMessageBox,
    QTabBar,
    QWidget,
)
from shiboken6 import isValid

from netloupe.engine import Key, Session
from netloupe.gui.state.requests import set_cells
from netloupe.gui.window.palette import Palette

FAVOURITES = "step", "step-into", "continue", "backward", "step-back", "minimize", "undo", "redo", "save", "stop"
EXPRESSIONS = "x * 0.5", "0", "nan", "x * 1e5", "nan_to_num(x)", "x +", "x[::-1]"
TEXTS = (
    *("", " ", "0", "1", "2", "-1", "0.5", "1e-3", "1e999", "nan", "9" * 20, "²", "1, 2", "8,8,8", "[1, 1]", "0:2"),
    *("<b>é", "*", "(", "a good film", "Relu", "Mul(0.5)", "Softmax(axis=9)", "x > 0", "batch", *EXPRESSIONS),
)
KEYS = [Qt.Key[f"Key_{name}"] for name in ("Down", "Up", "Left", "Right", "PageUp", "End", "Space", "Return", "Delete")]
DEEPEST = 4
"""Of dialogs that lead to each other."""


class Monkey:
    """It reads and writes in `folder` alone."""

    def __init__(self, user, folder, seed):
        self.user, self.window, self.workspace = user, user.window, user.workspace
        self.random, self.folder, self.files = random.Random(seed), folder, sorted(folder.iterdir())
        self.log, self.faults, self.reached = [], {}, Counter()

    def note(self, error):
        """Each place in the code is listed once, with what led there."""
        last = traceback.extract_tb(error.__traceback__)[-1:]
        told = "".join([*traceback.format_exception(error, limit=-7), f"after {self.log[-10:]}"])
        self.faults.setdefault((type(error), *(f"{each.filename}:{each.lineno}" for each in last)), told)

    def enabled(self):
        self.window.commands.refresh()
        return [id for id, action in self.window.commands.by_id.items() if action.isEnabled()]

    def trigger(self, id):
        self.log.append(id)
        self.reached[id] += 1
        self.window.commands.by_id[id].trigger()

    def act(self, spared):
        """It does not always wait for the last act to end."""
        ids = [id for id in self.enabled() if id not in spared]
        self.random.shuffle(ids)
        acts = {
            lambda: self.trigger(min(ids, key=self.reached.__getitem__)): 10,
            lambda: self.trigger(next((id for id in ids if id in FAVOURITES), ids[0])): 4,
            self.click: 3,
            self.select: 2,
            self.edit: 1,
            lambda: self.fill(self.window, 0.1): 1,
            self.passing_command: 0.3,
            self.drop: 0.3,
        }
        self.random.choices(list(acts), list(acts.values()))[0]()
        for _ in range(self.random.choice([0, 0, 1, 3])):
            QApplication.processEvents()
        self.answer()

    def passing_command(self):
        """Such as a recent file, or a saved run."""
        if passing := [each for each, _ in self.window.commands.listed() if not each.id]:
            self.log.append((command := self.random.choice(passing)).title)
            command.run()

    def drop(self):
        self.log.append(("drop", (path := self.random.choice(self.files)).name))
        self.user.drop(path, wait=False)

    def names(self):
        model, graph = self.workspace.document.model, self.workspace.diagram.graph
        return [*model.tensors, *(graph.producers if graph else ())] if model else []

    def select(self):
        if names := self.names():
            self.log.append(("select", name := self.random.choice(names)))
            self.workspace.select_value(name)
            return name
        return None

    def edit(self):
        if name := self.select():
            self.log.append(edit := (self.random.choice(["", "0", "9999"]), self.random.choice(EXPRESSIONS)))
            set_cells(self.workspace, name, *edit)

    def click(self):
        """Anywhere in the window, or on a tab or a button, and then a key."""
        page = self.window.centralWidget()
        widget = page.childAt(point := QPoint(*map(self.random.randrange, (page.width(), page.height()))))
        point = widget and widget.mapFrom(page, point)
        if self.random.random() < 0.5 and (targets := self.controls(page, QTabBar) + self.buttons(self.window)):
            is_tabs = isinstance(widget := self.random.choice(targets), QTabBar) and widget.count()
            point = (widget.tabRect(self.random.randrange(widget.count())) if is_tabs else widget.rect()).center()
        if widget and not _has_menu(widget) and self.workspace.document.model:
            key = self.random.choice(KEYS)
            self.log.append(("click", type(widget).__name__, widget.accessibleName(), key.name))
            QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=point)
            if isValid(widget):
                QTest.keyClick(widget, key)

    def controls(self, parent, kind):
        found = parent.findChildren(kind)
        return [each for each in found if each.isVisible() and each.isEnabled() and each.window() is parent.window()]

    def buttons(self, parent):
        return [each for each in self.controls(parent, QAbstractButton) if not _has_menu(each)]

    def fill(self, parent, share):
        """Changes about that share of the controls, and an empty field more readily than others."""
        for each in self.controls(parent, QWidget):
            is_empty = isValid(each) and isinstance(each, QLineEdit) and not each.text()
            if not isValid(each) or self.random.random() > share * (1 + is_empty):
                continue
            if isinstance(each, QLineEdit) and not each.isReadOnly():
                self.log.append((each.accessibleName(), text := self.text_for(each)))
                each.setText(text)
                each.textEdited.emit(text)
                (each.returnPressed if parent is self.window else each.editingFinished).emit()
            elif isinstance(each, QComboBox) and each.count():
                each.setCurrentIndex(index := self.random.randrange(each.count()))
                self.log.append((each.accessibleName(), each.currentText()))
                each.activated.emit(index)
            elif isinstance(each, QAbstractSpinBox):
                each.stepBy(self.random.choice([-1, 1, 3]))
            elif isinstance(each, QAbstractSlider):
                each.setValue(self.random.randint(each.minimum(), each.maximum()))
            elif isinstance(each, QAbstractButton) and each.isCheckable() and parent is not self.window:
                self.log.append(("tick", each.text()))
                each.click()

    def text_for(self, field):
        """Often one that the field itself suggests."""
        completer = field.completer() and field.completer().model()
        offers = [completer.index(row, 0).data() for row in range(completer.rowCount())] if completer else []
        offers += [field.placeholderText().removeprefix("e.g. ")] * field.placeholderText().startswith("e.g. ")
        files = [each.name for each in self.files]
        kinds = [offers, offers, offers, TEXTS, TEXTS, files, [name.replace("/", "") for name in self.names()]]
        return self.random.choice(self.random.choice([each for each in kinds if each]))

    def answer(self):
        """Fills in each dialog, mostly accepts it, and does the same for those that follow from it."""
        for _ in range(DEEPEST):
            self.close_popups()
            if not (dialogs := self.user.dialogs(QDialog)):
                return
            if isinstance(dialog := dialogs[-1], QFileDialog):
                self.choose_file(dialog)
            else:
                self.fill(dialog, self.random.choice([0, 0.15, 0.4]))
                self.press(dialog)
            if self.random.random() < 0.8:
                self.rest()
        self.dismiss()

    def press(self, dialog):
        if isValid(dialog) and (buttons := [each for each in self.buttons(dialog) if each.text()]):
            usual = [each for each in buttons if getattr(each, "isDefault", bool)()]
            pressed = self.random.choice(usual if usual and self.random.random() < 0.7 else buttons)
            self.log.append(("press", pressed.text()))
            pressed.click()
        elif isValid(dialog):
            dialog.reject()

    def choose_file(self, dialog):
        is_folder = dialog.fileMode() == QFileDialog.FileMode.Directory
        found = [*self.files, *self.folder.glob("out*"), *self.folder.glob("cases/*")]
        path = self.random.choice(sorted(each for each in found if each.is_dir() == is_folder))
        if dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave:
            kind = self.random.choice([dialog.selectedNameFilter(), self.random.choice(dialog.nameFilters())])
            suffix = kind.partition("(*")[2].rstrip(")").partition(" ")[0]
            path = self.folder / f"out{len(self.log)}{suffix}"
        self.log.append(("choose", path.name))
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        # Qt's own questions, such as whether to replace a file, wait in a loop of their own.
        QTimer.singleShot(0, dialog, lambda: [box.reject() for box in dialog.findChildren(QMessageBox)])
        dialog.accept()

    def close_popups(self):
        for each in (*self.user.dialogs(QMenu), *self.user.dialogs(Palette)):
            each.close()
        while popup := QApplication.activePopupWidget():
            popup.close()

    def dismiss(self):
        """Whether there was a dialog."""
        self.close_popups()
        for dialog in (dialogs := self.user.dialogs(QDialog))[::-1]:
            if isValid(dialog):
                dialog.reject()
        return bool(dialogs)

    def rest(self):
        """Training alone may go on for ever."""

        def idle():
            QApplication.processEvents()
            if self.workspace.training.running:
                self.workspace.training.stop()
            return not self.workspace.workers.busy

        self.user.qtbot.waitUntil(idle, timeout=180_000)

    def settle(self):
        self.rest()
        while self.dismiss():
            self.rest()

    def check(self):
        """At rest, what shows is what a fresh look at the model gives."""
        self.settle()
        model, run, selection = self.workspace.document.model, self.workspace.debugger.run, self.workspace.selection
        if not model:
            return
        assert set(self.user.bench.tensors.catalogue.entries) == set(model.tensors), self.log[-20:]
        reading, key = self.user.reading, selection.key
        if not reading or selection.shows_difference or selection.shows_scan:
            return
        assert reading.key == key, self.log[-20:]
        if key != Key(key.name) or self.workspace.diagram.trail:
            return
        if key.name in model.tensors:
            np.testing.assert_array_equal(reading.array, model.tensors[key.name].read(), err_msg=str(self.log[-20:]))
        elif key.name in model.graph.values and run.next_step and not run.alterations.overrides:
            fresh = Session(model, precision=run.alterations.precision).start(run.given).read(key, ahead=True)
            np.testing.assert_array_equal(reading.array, fresh, err_msg=str(self.log[-20:]))


def _has_menu(widget):
    """A click on it would wait for that to be closed."""
    return hasattr(widget, "menu") and widget.menu()
