"""The Node page: what the file says of a node, what it is lowered to, and how it was computed."""

from collections.abc import Iterable

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QStackedWidget, QTreeWidget, QTreeWidgetItem

from netloupe.engine import Node
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import Hint, Themed, column
from netloupe.gui.look.wording import amount_text, attribute_text, joined, time_text, tooltip
from netloupe.gui.state.workspace import Workspace

LINK = Qt.ItemDataRole.UserRole


class NodePage(Themed):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.tree = QTreeWidget(columnCount=2)
        self.tree.setAccessibleName("The node's details")
        self.tree.setHeaderHidden(True)
        self.tree.setRootIsDecorated(False)
        self.tree.setItemsExpandable(False)
        self.tree.setIndentation(8)
        self.tree.setColumnWidth(0, 190)
        self.tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._stack = QStackedWidget()
        self._stack.addWidget(Hint("Select a node in the graph."))
        self._stack.addWidget(self.tree)
        self.setLayout(column(self._stack, margins=(10, 6, 6, 0)))
        self.tree.itemClicked.connect(self._follow)
        self.tree.itemActivated.connect(self._follow)
        workspace.selection.changed.connect(self._refresh, Qt.ConnectionType.QueuedConnection)
        workspace.debugger.changed.connect(self._refresh)
        workspace.diagram.typed.connect(self._refresh)

    def recolour(self) -> None:
        self._refresh()

    def _refresh(self) -> None:
        self.tree.clear()
        node, types = self._workspace.selection.node, self._workspace.diagram.types
        self._stack.setCurrentIndex(int(node is not None))
        if node is None:
            return
        self._section("Node", [("name", node.name), ("operator", node.op), *self._size(node), *self._costs(node)])
        self._section("Cannot run", [(node.problem, "")] if node.problem else [])
        self._section("Attributes", [(name, attribute_text(value)) for name, value in node.attributes.items()])
        for title, names in (("Inputs", node.reads), ("Outputs", node.outputs)):
            self._section(title, [(name, str(types.get(name, ""))) for name in names if name], links=True)
        lowering = [
            (each.op, joined(*(f"{name} {attribute_text(value)}" for name, value in each.attributes.items())))
            for each in node.lowering
        ]
        self._section("Lowering", lowering)

    def _size(self, node: Node) -> list[tuple[str, str]]:
        graph, cost = self._workspace.document.graph, self._workspace.diagram.costs.get(node.name)
        if not (graph and cost and graph.by_name.get(node.name) is node):
            return []
        flops = "unknown" if cost.flops is None else amount_text(cost.flops, "FLOPs")
        return [("parameters", f"{cost.parameters:,}"), ("arithmetic", flops)]

    def _costs(self, node: Node) -> list[tuple[str, str]]:
        if not (run := self._workspace.debugger.run):
            return []
        taken = zip(run.steps, map(run.records.get, range(run.cursor)), strict=False)
        return [
            (step.phase.value, joined(time_text(record.seconds), record.method))
            for step, record in taken
            if record and step.node is node
        ]

    def _section(self, title: str, rows: Iterable[tuple[str, str]], *, links: bool = False) -> None:
        if not (rows := list(rows)):
            return
        colours, heading = theme.current(), QTreeWidgetItem(self.tree, [title])
        heading.setFlags(Qt.ItemFlag.ItemIsEnabled)
        heading.setFont(0, theme.font(12, bold=True))
        for name, text in rows:
            item = QTreeWidgetItem(heading, [name, text])
            item.setFlags(Qt.ItemFlag.ItemIsEnabled)
            item.setForeground(0, QColor(colours.accent if links else colours.muted))
            item.setData(0, LINK, name if links else None)
            item.setToolTip(0, tooltip(name))
            item.setToolTip(1, tooltip(text))
            item.setFirstColumnSpanned(not text)
        heading.setExpanded(True)

    def _follow(self, item: QTreeWidgetItem) -> None:
        if name := item.data(0, LINK):
            self._workspace.select_value(name)
