"""A sortable table of any rows, described by its columns. It makes only the cells that are on screen."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QAbstractTableModel, QSize, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QTableView, QWidget

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import CENTRE, LEFT, RIGHT
from netloupe.gui.widgets.rows import ROOT, Index, as_list
from netloupe.gui.widgets.shortening import NEAR, NameShortener, around
from netloupe.gui.widgets.wording import tooltip

Row = TypeVar("Row")
Role = Qt.ItemDataRole
NARROWEST_SHARE = 130
FIT = -1
MOST_MEASURED, PADDING = 50, 24


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    text: Callable[[Row], str]
    width: int = 0
    """0 shares the room that is left. FIT takes what its longest text needs, so that no two names look alike."""
    figure: Callable[[Row], float | None] | None = None
    """What to sort by in place of the text. Such a column is set flush right."""
    ink: Callable[[Row], str] = lambda _: "text"
    """The name of a colour of the theme."""
    tip: str = ""
    swatch: Callable[[Row], int] | None = None
    """A colour to show before the text."""
    checked: Callable[[Row], bool] | None = None
    """With it, there is a box to tick."""


def _indent(columns: Sequence[Column[Any]], number: int) -> str:
    """Text that is set flush left would touch a figure before it."""
    return "   " if number and columns[number - 1].figure and not columns[number].figure else ""


class _SheetModel(QAbstractTableModel):
    ticked = Signal(object)

    def __init__(self, columns: Sequence[Column[Any]], parent: QTableView) -> None:
        super().__init__(parent)
        self.columns, self.given, self.shown = columns, list[Any](), list[Any]()
        self._order = -1, Qt.SortOrder.AscendingOrder

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.shown)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        row, column = self.shown[index.row()], self.columns[index.column()]
        match role:
            case Role.DisplayRole:
                return _indent(self.columns, index.column()) + column.text(row).replace("\n", " ")
            case Role.ToolTipRole:
                return None if column.figure else tooltip(column.text(row))
            case Role.ForegroundRole:
                return QColor(getattr(theme.current(), column.ink(row)))
            case Role.TextAlignmentRole:
                return RIGHT if column.figure else LEFT
            case Role.DecorationRole if column.swatch:
                return QColor(column.swatch(row))
            case Role.CheckStateRole if column.checked:
                return Qt.CheckState.Checked if column.checked(row) else Qt.CheckState.Unchecked
        return None

    def texts_around(self, index: Index) -> list[str]:
        return list(map(self.columns[index.column()].text, around(self.shown, index.row(), NEAR // 3)))

    def flags(self, index: Index) -> Qt.ItemFlag:
        can_tick = index.isValid() and self.columns[index.column()].checked
        return super().flags(index) | (Qt.ItemFlag.ItemIsUserCheckable if can_tick else Qt.ItemFlag.NoItemFlags)

    def setData(self, index: Index, value: Any, role: int = Role.EditRole) -> bool:
        self.ticked.emit(self.shown[index.row()])
        return True

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation is Qt.Orientation.Vertical:
            return None
        column, (sorted_by, order) = self.columns[section], self._order
        arrow = (" ↑" if order is Qt.SortOrder.AscendingOrder else " ↓") * (section == sorted_by)
        answers = {
            Role.DisplayRole: _indent(self.columns, section) + column.title + arrow,
            Role.ToolTipRole: column.tip or None,
            Role.TextAlignmentRole: RIGHT if column.figure else LEFT,
        }
        return answers.get(Role(role))

    def turn(self, section: int) -> None:
        """Figures start with the largest. A third click goes back to the order in which the rows were given."""
        first, second = Qt.SortOrder.AscendingOrder, Qt.SortOrder.DescendingOrder
        first, second = (second, first) if self.columns[section].figure else (first, second)
        if section != self._order[0]:
            self._order = section, first
        else:
            self._order = (section, second) if self._order[1] is first else (-1, first)
        self.fill(self.given)

    def fill(self, rows: Sequence[Any]) -> None:
        self.beginResetModel()
        self.given = self.shown = list(rows)
        if (section := self._order[0]) >= 0:
            key: Callable[[Any], Any] = self.columns[section].figure or self.columns[section].text
            known, unknown = list[Any](), list[Any]()
            for row in rows:
                # A NaN among them would leave even the others unsorted.
                (unknown if (value := key(row)) is None or value != value else known).append(row)
            self.shown = sorted(known, key=key, reverse=self._order[1] is Qt.SortOrder.DescendingOrder) + unknown
        self.endResetModel()


class Sheet(QTableView):
    chosen = Signal(object)
    """By a click or the arrow keys."""
    opened = Signal(object)
    """By a double click or Enter."""
    deleted = Signal(object)
    ticked = Signal(object)
    """Its box was ticked or cleared."""

    def __init__(self, name: str, columns: Sequence[Column[Any]], *, headed: bool = True) -> None:
        super().__init__()
        self._rows, self.hint = _SheetModel(columns, self), ""
        self._companions: Sequence[QWidget] = ()
        self.setModel(self._rows)
        self._rows.ticked.connect(self.ticked)
        self.setIconSize(QSize(10, 10))
        self.setAccessibleName(name)
        self.setFont(theme.font(12))
        as_list(self, 22)
        self.setWordWrap(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setItemDelegate(NameShortener(self, self._rows.texts_around))
        header = self.horizontalHeader()
        header.setVisible(headed)
        header.setMinimumSectionSize(20)
        for number, column in enumerate(columns):
            header.resizeSection(number, max(column.width, 0))
        header.sectionClicked.connect(self._rows.turn)
        self.clicked.connect(lambda _: self._tell(self.chosen))
        self.doubleClicked.connect(lambda _: self._tell(self.opened))

    @property
    def rows(self) -> list[Any]:
        """In the order in which they show."""
        return self._rows.shown

    @property
    def current(self) -> Any:
        chosen = self.selectionModel().selectedRows()
        return self.rows[chosen[0].row()] if chosen else None

    def fill(self, rows: Sequence[Any], hint: str = "") -> None:
        """`hint` is what it says if there are none."""
        place, chosen, self.hint = self.verticalScrollBar().value(), self.current, hint
        self._rows.fill(rows)
        self._fit_columns()
        self.select(lambda row: chosen is not None and row == chosen)
        self.verticalScrollBar().setValue(place)
        self._show_companions()

    def show_while_chosen(self, *buttons: QWidget) -> None:
        """For those that act on the current row."""
        self._companions = buttons
        self.selectionModel().selectionChanged.connect(self._show_companions)

    def _show_companions(self) -> None:
        for each in self._companions:
            each.setVisible(self.current is not None)

    def select(self, wanted: Callable[[Any], bool]) -> None:
        if (number := next((number for number, row in enumerate(self.rows) if wanted(row)), None)) is not None:
            self.setCurrentIndex(index := self._rows.index(number, 0))
            self.scrollTo(index, QAbstractItemView.ScrollHint.PositionAtCenter)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_width()
        if self.current is not None:
            self.scrollTo(self._rows.index(self.currentIndex().row(), 0))

    def show_columns(self, shown: Callable[[int], bool]) -> None:
        for number in range(len(self._rows.columns)):
            self.setColumnHidden(number, not shown(number))
        self._share_width()

    def _fit_columns(self) -> None:
        for number, column in enumerate(self._rows.columns):
            if column.width == FIT:
                longest = heapq.nlargest(MOST_MEASURED, map(column.text, self.rows), key=len)
                widths = map(self.fontMetrics().horizontalAdvance, (column.title, *longest))
                self.setColumnWidth(number, max(widths) + PADDING)
                self._share_width()

    def _share_width(self) -> None:
        """Where that would leave too little of the names, the table scrolls sideways instead."""
        shown = [(number, each) for number, each in enumerate(self._rows.columns) if not self.isColumnHidden(number)]
        left = self.viewport().width() - sum(self.columnWidth(number) for number, each in shown if each.width)
        sharing = [number for number, each in shown if not each.width]
        for number in sharing:
            self.setColumnWidth(number, max(NARROWEST_SHARE, left // len(sharing)))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        before = self.current
        if event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._tell(self.deleted)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._tell(self.opened)
        elif event.key() == Qt.Key.Key_Space and any(each.checked for each in self._rows.columns):
            self._tell(self.ticked)
        else:
            super().keyPressEvent(event)
            if self.current is not before:
                self._tell(self.chosen)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.rows:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QColor(theme.current().muted))
                painter.drawText(
                    self.viewport().rect().adjusted(14, 0, -14, 0), CENTRE | Qt.TextFlag.TextWordWrap, self.hint
                )

    def _tell(self, signal: Any) -> None:
        if (row := self.current) is not None:
            signal.emit(row)
