"""A seeded monkey at the window. NETLOUPE_MONKEY=5000 makes it stay longer than it does in CI."""

import gc
import os
import random
import shutil
import weakref
from pathlib import Path

import numpy as np
import psutil
import pytest
from faults import SCAN, write_network
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QDialog,
    QFileDialog,
    QLineEdit,
    QMenu,
    QMessageBox,
    QTabBar,
)

from netloupe.engine import Key, NetloupeError, Session
from netloupe.gui.state.requests import set_cells
from netloupe.gui.window.palette import Palette

DATA = Path(__file__).parents[1] / "data"
COMMANDS = int(os.environ.get("NETLOUPE_MONKEY", "700"))
SEEDS = [int(each) for each in os.environ.get("NETLOUPE_MONKEY_SEEDS", "1 2").split()]
SPARED = ("quit", "example", "theme-system", "theme-dark", "theme-light")
"""The example and the themes only make it slow."""
FAVOURITES = ("step", "continue", "backward", "step-back", "minimize", "undo", "redo", "save", "train", "stop")
EXPRESSIONS = ("x * 0.5", "0", "nan", "x * 1e5", "nan_to_num(x)", "x +", "x[::-1]")


class Monkey:
    def __init__(self, user, folder, seed):
        self.user, self.window, self.workspace = user, user.window, user.workspace
        self.random, self.folder, self.log, self.faults = random.Random(seed), folder, [], []
        self.workspace.workers.failed.connect(self.note)
        np.save(folder / "scan.npy", SCAN)
        np.savez(folder / "bare.npz", w=SCAN, b=np.arange(5), s=np.array(["a", "<b>"]))
        (folder / "junk.onnx").write_text("junk")
        shutil.copyfile(DATA / "onnx/transformer_ts13/model.onnx", folder / "transformer.onnx")
        shutil.copyfile(DATA / "ccv/datatypes/model.ckpt", folder / "types.ckpt")
        for fault in (None, "nan", "channel"):
            write_network(folder / f"{fault}.onnx", fault, renamed=fault == "channel")
        self.files = sorted(folder.glob("*.*[xyzt]"))

    def note(self, error):
        if not isinstance(error, NetloupeError):
            self.faults.append(error)

    def act(self):
        acts = [self.command] * 6 + [self.favourite] * 5 + [self.click] * 3 + [self.select] * 2 + [self.edit] * 2
        act = (
            self.drop
            if self.random.random() < (0.03 if self.workspace.document.model else 0.5)
            else self.random.choice(acts)
        )
        self.log.append((act.__name__, act()))
        for _ in range(self.random.choice([0, 0, 1, 3])):
            QApplication.processEvents()
        self.answer(at_random=True)

    def command(self, among=None):
        actions = self.window.commands.by_id
        name = self.random.choice(
            [each for each in among or actions if actions[each].isEnabled() and each not in SPARED] or ["about"]
        )
        actions[name].trigger()
        return name

    def favourite(self):
        return self.command(FAVOURITES)

    def drop(self):
        self.user.drop(path := self.random.choice(self.files), wait=False)
        return path.name

    def select(self):
        model = self.workspace.document.model
        if names := model and [*model.tensors, *(model.graph.producers if model.graph else ())]:
            self.workspace.select_value(name := self.random.choice(names))
            return name
        return None

    def edit(self):
        if name := self.select():
            set_cells(self.workspace, name, self.random.choice(["", "0", "9999"]), self.random.choice(EXPRESSIONS))
        return name

    def click(self):
        """Anywhere among the panels, and then a key."""
        if not self.workspace.document.model:
            return None
        bench = self.window.workbench
        point = QPoint(self.random.randrange(bench.width()), self.random.randrange(bench.height()))
        tabs = [bar for bar in bench.findChildren(QTabBar) if bar.isVisible()]
        if tabs and self.random.random() < 0.3:
            bar = self.random.choice(tabs)
            point = bar.mapTo(bench, bar.tabRect(self.random.randrange(bar.count())).center())
        widget = bench.childAt(point)
        # A button with a menu would wait for that to be closed.
        if widget and not (hasattr(widget, "menu") and widget.menu()):
            QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=widget.mapFrom(bench, point))
            QTest.keyClick(
                widget, self.random.choice([Qt.Key.Key_Down, Qt.Key.Key_Up, Qt.Key.Key_Right, Qt.Key.Key_PageUp])
            )
        return type(widget).__name__

    def answer(self, at_random):
        """Whether there was a dialog."""
        for each in (*self.user.dialogs(QMenu), *self.user.dialogs(Palette)):
            each.close()
        for dialog in (dialogs := self.user.dialogs(QDialog))[::-1]:
            buttons = [each for each in dialog.findChildren(QAbstractButton) if each.isVisible() and each.text()]
            buttons = [each for each in buttons if not (hasattr(each, "menu") and each.menu())]
            if at_random and isinstance(dialog, QFileDialog):
                saving = dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave
                fresh = (
                    self.folder
                    / f"out{len(self.log)}{self.random.choice(['.sqlite', '.sqlite', '.onnx', '.npy', '.png'])}"
                )
                dialog.findChild(QLineEdit, "fileNameEdit").setText(
                    str(fresh if saving else self.random.choice(self.files))
                )
                if dialog.fileMode() != QFileDialog.FileMode.Directory:
                    QTimer.singleShot(0, dialog, lambda dialog=dialog: self.dismiss(dialog))
                    dialog.accept()
            elif at_random and buttons:
                self.log.append(("press", (pressed := self.random.choice(buttons)).text()))
                pressed.click()
            if dialog.isVisible():
                dialog.reject()
        return bool(dialogs)

    def dismiss(self, dialog):
        """Qt's own questions, such as whether to replace a file, wait in a loop of their own."""
        for box in dialog.findChildren(QMessageBox):
            box.reject()

    def settle(self):
        self.workspace.training.stop()
        self.user.wait()
        while self.answer(at_random=False):
            self.user.wait()

    def check(self):
        """At rest, what shows is what a fresh look at the model gives."""
        self.settle()
        assert not self.faults, self.log[-12:]
        model, run = self.workspace.document.model, self.workspace.debugger.run
        if not model:
            return
        assert set(self.user.bench.tensors.catalogue.entries) == set(model.tensors)
        reading, key = self.user.reading, self.workspace.selection.key
        if not reading or self.workspace.selection.shows_difference or self.workspace.selection.shows_scan:
            return
        assert reading.key == key, self.log[-12:]
        if key == Key(key.name) and key.name in model.tensors:
            np.testing.assert_array_equal(reading.array, model.tensors[key.name].read(), err_msg=str(self.log[-12:]))
        elif key == Key(key.name) and run.next_step and not run.alterations.overrides:
            fresh = Session(model, precision=run.alterations.precision).start(run.given).read(key, ahead=True)
            np.testing.assert_array_equal(reading.array, fresh, err_msg=str(self.log[-12:]))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_monkey_breaks_nothing(newcomer, tmp_path, seed):
    (folder := tmp_path / "files").mkdir()
    monkey = Monkey(newcomer, folder, seed)
    newcomer.wait()
    for number in range(1, COMMANDS + 1):
        monkey.act()
        if number % 20 == 0:
            monkey.check()
    monkey.settle()
    assert len({detail for name, detail in monkey.log if name == "command"}) > 40


def test_opening_and_closing_a_hundred_models_leaves_memory_flat(newcomer, tmp_path):
    np.savez(checkpoint := tmp_path / "large.npz", w=np.ones((1000, 1000), np.float32))
    files, models, resident = [write_network(tmp_path / "net.onnx"), checkpoint], [], []
    for number in range(100):
        newcomer.workspace.open(files[number % 2])
        newcomer.wait()
        models.append(weakref.ref(newcomer.model))
        if number % 10 == 0:
            newcomer.command("backward")
        newcomer.command("close")
        if number in (19, 99):
            gc.unfreeze()
            gc.collect()
            resident.append(psutil.Process().memory_info().rss)
    assert not [model for model in models if model()]
    # Keeping the forty checkpoints would take 160 MB.
    assert resident[1] - resident[0] < 40e6
