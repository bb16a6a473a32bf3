"""The Problems panel. Each row leads to its place."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from netloupe.engine import Key
from netloupe.engine.debugging.problems import ERRORS, KINDS, NOTES, Problem
from netloupe.engine.wording import counted
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, Paragraph, column
from netloupe.gui.widgets.sheet import FIT, Column, Sheet

INKS = dict.fromkeys(ERRORS, "error") | dict.fromkeys(NOTES, "muted")
NARROWEST_TEXT = 220
WAYS = {"drift": ": see Inputs (Ctrl+I)."}
LANDMARKS = {"nan": "fault", "range": "max", "exploding": "max"}


class Problems(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._search = workspace, workspace.problems
        columns: list[Column[Problem]] = [
            Column("KIND", lambda each: KINDS[each.kind], FIT, ink=lambda each: INKS.get(each.kind, "attention")),
            Column("WHERE", lambda each: each.subject, FIT),
            Column("WHAT", lambda each: each.text, ink=lambda _: "muted"),
        ]
        self.summary, self.sheet = Line(role="caption"), Sheet("Problems", columns)
        self.sheet.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.detail = Paragraph()
        """The whole text of the chosen row, or else of the gravest."""
        self.setLayout(column(self.summary, self.sheet, self.detail, margins=(12, 6, 4, 6), spacing=2, grow=1))
        self.sheet.chosen.connect(self._explain)
        self.sheet.chosen.connect(self._go)
        self._search.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._search.watch(True)

    def hideEvent(self, event: QHideEvent) -> None:
        self._search.watch(False)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        """Where long names leave the texts no room, the line below the table says them."""
        room = self.sheet.viewport().width() - self.sheet.columnWidth(0) - self.sheet.columnWidth(1)
        self.sheet.show_columns(lambda number: number < 2 or room >= NARROWEST_TEXT)

    def _refresh(self) -> None:
        search, model, run = self._search, self._workspace.document.model, self._workspace.debugger.run
        verdict = counted(search.count, "problem") if search.count else "No problems"
        if notes := len(search.found) - search.count:
            verdict += f" and {counted(notes, 'note')}"
        tensors = f"{search.tensors_read:,} of {counted(len(model.tensors) if model else 0, 'tensor')}"
        steps = f" and {search.steps_read:,} of {counted(len(run.steps), 'step')}" if run else ""
        self.summary.setText(f"{verdict} in {tensors}{steps}")
        more = " Continue (F5) and Backward (F6) bring values and gradients to look at."
        self.sheet.fill(search.found, f"Nothing looks wrong.{more if run and not search.steps_read else ''}")
        self._arrange()
        self._explain(self.sheet.current or next(iter(search.found), None))

    def _explain(self, problem: Problem | None) -> None:
        self.detail.setText(f"{problem.text.removesuffix('.')}{WAYS.get(problem.kind, '')}" if problem else "")

    def _go(self, problem: Problem) -> None:
        graph = self._workspace.document.graph
        node = graph.by_name.get(problem.node or "") if graph else None
        key = problem.key or (Key(node.outputs[0]) if node and node.outputs else None)
        if key:
            self._workspace.point_at(key, problem.element or LANDMARKS.get(problem.kind), node)
        elif node:
            self._workspace.select_node(node)
