"""A bar for each step of the run, from the lowest value that it computed to the highest."""

import math
from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen

from netloupe.engine import Phase, Run
from netloupe.engine.arrays import Array
from netloupe.engine.debugging.masks import LARGEST_HALF
from netloupe.engine.model.records import Record
from netloupe.engine.running.steps import Step
from netloupe.gui.state.workspace import Workspace
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import LEFT, RIGHT, Tipped, connect_all, place_after
from netloupe.gui.widgets.wording import joined, number_text, time_text

CAPTION = "Value range per step (log scale, negative below the line). Click a step to go to it."
WIDEST, MARGIN = 26, 14
HIGHEST_POWER = 8
"""Larger values fill their bar. An attention mask holds -3e38, which would flatten all others."""
ABOVE = 0.62
"""The share of the height that is for positive values."""


class Timeline(Tipped):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Timeline")
        self._debugger = workspace.debugger
        self.setMinimumHeight(84)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        connect_all(self.update, workspace.debugger.progressed, workspace.debugger.changed)

    def slot(self, number: int) -> QRectF:
        """The room for one step's bar."""
        steps = run.steps if (run := self._debugger.innermost) else ()
        pitch = min(WIDEST, (self.width() - 2 * MARGIN) / max(len(steps), 1))
        return QRectF(MARGIN + number * pitch, 30, pitch, self.height() - 54)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, run = theme.current(), self._debugger.innermost
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(theme.font(11))
            painter.setPen(QColor(colours.muted))
            caption = CAPTION if run and run.cursor else "Press Continue (F5) or Step (F10) to run, or click a step."
            painter.drawText(QRectF(MARGIN, 6, self.width(), 18), LEFT, caption)
            if run and run.steps:
                self._phases(painter, run)
                self._bars(painter, run)
                place = self.slot(run.cursor)
                painter.fillRect(QRectF(place.left() - 1, place.top() - 2, 2, place.height() + 5), colours.attention)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (number := self._step_at(event.position().x())) is not None:
            self._debugger.go_to(number + 1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        run = self._debugger.innermost
        if run and (place := place_after(event, run.cursor, run.end_of(Phase.BACKWARD))) is not None:
            self._debugger.go_to(place)
        else:
            super().keyPressEvent(event)

    def tip_at(self, point: QPointF) -> str:
        number, run = self._step_at(point.x()), self._debugger.innermost
        return _description(run.steps[number], run.records.get(number)) if run and number is not None else ""

    def _step_at(self, x: float) -> int | None:
        """Where several steps share a bar, the first that has a fault, since that is what the bar shows."""
        if not (run := self._debugger.innermost):
            return None
        number, each = math.floor((x - MARGIN) / self.slot(0).width()), self._steps_in_a_bar
        sharing = range(number - number % each, number - number % each + each)
        number = next((n for n in sharing if (record := run.records.get(n)) and record.has_faults), number)
        return number if 0 <= number < len(run.steps) else None

    @property
    def _steps_in_a_bar(self) -> int:
        return math.ceil(3 / self.slot(0).width())

    def _phases(self, painter: QPainter, run: Run) -> None:
        first = 0
        for phase in (Phase.FORWARD, Phase.BACKWARD, Phase.UPDATE):
            place, count = self.slot(first), run.end_of(phase) - first
            if count and first:
                painter.fillRect(
                    QRectF(place.left() - 0.5, place.top(), 1, place.height() + 19), theme.current().border
                )
            left, is_last = place.left() + (5 if first else 0), first + count == len(run.steps)
            room = (self.width() if is_last else self.slot(first + count).left() + 3) - left
            line = QRectF(left, place.bottom() + 5, room, 16)
            if count and painter.fontMetrics().horizontalAdvance(phase.value) <= room:
                painter.drawText(line, LEFT, phase.value)
            first += count

    def _bars(self, painter: QPainter, run: Run) -> None:
        steps, colours, each, room = run.steps, theme.current(), self._steps_in_a_bar, self.slot(0)
        taken, faults, up, down = _extremes(run.records, len(steps), each)
        powers = np.concatenate([up, down])
        powers = powers[np.isfinite(powers)]
        largest = np.maximum(up, down)
        low = np.min(largest, initial=0, where=np.isfinite(largest)) - 1
        high = min(powers.max(initial=0.5), HIGHEST_POWER)
        line, width = room.top() + ABOVE * room.height(), room.width() * each
        up, down = (np.clip((side - low) / (high - low), 0, 1) for side in (up, down))
        gap = width * 0.16 if width > 2.5 else 0
        inks = {Phase.FORWARD: QColor(colours.bar), Phase.UPDATE: theme.translucent(colours.update, 0.7)}
        backward = theme.translucent(colours.backward, 0.7)
        painter.setPen(Qt.PenStyle.NoPen)
        for bar, first in enumerate(range(0, len(steps), each)):
            top, bottom = line - up[bar] * (line - room.top()), line + down[bar] * (room.bottom() - line)
            if faults[bar]:
                ink, top, bottom = QColor(colours.error), room.top(), room.bottom()
            elif not taken[bar]:
                ink = QColor(colours.hover)
            elif first < run.cursor <= first + each:
                ink = QColor(colours.accent)
            else:
                ink = inks.get(steps[first].phase, backward)
            painter.setBrush(ink)
            top = min(top, line - 2)
            place = QRectF(room.left() + bar * width + gap, top, width - 2 * gap, max(bottom - top, 3))
            painter.drawRoundedRect(place, min(gap, 2), min(gap, 2))
        if run.cursor:
            painter.fillRect(QRectF(room.left(), line, room.width() * run.cursor, 1), colours.panel)
        if (share := (math.log10(LARGEST_HALF) - low) / (high - low)) < 1:
            self._limit(painter, line - share * (line - room.top()))

    def _limit(self, painter: QPainter, height: float) -> None:
        painter.setPen(QPen(QColor(theme.current().attention), 1, Qt.PenStyle.DashLine))
        painter.drawLine(QPointF(MARGIN, height), QPointF(self.width() - MARGIN, height))
        painter.drawText(QRectF(0, height, self.width() - MARGIN, 16), RIGHT, "float16 overflows")


def _extremes(records: Mapping[int, Record], steps: int, each: int) -> Array:
    """For each bar: whether it was taken, its faults, and the powers of ten of its largest value of either sign."""
    table = np.zeros((-(-steps // each) * each, 4))
    if known := {number: record for number, record in records.items() if number < steps}:
        table[list(known)] = [(1, one.has_faults, one.signal.maximum, -one.signal.minimum) for one in known.values()]
    bars = np.nan_to_num(table).reshape(-1, each, 4).max(1).clip(0).T
    with np.errstate(divide="ignore"):
        return np.vstack([bars[:2], np.log10(bars[2:])])


def _description(step: Step, record: Record | None) -> str:
    lines = [joined(step.phase.value, step.name, step.op)]
    if record:
        lines.append(joined(time_text(record.seconds), record.method))
        for key, each in record.statistics.items():
            faults = f", {each.nans} NaN, {each.infinities} Inf" if each.nans or each.infinities else ""
            lines.append(f"{key}: {number_text(each.minimum)} to {number_text(each.maximum)}{faults}")
    return "\n".join(lines)
