"""The dialog's list: each input or output by name, with what it holds below."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import LEFT
from netloupe.gui.widgets.rows import Index

DETAIL = Qt.ItemDataRole.AccessibleDescriptionRole


class EntryDelegate(QStyledItemDelegate):
    """An item that cannot be chosen is a heading."""

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, 44 if index.flags() & Qt.ItemFlag.ItemIsEnabled else 28)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        colours, box = theme.current(), option.rect
        lines = [(index.data(), theme.font(10, bold=True), colours.muted, 8)]
        if index.flags() & Qt.ItemFlag.ItemIsEnabled:
            lines = [
                (index.data(), theme.font(), colours.text, 5),
                (index.data(DETAIL), theme.font(11), colours.muted, 22),
            ]
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colours.selected))
            painter.drawRoundedRect(box, 6, 6)
        for text, font, colour, top in lines:
            painter.setFont(font)
            painter.setPen(QColor(colour))
            shown = painter.fontMetrics().elidedText(text or "", Qt.TextElideMode.ElideMiddle, box.width() - 20)
            painter.drawText(
                box.left() + 12, box.top() + top, box.width() - 16, 18, LEFT | Qt.TextFlag.TextSingleLine, shown
            )
        painter.restore()
