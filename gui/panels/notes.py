"""A banner with what the user should know about the file, though it opened."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from netloupe.gui.look.widgets import Line, button, row
from netloupe.gui.state.workspace import Workspace


class Notes(QFrame):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setProperty("role", "banner")
        self._workspace, self.text = workspace, Line(role="attention")
        self._bind = button("Bind weights…", actions["bind-weights"].trigger, "small")
        self.setLayout(row(self.text, self._bind, button("Dismiss", self.hide, "small"), margins=(14, 6, 8, 6), grow=0))
        workspace.opened.connect(self._opened)

    def _opened(self) -> None:
        if model := self._workspace.document.model:
            self.text.setText(" ".join(model.notes))
            self._bind.setVisible(bool(model.missing_weights))
            self.setVisible(bool(model.notes))
