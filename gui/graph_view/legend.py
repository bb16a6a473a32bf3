"""The scale of the graph's colouring, in one line: above the canvas, or in an exported picture."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPaintEvent

from netloupe.gui.graph_layout.colourings import Heat
from netloupe.gui.graph_view.painting.surfaces import Painted, Surface
from netloupe.gui.graph_view.painting.tools import fitted, heat_colour
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Themed

WIDTH, HEIGHT = 420, 24
LONGEST_RAMP, SHADES, GAP = 140, 26, 8


def draw_legend(surface: Surface, heat: Heat, colours: theme.Theme, place: QRectF) -> None:
    colouring, x, middle = heat.colouring, place.left(), place.center().y()

    def write(text: str, ink: str = colours.muted, bold: bool = False) -> None:
        nonlocal x
        text, width = fitted(text, 11, bold, max(0, place.right() - x))
        surface.text(x, middle + 4, text, 11, bold, ink)
        x += width + GAP

    write(colouring.title, colours.text, bold=True)
    if not heat.numbers:
        write(colouring.absence)
        return
    write(colouring.text(heat.low))
    high = colouring.text(heat.high)
    after = [high, "log scale"] if colouring.logarithmic else [high]
    length = max(SHADES, min(LONGEST_RAMP, place.right() - x - sum(fitted(each, 11)[1] + GAP for each in after) - 1))
    ramp = QRectF(x, middle - 4, length, 8)
    surface.plate(ramp.adjusted(-1, -1, 1, 1), colours.outline, 1)
    for step in range(SHADES):
        surface.plate(ramp.adjusted(length * step / SHADES, 0, 0, 0), heat_colour(colours, step / (SHADES - 1)), 0)
    x += length + GAP
    for text in after:
        write(text)


class Legend(Themed):
    """Hidden while the nodes are coloured by their kind."""

    def __init__(self) -> None:
        super().__init__("Legend of the graph's colours")
        self._heat: Heat | None = None
        self.setFixedHeight(HEIGHT)
        self.hide()

    def show_heat(self, heat: Heat | None) -> None:
        if heat is not self._heat:
            self._heat = heat
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colours = theme.current()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), colours.panel)
            if self._heat:
                draw_legend(Painted(painter), self._heat, colours, QRectF(self.rect()).adjusted(12, 0, -8, 0))
