"""The exact value under the mouse, or else under the crosshair."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent

from netloupe.engine.viewing.axes import index_text, moved
from netloupe.gui.inspector.elements import Elements
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import LEFT, Line
from netloupe.gui.look.wording import cell_text

FEW_DIGITS = 4


class Readout(Line):
    def __init__(self, focus: Focus, elements: Elements) -> None:
        super().__init__()
        self._focus, self._elements = focus, elements
        self._pointed: tuple[Reading | None, Mapping[int, int]] = None, {}
        self._rounded = ""
        self.setFont(theme.font(12, mono=True))
        self.setAccessibleName("Value under the cursor")
        for signal in (focus.changed, focus.moved, elements.fetched):
            signal.connect(self._refresh)

    def point_at(self, reading: Reading | None, indices: Mapping[int, int]) -> None:
        self._pointed = (reading if indices else None), indices
        self._refresh()

    def paintEvent(self, event: QPaintEvent) -> None:
        """Where room is short the numbers are rounded, and then the index goes: a number cut off is another number."""
        text = self.text() if self.fontMetrics().horizontalAdvance(self.text()) <= self.width() else self._rounded
        text = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideLeft, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), LEFT | Qt.TextFlag.TextSingleLine, text)

    def _refresh(self) -> None:
        """The arrays beside the selected one add their values at the same place."""
        lead, (source, indices) = self._focus.reading, self._pointed
        if not (lead and lead.tensor.size):
            self.setText("")
            return
        readings = [lead, *(each for each in self._focus.beside if each.tensor.size)]
        if not (source and source in readings):
            source, indices = lead, {}
        position = moved(lead.axes.position_in(source.axes, self._focus.position), indices)
        values = [self._elements.get(each, source.axes.position_in(each.axes, position)) for each in readings]

        def text(digits: int | None) -> str:
            cells = ("…" if each is None else cell_text(each, digits) for each in values)
            return f"[{index_text(position)}] = {' | '.join(cells)}"

        self._rounded = text(FEW_DIGITS)
        self.setText(text(None))
