"""The cells of the main slice as a table's model. Only those in view are ever read and formatted."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt, Signal
from PySide6.QtGui import QColor

from netloupe.engine.viewing.axes import Plane, Position, index_text, moved
from netloupe.gui.inspector.elements import Elements
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import RIGHT
from netloupe.gui.widgets.rows import ROOT, Index
from netloupe.gui.widgets.wording import cell_text, tooltip

Role = Qt.ItemDataRole
STRETCH = 4096
"""Qt keeps a record for every row and column. So it is told of only so many, from an origin that moves."""


class CellModel(QAbstractTableModel):
    typed = Signal(str, str, str)
    """The tensor's name, the cell's index, and what was typed."""

    def __init__(self, elements: Elements) -> None:
        super().__init__()
        self._elements = elements
        self.reading: Reading | None = None
        self.position: Position = ()
        self.origin = [0, 0]

    @property
    def plane(self) -> Plane:
        return self.reading.axes.planes[0] if self.reading else ()

    def show_slice(self, reading: Reading | None, position: Position) -> None:
        """Values of the same shape keep the scroll position."""
        if self.reading and reading and self.reading.axes == reading.axes:
            self.reading, self.position = reading, position
        else:
            self.beginResetModel()
            self.reading, self.position, self.origin = reading, position, [0, 0]
            self.endResetModel()

    def length(self, side: int) -> int:
        """How many rows, or columns, there really are."""
        if not self.reading or not self.reading.tensor.size:
            return 0
        return self.reading.axes.shape[self.plane[side]] if side < len(self.plane) else 1

    def indices(self, row: int, column: int) -> dict[int, int]:
        return dict(zip(self.plane, (self.origin[0] + row, self.origin[1] + column), strict=False))

    def position_of(self, cell: Index) -> Position:
        return moved(self.position, self.indices(cell.row(), cell.column()))

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else min(STRETCH, self.length(0))

    def columnCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else min(STRETCH, self.length(1))

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return RIGHT
        side = int(orientation == Qt.Orientation.Horizontal)
        if role != Role.DisplayRole or not self.reading or side >= len(self.plane):
            return None
        return f"{self.reading.axes.letters[self.plane[side]]} {self.origin[side] + section}".strip()

    def flags(self, cell: Index) -> Qt.ItemFlag:
        editable = self.reading and self.reading.editable
        return super().flags(cell) | (Qt.ItemFlag.ItemIsEditable if editable else Qt.ItemFlag.NoItemFlags)

    def data(self, cell: Index, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return RIGHT
        wanted = role in (Role.DisplayRole, Role.EditRole, Role.ToolTipRole, Role.ForegroundRole)
        if not (wanted and self.reading and cell.isValid()):
            return None
        if (value := self._elements.get(self.reading, position := self.position_of(cell))) is None:
            return "…" if role == Role.DisplayRole else None
        match role:
            case Role.DisplayRole:
                return cell_text(value, 5)
            case Role.EditRole:
                return cell_text(value)
            case Role.ToolTipRole:
                return tooltip(f"[{index_text(position)}] = {cell_text(value)}")
        return QColor(theme.current().error) if cell_text(value) in ("nan", "inf", "-inf") else None

    def setData(self, cell: Index, text: Any, role: int = Role.EditRole) -> bool:
        if self.reading and text.strip() not in ("", self.data(cell, Role.EditRole)):
            self.typed.emit(self.reading.key.name, index_text(self.position_of(cell)), text)
        return True
