"""Drawing numbers whole. One that is cut short is another number: -3.4e+38 would read as -3.4e+3."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QFontInfo, QFontMetricsF, QPainter, QPaintEvent
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QTableView

from netloupe.gui.widgets.controls import Line
from netloupe.gui.widgets.rows import Index

CELL_PADDING = 12


def draw_whole(painter: QPainter, rect: QRectF, alignment: Qt.AlignmentFlag, text: str) -> None:
    """Narrower, if it does not fit."""
    width = max(rect.width(), QFontMetricsF(painter.font()).horizontalAdvance(text), 1)
    painter.save()
    painter.translate(rect.topLeft())
    painter.scale(rect.width() / width, 1)
    painter.drawText(QRectF(0, 0, width, rect.height()), alignment | Qt.TextFlag.TextSingleLine, text)
    painter.restore()


class Figure(Line):
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            draw_whole(painter, QRectF(self.rect()), self.alignment(), self.text())


class WholeNumbers(QStyledItemDelegate):
    """A number gets a smaller font where Qt would elide it, and is left out where the table's edge would cut it."""

    def __init__(self, table: QTableView) -> None:
        super().__init__(table)
        self._viewport = table.viewport()
        table.horizontalScrollBar().valueChanged.connect(lambda: table.viewport().update())

    def initStyleOption(self, option: QStyleOptionViewItem, cell: Index) -> None:
        super().initStyleOption(option, cell)
        if not (option.text.lstrip("-(")[:1].isdigit() and option.rect.isValid()):
            return
        rect, width = option.rect, option.fontMetrics.horizontalAdvance(option.text)
        room = rect.width() - CELL_PADDING
        if rect.right() > self._viewport.width() or rect.right() < min(width, room) + CELL_PADDING // 2:
            option.text = "…"
        elif 0 < room < width:
            font = option.font
            font.setPixelSize(max(1, QFontInfo(font).pixelSize() * room // width))
            option.font, option.textElideMode = font, Qt.TextElideMode.ElideNone
