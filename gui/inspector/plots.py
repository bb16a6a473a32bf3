"""The histogram, and the plot of a vector."""

from typing import Any

import numpy as np
import pyqtgraph
from PySide6.QtCore import QPointF, Qt, Signal

from netloupe.engine.arrays import Array
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import Themed, column
from netloupe.gui.look.wording import number_text

MOST_DOTS = 128


class Plot(Themed):
    """A still pyqtgraph plot in the theme's colours."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._plot = pyqtgraph.PlotWidget(enableMenu=False)
        self._plot.setMouseEnabled(False, False)
        self._plot.hideButtons()
        self._plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._axes = [self._plot.getAxis(side) for side in ("left", "bottom")]
        for axis in self._axes:
            axis.setStyle(tickFont=theme.font(10), tickLength=0, maxTickLevel=0, tickTextOffset=4)
            axis.setTickDensity(1.6)
            axis.tickStrings = lambda values, *_: [number_text(value + 0.0, 6) for value in values]
        self.setAccessibleName(name)
        self.setLayout(column(self._plot))

    def recolour(self) -> None:
        self._plot.setBackground(theme.current().panel)
        for axis in self._axes:
            axis.setPen(theme.current().border)
            axis.setTextPen(theme.current().muted)


class Histogram(Plot):
    def __init__(self) -> None:
        super().__init__("Histogram")
        self._bars = pyqtgraph.BarGraphItem(x0=[0], width=1, height=[0], pen=pyqtgraph.mkPen(None))
        self._plot.addItem(self._bars)
        self._plot.hideAxis("left")
        self.setToolTip("How many values fall in each range, on a log scale")
        self.recolour()

    def show_bars(self, heights: Array, edges: Array) -> None:
        self._bars.setOpts(x0=edges[:-1], width=(edges[1] - edges[0]) * 0.84, height=heights)
        self._plot.setRange(xRange=(edges[0], edges[-1]), yRange=(0, heights.max()), padding=0.005)

    def recolour(self) -> None:
        super().recolour()
        self._bars.setOpts(brush=theme.current().bar)


class VectorPlot(Plot):
    pointed = Signal(int)

    def __init__(self) -> None:
        super().__init__("Plot of the values")
        self._line = self._plot.plot(connect="finite", antialias=True)
        self._faults: list[Any] = [self._plot.plot(pen=None, symbol="x", symbolPen=None) for _ in range(2)]
        self._plot.showGrid(y=True, alpha=1)
        self._plot.scene().sigMouseMoved.connect(self._hovered)
        self.recolour()

    def show_curve(self, x: Array, y: Array) -> None:
        finite = np.isfinite(y)
        self._line.setSymbol(None)
        self._line.setData(*((x, np.where(finite, y, np.nan)) if finite.any() else ([], [])), connect="finite")
        self._line.setSymbol("o" if len(x) <= MOST_DOTS else None)
        for marks, wrong in zip(self._faults, (np.isnan(y), np.isinf(y)), strict=True):
            marks.setData(x[wrong], np.zeros(wrong.sum()))
        self._axes[1].setTickSpacing(*((1, 1) if len(x) <= 12 else ()))

    def recolour(self) -> None:
        super().recolour()
        colours = theme.current()
        self._line.setPen(colours.accent)
        self._line.setSymbolPen(None)
        self._line.setSymbolBrush(colours.accent)
        self._line.setSymbolSize(6)
        for marks, colour in zip(self._faults, (colours.nan, colours.infinity), strict=True):
            marks.setSymbolBrush(colour)

    def _hovered(self, point: QPointF) -> None:
        self.pointed.emit(round(self._plot.getViewBox().mapSceneToView(point).x()))
