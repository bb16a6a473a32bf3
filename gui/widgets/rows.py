"""A view of any number of rows. Only the cells on screen are ever worked out, so its length costs nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QPointF, QRect, Qt
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import CENTRE, LEFT, RIGHT
from netloupe.gui.widgets.shortening import around, shortened
from netloupe.gui.widgets.wording import tooltip

MARKED = Qt.ItemDataRole.UserRole
ROW_HEIGHT, INDENT, DEEP_INDENT, FOLD, MARGIN, GAP = 23, 11, 6, 14, 4, 8
SHORTEST_TEXT = 56
Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
SINGLE_LINE = Qt.TextFlag.TextSingleLine.value


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    """Muted, at the right, if the text leaves room."""
    ink: str = ""
    """The name of a colour of the theme."""
    depth: int | None = None
    """In a tree."""
    unfolded: bool | None = None
    """Of a group."""
    marked: bool = False
    badge: str = ""
    """A word of warning."""
    trouble: str = ""
    """Takes the place of the detail, and is cut short if need be."""
    spread_from: int | None = None
    """The text runs on from that column through this one."""
    brief: str = ""
    """What is left of the detail where room is short. The text is shortened for it."""


def indent(depth: int) -> int:
    """Where the text of a tree's row starts. Deep levels take less, to leave it room."""
    return FOLD + min(depth, 1) * INDENT + max(depth - 1, 0) * DEEP_INDENT


class Rows(QAbstractTableModel):
    def __init__(self, cell: Callable[[int, int], Cell], tip: Callable[[int], str]) -> None:
        super().__init__()
        self.cell, self._tip = cell, tip
        self.count = 0
        self.labels: Sequence[str] = ()
        """The texts of the first column, which a shortened one must be told from."""
        self.headings: Sequence[str] = ()

    def rowCount(self, parent: Index = ROOT) -> int:
        return self.count

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.headings)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole):
            return self.cell(index.row(), index.column()).text
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(self._tip(index.row()))
        return self.cell(index.row(), 0).marked if role == MARKED else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return RIGHT if section else LEFT
        return self.headings[section] if role == Qt.ItemDataRole.DisplayRole else None


class CellPainter(QStyledItemDelegate):
    def __init__(self, rows: Rows, painted: Callable[[int], None]) -> None:
        super().__init__(rows)
        self._rows, self._painted = rows, painted

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        colours, row, column = theme.current(), index.row(), index.column()
        cell, place = self._rows.cell(row, column), option.rect.adjusted(MARGIN, 0, -MARGIN, 0)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, colours.selected)
        painter.save()
        if cell.spread_from is not None and isinstance(option.widget, QTableView):
            painter.setFont(theme.font(11))
            painter.setClipRect(option.rect)
            place.setLeft(option.widget.columnViewportPosition(cell.spread_from) + GAP)
            place.setRight(option.rect.right())
            _write(painter, place, cell.text, getattr(colours, cell.ink), LEFT)
        elif column:
            painter.setFont(theme.font(11))
            text = painter.fontMetrics().elidedText(cell.text, Qt.TextElideMode.ElideMiddle, place.width())
            if isinstance(view := option.widget, QTableView) and place.right() > view.viewport().width():
                text = ""  # Cut by the edge, it would read as another number.
            _write(painter, place, text, getattr(colours, cell.ink or "muted"), RIGHT)
        else:
            self._paint_label(painter, place, cell, row)
            self._painted(row)
        painter.restore()

    def _paint_label(self, painter: QPainter, place: QRect, cell: Cell, row: int) -> None:
        colours = theme.current()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if cell.depth is not None:
            place.setLeft(place.left() + indent(cell.depth))
        if cell.unfolded is not None:
            centre = QPointF(place.left() - FOLD + 5, place.center().y() + 1)
            corners = ((-3.5, -2), (0, 1.5), (3.5, -2)) if cell.unfolded else ((-2, -3.5), (1.5, 0), (-2, 3.5))
            painter.setPen(QPen(QColor(colours.muted), 1.3))
            painter.drawPolyline([centre + QPointF(*corner) for corner in corners])
        if cell.badge:
            painter.setFont(theme.font(10, bold=True))
            width = painter.fontMetrics().horizontalAdvance(cell.badge) + GAP
            badge = QRect(place.right() - width + 1, place.center().y() - 7, width, 16)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.translucent(colours.error, 0.18))
            painter.drawRoundedRect(badge, 4, 4)
            _write(painter, badge, cell.badge, colours.error, CENTRE)
            place.setRight(badge.left() - MARGIN)
        painter.setFont(theme.font(11))
        kept = painter.fontMetrics().horizontalAdvance(cell.brief) + GAP if cell.brief else 0
        painter.setFont(theme.font(12))
        metrics, text = painter.fontMetrics(), cell.text
        ink = colours.attention if cell.marked else colours.text
        if cell.marked:
            _write(painter, place, "●", ink, LEFT)
            place.setLeft(place.left() + FOLD)
        width = place.width() - kept if place.width() - kept >= SHORTEST_TEXT else place.width()
        if metrics.horizontalAdvance(text) > width:
            text = shortened(text, around(self._rows.labels, row), metrics, width)
        _write(painter, place, text, ink, LEFT)
        room = place.width() - metrics.horizontalAdvance(text) - GAP
        painter.setFont(theme.font(11))
        if cell.trouble and room > 4 * GAP:
            trouble = painter.fontMetrics().elidedText(cell.trouble, Qt.TextElideMode.ElideRight, room)
            _write(painter, place, trouble, colours.error, RIGHT)
            return
        # Half a shape would mislead, so the detail loses whole parts, from the left.
        parts = cell.detail.split("  ")
        details = [*("  ".join(parts[start:]) for start in range(len(parts))), cell.brief]
        detail = next((each for each in details if painter.fontMetrics().horizontalAdvance(each) <= room), "")
        _write(painter, place, detail, colours.muted, RIGHT)


def as_list(view: QTableView, row_height: int) -> None:
    """No grid and no row numbers, and one whole row is selected at a time."""
    view.setShowGrid(False)
    view.setTabKeyNavigation(False)
    view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    view.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
    view.verticalHeader().hide()
    view.verticalHeader().setMinimumSectionSize(row_height)
    view.verticalHeader().setDefaultSectionSize(row_height)
    view.horizontalHeader().setHighlightSections(False)


def rows_view(rows: Rows, painted: Callable[[int], None]) -> QTableView:
    """A table view, since Qt's list and tree views visit every row to lay it out."""
    view = QTableView()
    view.setModel(rows)
    view.setItemDelegate(CellPainter(rows, painted))
    view.horizontalScrollBar().valueChanged.connect(lambda: view.viewport().update())
    as_list(view, ROW_HEIGHT)
    view.horizontalHeader().setMinimumSectionSize(30)
    if rows.headings:  # Qt 6.8 crashes on a section that is not there.
        view.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return view


def _write(painter: QPainter, place: QRect, text: str, ink: str, side: Qt.AlignmentFlag) -> None:
    if text:
        painter.setPen(QColor(ink))
        painter.drawText(place, side.value | SINGLE_LINE, text)
