"""The panels of an open model, docked around the graph. They keep their places from one launch to the next."""

from collections.abc import Iterator, Mapping
from functools import partial

from PySide6.QtCore import QByteArray, QSettings, Qt, QTimer
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QMainWindow, QSizePolicy, QWidget

from netloupe.engine.editing import Operation
from netloupe.gui.debugging.breakpoints import BreakpointList
from netloupe.gui.debugging.call_stack import CallStack
from netloupe.gui.debugging.compare import ComparePanel
from netloupe.gui.debugging.pause import PauseBanner
from netloupe.gui.debugging.problems import Problems
from netloupe.gui.debugging.profile import Profile
from netloupe.gui.debugging.repair import RepairPanel
from netloupe.gui.debugging.runs import RunList
from netloupe.gui.debugging.what_if import WhatIfs
from netloupe.gui.docking.docks import Dock
from netloupe.gui.docking.places import BY_TITLE, DOCKS, Area, panels_in
from netloupe.gui.docking.presence import Presence
from netloupe.gui.editing.dialog import OperationDialog
from netloupe.gui.editing.surgery import AttributesDialog
from netloupe.gui.files.opening import Files
from netloupe.gui.graph_view.panel import GraphPanel
from netloupe.gui.inspector.panel import Inspector
from netloupe.gui.panels.history import History
from netloupe.gui.panels.metadata import Metadata
from netloupe.gui.panels.nodes import NodeList
from netloupe.gui.panels.notes import Notes
from netloupe.gui.panels.timeline import Timeline
from netloupe.gui.scans.bar import ScanBar
from netloupe.gui.scans.page import ScanPage
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.tensors.overview import Overview
from netloupe.gui.tensors.tree import TensorTree
from netloupe.gui.training.panel import TrainingPanel
from netloupe.gui.widgets.controls import column, connect_all, frame, stack

LOWEST_LIST = 70
"""Lists scroll, so they give way to a panel that needs the height."""
ROOM_FOR_GRAPH = 285
"""Its bars and about three nodes. A panel leaves it that, or else half."""


