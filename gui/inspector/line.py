"""The plot of a vector. Where a pixel covers many elements, it spans their least and greatest."""

import math
from collections.abc import Callable, Sequence

from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen

from netloupe.engine.viewing.pictures import Picture, outline
from netloupe.gui.inspector.images import draw_selection, draw_tag
from netloupe.gui.inspector.pane import Pane
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import CENTRE, RIGHT
from netloupe.gui.look.wording import number_text

MOST_DOTS = 128


class LinePlot(Pane):
    def __init__(self) -> None:
        super().__init__("Plot of the values")
        self.points: list[tuple[float, float, float]] = []
        self._levels, self._exact = (0.0, 1.0), True

    def show_pictures(self, pictures: Sequence[Picture]) -> None:
        self.points, self._exact = outline(pictures[-1]), pictures[-1].cells.exact
        low, high = pictures[-1].scale.levels
        self._levels = (low, high) if low < high else (low - (abs(low) or 1), high + (abs(high) or 1))
        self.update()

    def area(self) -> QRectF:
        return QRectF(48, 4, max(1, self.width() - 56), max(1, self.height() - 22))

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
            left, width, y_of = frame.left(), frame.width(), self._heights()
            for centre, low, high in self.points:
                x = left + centre * width
                if math.isfinite(low) and math.isfinite(high):
                    dots.append(top := QPointF(x, y_of(high)))
                    lines += [QLineF(last or top, top), QLineF(top, last := QPointF(x, y_of(low)))]
                else:
                    painter.setPen(QPen(QColor(colours.nan if math.isnan(low) else colours.infinity), 2))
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
            if not self._exact:
                draw_tag(painter, area, "draft")

    def _heights(self) -> Callable[[float], float]:
        """From a value to where it is drawn. Halving keeps the widest range from overflowing."""
        area, (low, high) = self.area().adjusted(0, 6, 0, -6), self._levels
        bottom, height, reach = area.bottom(), area.height(), (high / 2 - low / 2) or 1
        return lambda value: bottom - max(-1, min(2, (value / 2 - low / 2) / reach)) * height

    def _draw_axes(self, painter: QPainter) -> None:
        colours, area, frame, (low, high) = theme.current(), self.area(), self.frame(), self._levels
        painter.setFont(theme.font(10))
        for quarter in range(5):
            y = self._heights()(value := low * (1 - quarter / 4) + high * (quarter / 4))
            painter.setPen(QColor(colours.border))
            painter.drawLine(QLineF(area.left(), y, area.right(), y))
            painter.setPen(QColor(colours.muted))
            painter.drawText(QRectF(0, y - 6, area.left() - 4, 12), RIGHT, number_text(value))
        size, (start, end) = self.aim.axes.shape[self.aim.plane[-1]], self.extent()[-1]
        least = max(1.0, (end - start) * size * (24 + 9 * len(str(size))) / area.width())
        power = 10 ** int(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        for index in range(math.ceil(start * size / step) * step, min(size, math.ceil(end * size)), step):
            x = frame.left() + (index + 0.5) / size * frame.width()
            painter.drawText(QRectF(x - 50, area.bottom() + 3, 100, 12), CENTRE, f"{index:,}")
