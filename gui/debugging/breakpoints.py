"""The list of breakpoints, and the dialog that sets one."""

import re
from collections.abc import Mapping

from PySide6.QtCore import QModelIndex
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QWidget

from netloupe.engine import Breakpoint, Graph, InputError, Node
from netloupe.engine.debugging.breakpoints import LIMITS
from netloupe.gui.dialogs import FormDialog
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import button, choice, column, field, form, row
from netloupe.gui.widgets.sheet import Column, Sheet
from netloupe.gui.widgets.wording import parse_number

CONDITIONS = {
    "reached": "it is reached",
    "nan": "a result holds NaN or Inf",
    "above": "a magnitude is above a limit",
    "zeros": "a result is all zeros",
    "vanishing": "a gradient vanishes",
    "expression": "an expression holds",
}
SUBJECTS = {
    "both": "values and gradients",
    "values": "values: the forward pass",
    "gradients": "gradients: the backward pass",
}
EXAMPLE = "abs(x).max() > 1e4"
EXPRESSION_TIP = "x is each value or gradient in turn. Try isnan(x), x.std() < 1e-3 or (x == 0).mean() > 0.9"
TURN_TIP = "Of the innermost loop, counted from 0. On the loop's own node, it pauses as that turn begins"
NONE_YET = "F9 sets a breakpoint on the selected node. Add… sets one on an operator or a condition."


class BreakpointList(QWidget):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._breakpoints = workspace, workspace.debugger.breakpoints
        columns: list[Column[Breakpoint]] = [
            Column("", lambda each: "●" if each.enabled else "○", 22, ink=lambda _: "error"),
            Column("", str, ink=lambda each: "text" if each.enabled else "faint"),
        ]
        self.sheet = Sheet("Breakpoints", columns, headed=False)
        self.sheet.setToolTip("Click a dot to disable it, double-click to edit, or press Delete")
        self.add = button("Add…", actions["new-breakpoint"].trigger, "link")
        self.remove = button("Remove", lambda: self._breakpoints.remove(self.sheet.current), "link")
        self.setLayout(
            column(self.sheet, row(self.add, self.remove, None, margins=(8, 0, 8, 4)), margins=(4, 4, 0, 0), spacing=2)
        )
        self.sheet.show_while_chosen(self.remove)
        self.sheet.clicked.connect(self._clicked)
        self.sheet.opened.connect(lambda each: BreakpointDialog(self, workspace, each).open())
        self.sheet.deleted.connect(self._breakpoints.remove)
        self._breakpoints.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.sheet.fill(self._breakpoints.all, NONE_YET)

    def _clicked(self, index: QModelIndex) -> None:
        breakpoint, graph = self.sheet.rows[index.row()], self._workspace.document.graph
        if index.column() == 0:
            self._breakpoints.switch(breakpoint)
        elif graph and breakpoint.node in graph.all_nodes:
            self._workspace.select_node(graph.all_nodes[breakpoint.node])


class BreakpointDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, old: Breakpoint | None = None) -> None:
        super().__init__(parent, "Breakpoint", "Set")
        self._breakpoints, self._old = workspace.debugger.breakpoints, old
        shown = old or Breakpoint("expression", expression=EXAMPLE)
        self.place = _places(workspace.document.graph, workspace.selected_node, shown)
        self.condition = choice("Condition", CONDITIONS, shown.condition)
        self.subject = choice("What to watch", SUBJECTS, shown.subject)
        self.limit = field("Limit", text="" if shown.limit is None else f"{shown.limit:.15g}", mono=True)
        self.expression = field("Expression", EXAMPLE, EXPRESSION_TIP, text=shown.expression, mono=True)
        rows = {"Pause at": self.place, "When": self.condition, "Limit": self.limit, "Expression": self.expression}
        self.turn = field("Turn", "any", TURN_TIP, text="" if shown.turn is None else str(shown.turn), mono=True)
        self._form = form(rows | {"Watching": self.subject, "In turn": self.turn})
        self._graph = graph = workspace.document.graph
        self._form.setRowVisible(self.turn, bool(graph and graph.bodies) or shown.turn is not None)
        self.setLayout(column(self._form, self.problem, None, row(None, *self.buttons), margins=(18, 16, 18, 14)))
        self.resize(500, 250)
        self.condition.currentIndexChanged.connect(self._show_fields)
        self._show_fields()

    def _show_fields(self) -> None:
        condition = self.condition.currentData()
        self._form.setRowVisible(self.limit, condition in LIMITS)
        self._form.setRowVisible(self.expression, condition == "expression")
        self._form.setRowVisible(self.subject, condition != "vanishing")
        self.limit.setPlaceholderText(f"{LIMITS.get(condition, 0):g}")

    def _apply(self) -> None:
        condition, (node, op), text = self.condition.currentData(), self.place.currentData(), self.limit.text().strip()
        limit = parse_number(text, "The limit") if text and condition in LIMITS else None
        expression = self.expression.text().strip() if condition == "expression" else ""
        subject = "both" if condition == "vanishing" else self.subject.currentData()
        if (digits := self.turn.text().strip().replace(",", "")) and not re.fullmatch("[0-9]{1,18}", digits):
            raise InputError("The turn is a whole number from 0 up.")
        turn = int(digits) if digits else None
        chosen = Breakpoint(condition, node, op, limit, expression, subject, turn=turn)
        if self._graph and turn is not None:
            chosen.check(self._graph)
        self._breakpoints.put(chosen, self._old)
        self.accept()


def _places(graph: Graph | None, selected: Node | None, shown: Breakpoint) -> QComboBox:
    places: dict[object, str] = {(None, None): "any node"}
    places |= {(name, None): f"the node {name}" for name in (shown.node, selected and selected.name) if name}
    places |= {
        (None, op): f"any {op}" for op in sorted({node.op for node in graph.all_nodes.values()} if graph else ())
    }
    return choice("Where", places, (shown.node, shown.op))
