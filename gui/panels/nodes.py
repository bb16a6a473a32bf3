"""The nodes of the graph or body on show, in running order."""

from PySide6.QtGui import QShowEvent

from netloupe.engine import Graph, Node
from netloupe.engine.operators.obstacles import obstacle
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import connect_all
from netloupe.gui.widgets.lists import FilteredList, matcher
from netloupe.gui.widgets.rows import Cell


class NodeList(FilteredList):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("nodes", ("NAME AND OPERATOR",))
        self._workspace, self._queue = workspace, workspace.workers.queue("nodes")
        self._listed: Graph | None = None
        self._nodes: dict[str, Node] = {}
        self.show_rows([])
        self.chosen.connect(lambda name: workspace.selection.select_node(self._nodes[name]))
        self.filter.textChanged.connect(self._list)
        connect_all(
            self._refresh,
            workspace.opened,
            workspace.diagram.went,
            workspace.diagram.laid_out,
            workspace.selection.changed,
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def cell(self, row: int, column: int) -> Cell:
        node = self._nodes[str(self.keys[row])]
        return Cell(node.name, node.op, badge="cannot run" if obstacle(node) else "")

    def tip(self, row: int) -> str:
        node = self._nodes[str(self.keys[row])]
        return "\n".join(filter(None, (node.name, node.op, obstacle(node))))

    def _refresh(self) -> None:
        """Nothing is listed until the list is looked at."""
        if not self.isVisible():
            return
        if (graph := self._workspace.diagram.graph) is not self._listed:
            if not (graph and self._listed and graph.source and graph.source is self._listed.source):
                self._show({})
                self.filter.clear()
            self._listed = graph
            self._list()
        self._follow_selection()

    def _list(self) -> None:
        nodes, matches = self._listed.nodes if self._listed else (), matcher(self.filter.text())
        self._queue.replace(
            lambda _: {node.name: node for node in nodes if matches(f"{node.name} {node.op}".lower())}, self._show
        )

    def _show(self, nodes: dict[str, Node]) -> None:
        self._nodes, self.rows.labels = nodes, list(nodes)
        self.show_rows(list(nodes))
        self._follow_selection()

    def _follow_selection(self) -> None:
        node = self._workspace.selection.node
        self.follow(node.name if node else None)
