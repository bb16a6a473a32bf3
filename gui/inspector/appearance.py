"""The user's choices of colours and overlay, and the layers that they make of a reading."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyqtgraph
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QColor

from netloupe.engine import Key
from netloupe.engine.arrays import Array
from netloupe.engine.viewing.colouring import Colouring, Levels, packed
from netloupe.engine.viewing.labels import highest_label, label_map
from netloupe.engine.viewing.pictures import Layer
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.look import theme

SHADES = 2047


class Appearance(QObject):
    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.colour_map, self.overlay, self.opacity = "auto", "none", 0.55
        self.held_window: Levels | None = None
        """One window for every array, so that colours can be compared from step to step."""
        self._windows: dict[Key, Levels | None] = {}
        self._rgb: dict[Key, bool] = {}

    def forget(self) -> None:
        self._windows, self._rgb, self.held_window, self.overlay = {}, {}, None, "none"

    def set_colour_map(self, name: str) -> None:
        self.colour_map = name
        self.changed.emit()

    def set_overlay(self, name: str) -> None:
        self.overlay = name
        self.changed.emit()

    def set_opacity(self, opacity: float) -> None:
        self.opacity = opacity
        self.changed.emit()

    def window(self, reading: Reading) -> Levels | None:
        return self.held_window or self._windows.get(reading.key)

    def set_window(self, reading: Reading, levels: Levels | None) -> None:
        self._windows[reading.key], self.held_window = levels, self.held_window and levels
        self.changed.emit()

    def toggle_held_window(self, reading: Reading) -> None:
        self.held_window = None if self.held_window else self.layer(reading).scale(()).levels
        self.changed.emit()

    def is_rgb(self, reading: Reading) -> bool:
        """Three channels of an input or a filter are taken for colours; others could as well be classes."""
        return reading.axes.colour is not None and self._rgb.get(reading.key, self._is_pictorial(reading))

    def toggle_rgb(self, reading: Reading) -> None:
        self._rgb[reading.key] = not self.is_rgb(reading)
        self.changed.emit()

    def can_overlay(self, reading: Reading, name: str) -> bool:
        return name == "none" or bool(reading.drawable and reading.backdrop and (name != "target" or reading.target))

    def overlay_of(self, reading: Reading) -> str:
        """An input is not laid over itself."""
        is_own = reading.is_input and self.overlay != "target"
        return self.overlay if self.can_overlay(reading, self.overlay) and not is_own else "none"

    def layer(self, reading: Reading) -> Layer:
        """The array by itself."""
        name, colours = self.colour_map, theme.current()
        sequential = None if name == "diverging" else _palette("viridis" if name == "auto" else name)
        two_sided = name == "diverging" or (name == "auto" and not reading.is_input)
        diverging = _palette(tuple(colours.diverging)) if two_sided else None
        faults = QColor(colours.nan).rgb(), QColor(colours.infinity).rgb()
        signed = reading.is_weight or reading.key.kind != "value"
        colouring = Colouring(sequential, diverging, faults, signed, self.window(reading))
        return Layer(
            reading.tensor,
            reading.axes,
            colouring,
            reading.span or reading.statistics,
            "rgb" if self.is_rgb(reading) else "values",
        )

    def layers(self, reading: Reading, overlay: str | None = None) -> Sequence[Layer]:
        """From the bottom up; by default with the overlay that the user chose."""
        if (overlay := overlay or self.overlay_of(reading)) == "none":
            return [self.layer(reading)]
        source = reading.target if overlay == "target" and reading.target else reading
        top = self.layer(source)
        if overlay != "values":
            tensor, axes = label_map(source.tensor, source.axes, source.survey)
            top = replace(top, tensor=tensor, axes=axes, style="labels", classes=highest_label(tensor, source.survey))
        if not (backdrop := reading.backdrop):
            return [top]
        bottom, own_window = self.layer(backdrop), self._windows.get(backdrop.key)
        grey = replace(bottom.colouring, sequential=_palette("grey"), diverging=None, window=own_window)
        fixed = {} if reading.is_input or backdrop.axes.channel is None else {backdrop.axes.channel: 0}
        return [replace(bottom, colouring=grey, fixed=fixed), replace(top, opacity=self.opacity)]

    @staticmethod
    def _is_pictorial(reading: Reading) -> bool:
        is_flat_filter = reading.is_weight and len(reading.axes.spatial) == 2
        return reading.key.kind == "value" and (is_flat_filter or (reading.is_input and len(reading.axes.shown) == 2))


@cache
def _palette(source: str | tuple[str, ...]) -> Array:
    """Of a map's name, or of the colours that it runs through."""
    source = ("black", "white") if source == "grey" else source
    colour_map = pyqtgraph.colormap.get(source) if isinstance(source, str) else pyqtgraph.ColorMap(None, source)
    return packed(colour_map.map(np.linspace(0, 1, SHADES)))
