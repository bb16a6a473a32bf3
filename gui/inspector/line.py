"""The plot of a vector. Where a pixel covers many elements, it spans their least and greatest."""

import math
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPaintEvent, QPen

from netloupe.engine.arrays import Array
from netloupe.engine.viewing.colouring import MASKED
from netloupe.engine.viewing.pictures import Picture, outline
from netloupe.engine.viewing.ranges import finite, fractions, value_at
from netloupe.gui.inspector.images import draw_selection, draw_tag
from netloupe.gui.inspector.pane import Pane
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import CENTRE, RIGHT
from netloupe.gui.widgets.wording import distinct_texts, joined

MOST_DOTS, LEAST_MARGIN, LEAST_FOR_QUARTERS = 128, 48, 90


class LinePlot(Pane):
    def __init__(self) -> None:
        super().__init__("Plot of the values")
        self.points: list[tuple[float, float, float]] = []
        self._levels, self._exact = (0.0, 1.0), True
        self._mask, self._margin = -math.inf, LEAST_MARGIN
        self.ticks: list[str] = []

    def show_pictures(self, pictures: Sequence[Picture]) -> None:
        self.points, self._exact = outline(pictures[-1]), pictures[-1].cells.exact
        low, high = pictures[-1].scale.levels
        self._levels = (low, high) if low < high else (finite(low - (abs(low) or 1)), finite(high + (abs(high) or 1)))
        self._mask = pictures[-1].scale.mask or -math.inf
        self.ticks = distinct_texts([value_at(quarter / 4, self._levels) for quarter in range(5)])
        widest = max(map(QFontMetrics(theme.font(10)).horizontalAdvance, self.ticks))
        self._margin, self._frame = max(LEAST_MARGIN, widest + 5), None
        self.update()

    def area(self) -> QRectF:
        return QRectF(self._margin, 4, max(1, self.width() - self._margin - 8), max(1, self.height() - 22))

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, area, frame = theme.current(), self.area(), self.frame()
        with QPainter(self) as painter:
            painter.fillRect(area, QColor(colours.canvas))
            self._draw_axes(painter)
            painter.setClipRect(area)
            painter.setPen(QColor(colours.faint))
            x = self.cells_rect({}).center().x()
            painter.drawLine(QLineF(x, area.top(), x, area.bottom()))
            lines, dots, last = [], [], None
            left, width = frame.left(), frame.width()
            heights = self._heights(fractions([point[1:] for point in self.points], self._levels)).tolist()
            for (centre, low, high), (lowest, highest) in zip(self.points, heights, strict=True):
                x = left + centre * width
                if math.isfinite(low) and math.isfinite(high) and high > self._mask:
                    dots.append(top := QPointF(x, highest))
                    lines += [QLineF(last or top, top), QLineF(top, last := QPointF(x, lowest))]
                else:
                    fault = colours.nan if math.isnan(low) else colours.infinity
                    painter.setPen(QPen(QColor(MASKED if math.isfinite(low) and math.isfinite(high) else fault), 2))
                    painter.drawLine(QLineF(x, area.top(), x, area.bottom()))
                    last = None
            sparse = len(self.points) <= MOST_DOTS
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, sparse)
            painter.setPen(QColor(colours.accent))
            painter.drawLines(lines)
            if (selected := self.selection_rect()) is not None:
                draw_selection(painter, selected.intersected(area.adjusted(1, 1, -1, -1)))
            painter.setPen(QColor(colours.accent))
            painter.setBrush(QColor(colours.accent))
            for dot in dots if sparse else ():
                painter.drawEllipse(dot, 2, 2)
            if tag := joined("" if self._exact else "draft", "grey is masked" if self._mask > -math.inf else ""):
                draw_tag(painter, area, tag)

    def _heights(self, shares: Array) -> Array:
        """Where these fractions of the range are drawn."""
        area = self.area().adjusted(0, 6, 0, -6)
        return area.bottom() - shares * area.height()

    def _draw_axes(self, painter: QPainter) -> None:
        colours, area, frame = theme.current(), self.area(), self.frame()
        painter.setFont(theme.font(10))
        ticks = self.ticks if area.height() >= LEAST_FOR_QUARTERS else self.ticks[::2]
        for y, tick in zip(self._heights(np.linspace(0, 1, len(ticks))).tolist(), ticks, strict=True):
            painter.setPen(QColor(colours.border))
            painter.drawLine(QLineF(area.left(), y, area.right(), y))
            painter.setPen(QColor(colours.muted))
            painter.drawText(QRectF(0, y - 6, area.left() - 4, 12), RIGHT, tick)
        size, (start, end) = self.aim.axes.shape[self.aim.plane[-1]], self.extent()[-1]
        least = max(1.0, (end - start) * size * (24 + 9 * len(str(size))) / area.width())
        power = 10 ** int(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        for index in range(math.ceil(start * size / step) * step, min(size, math.ceil(end * size)), step):
            x = frame.left() + (index + 0.5) / size * frame.width()
            if x + painter.fontMetrics().horizontalAdvance(text := f"{index:,}") / 2 <= self.width():
                painter.drawText(QRectF(x - 50, area.bottom() + 3, 100, 12), CENTRE, text)
