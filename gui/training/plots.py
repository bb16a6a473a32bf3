"""The loss curve, and a bar for each trained tensor's gradient norm."""

import math
from collections.abc import Mapping, Sequence

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import LEFT, RIGHT, Tipped, place_after
from netloupe.gui.widgets.plot import Plot
from netloupe.gui.widgets.wording import number_text

MOST_DOTS = 30


class LossPlot(Plot):
    def __init__(self, name: str = "Loss curve") -> None:
        super().__init__(name)
        self.line = self._plot.plot(antialias=True, symbolPen=None, symbolSize=5, autoDownsample=True)
        self.line.curve.setSegmentedLineMode("on")  # Qt is very slow to draw a wide, jagged line as one path.
        self._plot.showGrid(y=True, alpha=1)
        self.recolour()

    def show_losses(self, numbers: Sequence[int], losses: Sequence[float]) -> None:
        self.line.setData(numbers, losses, symbol="o" if len(losses) <= MOST_DOTS else None)
        low, high = min(losses), max(losses)
        # A flat curve would be given a range of ±0.5, however small the loss.
        margin = (high - low) * 0.08 or abs(high) * 0.1 or 1
        self._plot.setYRange(low - margin, high + margin, padding=0)
        self._axes[1].setTickSpacing(*((1, 1) if numbers[-1] - numbers[0] < 8 else ()))

    def recolour(self) -> None:
        super().recolour()
        self.line.setPen(self._pen(theme.current().accent))
        self.line.setSymbolBrush(theme.current().accent)


class NormBars(Tipped):
    picked = Signal(str)

    def __init__(self) -> None:
        super().__init__("Gradient norms")
        self.norms: Mapping[str, float] = {}
        self._place = -1
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def show_norms(self, norms: Mapping[str, float]) -> None:
        self.norms = norms
        self.update()

    def slot(self, number: int) -> QRectF:
        pitch = min(26, (self.width() - 40) / max(len(self.norms), 1))
        return QRectF(40 + number * pitch, 4, pitch, self.height() - 22)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours = theme.current()
        powers = {name: math.log10(norm) for name, norm in self.norms.items() if 0 < norm < math.inf}
        low = math.floor(min(powers.values(), default=0) - 0.1)
        high = math.ceil(max(powers.values(), default=0))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(theme.font(10))
            painter.setPen(QColor(colours.muted))
            first = self.slot(0)
            for power, y in ((high, first.top() - 4), (low, first.bottom() - 10)):
                painter.drawText(QRectF(0, y, 35, 14), RIGHT, number_text(10.0**power))
            painter.drawText(QRectF(40, first.bottom() + 3, self.width(), 14), LEFT, "first layer to last")
            for number, name in enumerate(self.norms):
                place, share = self.slot(number), (powers.get(name, low) - low) / (high - low)
                gap = place.width() * 0.14 if place.width() > 2.5 else 0
                place.adjust(gap, place.height() - max(2, share * place.height()), -gap, 0)
                painter.fillRect(place, colours.backward if name in powers else colours.faint)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if name := self._name_at(event.position().x()):
            self.picked.emit(name)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.norms and (place := place_after(event, self._place, len(self.norms) - 1)) is not None:
            self._place = place
            self.picked.emit(list(self.norms)[place])
        else:
            super().keyPressEvent(event)

    def tip_at(self, point: QPointF) -> str:
        name = self._name_at(point.x())
        return f"{name}: {number_text(self.norms[name])}" if name else ""

    def _name_at(self, x: float) -> str | None:
        number = math.floor((x - self.slot(0).left()) / self.slot(0).width())
        return list(self.norms)[number] if 0 <= number < len(self.norms) else None