class Workbench(QMainWindow):
    def __init__(self, workspace: Workspace, settings: QSettings) -> None:
        super().__init__()
        self._workspace, self._settings, self._arranged = workspace, settings, False
        self._docked: QByteArray | None = None
        """Where the docks were, while they give way to a scan."""
        self._usual_height: int | None = None
        """That of the run's dock, while a panel has made it taller."""
        self._fitted: str | None = None
        """The panel that it was last fitted to."""
        self._presence = Presence(workspace)

    def build(self, actions: Mapping[str, QAction], files: Files) -> Iterator[None]:
        """It yields between panels, so that the window can answer meanwhile."""
        workspace, settings = self._workspace, self._settings
        self._files, self._previews = files, workspace.workers.queue("try-edit")
        self.graph, self.notes = GraphPanel(workspace, actions), Notes(workspace, actions)
        yield
        self.inspector = Inspector(workspace, actions)
        yield
        self.overview = Overview(workspace, actions)
        yield
        self.tensors, self.nodes = TensorTree(workspace, actions), NodeList(workspace)
        self.history, self.timeline = History(workspace, actions, files.save_saved_items), Timeline(workspace)
        yield
        self.training = TrainingPanel(workspace, actions)
        yield
        self.breakpoints, self.what_ifs = BreakpointList(workspace, actions), WhatIfs(workspace, actions)
        self.pause, self.compare = PauseBanner(workspace), ComparePanel(workspace, actions)
        self.problems, self.profile = Problems(workspace), Profile(workspace)
        self.call_stack, self.repair = CallStack(workspace), RepairPanel(workspace, actions)
        self.runs, self.metadata = RunList(workspace, actions, files.delete_run), Metadata(workspace)
        yield
        self.scan = ScanPage(workspace.segmenting, self.inspector.appearance)
        self.scan_bar = ScanBar(workspace, self.inspector, actions)
        yield
        self.docks = {
            name: Dock(name, {each.title: getattr(self, each.attribute) for each in panels_in(name)}, self)
            for name in DOCKS
        }
        self.closed = set(settings.value("closed-docks", [], list)) & self.docks.keys()  # type: ignore[call-overload]
        for panel in (*panels_in("Lists"), *panels_in("Edits")):
            getattr(self, panel.attribute).setMinimumHeight(LOWEST_LIST)
        self._middle = stack(self.graph, self.overview, self.scan)
        self._banners = frame("", column(self.notes, self.pause, spacing=0))
        self.setCentralWidget(frame("page", column(self.scan_bar, self._banners, self._middle, spacing=0, grow=2)))
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setDockOptions(QMainWindow.DockOption.AllowNestedDocks)
        self._place_docks()
        workspace.opened.connect(self._opened)
        self.inspector.node.attribute_chosen.connect(self._change_attribute)
        workspace.selection.changed.connect(self._follow_scan)
        workspace.comparing.started.connect(lambda: self.show_panel("Compare"))
        workspace.repairing.started.connect(lambda: self.show_panel("Repair"))
        debugger = workspace.debugger
        connect_all(self._follow, workspace.document.changed, workspace.adjusted, workspace.problems.changed)
        connect_all(self._follow, workspace.training.changed, debugger.changed)
        for dock in self.docks.values():
            dock.turned.connect(self._show_docks)
            dock.dismissed.connect(partial(self._dismiss, dock))

    def operate(self, kind: type[Operation]) -> None:
        """On the tensors that are selected in the tree; if that is the inspector's weight, on its selected cells.

        With no tensor selected, it is on the selected node's first weight.
        """
        names, weight = self.tensors.selected_names, self.inspector.edited_weight
        node, model = self._workspace.selected_node, self._workspace.document.model
        read = [name for name in node.reads if name in model.tensors] if node and model else []
        names = names or ([weight] if weight else read[:1])
        index = self.inspector.editor.index.text() if names == [weight] else ""
        OperationDialog(self, self._workspace, self._previews, names, index, self._files.folder).offer(kind)

    def _change_attribute(self, name: str) -> None:
        if (graph := self._workspace.document.graph) and (node := self._workspace.model_node):
            AttributesDialog(self, self._workspace, graph, node, name).open()

    def dock_of(self, panel: str) -> Dock:
        return next(dock for dock in self.docks.values() if panel in dock.pages)

    def show_panel(self, panel: str) -> None:
        self._workspace.leave_scan()
        dock = self.dock_of(panel)
        self.closed.discard(dock.objectName())
        self._presence.add(BY_TITLE[panel])
        self._show_docks()
        dock.turn_to(dock.pages[panel])

    def shows(self, dock: str) -> bool:
        return not self.docks[dock].isHidden()

    @property
    def shows_overview(self) -> bool:
        return self._middle.currentWidget() is self.overview

    def toggle_overview(self) -> None:
        self._workspace.leave_scan()
        self._show_in_middle(self.graph if self.shows_overview else self.overview)
        self._workspace.adjusted.emit()

    def toggle_dock(self, name: str) -> None:
        self.closed = self.closed | {name} if self.shows(name) else self.closed - {name}
        self._workspace.leave_scan()
        if name not in self.closed and not any(each in self._presence for each in panels_in(name)):
            self._presence.add(next(filter(self._presence.is_possible, panels_in(name))))
        self._show_docks()

    def reset_layout(self) -> None:
        self.closed.clear()
        self._usual_height = self._fitted = None
        self._place_docks()
        self._show_docks()
        QTimer.singleShot(0, self, self._size_docks)  # They have no sizes to change until they are laid out.

    def remember_layout(self) -> None:
        if self._arranged:
            self._give_room_back()
            self._settings.setValue("docks", self._docked or self.saveState())
            self._settings.setValue("closed-docks", sorted(self.closed))

    def showEvent(self, event: QShowEvent) -> None:
        if not self._arranged:
            self._arranged, state = True, self._settings.value("docks")
            if not (isinstance(state, QByteArray) and self.restoreState(state)):
                QTimer.singleShot(0, self, self._size_docks)  # Once the panels that have nothing to say are gone.

    def _place_docks(self) -> None:
        self.setCorner(Qt.Corner.BottomLeftCorner, Area.LeftDockWidgetArea)
        self.setCorner(Qt.Corner.BottomRightCorner, Area.RightDockWidgetArea)
        for name, dock in self.docks.items():
            dock.setFloating(False)
            self.addDockWidget(DOCKS[name][0], dock)

    def _size_docks(self) -> None:
        lists, edits, run, inspector = self.docks.values()
        width, height = self.window().width(), self.window().height()
        self.resizeDocks([lists, inspector], [max(290, width // 5), width * 35 // 100], Qt.Orientation.Horizontal)
        self.resizeDocks(
            [lists, edits, run], [height * 7 // 10, height * 3 // 10, height // 5], Qt.Orientation.Vertical
        )
        self._fitted = None
        self._make_room()

    def _follow(self) -> None:
        appeared = self._presence.update()
        self._show_docks()
        for panel in appeared:
            if panel.comes_forward:
                (dock := self.docks[panel.dock]).tabs.setCurrentIndex(dock.place_of(dock.pages[panel.title]))

    def _dismiss(self, dock: Dock) -> None:
        self._presence.remove(BY_TITLE[dock.title])
        self._show_docks()

    def _show_docks(self) -> None:
        in_scan = self._workspace.selection.shows_scan
        for name, dock in self.docks.items():
            present = [each in self._presence for each in panels_in(name)]
            dock.show_tabs(present)
            dock.closer.setVisible(BY_TITLE[dock.title].appears is not None)
            dock.setVisible(any(present) and not in_scan and name not in self.closed)
        if not in_scan:
            self._make_room()

    def _make_room(self) -> None:
        """The run's dock grows for the panel on show, and stays so while it has tabs that the user turns between."""
        dock = self.docks["Run"]
        if not (self.shows("Run") and self._arranged) or dock.title == self._fitted:
            return
        left, self._fitted = self._fitted, dock.title
        if share := BY_TITLE[dock.title].height:
            if self._workspace.document.graph:
                share = min(share, max(0.5, 1 - ROOM_FOR_GRAPH / self.height()))
            self._usual_height = self._usual_height or min(dock.height(), self.window().height() // 4)
            self._fit_run(max(dock.height(), round(self.height() * share)), Area.BottomDockWidgetArea)
        elif left and BY_TITLE[left] not in self._presence:
            self._give_room_back()

    def _give_room_back(self) -> None:
        if height := self._usual_height:
            self._usual_height = None
            self._fit_run(height, Area.LeftDockWidgetArea)

    def _fit_run(self, height: int, corner: Area) -> None:
        self.setCorner(Qt.Corner.BottomLeftCorner, corner)
        self.resizeDocks([self.docks["Run"]], [height], Qt.Orientation.Vertical)

    def _show_in_middle(self, page: QWidget) -> None:
        """A stack would else keep room for its largest page, and deny that to the docks."""
        for each in (self.graph, self.overview, self.scan):
            policy = QSizePolicy.Policy.Preferred if each is page else QSizePolicy.Policy.Ignored
            each.setSizePolicy(policy, policy)
        self._middle.setCurrentWidget(page)

    def _follow_scan(self) -> None:
        """A scan gets the whole window: the docks give way, and the inspector moves to the middle."""
        if (in_scan := self._workspace.selection.shows_scan) == (self._middle.currentWidget() is self.scan):
            return
        if in_scan:
            self._docked = self.saveState()
            self.scan.borrow(self.inspector)
        else:
            self.docks["Inspector"].take_back(self.inspector)
            self.inspector.appearance.leave_scan()
        self._show_in_middle(self.scan if in_scan else self.graph)
        self._banners.setVisible(not in_scan)
        if not in_scan and self._docked:
            self.restoreState(self._docked)
            self._docked = None
        self._show_docks()
        (self.inspector.slices.images[0] if in_scan else self.graph.canvas).setFocus()

    def _opened(self) -> None:
        self._presence.clear()
        self._give_room_back()
        self._fitted = None
        self._follow()
        self._show_in_middle(self.graph if self._workspace.document.graph else self.overview)
        self._workspace.adjusted.emit()
        self.graph.canvas.setFocus()
