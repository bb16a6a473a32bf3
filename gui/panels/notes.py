"""A banner with what the user should know about the file, though it opened."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame

from netloupe.engine.wording import counted
from netloupe.gui.dialogs import message
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Line, Paragraph, button, column, row
from netloupe.io.loading.keys import key_in

LONGEST = 240


class Notes(QFrame):
    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self.setProperty("role", "banner")
        self._workspace, self.text, self.paths = workspace, Paragraph(role="attention", least_width=100), Line()
        self._notes: list[str] = []
        self.more = button("Read all…", lambda: message(self, "\n\n".join(self._notes)).open(), "small")
        self.key = button("Pick a key…", actions["pick-key"].trigger, "small")
        self._bind = button("Bind weights…", actions["bind-weights"].trigger, "small")
        self.use = button("Read the inputs", workspace.remembered.use_withheld, "small")
        self.use.setToolTip("Feed the model these files, now and whenever a project asks for them")
        ways = column(self.use, self.key, self._bind, self.more, button("Dismiss", self.hide, "small"), spacing=3)
        self.setLayout(row(column(self.text, self.paths, spacing=2), ways, margins=(14, 6, 8, 6), grow=0))
        workspace.remembered.changed.connect(self._refresh)

    def _refresh(self) -> None:
        model, withheld = self._workspace.document.model, self._workspace.remembered.withheld
        unread = [f"Not read: {counted(len(withheld), 'input file')} outside the project's folder."] if withheld else []
        advised = [key_in(note) for note in (*unread, *(model.notes if model else ()))]
        self._notes = [note for note, _ in advised]
        text = " ".join(self._notes)
        self.text.setText(text if len(text) <= LONGEST else f"{text[:LONGEST].rpartition(' ')[0] or text[:LONGEST]} …")
        self.more.setVisible(len(text) > LONGEST)
        self.key.setVisible(any(key for _, key in advised))
        self.paths.setText(", ".join(str(path.resolve()) for path in withheld))
        for part in (self.paths, self.use):
            part.setVisible(bool(withheld))
        self._bind.setVisible(bool(model and model.missing_weights))
        self.setVisible(bool(advised))
