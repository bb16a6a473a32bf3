"""Accuracy against file size, as more layers are restored."""

import math
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import Signal

from netloupe.engine.memory import MB, size_text
from netloupe.engine.repairing.account import snr_text
from netloupe.engine.repairing.measuring import Mixture
from netloupe.engine.wording import counted
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.plot import Plot

EXACT = 100.0
"""Above so many decibels there is only float32's own rounding, and such a point would flatten the rest."""


class SizeCurve(Plot):
    picked = Signal(object)

    def __init__(self) -> None:
        super().__init__("Accuracy against file size")
        self.setMinimumWidth(150)
        self.line = self._plot.plot(antialias=True, symbol="o", symbolPen=None, symbolSize=6)
        self.line.scatter.setData(hoverable=True, tip=_tip)
        self.marker = self._plot.plot(pen=None, symbol="o", symbolBrush=None, symbolSize=13)
        self.marker.setZValue(-1)
        self._plot.showGrid(y=True, alpha=1)
        self.line.sigPointsClicked.connect(lambda _, points, *__: self.picked.emit(points[0].data()))
        self.recolour()

    def show_mixtures(self, curve: Sequence[Mixture], ticked: Mixture | None) -> None:
        for item, mixtures in ((self.line, curve), (self.marker, [ticked] if ticked else [])):
            shown = [each for each in mixtures if -math.inf < each.accuracy.snr < EXACT]
            item.setData([each.size / MB for each in shown], [each.accuracy.snr for each in shown], data=shown)

    def recolour(self) -> None:
        super().recolour()
        colours = theme.current()
        self.line.setPen(self._pen(colours.accent))
        self.line.setSymbolBrush(colours.accent)
        self.marker.setSymbolPen(self._pen(colours.attention, 2))
        for axis, title in zip(self._axes, ("accuracy, dB", "file size, MB"), strict=True):
            axis.enableAutoSIPrefix(False)
            axis.setLabel(title, color=colours.muted, **{"font-size": "10px"})


def _tip(data: Mixture, **_: Any) -> str:
    return (
        f"{counted(len(data.restored), 'layer')}: {snr_text(data.accuracy.snr)}, {size_text(data.size)}. Click to tick"
    )
