"""The base of every plot."""

import pyqtgraph
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QPen

from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Themed, column
from netloupe.gui.widgets.wording import number_text


class Plot(Themed):
    """A still pyqtgraph plot in the theme's colours."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._plot = pyqtgraph.PlotWidget(enableMenu=False)
        self._plot.setMouseEnabled(False, False)
        self._plot.hideButtons()
        self._plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._axes = [self._plot.getAxis(side) for side in ("left", "bottom")]
        for axis in self._axes:
            axis.setStyle(tickFont=theme.font(10), tickLength=0, maxTickLevel=0, tickTextOffset=4)
            axis.setTickDensity(1.6)
            axis.setZValue(-1000)  # It draws the grid, which belongs behind the data.
            axis.tickStrings = lambda values, *_: [number_text(value + 0.0, 6) for value in values]
        self.setLayout(column(self._plot))

    def recolour(self) -> None:
        self._plot.setBackground(theme.current().panel)
        for axis in self._axes:
            axis.setPen(self._pen(theme.current().border))
            axis.setTextPen(theme.current().muted)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.DevicePixelRatioChange:
            self.recolour()
        return super().event(event)

    def _pen(self, colour: str, width: float = 1) -> QPen:
        """pyqtgraph counts a pen's width in the screen's pixels, and everything else in the window's."""
        pen: QPen = pyqtgraph.mkPen(colour, width=width * self.devicePixelRatio())
        return pen
