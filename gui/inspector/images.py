"""One slice with its crosshair, and the colour bar beside it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyqtgraph
from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from netloupe.engine.arrays import Array
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.inspector.slicing import Plane, Position
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import CENTRE, LEFT
from netloupe.gui.look.wording import number_text

SHADES = 2047
MOST_OBLONG = 4
"""A slice keeps square cells up to this ratio of its sides. Beyond it, it would be a sliver, and is stretched."""


def palette_of(reading: Reading) -> Sequence[int]:
    """In the form that `slicing.coloured` takes."""
    return _palette(theme.current(), reading.diverging, reading.contrast)


@cache
def _palette(colours: theme.Theme, diverging: bool, power: float) -> Sequence[int]:
    colour_map = pyqtgraph.ColorMap(None, colours.diverging) if diverging else pyqtgraph.colormap.get("viridis")
    signed = np.linspace(-1, 1, SHADES)
    shades = [QColor(*each) for each in colour_map.map((1 + np.sign(signed) * abs(signed) ** power) / 2).tolist()]
    return tuple(colour.rgb() for colour in (*shades, QColor(colours.nan), QColor(colours.infinity)))


class SliceImage(QWidget):
    pointed = Signal(object)
    """The indices under the mouse, by axis; empty when it leaves."""
    picked = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self._plane: Plane = ()
        self._sides, self._cell, self._caption = (1, 1), (0, 0), ""
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setAccessibleName("Slice")
        self.setMinimumSize(40, 40)

    def show_slice(self, pixels: Array, reading: Reading, plane: Plane, position: Position) -> None:
        (rows, columns), (down, across) = pixels.shape, plane
        self.image = QImage(pixels.data, columns, rows, QImage.Format.Format_RGB32).copy()
        self._plane, self._caption = plane, reading.axes.caption(plane, position)
        self._sides = reading.axes.shape[down], reading.axes.shape[across]
        self._cell = position[down], position[across]
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        frame, (rows, columns) = self._frame(), self._sides
        cell = QRectF(0, 0, frame.width() / columns, frame.height() / rows)
        cell.translate(frame.left() + self._cell[1] * cell.width(), frame.top() + self._cell[0] * cell.height())
        x, y = cell.center().x(), cell.center().y()
        with QPainter(self) as painter:
            painter.drawImage(frame, self.image)
            painter.setPen(QColor(theme.current().border))
            painter.drawRect(frame.adjusted(0, 0, -1, -1))
            # The hairs stop short of the cell, which stays in its own colour.
            hairs = [QLineF(frame.left(), y, cell.left(), y), QLineF(cell.right(), y, frame.right() - 1, y)]
            hairs += [QLineF(x, frame.top(), x, cell.top()), QLineF(x, cell.bottom(), x, frame.bottom() - 1)]
            for shift, colour in ((1, QColor(0, 0, 0, 60)), (0, QColor(255, 255, 255, 150))):
                painter.setPen(colour)
                painter.drawLines([hair.translated(shift, shift) for hair in hairs])
                if cell.width() > 8:
                    painter.drawRect(cell.adjusted(shift, shift, shift - 1, shift - 1))
            if self._caption:
                painter.setFont(theme.font(11, bold=True))
                tag = QRectF(frame.topLeft(), QSizeF(painter.fontMetrics().horizontalAdvance(self._caption) + 10, 17))
                painter.fillRect(tag, QColor(0, 0, 0, 130))
                painter.setPen(QColor("white"))
                painter.drawText(tag, CENTRE, self._caption)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(self._indices(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons():
            self.picked.emit(self._indices(event.position()))
        else:
            self.pointed.emit(self._indices(event.position()) if self._frame().contains(event.position()) else {})

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit({})

    def _frame(self) -> QRectF:
        ratio = min(MOST_OBLONG, max(1 / MOST_OBLONG, self._sides[1] / self._sides[0]))
        frame = QRectF(QPointF(), QSizeF(ratio, 1).scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio))
        frame.moveCenter(QRectF(self.rect()).center())
        return frame

    def _indices(self, point: QPointF) -> dict[int, int]:
        frame = self._frame()
        fractions = (point.y() - frame.top()) / frame.height(), (point.x() - frame.left()) / frame.width()
        spots = zip(self._plane, fractions, self._sides, strict=False)
        return {axis: max(0, min(size - 1, int(fraction * size))) for axis, fraction, size in spots}


class ColourBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._reading: Reading | None = None
        self.setFixedWidth(56)

    def show_reading(self, reading: Reading) -> None:
        self._reading = reading
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (reading := self._reading):
            return
        colours, summary, bottom = theme.current(), reading.statistics, self.height()
        with QPainter(self) as painter:
            painter.setFont(theme.font(10))
            painter.setPen(QColor(colours.muted))

            def label(top: float, text: str) -> None:
                painter.drawText(QRectF(13, top, self.width() - 13, 12), LEFT, text)

            for name, count, colour in (
                ("Inf", summary.infinities, colours.infinity),
                ("NaN", summary.nans, colours.nan),
            ):
                if count:
                    painter.fillRect(0, bottom - 11, 10, 10, QColor(colour))
                    label(bottom - 12, name)
                    bottom -= 16
            palette = palette_of(reading)
            for y in range(bottom):
                painter.fillRect(0, bottom - 1 - y, 10, 1, QColor(palette[y * SHADES // bottom]))
            label(0, number_text(reading.levels[1], 2))
            label(bottom - 12, number_text(reading.levels[0], 2))
            if reading.diverging:
                label(bottom / 2 - 6, "0")
