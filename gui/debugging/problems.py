"""The Problems panel. It looks while it is in sight, and each row leads to its place."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from netloupe.engine import Control, Key, NetloupeError, find_problems
from netloupe.engine.debugging.problems import ERRORS, KINDS, NOTES, Problem
from netloupe.engine.model.statistics import Statistics
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, Paragraph, column, connect_all
from netloupe.gui.widgets.sheet import FIT, Column, Sheet
from netloupe.gui.widgets.wording import counted, joined

INKS = dict.fromkeys(ERRORS, "error") | dict.fromkeys(NOTES, "muted")
NARROWEST_TEXT = 220
WAYS = {"drift": ": see Inputs (Ctrl+I)."}
LANDMARKS = {"nan": "fault", "range": "max", "exploding": "max"}


class Problems(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._queue = workspace, workspace.workers.queue("problems")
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
        connect_all(self._look, workspace.survey.changed, workspace.debugger.changed, workspace.opened)

    def showEvent(self, event: QShowEvent) -> None:
        self._look()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        """Where long names leave the texts no room, the line below the table says them."""
        room = self.sheet.viewport().width() - self.sheet.columnWidth(0) - self.sheet.columnWidth(1)
        self.sheet.show_columns(lambda number: number < 2 or room >= NARROWEST_TEXT)

    def _look(self) -> None:
        workspace, model = self._workspace, self._workspace.document.model
        if not (model and self.isVisible()) or workspace.debugger.busy:
            return
        run, cursor = workspace.debugger.run, workspace.debugger.cursor
        known = {name: each for name, each in workspace.survey.findings.items() if isinstance(each, Statistics)}
        looked = joined(
            f"{len(known):,} of {counted(len(model.tensors), 'tensor')}",
            f"{cursor:,} of {counted(len(run.steps), 'step')}" if run else None,
        )

        def work(control: Control) -> list[Problem] | None:
            try:
                return find_problems(model, run, summaries=known, control=control)
            except (NetloupeError, IndexError):
                if run and run.cursor == cursor:
                    raise
                return None  # The run has moved meanwhile, and will be looked at again.

        def show(found: list[Problem] | None) -> None:
            if found is not None:
                count = sum(each.kind not in NOTES for each in found)
                verdict = counted(count, "problem") if count else "No problems"
                self.summary.setText(f"{verdict} in {looked.replace(' · ', ' and ')}")
                more = " Continue (F5) and Backward (F6) bring values and gradients to look at." * (
                    not cursor and bool(run)
                )
                self.sheet.fill(found, f"Nothing looks wrong.{more}")
                self._arrange()
                self._explain(self.sheet.current or next(iter(found), None))

        self._queue.replace(work, show)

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
