"""Every node, in running order."""

from PySide6.QtGui import QShowEvent

from netloupe.engine import Graph
from netloupe.gui.panels.lists import FilteredList
from netloupe.gui.state.workspace import Workspace


class NodeList(FilteredList):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("nodes", ("NAME AND OPERATOR",))
        self._workspace = workspace
        self._listed: Graph | None = None
        self.view.setRootIsDecorated(False)
        self.fill([])
        self.chosen.connect(self._select)
        workspace.opened.connect(self._refresh)
        workspace.selection.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        """A large graph takes a moment to list, so that waits until the list is looked at."""
        if not self.isVisible():
            return
        graph, node = self._workspace.document.graph, self._workspace.selection.node
        if graph is not self._listed:
            self._listed, self.items = graph, {}
            self.fill([self.row(each.name, each.op, name=each.name) for each in (graph.nodes if graph else ())])
        self.follow(node.name if node else None)

    def _select(self, name: str) -> None:
        if self._listed:
            self._workspace.selection.select_node(self._listed.by_name[name])
