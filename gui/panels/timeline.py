"""A bar for each step of the run, as high as the largest magnitude that it computed."""

import math
from collections.abc import Sequence
from itertools import groupby

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from netloupe.engine import Phase, Record, Statistics, Step
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import LEFT
from netloupe.gui.look.wording import joined, number_text, time_text, tooltip
from netloupe.gui.state.workspace import Workspace

CAPTION = "Largest magnitude per step (log scale). Click a step to go to it."
WIDEST = 26


class Timeline(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._debugger = workspace.debugger
        self.setAccessibleName("Timeline")
        self.setMinimumHeight(84)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        workspace.debugger.progressed.connect(self.update)
        workspace.debugger.changed.connect(self.update)

    @property
    def _steps(self) -> Sequence[Step]:
        return self._debugger.run.steps if self._debugger.run else ()

    def slot(self, number: int) -> QRectF:
        """The room for one step's bar."""
        pitch = min(WIDEST, (self.width() - 28) / max(len(self._steps), 1))
        return QRectF(14 + number * pitch, 30, pitch, self.height() - 54)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, run = theme.current(), self._debugger.run
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(theme.font(11))
            painter.setPen(QColor(colours.muted))
            painter.drawText(QRectF(14, 6, self.width(), 18), LEFT, CAPTION if run else "No run yet.")
            if run:
                steps = run.steps
                self._phases(painter, steps)
                self._bars(painter, steps, run.records, run.cursor)
                place = self.slot(run.cursor)
                painter.fillRect(QRectF(place.left() - 1, place.top() - 2, 2, place.height() + 5), colours.attention)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (number := self._step_at(event.position().x())) is not None:
            self._debugger.go_to(number + 1)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            number, run = self._step_at(event.pos().x()), self._debugger.run
            text = _description(run.steps[number], run.records.get(number)) if run and number is not None else ""
            QToolTip.showText(event.globalPos(), tooltip(text), self)
            return True
        return super().event(event)

    def _step_at(self, x: float) -> int | None:
        number = math.floor((x - self.slot(0).left()) / self.slot(0).width())
        return number if 0 <= number < len(self._steps) else None

    def _phases(self, painter: QPainter, steps: Sequence[Step]) -> None:
        first = 0
        for phase, members in groupby(steps, lambda step: Phase.BACKWARD if step.phase is Phase.LOSS else step.phase):
            place, count = self.slot(first), len(list(members))
            if first:
                painter.fillRect(
                    QRectF(place.left() - 0.5, place.top(), 1, place.height() + 19), theme.current().border
                )
            line = QRectF(place.left() + (5 if first else 0), place.bottom() + 5, place.width() * count + 9, 16)
            painter.drawText(line, LEFT, phase.value)
            first += count

    def _bars(self, painter: QPainter, steps: Sequence[Step], records: dict[int, Record], cursor: int) -> None:
        colours = theme.current()
        summaries = {number: Statistics.merged(record.statistics.values()) for number, record in records.items()}
        powers = {number: math.log10(each.magnitude) for number, each in summaries.items() if each.magnitude > 0}
        low, high = min(powers.values(), default=0) - 0.5, max(powers.values(), default=1)
        inks = {Phase.FORWARD: colours.bar, Phase.UPDATE: colours.update}
        painter.setPen(Qt.PenStyle.NoPen)
        for number, step in enumerate(steps):
            place, summary = self.slot(number), summaries.get(number)
            share = (powers.get(number, low) - low) / (high - low)
            if summary is None:
                ink = QColor(colours.hover)
            elif summary.nans or summary.infinities:
                ink, share = QColor(colours.error), 1.0
            elif number == cursor - 1:
                ink = QColor(colours.accent)
            else:
                ink = theme.translucent(
                    inks.get(step.phase, colours.backward), 1 if step.phase is Phase.FORWARD else 0.7
                )
            gap = place.width() * 0.16 if place.width() > 2.5 else 0
            place.adjust(gap, place.height() - max(3, share * place.height()), -gap, 0)
            place.setWidth(max(place.width(), 1))
            painter.setBrush(ink)
            painter.drawRoundedRect(place, min(gap, 2), min(gap, 2))


def _description(step: Step, record: Record | None) -> str:
    lines = [joined(step.phase.value, step.name, step.op)]
    if record:
        lines.append(joined(time_text(record.seconds), record.method))
        for key, each in record.statistics.items():
            faults = f", {each.nans} NaN, {each.infinities} Inf" if each.nans or each.infinities else ""
            lines.append(f"{key}: {number_text(each.minimum)} to {number_text(each.maximum)}{faults}")
    return "\n".join(lines)
