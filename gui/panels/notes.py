"""A banner with what the user should know about the file, though it opened."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from netloupe.gui.look.widgets import Line, button, column, row
from netloupe.gui.look.wording import counted
from netloupe.gui.state.workspace import Workspace


class Notes(QFrame):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setProperty("role", "banner")
        self._workspace, self.text, self.paths = workspace, Line(role="attention"), Line()
        self._bind = button("Bind weights…", actions["bind-weights"].trigger, "small")
        self.use = button("Read the inputs", workspace.use_withheld, "small")
        self.use.setToolTip("Feed the model these files, now and whenever a project asks for them")
        words, dismiss = column(self.text, self.paths, spacing=2), button("Dismiss", self.hide, "small")
        self.setLayout(row(words, self.use, self._bind, dismiss, margins=(14, 6, 8, 6), grow=0))
        workspace.withheld_changed.connect(self._refresh)

    def _refresh(self) -> None:
        model, withheld = self._workspace.document.model, self._workspace.withheld
        unread = [f"Not read: {counted(len(withheld), 'input file')} outside the project's folder."] if withheld else []
        notes = [*unread, *(model.notes if model else ())]
        self.text.setText(" ".join(notes))
        self.paths.setText(", ".join(str(path.resolve()) for path in withheld))
        for part in (self.paths, self.use):
            part.setVisible(bool(withheld))
        self._bind.setVisible(bool(model and model.missing_weights))
        self.setVisible(bool(notes))
