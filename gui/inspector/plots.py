"""The histogram, on which the window of the colours is dragged."""

from typing import Any

import numpy as np
import pyqtgraph
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QKeyEvent

from netloupe.engine.arrays import Array
from netloupe.engine.viewing.ranges import Levels, fractions, round_values, value_at
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.plot import Plot
from netloupe.gui.widgets.wording import distinct_texts

MOST_TICKS, MOST_TICK_LETTERS = 7, 42
NUDGES: dict[int, tuple[float, float]] = {
    Qt.Key.Key_Left: (-0.05, -0.05),
    Qt.Key.Key_Right: (0.05, 0.05),
    Qt.Key.Key_Up: (-0.05, 0.05),
    Qt.Key.Key_Down: (0.05, -0.05),
}
"""How far a key moves each end of the window, in widths of it."""


class Histogram(Plot):
    """It is plotted from 0 to 1, since Qt cannot scale to every range that a tensor may have."""

    dragged = Signal(object)
    """The new levels, or None after a double click."""

    def __init__(self) -> None:
        super().__init__("Histogram")
        self._bars = pyqtgraph.BarGraphItem(x0=[0], width=1, height=[0], pen=pyqtgraph.mkPen(None))
        self.levels = pyqtgraph.LinearRegionItem(swapMode="block")
        self._plot.addItem(self._bars)
        self._plot.addItem(self.levels, ignoreBounds=True)
        self._plot.hideAxis("left")
        self._ends = 0.0, 1.0
        self.ticks: list[str] = []
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setToolTip(
            "How many values fall in each range, on a log scale.\n"
            "Drag the edges or the middle of the band to set the colours' window. Double-click to reset it.\n"
            "Left and Right move it, Up and Down widen and narrow it, and 0 resets it."
        )
        for line in self.levels.lines:
            line.setCursor(Qt.CursorShape.SizeHorCursor)
        self.levels.sigRegionChanged.connect(self._tell)
        self._plot.scene().sigMouseClicked.connect(self._clicked)
        self.recolour()

    def show_bars(self, heights: Array, edges: Array) -> None:
        self._ends = float(edges[0]), float(edges[-1])
        self._bars.setOpts(x0=np.arange(len(heights)) / len(heights), width=0.84 / len(heights), height=heights)
        self._plot.setRange(xRange=(0, 1), yRange=(0, heights.max()), padding=0.012)
        for most in range(MOST_TICKS, 1, -1):
            self.ticks = distinct_texts(values := round_values(self._ends, most), 6)
            if sum(map(len, self.ticks)) <= MOST_TICK_LETTERS:
                break
        self._axes[1].setTicks([list(zip(fractions(values, self._ends).tolist(), self.ticks, strict=True))])

    def show_window(self, levels: Levels | None) -> None:
        if not (self.levels.moving or any(line.moving for line in self.levels.lines)):
            with QSignalBlocker(self.levels):
                self.levels.setRegion(fractions(levels or self._ends, self._ends).tolist())
        self.levels.setBrush(theme.translucent(theme.current().accent, 0.16 if levels else 0))
        self.levels.update()

    def recolour(self) -> None:
        super().recolour()
        colours = theme.current()
        self._bars.setOpts(brush=colours.bar)
        self.levels.setHoverBrush(theme.translucent(colours.accent, 0.2))
        for line in self.levels.lines:
            line.setPen(self._pen(colours.accent, 2))
            line.setHoverPen(self._pen(colours.text, 3))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if nudge := NUDGES.get(event.key()):
            ends = np.array(self.levels.getRegion())
            self.levels.setRegion((ends + np.ptp(ends) * np.array(nudge)).tolist())
        elif event.key() == Qt.Key.Key_0:
            self.dragged.emit(None)
        else:
            super().keyPressEvent(event)

    def _tell(self) -> None:
        self.dragged.emit(tuple(value_at(float(each), self._ends) for each in self.levels.getRegion()))

    def _clicked(self, click: Any) -> None:
        if click.double():
            self.dragged.emit(None)
