"""One head's attention: the queries run down, and the keys across."""

import math
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen

from netloupe.engine.arrays import Array
from netloupe.engine.viewing.colouring import ColourScale
from netloupe.gui.inspector.images import image_of
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import CENTRE, LEFT, RIGHT, Tipped
from netloupe.gui.widgets.wording import number_text

TITLE, LINE, GAP, LONGEST_LABEL, LARGEST_CELL, LEGEND = 16, 13, 4, 76, 44, 46
STEPS = {Qt.Key.Key_Up: (-1, 0), Qt.Key.Key_Down: (1, 0), Qt.Key.Key_Left: (0, -1), Qt.Key.Key_Right: (0, 1)}


class Matrix(Tipped):
    picked = Signal(int, int)
    """A query and a key."""

    def __init__(self) -> None:
        super().__init__("Attention, by query and key")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumHeight(160)
        self.values: Array = np.zeros((0, 0))
        self.queries: Sequence[str] = ()
        self.keys: Sequence[str] = ()
        self.current, self._margins = (0, 0), [0, 0]
        self._scale: ColourScale | None = None
        self._image: QImage | None = None

    def show_values(self, values: Array, scale: ColourScale, queries: Sequence[str], keys: Sequence[str]) -> None:
        self.values, self._scale, self.queries, self.keys, self._image = values, scale, queries, keys, None
        width = QFontMetrics(theme.font(11, bold=True)).horizontalAdvance
        widths = (max(map(width, set(labels)), default=0) + 2 for labels in (queries, keys))
        self._margins = [TITLE + GAP + min(LONGEST_LABEL, each) for each in widths]
        self.update()

    def area(self) -> QRectF:
        (left, top), (rows, columns) = self._margins, self.values.shape
        width = max(1, min(self.width() - left - LEGEND, columns * LARGEST_CELL))
        height = max(1, min(self.height() - top - 2, rows * LARGEST_CELL))
        if rows == columns:
            width = height = min(width, height)
        return QRectF(left + (self.width() - left - LEGEND - width) // 2, top, width, height)

    def cell(self, query: int, key: int) -> QRectF:
        area, (rows, columns) = self.area(), self.values.shape
        width, height = area.width() / columns, area.height() / rows
        return QRectF(area.left() + key * width, area.top() + query * height, width, height)

    def text_of(self, query: int, key: int) -> str:
        return f"{self.queries[query]} → {self.keys[key]}: {number_text(float(self.values[query, key]), 4)}"

    def tip_at(self, point: QPointF) -> str:
        return self.text_of(*self._cell_at(point)) if self.values.size and self.area().contains(point) else ""

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """On a label, it leaves the other axis as it is."""
        if self.values.size:
            point, area = event.position(), self.area()
            query, key = self._cell_at(point)
            self.picked.emit(
                query if point.y() >= area.top() else self.current[0],
                key if point.x() >= area.left() else self.current[1],
            )

    mouseMoveEvent = mousePressEvent

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.values.size and (step := STEPS.get(Qt.Key(event.key()))):
            self.picked.emit(*self._within(self.current[0] + step[0], self.current[1] + step[1]))
        else:
            event.ignore()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (self._scale and self.values.size):
            return
        colours, area = theme.current(), self.area()
        with QPainter(self) as painter:
            painter.drawImage(area, self._picture(self._scale, area))
            self._draw_legend(painter, self._scale, area)
            for colour, width in ((colours.canvas, 3), (colours.text, 1)):
                painter.setPen(QPen(QColor(colour), width))
                painter.drawRect(self.cell(*self.current))
            painter.translate(area.topLeft())
            self._draw_axis(painter, 0, area.height())
            painter.rotate(-90)
            self._draw_axis(painter, 1, area.width())

    def _within(self, query: float, key: float) -> tuple[int, int]:
        return int(min(max(query, 0), len(self.queries) - 1)), int(min(max(key, 0), len(self.keys) - 1))

    def _cell_at(self, point: QPointF) -> tuple[int, int]:
        first = self.cell(0, 0)
        return self._within((point.y() - first.top()) / first.height(), (point.x() - first.left()) / first.width())

    def _picture(self, scale: ColourScale, area: QRectF) -> QImage:
        """A pixel that covers several cells shows the greatest."""
        sides = np.minimum(self.values.shape, (area.height(), area.width())).astype(int).tolist()
        if self._image is None or [self._image.height(), self._image.width()] != sides:
            values = self.values
            for axis, side in enumerate(sides):
                values = np.maximum.reduceat(values, np.arange(side) * values.shape[axis] // side, axis)
            self._image = image_of(scale.coloured(values))
        return self._image

    def _draw_legend(self, painter: QPainter, scale: ColourScale, area: QRectF) -> None:
        ramp = QRectF(area.right() + 8, area.top(), 7, max(area.height(), 2 * LINE))
        painter.drawImage(ramp, image_of(scale.ramp(grey=False)))
        painter.setFont(theme.font(10))
        painter.setPen(QColor(theme.current().muted))
        for level, y in zip(scale.levels, (ramp.bottom() - LINE, ramp.top()), strict=True):
            painter.drawText(QRectF(ramp.right() + 3, y, LEGEND, LINE), LEFT, number_text(level, 2))

    def _draw_axis(self, painter: QPainter, axis: int, length: float) -> None:
        """Down the painter's y axis, the queries to its left and the keys to its right. As many as fit."""
        colours, labels, current = theme.current(), (self.queries, self.keys)[axis], self.current[axis]
        pitch, room = length / len(labels), self._margins[axis] - TITLE - GAP
        spaced = range(0, len(labels), math.ceil(LINE / pitch))
        for number in (current, *(each for each in spaced if abs(each - current) * pitch >= LINE)):
            painter.setFont(theme.font(11, bold=number == current))
            painter.setPen(QColor(colours.accent if number == current else colours.text))
            text = painter.fontMetrics().elidedText(labels[number], Qt.TextElideMode.ElideRight, room)
            place = QRectF(GAP if axis else -GAP - room, (number + 0.5) * pitch - LINE, room, 2 * LINE)
            painter.drawText(place, LEFT if axis else RIGHT, text)
        painter.save()
        painter.translate((self._margins[axis] - TITLE / 2) * (1 if axis else -1), length / 2)
        painter.rotate(90 if axis else -90)
        painter.setFont(theme.font(11))
        painter.setPen(QColor(colours.muted))
        painter.drawText(QRectF(-50, -TITLE / 2, 100, TITLE), CENTRE, ("query", "key")[axis])
        painter.restore()
