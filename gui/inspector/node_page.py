"""The Node page: what the file says of a node, what it is lowered to, and how it was computed; or a group in sum."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QColor, QShowEvent
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from netloupe.engine import Node
from netloupe.engine.model.outline import Group
from netloupe.engine.model.records import Record
from netloupe.engine.operators.obstacles import obstacle
from netloupe.engine.running.steps import Step
from netloupe.engine.surgery.differences import changes_of
from netloupe.gui.graph_view.tips import operator_counts
from netloupe.gui.inspector.node_values import inner_title
from netloupe.gui.state.requests import SURGERY
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import (
    Hint,
    Themed,
    column,
    command_button,
    connect_all,
    frame,
    menu_button,
    row,
    stack,
)
from netloupe.gui.widgets.shortening import NameShortener
from netloupe.gui.widgets.wording import attribute_text, flops_text, joined, time_text, tooltip

LINK = Qt.ItemDataRole.UserRole
MOST_ROWS = 100


class NodePage(Themed):
    attribute_chosen = Signal(str)

    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace = workspace
        self._shown: Node | Group | None = None
        self.tree = QTreeWidget(columnCount=2)
        self.tree.setAccessibleName("The node's details")
        self.tree.setHeaderHidden(True)
        self.tree.setRootIsDecorated(False)
        self.tree.setItemsExpandable(False)
        self.tree.setIndentation(8)
        self.tree.setColumnWidth(0, 190)
        self.tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.tree.setItemDelegate(NameShortener(self.tree))
        self.edit = menu_button("Edit", actions, SURGERY, "small-menu")
        self.edit.setToolTip("Edit the graph here")
        self.cut = command_button("Cut out…", actions["cut-part"], "small")
        actions["cut-part"].enabledChanged.connect(self.edit.setVisible)
        actions["cut-part"].enabledChanged.connect(self.cut.setVisible)
        page = frame("", column(row(self.edit, self.cut, None, spacing=4), self.tree, spacing=4, grow=1))
        self._stack = stack(Hint("Select a node or a group in the graph."), page)
        self.setLayout(column(self._stack, margins=(10, 6, 6, 0)))
        self.tree.itemClicked.connect(self._follow)
        self.tree.itemActivated.connect(self._follow)
        workspace.selection.changed.connect(self._refresh, Qt.ConnectionType.QueuedConnection)
        connect_all(self._refresh, workspace.debugger.changed, workspace.diagram.typed, workspace.frames.changed)

    def recolour(self) -> None:
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self._fill()

    def _refresh(self) -> None:
        if self.isVisible():
            self._fill()

    def _fill(self) -> None:
        selection, scrolled = self._workspace.selection, self.tree.verticalScrollBar().value()
        shown, self._shown = self._shown, selection.group or selection.node
        self.tree.clear()
        self._stack.setCurrentIndex(int(selection.node is not None))
        if selection.group:
            self._describe_group(selection.group)
        elif selection.node:
            self._describe_node(selection.node)
        self.tree.doItemsLayout()
        self.tree.verticalScrollBar().setValue(scrolled if shown is self._shown else 0)

    def _describe_group(self, group: Group) -> None:
        nodes, graph = group.nodes, self._workspace.diagram.graph
        taken = self._taken(nodes)
        times, spent = defaultdict[str, float](float), defaultdict[str, float](float)
        for step, record in taken:
            times[step.phase.value] += record.seconds
            spent[step.name] += record.seconds
        totals = [(phase, time_text(seconds)) for phase, seconds in times.items()]
        self._section("Group", [("name", group.name), ("nodes", f"{len(nodes):,}"), *self._size(nodes), *totals])
        self._section("Cannot run", [(node.name, why) for node in nodes if (why := obstacle(node))], self._select_node)
        spoiled = (step for step, each in taken if any(s.nans or s.infinities for s in each.statistics.values()))
        self._section("NaN or Inf", [(step.name, step.phase.value) for step in spoiled], self._select_node)
        if graph and nodes[-1] is self._workspace.selected_node:
            inside = {node.name for node in nodes}
            made = [name for node in nodes for name in node.outputs]
            outside = dict.fromkeys(name for node in nodes for name in node.reads).keys() - made
            read = dict.fromkeys(name for node in nodes for name in node.reads if name in outside)
            ends, weights = set(graph.outputs.values()), set(graph.weights)
            self._values("Inputs", [name for name in read if name not in weights])
            leaving = (name for name in made if any(each.name not in inside for each in graph.consumers.get(name, ())))
            self._values("Outputs", [*leaving, *ends.intersection(made)])
            self._values("Weights", [name for name in read if name in weights])
        slowest = sorted(spent.items(), key=lambda each: -each[1])[:5]
        self._section("Slowest", [(name, time_text(each)) for name, each in slowest], self._select_node)
        self._section("Operators", [(op, f"{count:,}") for op, count in operator_counts(nodes)])

    def _describe_node(self, node: Node) -> None:
        times = [(step.phase.value, joined(time_text(each.seconds), each.method)) for step, each in self._taken([node])]
        scope = [("module", ".".join(node.scope))] if node.scope else []
        self._section("Node", [("name", node.name), ("operator", node.op), *scope, *self._size([node]), *times])
        self._section("Cannot run", [(why, "")] if (why := obstacle(node)) else [])
        self._section("Since the last save", [(each, "") for each in self._changes(node)])
        attributes = [(name, attribute_text(value)) for name, value in node.attributes.items()]
        self._section(
            "Attributes", attributes, self.attribute_chosen.emit if node is self._workspace.model_node else None
        )
        self._values("Inputs", node.reads, node.roles)
        self._values("Outputs", node.outputs)
        inner, types = {inner_title(node, name): name for name in node.inner_values}, self._workspace.diagram.types
        rows = [(title, str(types.get(name, ""))) for title, name in inner.items()]
        self._section("Inner values", rows, lambda title: self._workspace.select_value(inner[title], node))
        if (graph := self._workspace.diagram.graph) and node is self._workspace.selected_node:
            readers = {each.name: each.op for name in node.outputs for each in graph.consumers.get(name, ())}
            self._section("Read by", list(readers.items()), self._select_node)
        lowering = [
            (
                each.op,
                joined(
                    *(each.bodies or (f"{name} {attribute_text(value)}" for name, value in each.attributes.items()))
                ),
            )
            for each in node.lowering
        ]
        self._section("Lowering", lowering)

    def _changes(self, node: Node) -> list[str]:
        model = self._workspace.document.model
        if not (model and model.graph and (saved := model.saved.graph) and node is self._workspace.model_node):
            return []
        was = saved.by_name.get(node.name)
        return [f"It {what}" for _, what in changes_of(was, node, model.graph.names_from(saved))]

    def _size(self, nodes: Sequence[Node]) -> list[tuple[str, str]]:
        diagram = self._workspace.diagram
        costs = [diagram.costs[node.name] for node in nodes if node.name in diagram.costs]
        if diagram.trail or not costs:
            return []
        return [
            ("parameters", f"{sum(cost.parameters for cost in costs):,}"),
            ("arithmetic", flops_text([cost.flops for cost in costs]) or "unknown"),
        ]

    def _taken(self, nodes: Sequence[Node]) -> list[tuple[Step, Record]]:
        if not (run := self._workspace.diagram.run):
            return []
        wanted, added = set(nodes), self._workspace.diagram.added_steps
        names = {node.name for node in nodes}
        return [
            (step, record)
            for number, step in enumerate(run.steps[: run.cursor])
            if (step.node in wanted or added.get(number) in names) and (record := run.records.get(number))
        ]

    def _values(self, title: str, names: Iterable[str], roles: Mapping[str, str] = {}) -> None:
        types = self._workspace.diagram.types
        shown = dict.fromkeys(filter(None, names))
        rows = [(name, joined(roles.get(name, ""), str(types.get(name, "")))) for name in shown]
        self._section(title, rows, self._workspace.select_value)

    def _select_node(self, name: str) -> None:
        if (graph := self._workspace.diagram.graph) and name in graph.by_name:
            self._workspace.select_node(graph.by_name[name])

    def _section(
        self, title: str, rows: Sequence[tuple[str, str]], follow: Callable[[str], None] | None = None
    ) -> None:
        """With `follow`, the rows' names are links."""
        if not rows:
            return
        colours, heading = theme.current(), QTreeWidgetItem(self.tree, [title])
        heading.setFlags(Qt.ItemFlag.ItemIsEnabled)
        heading.setFont(0, theme.font(12, bold=True))
        for name, text in rows[:MOST_ROWS]:
            item = QTreeWidgetItem(heading, [name, text])
            item.setFlags(Qt.ItemFlag.ItemIsEnabled)
            item.setForeground(0, QColor(colours.accent if follow else colours.muted))
            item.setData(0, LINK, partial(follow, name) if follow else None)
            item.setToolTip(0, tooltip(name))
            item.setToolTip(1, tooltip(text))
            item.setFirstColumnSpanned(not text)
        if len(rows) > MOST_ROWS:
            QTreeWidgetItem(heading, [f"and {len(rows) - MOST_ROWS:,} more"]).setFlags(Qt.ItemFlag.NoItemFlags)
        heading.setExpanded(True)

    def _follow(self, item: QTreeWidgetItem) -> None:
        if follow := item.data(0, LINK):
            follow()
