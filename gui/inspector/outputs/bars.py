"""A ranked list, with a bar behind each name."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QModelIndex, QRectF, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyleOptionViewItem, QWidget

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import column
from netloupe.gui.widgets.rows import Cell, CellPainter, Index, Rows, rows_view

WIDTH_OF_FIGURES = 78


@dataclass(frozen=True)
class Bar:
    index: int
    """Of the class or token."""
    texts: tuple[str, ...]
    """For each column."""
    share: float


class Bars(QWidget):
    picked = Signal(int)
    activated = Signal(int)

    def __init__(self, name: str, colour: str) -> None:
        """`colour` is the name of one of the theme's."""
        super().__init__()
        self.bars: Sequence[Bar] = ()
        self.colour, self._rows = colour, Rows(self._cell, lambda row: self.bars[row].texts[0])
        self._is_following = False
        self.view = rows_view(self._rows, lambda _: None)
        self.view.setItemDelegateForColumn(0, _BarPainter(self._rows, self))
        self.view.setAccessibleName(name)
        self.view.horizontalHeader().setDefaultSectionSize(WIDTH_OF_FIGURES)
        self.view.selectionModel().currentRowChanged.connect(self._pick)
        self.view.activated.connect(lambda index: self.activated.emit(self.bars[index.row()].index))
        self.setLayout(column(self.view))

    def show_bars(self, headings: Sequence[str], bars: Sequence[Bar], current: int | None) -> None:
        self._is_following = True
        if (headings, bars) != (self._rows.headings, self.bars):
            self._rows.beginResetModel()
            self.bars, self._rows.headings, self._rows.count = bars, headings, len(bars)
            self._rows.endResetModel()
            header = self.view.horizontalHeader()
            header.setSectionResizeMode(header.ResizeMode.Fixed)
            header.setSectionResizeMode(0, header.ResizeMode.Stretch)
        row = next((row for row, each in enumerate(bars) if each.index == current), -1)
        if row != self.view.currentIndex().row():
            self.view.setCurrentIndex(self._rows.index(row, 0))
        self._is_following = False

    def _cell(self, row: int, column: int) -> Cell:
        return Cell(self.bars[row].texts[column], ink="text" if column == 1 else "")

    def _pick(self, index: QModelIndex) -> None:
        if index.isValid() and not self._is_following:
            self.picked.emit(self.bars[index.row()].index)


class _BarPainter(CellPainter):
    def __init__(self, rows: Rows, bars: Bars) -> None:
        super().__init__(rows, lambda _: None)
        self._bars = bars

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        place, share = QRectF(option.rect).adjusted(0, 2, 0, -2), self._bars.bars[index.row()].share
        place.setWidth(place.width() * share if 0 <= share <= 1 else 0)
        painter.fillRect(place, theme.translucent(getattr(theme.current(), self._bars.colour), 0.3))
