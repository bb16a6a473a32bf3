"""The panels of an open model, docked around the graph."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QStackedLayout, QTabWidget, QWidget

from netloupe.gui.graph.panel import GraphPanel
from netloupe.gui.inspector.panel import Inspector
from netloupe.gui.look.widgets import column, frame
from netloupe.gui.panels.history import History
from netloupe.gui.panels.nodes import NodeList
from netloupe.gui.panels.notes import Notes
from netloupe.gui.panels.timeline import Timeline
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.tensors.overview import Overview
from netloupe.gui.tensors.tree import TensorTree
from netloupe.gui.training.panel import TrainingPanel

Area = Qt.DockWidgetArea


class Workbench(QMainWindow):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._arranged = workspace, False
        self.graph, self.inspector = GraphPanel(workspace, actions), Inspector(workspace, actions)
        self.tensors, self.nodes = TensorTree(workspace), NodeList(workspace)
        self.history, self.timeline = History(workspace), Timeline(workspace)
        self.training = TrainingPanel(workspace, actions)
        self.run_tabs = _tabs(Timeline=self.timeline, Training=self.training)
        self.run_tabs.setCornerWidget(self.training.buttons)
        self.training.buttons.hide()
        self.lists = _tabs(Tensors=self.tensors, Nodes=self.nodes)

        self.notes, self.overview = Notes(workspace, actions), Overview(workspace, actions)
        self._middle = QStackedLayout()
        self._middle.addWidget(self.graph)
        self._middle.addWidget(self.overview)
        self.setCentralWidget(frame("page", column(self.notes, self._middle, spacing=0, grow=1)))
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setCorner(Qt.Corner.BottomLeftCorner, Area.LeftDockWidgetArea)
        self.setCorner(Qt.Corner.BottomRightCorner, Area.RightDockWidgetArea)
        self._lists = self._dock("lists", self.lists, Area.LeftDockWidgetArea)
        self._history = self._dock("history", _tabs(History=self.history), Area.LeftDockWidgetArea)
        self._run = self._dock("run", self.run_tabs, Area.BottomDockWidgetArea)
        self._inspector = self._dock("inspector", self.inspector, Area.RightDockWidgetArea)
        workspace.opened.connect(self._opened)
        self.run_tabs.currentChanged.connect(self._run_tab_changed)

    def showEvent(self, event: QShowEvent) -> None:
        if not self._arranged:
            self._arranged = True
            width, height = self.window().width(), self.window().height()
            sides = [max(290, width // 5), width * 35 // 100]
            self.resizeDocks([self._lists, self._inspector], sides, Qt.Orientation.Horizontal)
            heights = [height * 3 // 4, height // 4, height // 5]
            self.resizeDocks([self._lists, self._history, self._run], heights, Qt.Orientation.Vertical)

    def _run_tab_changed(self) -> None:
        training = self.run_tabs.currentWidget() is self.training
        self.training.buttons.setVisible(training)
        if training and self._run.height() < (wanted := self.window().height() * 3 // 10):
            self.resizeDocks([self._run], [wanted], Qt.Orientation.Vertical)

    def _opened(self) -> None:
        self._run.setVisible(self._workspace.document.graph is not None)
        self._middle.setCurrentWidget(self.graph if self._workspace.document.graph else self.overview)
        self.graph.canvas.setFocus()

    def _dock(self, name: str, content: QWidget, area: Area) -> QDockWidget:
        dock = QDockWidget(self)
        dock.setObjectName(name)
        dock.setTitleBarWidget(QWidget())
        dock.setWidget(content)
        self.addDockWidget(area, dock)
        return dock


def _tabs(**pages: QWidget) -> QTabWidget:
    tabs = QTabWidget()
    for title, page in pages.items():
        tabs.addTab(page, title)
    return tabs
