"""Every panel and dialog can be worked by keyboard, is named for a screen reader, and fits 1366×768."""

import pytest
from narrow_models import cnn, images, qdq
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLineEdit, QPushButton, QTabBar, QTableView, QWidget
from window_checks import faults_of, is_interactive, on_show

from netloupe.gui.dialogs import Dialog
from netloupe.gui.docking.places import PANELS
from netloupe.gui.widgets.controls import column
from netloupe.gui.widgets.focus_ring import FocusRing
from netloupe.resources import EXAMPLE


def faults_in_panels(user):
    faults = set(faults_of(user.window))
    for panel in PANELS:
        if user.workspace.document.graph or not panel.needs_graph:
            user.click_panel(panel.title)
            faults.update(faults_of(user.window))
    return faults


def faults_in_dialogs(user):
    """Of every command that asks something. Qt's file dialog is not ours."""
    faults, seen = set(), set()
    for id, action in user.window.commands.by_id.items():
        user.window.commands.refresh()
        if action.isEnabled() and action.text().endswith("…") and id != "palette":
            user.command(id)
            for dialog in user.dialogs(QDialog):
                if not isinstance(dialog, QFileDialog):
                    faults.update(f"{id}: {each}" for each in faults_of(dialog))
                    seen.add(type(dialog).__name__)
                dialog.reject()
    return faults, seen


def test_every_panel_and_dialog_of_a_graph(newcomer, tmp_path):
    user, wide = newcomer, cnn(tmp_path / "wide.onnx")
    assert not faults_of(user.window)
    user.drop(qdq(wide, tmp_path / "narrow.onnx", images()))
    user.command("job-conversion")
    user.choose_file(wide)
    user.click(user.bench.compare.repair)
    faults = faults_in_panels(user)
    user.drop(wide)
    user.command("train-step")
    user.command("backward")
    user.click_node("first")
    more, seen = faults_in_dialogs(user)
    assert not faults | more | faults_in_panels(user)
    assert {"InputsDialog", "OperationDialog", "CutDialog", "SettingsDialog", "BreakpointDialog"} <= seen


def test_every_panel_of_a_checkpoint(newcomer):
    newcomer.drop(EXAMPLE.weights)
    assert not faults_in_panels(newcomer)


def test_tab_goes_round_the_whole_window_with_a_ring(user):
    user.press()
    reached = set()
    for _ in range(150):
        QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        reached.add(focused := QApplication.focusWidget())
        assert [ring.parent() for ring in user.window.findChildren(FocusRing) if ring.isVisible()] == [focused]
    controls = {each.focusProxy() or each for each in on_show(user.window) if is_interactive(each) and each.isEnabled()}
    assert len(controls) > 15 and controls <= reached


def test_the_timeline_is_walked_by_keys(user):
    for key, cursor in ((Qt.Key.Key_Right, 1), (Qt.Key.Key_Right, 2), (Qt.Key.Key_Left, 1), (Qt.Key.Key_Home, 0)):
        QTest.keyClick(user.bench.timeline, key)
        user.wait()
        assert user.run.cursor == cursor


def test_the_overview_is_walked_by_keys(newcomer):
    newcomer.drop(EXAMPLE.weights)
    overview = newcomer.bench.overview
    QTest.keyClick(overview.types, Qt.Key.Key_Down)
    assert overview.table.within == frozenset(newcomer.model.tensors)
    smallest = overview.treemap.tiles[-1].item
    for key in (Qt.Key.Key_End, Qt.Key.Key_Return):
        QTest.keyClick(overview.treemap, key)
    newcomer.wait()
    assert newcomer.workspace.selection.key.name in smallest.names or overview.trail[-1] is smallest


def squeezed(widget):
    widget.setFixedWidth(20)
    return widget


def tabs():
    (bar := QTabBar(accessibleName="Tabs")).addTab("Timeline")
    return bar


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (QLineEdit, "has no name"),
        (lambda: QPushButton("Go", focusPolicy=Qt.FocusPolicy.NoFocus), "is not in the tab order"),
        (lambda: QTableView(accessibleName="Rows"), "keeps the Tab key"),
        (lambda: squeezed(QPushButton("A long title")), "is cut off"),
        (lambda: squeezed(tabs()), "pixels"),
        (lambda: QWidget(minimumHeight=800), "×8"),
    ],
)
def test_the_checks_find_each_fault(qtbot, make, fault):
    qtbot.addWidget(parent := QWidget())
    (dialog := Dialog(parent, "Faulty")).setLayout(column(make()))
    dialog.show()
    assert any(fault in each for each in faults_of(dialog))
