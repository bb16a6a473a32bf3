"""The Table page: the cells of the main slice. Only those in view are ever formatted."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QItemSelection, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QAbstractItemView, QStackedWidget, QTableView

from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.inspector.slicing import Plane, Position, index_text, moved
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import RIGHT, Hint
from netloupe.gui.look.wording import cell_text, tooltip

Cell = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
ROOT = QModelIndex()


class Cells(QAbstractTableModel):
    typed = Signal(str, str, str)
    """The tensor's name, the cell's index, and what was typed."""

    def __init__(self) -> None:
        super().__init__()
        self.reading: Reading | None = None
        self.position: Position = ()

    @property
    def plane(self) -> Plane:
        return self.reading.axes.planes[0] if self.reading else ()

    def show_slice(self, reading: Reading | None, position: Position) -> None:
        """New values of the same tensor keep the selection and the scroll position."""
        old = self.reading
        if old and reading and (old.key, old.axes) == (reading.key, reading.axes):
            self.reading, self.position = reading, position
        else:
            self.beginResetModel()
            self.reading, self.position = reading, position
            self.endResetModel()

    def position_of(self, cell: Cell) -> Position:
        return moved(self.position, dict(zip(self.plane, (cell.row(), cell.column()), strict=False)))

    def rowCount(self, parent: Cell = ROOT) -> int:
        return 0 if parent.isValid() else self._side(0)

    def columnCount(self, parent: Cell = ROOT) -> int:
        return 0 if parent.isValid() else self._side(1)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return RIGHT
        side = int(orientation == Qt.Orientation.Horizontal)
        if role != Role.DisplayRole or not self.reading or side >= len(self.plane):
            return None
        name = self.reading.axes.names[self.plane[side]]
        return f"{name} {section}" if name.isalpha() else str(section)

    def flags(self, cell: Cell) -> Qt.ItemFlag:
        editable = self.reading and self.reading.editable
        return super().flags(cell) | (Qt.ItemFlag.ItemIsEditable if editable else Qt.ItemFlag.NoItemFlags)

    def data(self, cell: Cell, role: int = Role.DisplayRole) -> Any:
        if not self.reading or not cell.isValid():
            return None
        value = self.reading.array[position := self.position_of(cell)]
        match role:
            case Role.DisplayRole:
                return cell_text(value, 5)
            case Role.EditRole:
                return cell_text(value)
            case Role.ToolTipRole:
                return tooltip(f"[{index_text(position)}] = {cell_text(value)}")
            case Role.TextAlignmentRole:
                return RIGHT
            case Role.ForegroundRole if cell_text(value) in ("nan", "inf", "-inf"):
                return QColor(theme.current().error)
        return None

    def setData(self, cell: Cell, text: Any, role: int = Role.EditRole) -> bool:
        if self.reading and text.strip() not in ("", self.data(cell, Role.EditRole)):
            self.typed.emit(self.reading.key.name, index_text(self.position_of(cell)), text)
        return True

    def _side(self, side: int) -> int:
        if not self.reading or not self.reading.array.size:
            return 0
        return self.reading.axes.shape[self.plane[side]] if side < len(self.plane) else 1


class TablePage(QStackedWidget):
    selected = Signal(str)
    """The index of the selected cells, or nothing."""

    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self._focus, self._hint = focus, Hint()
        self.cells, self.view = Cells(), QTableView()
        self.view.setModel(self.cells)
        self.view.setAccessibleName("Table of values")
        self.view.setFont(theme.font(12, mono=True))
        self.view.setWordWrap(False)
        self.view.setSelectionMode(QAbstractItemView.SelectionMode.ContiguousSelection)
        self.view.horizontalHeader().setDefaultSectionSize(94)
        self.view.verticalHeader().setDefaultSectionSize(24)
        self.setContentsMargins(10, 8, 10, 0)
        self.addWidget(self._hint)
        self.addWidget(self.view)
        self.view.selectionModel().selectionChanged.connect(self._announce)
        focus.changed.connect(self._refresh)
        focus.moved.connect(self._refresh)
        self.selected_index = ""

    def _refresh(self) -> None:
        self.cells.show_slice(self._focus.reading, self._focus.position)
        self.view.viewport().update()
        self._hint.setText(self._focus.absence)
        self.setCurrentWidget(self.view if self._focus.reading else self._hint)
        self._announce()

    def _announce(self) -> None:
        blocks: QItemSelection = self.view.selectionModel().selection()
        index = ""
        if parts := [blocks.at(number) for number in range(blocks.count())]:
            rows = range(min(part.top() for part in parts), max(part.bottom() for part in parts) + 1)
            columns = range(min(part.left() for part in parts), max(part.right() for part in parts) + 1)
            index = index_text(self.cells.position, dict(zip(self.cells.plane, (rows, columns), strict=False)))
        if index != self.selected_index:
            self.selected_index = index
            self.selected.emit(index)
