"""The line above the graph: the model's totals or the way out of a subgraph, and what the selected node offers."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPushButton, QWidget

from netloupe.engine.wording import counted
from netloupe.gui.graph_layout.colourings import COLOURINGS
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, button, column, command_button, connect_all, frame, menu_of, refill, row
from netloupe.gui.widgets.wording import flops_text, joined


class Summary(Line):
    """Its last figures give way whole: half a number is another number."""

    def shown_text(self) -> str:
        parts = self.text().split(" · ")
        shorter = (joined(*parts[:count]) for count in range(len(parts), 0, -1))
        fitting = (text for text in shorter if self.fontMetrics().horizontalAdvance(text) <= self.width() + 1)
        return next(fitting, None) or super().shown_text()


class GraphBar(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._counted = workspace, ""
        self.summary = Summary(role="caption")
        self.summary.setFixedHeight(34)
        self.back = command_button("← Back", actions["leave"], "small")
        self.into = command_button("Step into", actions["step-into"], "small")
        self.out = command_button("Step out", actions["step-out"], "small")
        self.supply = command_button("Supply output…", actions["supply"], "small")
        self.backward = command_button("Backward graph", actions["backward-graph"], "segment")
        self.stack = command_button("Stack", actions["stack"], "segment")
        self.stack.setAccessibleName("Stack identical blocks")
        self.colour = QPushButton()
        self.colour.setMenu(menu_of(self, actions, ["colour-kind", *(f"colour-{each.id}" for each in COLOURINGS)]))
        self.colour.setProperty("role", "colouring")
        self.colour.setAccessibleName("Colour by")
        self.colour.setToolTip("What the nodes are coloured by")
        self.again = button("Lay out", actions["lay-out"].trigger, "small-primary")
        self.again.hide()
        self.openers: list[QPushButton] = []
        self._offers = row(spacing=4)
        parts = (
            self.back,
            self.summary,
            self.again,
            self._offers,
            self.into,
            self.out,
            self.supply,
            self.stack,
            self.colour,
            self.backward,
        )
        self.setLayout(column(row(*parts, margins=(12, 0, 8, 0), grow=1), frame("rule"), spacing=0))
        diagram = workspace.diagram
        for signal in (diagram.laid_out, diagram.restyled, workspace.debugger.changed, workspace.selection.changed):
            signal.connect(self._refresh)
        workspace.frames.changed.connect(self._refresh)
        connect_all(self._count, diagram.typed, workspace.opened)

    def _refresh(self) -> None:
        diagram, node = self._workspace.diagram, self._workspace.selected_node
        trail, stack = self._trail(), self._workspace.debugger.stack
        self.into.setVisible(bool(stack) and stack[-1].can_enter and stack[-1].graph is diagram.graph)
        self.out.setVisible(len(stack) > 1)
        self.summary.setText(trail or self._counted)
        self.colour.setText(f"Colour: {diagram.colouring.title if diagram.colouring else 'Kind'}")
        self.again.setVisible(diagram.scene is None and diagram.given_up)
        self.stack.setVisible(any(repeats.runs for repeats in diagram.repeats))
        self.stack.setChecked(diagram.detail.stacked)
        self.back.setVisible(bool(trail))
        self.supply.setVisible(bool(node and self._workspace.debugger.cannot_run(node) and not trail))
        self.backward.setVisible(not trail)
        self.backward.setChecked(diagram.shows_backward)
        self.openers = [
            button(f"Open {name}".replace("&", "&&"), partial(self._workspace.open_subgraph, name), "small")
            for name in (node.subgraphs if node else ())
        ]
        refill(self._offers, self.openers)

    def _trail(self) -> str:
        frame = self._workspace.frames.shown
        turns = {each.node: each.turn for each in frame.places} if frame else {}
        trail = " › ".join(
            f"{node.name}: {name if (turn := turns.get(node.name)) is None else f'turn {turn:,}'}"
            for node, name in self._workspace.diagram.trail
        )
        return joined(trail, "finished" if frame and frame not in self._workspace.debugger.stack else None)

    def _count(self) -> None:
        self._counted = self._totals()
        self._refresh()

    def _totals(self) -> str:
        model, costs = self._workspace.document.model, self._workspace.diagram.costs
        if not (model and (graph := model.graph) and costs):
            return ""
        # A shared weight counts once, so this is not the sum over the nodes.
        weights = set(graph.weights).intersection(tensors := model.tensors) - graph.fixed
        parameters = counted(sum(graph.packed.get(name, tensors[name].size) for name in weights), "parameter")
        return joined(
            counted(len(graph.nodes), "node"), parameters, flops_text([cost.flops for cost in costs.values()])
        )
