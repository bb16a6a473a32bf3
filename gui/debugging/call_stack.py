"""The call stack: the model, and each turn of a body that the run has stepped into."""

from PySide6.QtWidgets import QWidget

from netloupe.engine.debugging.frames import Frame
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import column, connect_all
from netloupe.gui.widgets.sheet import Column, Sheet

OUTSIDE = "Step into (Ctrl+F11) enters the body of an If, Loop or Scan."


class CallStack(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()

        def ink(frame: Frame) -> str:
            return "accent" if frame.graph is workspace.diagram.graph else "text"

        columns: list[Column[Frame]] = [
            Column("INSIDE", lambda each: each.places[-1].node if each.places else "the model", 170, ink=ink),
            Column("BODY", lambda each: each.places[-1].body if each.places else "", 100),
            Column("TURN", _turn_text, 70),
            Column("NEXT STEP", _next_text),
        ]
        self._workspace, self.sheet = workspace, Sheet("Call stack", columns)
        self.setLayout(column(self.sheet, margins=(12, 0, 8, 0)))
        self.sheet.chosen.connect(self._go)
        connect_all(self._refresh, workspace.debugger.changed, workspace.diagram.went)
        self._refresh()

    def _refresh(self) -> None:
        stack = self._workspace.debugger.stack
        self.sheet.fill(stack[::-1] if len(stack) > 1 else [], OUTSIDE)

    def _go(self, frame: Frame) -> None:
        self._workspace.frames.show(frame.graph)
        if (step := frame.run.next_step) and step.node:
            self._workspace.select_node(step.node)


def _turn_text(frame: Frame) -> str:
    return "" if not frame.places or (turn := frame.places[-1].turn) is None else f"{turn:,}"


def _next_text(frame: Frame) -> str:
    return f"{step.name} ({step.op}), {step.phase}" if (step := frame.run.next_step) else "the end of the body"
