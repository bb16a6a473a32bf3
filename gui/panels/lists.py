"""What the lists on the left share: a filter box over a tree that follows the selection."""

from collections.abc import Sequence

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSortFilterProxyModel, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeView,
    QWidget,
)

from netloupe.gui.look import theme
from netloupe.gui.look.widgets import LEFT, RIGHT, Hint, column, field
from netloupe.gui.look.wording import tooltip

NAME, DETAIL, SEARCHED, MARKED = (Qt.ItemDataRole.UserRole + number for number in range(4))
Index = QModelIndex | QPersistentModelIndex


class _Row(QStyledItemDelegate):
    """A label with a muted detail at its right. They share a cell, so the label gets whatever the detail leaves."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        colours, place, marked = theme.current(), option.rect.adjusted(3, 0, -3, 0), index.data(MARKED)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, colours.selected)
        painter.save()
        for text, font, ink, side, share in (
            (index.data(DETAIL), theme.font(11), colours.muted, RIGHT, 1 if index.column() else 0.6),
            (index.data(), theme.font(12), colours.attention if marked else colours.text, LEFT, 1),
        ):
            if text:
                painter.setFont(font)
                painter.setPen(QColor(ink))
                metrics, text = painter.fontMetrics(), f"● {text}" if marked and side == LEFT else text
                text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(place.width() * share))
                painter.drawText(place, side | Qt.TextFlag.TextSingleLine, text)
                place.adjust(0, 0, -metrics.horizontalAdvance(text) - 8, 0)
        painter.restore()


class FilteredList(QWidget):
    chosen = Signal(str)

    def __init__(self, title: str, headings: Sequence[str]) -> None:
        super().__init__()
        self.items: dict[str, QStandardItem] = {}
        self.filter, self.view, self._hint = field(f"Filter the {title}", "Filter"), QTreeView(), Hint()
        self.filter.setClearButtonEnabled(True)
        self._title, self._following = title, False
        self._rows = QStandardItemModel(self)
        for place, heading in enumerate(headings):
            self._rows.setHorizontalHeaderItem(place, item := QStandardItem(heading))
            item.setTextAlignment(RIGHT if place else LEFT)
        self._shown = QSortFilterProxyModel(self, recursiveFilteringEnabled=True, filterRole=SEARCHED)
        self._shown.setFilterCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self._shown.setSourceModel(self._rows)

        self.view.setModel(self._shown)
        self.view.setAccessibleName(title)
        self.view.setIndentation(11)
        self.view.setUniformRowHeights(True)
        self.view.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.view.setItemDelegate(_Row(self))
        self.view.header().setStretchLastSection(False)
        self.view.header().setMinimumSectionSize(30)
        self.view.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        box = column(self.filter, margins=(4, 0, 4, 0))
        self.setLayout(column(box, self._hint, self.view, margins=(6, 8, 6, 0), grow=2))
        self.filter.textChanged.connect(self._filter)
        self.view.selectionModel().currentRowChanged.connect(self._choose)
        self.view.clicked.connect(self._choose)

    def row(self, label: str, detail: str, *figures: str, name: str | None = None) -> list[QStandardItem]:
        """A row that can be chosen has a `name`. Each figure has a column of its own."""
        first, *_ = cells = [QStandardItem(label), *(QStandardItem() for _ in figures)]
        for cell, text in zip(cells, (detail, *figures), strict=True):
            cell.setData(text, DETAIL)
        if name is not None:
            self.items[name] = first
            first.setData(name, NAME)
            first.setData(f"{name} {detail}", SEARCHED)
        first.setToolTip(tooltip(f"{name or label}\n{detail}".strip()))
        return cells

    def fill(self, rows: list[list[QStandardItem]]) -> None:
        self._following = True
        self._rows.removeRows(0, self._rows.rowCount())
        for cells in rows:
            self._rows.appendRow(cells)
        self.filter.clear()
        self._filter("")

    def index_of(self, name: str | None) -> QModelIndex:
        return self._shown.mapFromSource(self.items[name].index()) if name in self.items else QModelIndex()

    def follow(self, name: str | None) -> None:
        self._following = True
        self.view.setCurrentIndex(self.index_of(name))
        self.view.scrollTo(self.index_of(name))
        self._following = False

    def _choose(self, index: QModelIndex) -> None:
        if not self._following and (name := index.siblingAtColumn(0).data(NAME)) is not None:
            self.chosen.emit(name)

    def _filter(self, text: str) -> None:
        self._following = True
        self._shown.setFilterFixedString(text)
        self._following = False
        if text:
            self.view.expandAll()
        self._hint.setText("Nothing matches." if text else f"This file has no {self._title}.")
        self._hint.setVisible(not self._shown.rowCount())
