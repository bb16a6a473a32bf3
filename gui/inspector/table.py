"""The Table page. Its scroll bars span the whole slice, and move the stretch of it that Qt's table knows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QPainter, QShowEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QGridLayout,
    QScrollBar,
    QStackedWidget,
    QStyleOptionViewItem,
    QTableView,
    QWidget,
)

from netloupe.engine.viewing.axes import between, box_at
from netloupe.gui.inspector.cells import STRETCH, CellModel
from netloupe.gui.inspector.elements import Elements
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.numbers import WholeNumbers
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Hint, connect_all
from netloupe.gui.widgets.rows import Index

Flag = QItemSelectionModel.SelectionFlag
ORIENTATIONS = Qt.Orientation.Vertical, Qt.Orientation.Horizontal
MOST_STEPS = 1 << 30


class ValueTable(QTableView):
    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Copying, pasting and selecting all are the inspector's, since they reach past the stretch."""
        keys = QKeySequence.StandardKey
        if any(map(event.matches, (keys.Copy, keys.Paste, keys.SelectAll))):
            event.ignore()
        else:
            super().keyPressEvent(event)


class MarkedNumbers(WholeNumbers):
    """The cell at the crosshair has a frame, also while the table lacks the focus."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, cell: Index) -> None:
        super().paint(painter, option, cell)
        if isinstance(option.widget, QTableView) and cell == option.widget.currentIndex():
            painter.save()
            painter.setPen(QColor(theme.current().accent))
            painter.drawRect(QRectF(option.rect).adjusted(0.5, 0.5, -0.5, -0.5))
            painter.restore()


class TablePage(QStackedWidget):
    def __init__(self, focus: Focus, elements: Elements) -> None:
        super().__init__()
        self._focus, self._hint, self._content, self._following = focus, Hint(), QWidget(), False
        self.cells, self.view = CellModel(elements), ValueTable()
        self.view.setModel(self.cells)
        self.view.setItemDelegate(MarkedNumbers(self.view))
        self.view.setAccessibleName("Table of values")
        self.view.setFont(theme.font(12, mono=True))
        self.view.setWordWrap(False)
        self.view.setTabKeyNavigation(False)
        self.view.setCornerButtonEnabled(False)
        for corner in self.view.findChildren(QAbstractButton):
            corner.setAccessibleName("Corner of the table")
        self.view.setSelectionMode(QAbstractItemView.SelectionMode.ContiguousSelection)
        self.view.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerItem)
        self.view.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerItem)
        self.view.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.view.horizontalHeader().setDefaultSectionSize(94)
        self.view.verticalHeader().setDefaultSectionSize(24)
        self.bars = [QScrollBar(orientation) for orientation in ORIENTATIONS]
        self._inner = self.view.verticalScrollBar(), self.view.horizontalScrollBar()
        grid = QGridLayout(self._content)
        grid.setContentsMargins(10, 8, 4, 0)
        grid.setSpacing(0)
        grid.addWidget(self.view, 0, 0)
        for side, (bar, inner) in enumerate(zip(self.bars, self._inner, strict=True)):
            grid.addWidget(bar, side, 1 - side)
            bar.valueChanged.connect(partial(self._dragged, side))
            inner.valueChanged.connect(partial(self._scrolled, side))
            inner.rangeChanged.connect(partial(self._scrolled, side))
        self.addWidget(self._hint)
        self.addWidget(self._content)
        self.view.selectionModel().selectionChanged.connect(self._announce)
        elements.fetched.connect(self.view.viewport().update)
        connect_all(self._refresh, focus.changed, focus.moved)
        focus.jumped.connect(self._reveal)

    def showEvent(self, event: QShowEvent) -> None:
        self._reveal()

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """What the view does meanwhile is not the user's doing."""
        before, self._following = self._following, True
        try:
            yield
        finally:
            self._following = before

    def _refresh(self) -> None:
        if self._following:
            return
        old, reading = self.cells.reading, self._focus.reading
        with self._quietly():
            self.cells.show_slice(reading, self._focus.position)
        self._hint.setText(self._focus.absence)
        self.setCurrentWidget(self._content if reading else self._hint)
        self._show_selection()
        if reading and not (old and old.axes == reading.axes) and self.isVisible():
            self._reveal()

    def _reveal(self) -> None:
        with self._quietly():
            self.view.doItemsLayout()
        for side, inner in enumerate(self._inner):
            index = self.cells.position[self.cells.plane[side]] if side < len(self.cells.plane) else 0
            first = self.cells.origin[side] + inner.value()
            self._scroll_to(side, first if first <= index < first + inner.pageStep() else index - inner.pageStep() // 2)

    def _stride(self, side: int) -> int:
        """How many rows or columns a step of the bar stands for. Qt counts in 32 bits."""
        return self.cells.length(side) // MOST_STEPS + 1

    def _dragged(self, side: int, value: int) -> None:
        if not self._following:
            self._scroll_to(side, value * self._stride(side))

    def _scrolled(self, side: int, *_: int) -> None:
        if not self._following:
            self._scroll_to(side, self.cells.origin[side] + self._inner[side].value())

    def _scroll_to(self, side: int, first: int) -> None:
        cells, bar, inner = self.cells, self.bars[side], self._inner[side]
        beyond, quarter = max(0, cells.length(side) - STRETCH), STRETCH // 4
        origin = max(0, min(beyond, (first // quarter - 1) * quarter))
        with self._quietly():
            if origin != cells.origin[side]:
                self.view.selectionModel().clearCurrentIndex()  # What is being typed belongs to the old origin.
                cells.origin[side] = origin
                cells.headerDataChanged.emit(ORIENTATIONS[side], 0, STRETCH - 1)
                self._show_selection()
            inner.setValue(first - origin)
            bar.setRange(0, -(-(beyond + inner.maximum()) // self._stride(side)))
            bar.setEnabled(bar.maximum() > 0)
            bar.setPageStep(inner.pageStep())
            bar.setValue((origin + inner.value()) // self._stride(side))

    def _show_selection(self) -> None:
        cells, selection, block = self.cells, self._focus.selection, QItemSelection()
        box = box_at(cells.position, selection)
        spans = [*(box[axis] for axis in cells.plane), range(1), range(1)][:2]
        (top, bottom), (left, right) = (
            (max(0, span.start - origin), min(STRETCH, span.stop - origin) - 1)
            for span, origin in zip(spans, cells.origin, strict=True)
        )
        meets = all(cells.position[axis] in span for axis, span in selection.items() if axis not in cells.plane)
        if selection and meets and top <= bottom and left <= right:
            block.select(cells.index(top, left), cells.index(bottom, right))
        row, column = [*(cells.position[axis] for axis in cells.plane), 0, 0][:2]
        with self._quietly():
            self.view.setAutoScroll(False)
            current = (
                cells.index(row - cells.origin[0], column - cells.origin[1]) if cells.length(0) else cells.index(-1, -1)
            )
            self.view.selectionModel().setCurrentIndex(current, Flag.NoUpdate)
            self.view.selectionModel().select(block, Flag.ClearAndSelect | Flag.Current)
            self.view.setAutoScroll(True)
        self.view.viewport().update()

    def _announce(self) -> None:
        if self._following:
            return
        blocks, cells, spans, indices = self.view.selectionModel().selection(), self.cells, {}, {}
        if parts := [blocks.at(number) for number in range(blocks.count())]:
            first = cells.indices(min(part.top() for part in parts), min(part.left() for part in parts))
            last = cells.indices(max(part.bottom() for part in parts), max(part.right() for part in parts))
            spans = {axis: between(first[axis], last[axis]) for axis in first}
            for side, axis in enumerate(cells.plane):
                if len(spans[axis]) == STRETCH:  # A click on a heading means the whole row or column.
                    spans[axis] = range(cells.length(side))
            indices = first
        with self._quietly():
            self._focus.select(spans, indices)
        cells.position = self._focus.position
