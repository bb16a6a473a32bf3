"""A waveform and its spectrogram, over one axis of time."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QKeyEvent

from netloupe.engine.arrays import Array
from netloupe.engine.viewing.sound import FLOOR, FRAME, MOST_CHANNELS
from netloupe.gui.inspector.pane import ZOOMS
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.plot import Plot

WIDTH_OF_AXIS, DECIBELS_SHOWN = 44, 80
PANS: dict[int, float] = {Qt.Key.Key_Left: -0.2, Qt.Key.Key_Right: 0.2}


class TimePlot(Plot):
    """It zooms and pans in time. Its unit is the sample, and its ticks are seconds if they can be."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.view = self._plot.getViewBox()
        self.view.setMouseEnabled(x=True, y=False)
        self.view.disableAutoRange()
        self._axes[0].setWidth(WIDTH_OF_AXIS)
        self._axes[1].setTickDensity(1)
        self.playhead = pyqtgraph.InfiniteLine()
        self.playhead.setZValue(1)
        self.playhead.hide()
        self._plot.addItem(self.playhead, ignoreBounds=True)

    def show_length(self, length: int, rate: int | None) -> None:
        self.view.setLimits(xMin=0, xMax=length, minXRange=16)
        self._axes[1].setScale(scale := 1 / (rate or 1))
        self._axes[1].tickStrings = lambda values, *_: [
            f"{each * scale:g} s" if rate else f"{each:,.0f}" for each in values
        ]

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if share := PANS.get(event.key()):
            self.view.translateBy(x=share * self.view.viewRect().width())
        elif factor := ZOOMS.get(event.key()):
            self.view.scaleBy(x=1 / factor)
        elif factor == 0:
            self.view.setXRange(*self.view.state["limits"]["xLimits"], padding=0)
        else:
            super().keyPressEvent(event)

    def recolour(self) -> None:
        super().recolour()
        self.playhead.setPen(self._pen(theme.current().attention, 2))


class WaveformPlot(TimePlot):
    def __init__(self) -> None:
        super().__init__("Waveform")
        self.curves = [self._plot.plot(connect="finite") for _ in range(MOST_CHANNELS)]
        self._axes[0].setTickDensity(1)
        self.recolour()

    def show_lines(self, lines: Sequence[tuple[Array, Array]], peak: float) -> None:
        for number, curve in enumerate(self.curves):
            curve.setData(*lines[number] if number < len(lines) else ([], []))
        self.view.setYRange(-(peak or 1), peak or 1, padding=0.06)

    def recolour(self) -> None:
        super().recolour()
        colours = theme.current()
        for curve, colour in zip(self.curves, (colours.accent, colours.time), strict=True):
            curve.setPen(self._pen(colour))


class SpectrogramPlot(TimePlot):
    def __init__(self) -> None:
        super().__init__("Spectrogram")
        self.image = pyqtgraph.ImageItem(axisOrder="col-major")
        self.image.setColorMap(pyqtgraph.colormap.get("magma"))
        self._plot.addItem(self.image)
        self._plot.getPlotItem().layout.setContentsMargins(1, 8, 1, 1)  # The top tick's text reaches above the axis.
        self.levels = FLOOR, 0.0
        self.recolour()

    def show_decibels(self, decibels: Array, start: int, step: int, rate: int | None) -> None:
        """Upwards in kHz, or without a rate in cycles per sample."""
        top, loudest = rate / 2000 if rate else 0.5, max(float(np.ceil(decibels.max())), FLOOR + 1)
        self.levels, band = (max(FLOOR, loudest - DECIBELS_SHOWN), loudest), top / (FRAME // 2)
        self.image.setImage(decibels, levels=self.levels)
        self.image.setRect(QRectF(start - step / 2, -band / 2, step * len(decibels), top + band))
        self.view.setYRange(0, top, padding=0)
        self._axes[0].tickStrings = lambda values, *_: [f"{each:g}{' kHz' if rate else ''}" for each in values]
