"""A banner that says why the run has paused, with the ways on."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from netloupe.engine.running.alterations import FULL
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, Paragraph, button, column, row

WIDEN_TIP = "Try it, with the nodes that read its result. Compare › Which nodes must stay in float32? makes such a file"


class PauseBanner(QFrame):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setProperty("role", "banner")
        self._workspace, self._debugger = workspace, workspace.debugger
        self.title, self.reason = Line(role="error"), Paragraph(least_width=100)
        self.reason.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.element = button("Go to the element", lambda: self.go(source=False), "small")
        self.source = button("Go to the input", lambda: self.go(source=True), "small")
        self.widen = button("Keep this node in float32", self._widen, "small", WIDEN_TIP)
        ways = row(self.element, self.source, self.widen, None, spacing=4)
        self.setLayout(column(self.title, self.reason, ways, margins=(14, 8, 8, 8), spacing=3))
        self._debugger.changed.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        found, model = self._debugger.paused, self._workspace.document.model
        self.setVisible(bool(found and found.reason))
        if found and model:
            self.title.setText(found.title)
            self.reason.setText(f"{found.spot}. {found.reason}" if found.spot else found.reason)
            self.element.setVisible(found.spot is not None)
            self.source.setVisible(found.source is not None)
            self.source.setText(
                f"Go to the {'weight' if found.source and found.source.key.name in model.tensors else 'input'}"
            )
            run = self._debugger.innermost
            self.widen.setVisible(
                bool(found.step.node and run and run.alterations.precision.of(found.step.name) != FULL)
            )

    def go(self, *, source: bool) -> None:
        if (found := self._debugger.paused) and (spot := found.source if source else found.spot):
            self._workspace.point_at(spot.key, spot.element)

    def _widen(self) -> None:
        """A result that is too large for the narrow type would overflow on its way into a narrow reader."""
        if (found := self._debugger.paused) and (node := found.step.node) and (run := self._debugger.innermost):
            readers = [each.name for name in node.outputs for each in run.graph.consumers.get(name, ())]
            self._debugger.set_precision_of([node.name, *readers], FULL)
