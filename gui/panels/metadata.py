"""The Metadata panel: the plain values that a file holds beside its tensors, and the chosen one in full."""

from operator import itemgetter

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPlainTextEdit, QSplitter, QWidget

from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import column, field, frame
from netloupe.gui.widgets.sheet import FIT, Column, Sheet
from netloupe.io.loading.state_dicts import detail_rows

Row = tuple[str, str]
COLUMNS = Column[Row]("NAME", itemgetter(0), FIT), Column[Row]("VALUE", lambda row: " ".join(row[1][:200].split()))


class Metadata(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.filter, self.sheet = field("Filter the metadata", "Filter"), Sheet("Metadata", COLUMNS, headed=False)
        self.sheet.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.text = QPlainTextEdit(readOnly=True, tabChangesFocus=True, placeholderText="Choose a row to read it whole")
        self.text.setAccessibleName("The chosen value")
        self.text.setFont(theme.font(12, mono=True))
        parts = QSplitter(childrenCollapsible=False, handleWidth=8)
        parts.addWidget(frame("", column(self.filter, self.sheet, spacing=2, grow=1)))
        parts.addWidget(self.text)
        parts.setSizes([6000, 4000])
        self.setLayout(column(parts, margins=(8, 4, 8, 4)))
        self.sheet.chosen.connect(lambda row: self.text.setPlainText(row[1]))
        self.filter.textChanged.connect(self._fill)
        workspace.opened.connect(self._opened)

    def _opened(self) -> None:
        self.filter.clear()
        self.text.clear()
        self._fill()

    def _fill(self) -> None:
        model, wanted = self._workspace.document.model, self.filter.text().lower()
        rows = [row for row in (detail_rows(model) if model else ()) if wanted in " ".join(row).lower()]
        self.sheet.fill(rows, "Nothing matches." if wanted else "The file holds nothing but its tensors and its graph.")
