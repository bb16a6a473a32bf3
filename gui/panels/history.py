"""The edits made so far, and the snapshots. A click undoes or redoes as far as an entry."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from netloupe.engine.model.model import Revision
from netloupe.gui.editing.snapshots import Snapshots
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets.controls import IconButton, Segments, column, connect_all, frame, offer, row, stack
from netloupe.gui.widgets.sheet import Column, Sheet

COPYING = ("copy-history-command", "copy-history-script")
Entry = tuple[int, Revision]


class History(QWidget):
    def __init__(
        self, workspace: Workspace, actions: Mapping[str, QAction], save_saved_items: Callable[[], object]
    ) -> None:
        super().__init__()
        self._document, self._place = workspace.document, 0
        self.view = Sheet("History", [Column[Any]("EDIT", self._text, ink=self._ink)], headed=False)
        self.snapshots = Snapshots(workspace, save_saved_items)
        self.pages = Segments({"edits": "Edits", "kept": "Snapshots"})
        self.take = IconButton("camera-outline", "Take a snapshot", actions["take-snapshot"].trigger)
        self.copy = IconButton(
            "content-copy",
            "Copy the history as a command or a script",
            lambda: offer(self, actions, COPYING, self.copy.mapToGlobal(self.copy.rect().bottomLeft())),
        )
        actions[COPYING[0]].enabledChanged.connect(self.copy.setEnabled)
        self.copy.setEnabled(False)
        pages = stack(frame("", column(self.view, margins=(8, 0, 6, 0))), self.snapshots)
        bar = row(self.pages, None, self.take, self.copy, margins=(10, 6, 10, 0), spacing=3)
        self.setLayout(column(bar, pages, spacing=4))
        self.pages.changed.connect(lambda: pages.setCurrentIndex(self.pages.value == "kept"))
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.view.customContextMenuRequested.connect(
            lambda at: offer(self, actions, ("undo", "redo", None, *COPYING), self.view.viewport().mapToGlobal(at))
        )
        self.view.chosen.connect(lambda entry: self._document.go_to(entry[1]))
        connect_all(self._refresh, workspace.opened, workspace.document.changed)

    def take_snapshot(self) -> None:
        self.pages.choose("kept")
        self.snapshots.take()

    def _refresh(self) -> None:
        if model := self._document.model:
            history, present = model.history, model.revision
            self._place = history.index(present) if present in history else len(history) - 1
            self.view.fill(list(enumerate(history)))
            self.view.selectRow(self._place)
        else:
            self.view.fill([])

    def _text(self, entry: Entry) -> str:
        model, (place, revision) = self._document.model, entry
        return revision.label + (" (saved)" if place and model and revision is model.saved else "")

    def _ink(self, entry: Entry) -> str:
        if entry[0] != self._place:
            return "muted" if entry[0] < self._place else "faint"
        model = self._document.model
        return "attention" if model and entry[1] is not model.saved else "text"
