"""The edits made so far. A click undoes or redoes as far as an entry."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from netloupe.engine import Revision
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import Themed, column
from netloupe.gui.look.wording import tooltip
from netloupe.gui.state.workspace import Workspace


class History(Themed):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._document = workspace.document
        self._revisions: tuple[Revision, ...] = ()
        self.view = QListWidget()
        self.view.setAccessibleName("History")
        self.view.setFont(theme.font(12))
        self.view.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setLayout(column(self.view, margins=(2, 6, 2, 0)))
        self.view.itemClicked.connect(self._go)
        self.view.itemActivated.connect(self._go)
        workspace.opened.connect(self._refresh)
        workspace.document.changed.connect(self._refresh)

    def recolour(self) -> None:
        self._refresh()

    def _refresh(self) -> None:
        self.view.clear()
        if not (model := self._document.model):
            return
        colours, self._revisions, undone = theme.current(), model.history, False
        for revision in self._revisions:
            saved = revision is model.saved and revision is not self._revisions[0]
            item = QListWidgetItem(revision.label + (" (saved)" if saved else ""), self.view)
            item.setToolTip(tooltip(revision.label))
            item.setForeground(QColor(colours.faint if undone else colours.muted))
            if revision is model.revision:
                item.setForeground(QColor(colours.attention if model.modified else colours.text))
                self.view.setCurrentItem(item)
                undone = True

    def _go(self, item: QListWidgetItem) -> None:
        self._document.go_to(self._revisions[self.view.row(item)])
