"""The user's choices of colours and overlay, and the layers that they make of a reading."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyqtgraph
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QColor

from netloupe.engine import Key
from netloupe.engine.arrays import Array
from netloupe.engine.viewing.colouring import Colouring, fading, packed
from netloupe.engine.viewing.pictures import Layer
from netloupe.engine.viewing.ranges import Levels
from netloupe.gui.inspector.overlays import label_layers
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.widgets import theme

SHADES = 2047
HEAT = "#b5179e", "#f03e3e", "#ff922b", "#fff3a0"
CAPTIONS = {
    "outline": "Labels of {}, with the target as outlines",
    "errors": "Where the labels of {} are wrong",
    "changes": "Where the labels of {} differ from {}",
}
LEAST_CT_RANGE = 100
"""A window in Hounsfield units means nothing for a scan that has been normalised."""


class Appearance(QObject):
    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.colour_map, self.overlay, self.opacity = "auto", "auto", 0.55
        self.held_window: Levels | None = None
        """One window for every array, so that colours can be compared from step to step."""
        self.hidden: frozenset[int] = frozenset()
        """The labels of the classes that are left out."""
        self.outlined = False
        self.enlarged: int | None = None
        """The one slice of a volume that shows."""
        self.plane = 0
        """The slice that was last worked in. A view that has room for only one shows that."""
        self._windows: dict[Key, Levels | None] = {}
        self._rgb: dict[Key, bool] = {}

    def forget(self) -> None:
        self._windows, self._rgb, self.held_window, self.overlay = {}, {}, None, "auto"
        self.hidden, self.enlarged, self.plane = frozenset(), None, 0

    def set_colour_map(self, name: str) -> None:
        self.colour_map = name
        self.changed.emit()

    def set_overlay(self, name: str) -> None:
        self.overlay = name
        self.changed.emit()

    def toggle_overlay(self, reading: Reading, name: str) -> None:
        """Labels that show by themselves are first made to stay for other values, and only then switched off."""
        is_on = self.overlay == name or (reading.explains and name == self.overlay_of(reading))
        self.set_overlay("none" if is_on else name)

    def leave_scan(self) -> None:
        """What was chosen for a scan would turn every activation into labels."""
        if self.overlay not in CAPTIONS:
            self.set_overlay("auto")

    def set_opacity(self, opacity: float) -> None:
        self.opacity = opacity
        self.changed.emit()

    def hide_classes(self, labels: Iterable[int]) -> None:
        self.hidden = frozenset(labels)
        self.changed.emit()

    def toggle_class(self, label: int) -> None:
        self.hide_classes(self.hidden ^ {label})

    def toggle_outlines(self) -> None:
        self.outlined = not self.outlined
        self.changed.emit()

    def toggle_enlarged(self, number: int) -> None:
        self.enlarged = None if self.enlarged == number else number
        self.changed.emit()

    def work_in(self, plane: int) -> None:
        if plane != self.plane:
            self.plane = plane
            self.changed.emit()

    def can_be_ct(self, reading: Reading) -> bool:
        scan = reading.backdrop or reading
        summary = scan.statistics
        return bool(scan.is_input and summary and summary.maximum - summary.minimum > LEAST_CT_RANGE)

    def set_ct_window(self, reading: Reading, level: float, width: float) -> None:
        """For the input, whatever lies over it."""
        self._windows[(reading.backdrop or reading).key], self.held_window = (
            (level - width / 2, level + width / 2),
            None,
        )
        self.changed.emit()

    def window(self, reading: Reading) -> Levels | None:
        return self.held_window or self._windows.get(reading.key) or reading.levels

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
        if name == "none" or not (reading.drawable and (reading.backdrop or reading.is_case)):
            return name == "none"
        if name == "changes":
            return reading.earlier is not None
        if name in ("outline", "errors"):
            is_scored = reading.has_labels and (reading.decoding or reading.is_case) and not reading.changes
            return bool(is_scored and reading.target and reading.target.labels[1].shape == reading.labels[1].shape)
        if name == "target":  # In a diff it would be the same picture on both sides.
            return bool(reading.target and not reading.span and not reading.changes)
        return not reading.is_case if name == "values" else reading.has_labels

    def overlay_of(self, reading: Reading) -> str:
        """Unless one is chosen, a segmentation shows its labels. An input is not laid over itself."""
        name = reading.overlay or self.overlay
        if reading.explains and name in ("auto", "labels"):
            name = "values"
        elif reading.is_case and (name == "auto" or not self.can_overlay(reading, name)):
            name = "outline" if reading.target else "labels"
        elif name == "auto" or (name in CAPTIONS and not self.can_overlay(reading, name)):
            name = "labels" if reading.decoding and not reading.span else "none"
        is_own = reading.is_input and not reading.is_case and name != "target"
        return name if self.can_overlay(reading, name) and not is_own else "none"

    def shows_labels(self, reading: Reading) -> bool:
        """Its own, so that none of its channels is on show."""
        return self.overlay_of(reading) in ("labels", *CAPTIONS)

    def caption(self, reading: Reading) -> str:
        """What its pane shows."""
        name, overlay = reading.title or reading.output or str(reading.key), self.overlay_of(reading)
        if overlay == "target" and reading.target:
            name = f"Target {reading.target.title}"
        elif overlay in CAPTIONS:
            name = CAPTIONS[overlay].format(name, reading.earlier_title)
        elif overlay == "labels" and reading.changes:
            name = "Where the label changed"
        elif overlay == "labels":
            name = f"{'Regions' if reading.decoding and reading.decoding.regions else 'Labels'} of {name}"
        elif reading.explains:
            name = f"{reading.key.part} of {reading.explains}"
        return f"Pinned: {name}" if reading.overlay else name

    def layer(self, reading: Reading) -> Layer:
        """The array by itself."""
        name, colours = self.colour_map, theme.current()
        usual = "grey" if reading.is_input and (reading.geometry or reading.is_case) else "viridis"
        sequential = None if name == "diverging" else palette_of(usual if name == "auto" else name)
        two_sided = name == "diverging" or (name == "auto" and not reading.is_input)
        diverging = palette_of(tuple(colours.diverging)) if two_sided else None
        faults = QColor(colours.nan).rgb(), QColor(colours.infinity).rgb()
        signed = reading.is_weight or reading.key.kind != "value"
        mask = reading.survey.mask.ceiling if reading.survey and reading.survey.mask else None
        colouring = Colouring(sequential, diverging, faults, signed, self.window(reading), mask)
        return Layer(
            reading.tensor,
            reading.axes,
            colouring,
            reading.span or reading.unmasked,
            "rgb" if self.is_rgb(reading) else "values",
        )

    def layers(self, reading: Reading, overlay: str | None = None) -> Sequence[Layer]:
        """From the bottom up; by default with the overlay that the user chose."""
        if (overlay := overlay or self.overlay_of(reading)) == "none":
            return [self.layer(reading)]
        opacity = self.opacity if reading.backdrop or reading.is_case else 1.0
        if overlay == "values":
            top = self._as_heat(self.layer(reading), reading) if reading.explains else self.layer(reading)
            above = [replace(top, opacity=opacity)]
        else:
            above = label_layers(reading, overlay, self.layer, opacity, self.hidden, self.outlined)
        if not (backdrop := reading.backdrop):
            return [self.layer(reading), *above] if reading.is_case else above
        bottom, own_window = self.layer(backdrop), self._windows.get(backdrop.key)
        grey = replace(bottom.colouring, sequential=palette_of("grey"), diverging=None, window=own_window)
        fixed = {} if reading.is_input or backdrop.axes.channel is None else {backdrop.axes.channel: 0}
        if reading.explains and bottom.style == "rgb" and backdrop.axes.colour is not None:
            # A photo's own reds would pass for heat. Green is the nearest to its brightness.
            bottom, fixed = replace(bottom, style="values"), {backdrop.axes.colour: 1}
        return [replace(bottom, colouring=grey, fixed=fixed), *above]

    def _as_heat(self, layer: Layer, reading: Reading) -> Layer:
        """It starts at zero, which is clear."""
        name, backdrop = self.colour_map, reading.backdrop
        palette = fading(palette_of(HEAT if name in ("auto", "diverging") else name))
        return replace(
            layer,
            colouring=replace(layer.colouring, sequential=palette, diverging=None),
            summary=layer.summary and replace(layer.summary, minimum=0.0),
            smooth=bool(backdrop and _cells(reading) < _cells(backdrop)),
        )

    @staticmethod
    def _is_pictorial(reading: Reading) -> bool:
        is_flat_filter = reading.is_weight and len(reading.axes.spatial) == 2
        return reading.key.kind == "value" and (is_flat_filter or (reading.is_input and len(reading.axes.shown) == 2))


def _cells(reading: Reading) -> int:
    return math.prod(reading.axes.shape[axis] for axis in reading.axes.shown)


@cache
def palette_of(source: str | tuple[str, ...]) -> Array:
    """Of a map's name, or of the colours that it runs through."""
    source = ("black", "white") if source == "grey" else source
    colour_map = pyqtgraph.colormap.get(source) if isinstance(source, str) else pyqtgraph.ColorMap(None, source)
    return packed(colour_map.map(np.linspace(0, 1, SHADES)))
