"""The find bar: a query, how many nodes match it, and the way from one to the next."""

from collections.abc import Mapping

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QKeyEvent
from PySide6.QtWidgets import QToolButton, QWidget

from netloupe.gui.graph_view.annotations import Annotator
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import Label, button, column, field, frame, row
from netloupe.gui.widgets.wording import tooltip

HELP = "Every word must match. To look in one place only: name:encoder, op:conv, attr:strides=2,2 or shape:64x32"


class Finder(QWidget):
    closed = Signal()

    def __init__(self, workspace: Workspace, annotator: Annotator, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace, self._annotator = workspace, annotator
        self._place: int | None = None
        self._waiting = 0
        """A move that was asked for before the search was done."""
        self.query = field("Find in the graph", "Name, operator, attribute or shape", tooltip(HELP))
        self.count = Label(role="caption")
        previous, following = QToolButton(), QToolButton()
        previous.setDefaultAction(actions["find-previous"])
        following.setDefaultAction(actions["find-next"])
        done = button("Done", self.finish, "small", "Close the find bar (Esc)")
        parts = row(self.query, self.count, previous, following, done, margins=(12, 5, 8, 5), grow=0)
        self.setLayout(column(parts, frame("rule"), spacing=0))
        self.hide()
        self.query.textChanged.connect(self._search)
        annotator.changed.connect(self._refresh)

    def start(self) -> None:
        self.show()
        self.query.setFocus()
        self.query.selectAll()
        self._search(self.query.text())

    def finish(self) -> None:
        self.hide()
        self._search("")
        self.closed.emit()

    def go(self, by: int) -> None:
        """Select the next match, or the previous."""
        if self.isHidden():
            self.start()
        annotations = self._annotator.annotations
        self._waiting = by if annotations.query != self._annotator.query else 0
        if annotations.found and not self._waiting:
            self._place = (min(0, by) if self._place is None else self._place + by) % len(annotations.found)
            self._workspace.select_node(annotations.found[self._place])
            self._refresh()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.finish()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.go(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        else:
            super().keyPressEvent(event)

    def _search(self, query: str) -> None:
        self._place, self._waiting = None, 0
        self._annotator.search(query)

    def _refresh(self) -> None:
        annotations, total = self._annotator.annotations, len(self._annotator.annotations.found)
        if self._waiting and annotations.query == self._annotator.query:
            self.go(self._waiting)
        where = (
            f"{total:,} found" if self._place is None or self._place >= total else f"{self._place + 1:,} of {total:,}"
        )
        self.count.setText(where if total else "None found" if annotations.query.strip() else "")
