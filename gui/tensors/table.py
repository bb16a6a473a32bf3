"""Every tensor of a checkpoint with all its figures, sorted by any of them."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QFontMetrics, QShowEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from netloupe.engine import Model
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.tensors.arrangement import Order
from netloupe.gui.tensors.catalogue import Item
from netloupe.gui.tensors.listing import TensorList
from netloupe.gui.tensors.measures import MEASURES
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.rows import Cell, rows_view

COLUMNS = {"name": 165, "shape": 50, "type": 44, "encoding": 70, "size": 50}
COLUMNS |= {"min": 60, "max": 58, "mean": 60, "std": 56, "zeros": 52, "nans": 66}
"""The measures shown, and the least width of each."""
NAMES = list(COLUMNS)
WIDEST = 130


class TensorTable(TensorList):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, [MEASURES[name].heading for name in NAMES])
        self.filter.setAccessibleName("Filter the table of tensors")
        self.view.setAccessibleName("Table of tensors")
        header = self.view.horizontalHeader()
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Interactive)
        header.sectionClicked.connect(self._heading_clicked)
        header.sectionResized.connect(self._cover_names)
        self.catalogued.connect(self._fit_columns)
        self.names = self._frozen_names()
        self.view.viewport().installEventFilter(self)

    @property
    def model(self) -> Model | None:
        """With a graph it is seldom on show, so it lists nothing until then."""
        return None if self.workspace.document.graph and not self.isVisible() else self.workspace.document.model

    def showEvent(self, event: QShowEvent) -> None:
        if self.workspace.document.graph:
            self._changed()

    def cell(self, row: int, column: int) -> Cell:
        [name] = (item := self.items[row]).names
        if MEASURES[NAMES[column]].surveyed and isinstance(why := self.survey.findings.get(name), str):
            return Cell(why, ink="error", spread_from=NAMES.index("min"))
        return self.figure(name, NAMES[column]) if column else self.label(item)

    def show_items(self, items: Sequence[Item]) -> None:
        column = NAMES.index(self.order.by) if self.order.by in NAMES else None
        self.show_headings([MEASURES[name].heading for name in NAMES], column)
        super().show_items(items)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit_names()
        return False

    def repaint_rows(self) -> None:
        super().repaint_rows()
        self.names.viewport().update()

    def _frozen_names(self) -> QTableView:
        """A second view lies over the first column, so that the names stay while the figures scroll sideways."""
        view, names = self.view, rows_view(self.rows, self.painted)
        names.setParent(view)
        names.setSelectionModel(view.selectionModel())
        names.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        names.setAutoScroll(False)
        names.setAccessibleName("Names in the table of tensors")
        names.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        names.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for column in range(1, len(NAMES)):
            names.hideColumn(column)
        names.horizontalHeader().sectionClicked.connect(self._heading_clicked)
        names.verticalScrollBar().valueChanged.connect(view.verticalScrollBar().setValue)
        view.verticalScrollBar().valueChanged.connect(names.verticalScrollBar().setValue)
        return names

    def _cover_names(self) -> None:
        self.names.setGeometry(0, 0, self.view.columnWidth(0), self.view.viewport().geometry().bottom() + 1)

    def _heading_clicked(self, column: int) -> None:
        """A third click brings the file's order back."""
        order = Order(NAMES[column])
        self.sort_by(order if order.by != self.order.by else Order() if self.order.reversed else Order(order.by, True))

    def _fit_columns(self) -> None:
        entries, metrics = self.catalogue.entries.values(), QFontMetrics(theme.font(11))
        for column, (name, width) in enumerate(COLUMNS.items()):
            if name in ("shape", "type", "encoding"):
                texts = {MEASURES[name].text(entry, None) for entry in entries}
                width = min(max(width, metrics.horizontalAdvance(max(texts, key=len, default="")) + 14), WIDEST)
                self.view.setColumnHidden(column, texts == {"plain"})
            self.view.setColumnWidth(column, width)
        self._fit_names()

    def _fit_names(self) -> None:
        others = self.view.horizontalHeader().length() - self.view.columnWidth(0)
        self.view.setColumnWidth(0, max(COLUMNS["name"], self.view.viewport().width() - others))
        self._cover_names()
