"""Beside a picture: the scale of its values, or the legend of its labels."""

from collections.abc import Collection, Sequence

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QKeyEvent, QMouseEvent, QPainter, QPaintEvent

from netloupe.engine.model.statistics import Statistics
from netloupe.engine.viewing.colouring import MASKED, ColourScale
from netloupe.engine.viewing.legends import Legend, LegendEntry
from netloupe.gui.inspector.images import image_of
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import LEFT, Tipped
from netloupe.gui.widgets.wording import distinct_texts, number_text

LEAST_WIDTH, LONGEST_NAME, SWATCH, ROW = 50, 76, 13, 16
STEPS: dict[int, int] = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}


class ColourBar(Tipped):
    """It also has the colours of NaN, Inf and a mask if there are any."""

    toggled = Signal(int)
    """The label of a class that was clicked."""

    def __init__(self) -> None:
        super().__init__("Colour bar")
        self.scale: ColourScale | None = None
        self.legend: Legend = ()
        self.ends: Sequence[str] = ()
        self.marks: dict[str, int] = {}
        """The colours that stand outside the scale, by their captions."""
        self._style = "values"
        self._hidden: Collection[int] = ()
        self._current = 0
        """The row of the legend that the keys are at."""
        self.setFixedWidth(LEAST_WIDTH)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setEnabled(False)

    @property
    def rows(self) -> int:
        """How many entries of a legend there is room for."""
        return max(0, self.height() // ROW - len(self.marks))

    def show_scale(
        self,
        scale: ColourScale | None,
        summary: Statistics | None,
        style: str,
        legend: Legend = (),
        hidden: Collection[int] = (),
    ) -> None:
        self.scale, self._style, self.legend, self.ends, self.marks = scale, style, legend, (), {}
        self._hidden, self._current = hidden, self._current if self._current < len(legend) else 0
        self.setEnabled(style == "labels" and any(entry.label is not None for entry in legend))
        self.setAccessibleName("Legend. Space hides or shows a class" if self.isEnabled() else "Colour bar")
        if scale:
            summary, is_masked = summary or Statistics(), scale.mask is not None and style != "labels"
            marks = (
                ("Inf", summary.infinities, scale.faults[1]),
                ("NaN", summary.nans, scale.faults[0]),
                ("masked", is_masked, MASKED),
            )
            self.marks = {name: colour for name, occurs, colour in marks if occurs}
            self.ends = () if style == "labels" else distinct_texts(scale.levels, 2)
        width_of = QFontMetrics(theme.font(10)).horizontalAdvance
        names = (min(LONGEST_NAME, width_of(entry.name)) for entry in legend)
        self.setFixedWidth(max(LEAST_WIDTH, SWATCH + max([*map(width_of, ("", *self.ends, *self.marks)), *names]) + 1))
        self.update()

    def tip_at(self, point: QPointF) -> str:
        if entry := self._entry_at(point):
            return entry.name if entry.label is None else f"{entry.name}: label {entry.label}. Click to hide or show it"
        return f"Masked: {number_text(self.scale.mask)} or lower" if self.scale and self.scale.mask is not None else ""

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (entry := self._entry_at(event.position())) and entry.label is not None:
            self.toggled.emit(entry.label)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if step := STEPS.get(event.key()):
            self._current = (self._current + step) % max(1, min(self.rows, len(self.legend)))
            self.update()
        elif event.key() == Qt.Key.Key_Space and (label := self.legend[self._current].label) is not None:
            self.toggled.emit(label)
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (scale := self.scale):
            return
        bottom, room = self.height(), self.width() - SWATCH
        with QPainter(self) as painter:
            painter.setFont(theme.font(10))

            def label(top: float, text: str, colour: int | None = None, is_hidden: bool = False) -> None:
                painter.setOpacity(0.3 if is_hidden else 1)
                if colour is not None:
                    painter.fillRect(QRectF(0, top + 1, 10, 10), QColor(colour))
                painter.setPen(QColor(theme.current().muted))
                text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, room + 1)
                painter.drawText(QRectF(SWATCH, top, room, 12), LEFT, text)

            for name, colour in self.marks.items():
                label(bottom - 12, name, colour)
                bottom -= ROW
            if self._style == "labels":
                if self.hasFocus():
                    painter.fillRect(QRectF(0, self._current * ROW - 2, self.width(), ROW), theme.current().selected)
                for row, entry in enumerate(self.legend[: self.rows]):
                    label(row * ROW, entry.name, entry.colour, entry.number in self._hidden)
                return
            painter.drawImage(QRectF(0, 0, 10, bottom), image_of(scale.ramp(self._style == "rgb")))
            low, high = scale.levels
            label(0, self.ends[1])
            label(bottom - 12, self.ends[0])
            if low < 0 < high and 18 < (zero := bottom / (1 - low / high)) < bottom - 18:
                label(zero - 6, "0")

    def _entry_at(self, point: QPointF) -> LegendEntry | None:
        row = int(point.y() // ROW)
        return self.legend[row] if self._style == "labels" and 0 <= row < min(self.rows, len(self.legend)) else None
