"""The exact value under the mouse, or else under the crosshair; and of a segmentation, the class there."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPaintEvent

from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import slices
from netloupe.engine.viewing.anatomy import point_text
from netloupe.engine.viewing.axes import Position, box_at, index_text, moved
from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.inspector.elements import Elements
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.numbers import draw_whole
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import LEFT, Line, connect_all
from netloupe.gui.widgets.wording import cell_text, joined

FEW_DIGITS, SCAN_DIGITS = 4, 6


class Readout(Line):
    def __init__(self, focus: Focus, appearance: Appearance, elements: Elements) -> None:
        super().__init__()
        self._focus, self._appearance, self._elements = focus, appearance, elements
        self._pointed: tuple[Reading | None, Mapping[int, int]] = None, {}
        self._wordings = [""]
        self.setFont(theme.font(12, mono=True))
        self.setAccessibleName("Value under the cursor")
        connect_all(self._refresh, focus.changed, focus.moved, appearance.changed, elements.fetched)

    @property
    def shown(self) -> str:
        """Where room is short the numbers are rounded, and then the index goes: a number cut off is another number."""
        fitting = (each for each in self._wordings if self.fontMetrics().horizontalAdvance(each) <= self.width())
        return next(fitting, self._wordings[-1])

    def point_at(self, reading: Reading | None, indices: Mapping[int, int]) -> None:
        self._pointed = (reading if indices else None), indices
        self._refresh()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            draw_whole(painter, QRectF(self.rect()), LEFT, self.shown)

    def _refresh(self) -> None:
        """The arrays beside the selected one add their values at the same place."""
        lead, (source, indices) = self._focus.reading, self._pointed
        if not (lead and lead.tensor.size):
            self._wordings = [""]
            self.setText("")
            return
        readings = [lead, *(each for each in self._focus.beside if each.tensor.size)]
        if not (source and source in readings):
            source, indices = lead, {}
        position = moved(lead.axes.position_in(source.axes, self._focus.position), indices)
        places = [(each, source.axes.position_in(each.axes, position)) for each in readings]
        values = [self._elements.get(*place) for place in places]
        classes = " | ".join(filter(None, (self._class_text(*place) for place in places)))
        exact, rounded = (
            " | ".join("…" if each is None else cell_text(each, digits) for each in values)
            for digits in (SCAN_DIGITS if lead.is_case else None, FEW_DIGITS)
        )
        index, labelled = f"[{index_text(position)}]", self._appearance.overlay_of(lead) not in ("none", "values")
        self._wordings = [joined(f"{index} = {each}", classes) for each in (exact, rounded)]
        self._wordings += [f"{index} {classes}", classes] if classes and labelled else [f"{index} = {rounded}", rounded]
        if source.geometry and source.axes.towards:
            point = point_text(source.geometry.point(source.axes, position))
            self._wordings[:0] = [joined(each, point) for each in self._wordings[:2]]
        self.setText(self._wordings[0])

    def _class_text(self, reading: Reading, position: Position) -> str:
        overlay, target = self._appearance.overlay_of(reading), reading.target
        if not (target and (reading.is_case or overlay in ("target", "outline", "errors", "changes"))):
            return _prediction_text(reading, position)
        cell = _channels(target, reading.axes.position_in(target.axes, position))
        found = [_name(reading, cell[0])] if len(cell) == 1 else _regions(reading, np.flatnonzero(cell > 0.5))
        wanted = f"target {', '.join(found) or 'none'}"
        return (
            wanted
            if overlay == "target" and not reading.is_case
            else joined(_prediction_text(reading, position), wanted)
        )


def _name(reading: Reading, number: float) -> str:
    names = {0: "background"} | {entry.number: entry.name for entry in reading.classes} if reading.classes else {}
    return next((name for each, name in names.items() if each == number), f"{number:g}")


def _regions(reading: Reading, channels: Array) -> list[str]:
    return [_name(reading, channel + 1) if reading.classes else str(channel) for channel in channels]


def _prediction_text(reading: Reading, position: Position) -> str:
    if reading.predicted and reading.note and not reading.predicted.read(position):
        return reading.note
    if reading.predicted:
        now, before = (
            each and _name(reading, each.read(position).item()) for each in (reading.predicted, reading.earlier)
        )
        return f"{now} (was {before})" if before not in (None, now) else str(now)
    if not (decoding := reading.decoding):
        return ""
    chances = decoding.probabilities(_channels(reading, position))
    if np.isnan(chances).any():
        return "no class"
    if decoding.regions:
        found = np.flatnonzero(chances > 0.5)
        inside = [f"{name} ({each:.1%})" for name, each in zip(_regions(reading, found), chances[found], strict=True)]
        return f"region {', '.join(inside)}" if inside else f"no region ({chances.max():.1%} at most)"
    chances = chances if len(chances) > 1 else np.append(1 - chances, chances)
    return f"{'' if reading.classes else 'class '}{_name(reading, int(chances.argmax()))} ({chances.max():.1%})"


def _channels(reading: Reading, position: Position) -> Array:
    axis = reading.axes.channel
    spans = {} if axis is None else {axis: range(reading.axes.shape[axis])}
    return reading.tensor.read(slices(box_at(position, spans))).ravel().astype(float)
