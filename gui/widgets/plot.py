"""The base of every plot."""

import pyqtgraph
from PySide6.QtCore import Qt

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
            axis.tickStrings = lambda values, *_: [number_text(value + 0.0, 6) for value in values]
        self.setLayout(column(self._plot))

    def recolour(self) -> None:
        self._plot.setBackground(theme.current().panel)
        for axis in self._axes:
            axis.setPen(theme.current().border)
            axis.setTextPen(theme.current().muted)
