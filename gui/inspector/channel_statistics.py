"""The Stats page: a sortable row of statistics for each channel."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QStackedWidget, QTableView

from netloupe.engine.arrays import Array
from netloupe.engine.viewing.survey import COLUMNS, MOST_CHANNELS, Channels, ranking
from netloupe.gui.inspector.cells import Role
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.numbers import WholeNumbers
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import RIGHT, Hint
from netloupe.gui.widgets.rows import ROOT, Index, as_list
from netloupe.gui.widgets.wording import number_text


class ChannelRows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.channels: Channels | None = None
        self.order: Array = np.empty(0, int)
        self._table: Array = np.empty((0, len(COLUMNS)))
        self._name, self._sorting = "", (0, Qt.SortOrder.AscendingOrder)

    def show_channels(self, channels: Channels | None, name: str) -> None:
        if channels is not self.channels:
            self.channels, self._name = channels, name
            self.sort(*self._sorting)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self.beginResetModel()
        self._sorting, self._table = (column, order), self.channels.table() if self.channels else self._table[:0]
        self.order = ranking(self._table, column - 1 if column > 0 else None, order == Qt.SortOrder.DescendingOrder)
        self.endResetModel()

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.order)

    def columnCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(COLUMNS) + 1

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if role == Role.DisplayRole and orientation == Qt.Orientation.Horizontal:
            arrow = "↑↓"[self._sorting[1] == Qt.SortOrder.DescendingOrder] if section == self._sorting[0] else ""
            return f"{arrow} {(self._name, *COLUMNS)[section]}".strip()
        return RIGHT if role == Role.TextAlignmentRole else None

    def data(self, cell: Index, role: int = Role.DisplayRole) -> Any:
        channel, name = int(self.order[cell.row()]), ("", *COLUMNS)[cell.column()]
        figure = self._table[channel, cell.column() - 1] if name else channel
        match role:
            case Role.DisplayRole if name in ("", "NaN", "Inf"):
                return str(int(figure))
            case Role.DisplayRole:
                return f"{number_text(100 * figure)}%" if name == "zeros" else number_text(figure)
            case Role.TextAlignmentRole:
                return RIGHT
            case Role.ForegroundRole if name in ("NaN", "Inf") and figure:
                return QColor(theme.current().error)
            case Role.ForegroundRole if self.channels and self.channels.is_dead(channel):
                return QColor(theme.current().attention)
        return None


class StatisticsPage(QStackedWidget):
    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self._focus, self._hint = focus, Hint()
        self.rows, self.view = ChannelRows(), QTableView()
        self.view.setItemDelegate(WholeNumbers(self.view))
        self.view.setModel(self.rows)
        self.view.setAccessibleName("Statistics of each channel")
        self.view.setFont(theme.font(11, mono=True))
        self.view.setProperty("role", "figures")
        as_list(self.view, 22)
        header = self.view.horizontalHeader()
        header.setMinimumSectionSize(20)
        header.setDefaultSectionSize(48)
        for section in range(1, 5):
            header.setSectionResizeMode(section, QHeaderView.ResizeMode.Stretch)
        self.view.setSortingEnabled(True)
        self.view.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.setContentsMargins(8, 6, 10, 0)
        self.addWidget(self._hint)
        self.addWidget(self.view)
        self.view.selectionModel().selectionChanged.connect(self._choose)
        focus.changed.connect(self._refresh)

    def _refresh(self) -> None:
        reading = self._focus.reading
        channels = reading.survey.channels if reading and reading.survey else None
        self.rows.show_channels(channels, reading.axes.names[channels.axis] if reading and channels else "")
        if not reading:
            self._hint.setText(self._focus.absence)
        elif not reading.survey:
            self._hint.setText("The channels show here once the statistics are ready.")
        else:
            self._hint.setText(
                f"This needs numbers along a C or O axis of up to {MOST_CHANNELS:,}. See Tensor › Assign axes."
            )
        self.setCurrentWidget(self.view if channels else self._hint)

    def _choose(self) -> None:
        if self.rows.channels and (rows := self.view.selectionModel().selectedRows()):
            axis, channel = self.rows.channels.axis, int(self.rows.order[rows[0].row()])
            self._focus.select_all_of({axis: range(channel, channel + 1)}, {axis: channel})
