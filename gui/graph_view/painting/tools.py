"""What all painting of the graph is done with."""

from collections.abc import Sequence
from functools import lru_cache

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF

from netloupe.engine.model.outline import Group
from netloupe.gui.graph_layout.display import Box
from netloupe.gui.graph_layout.marks import Marks
from netloupe.gui.graph_layout.scene import Area, Scene
from netloupe.gui.graph_view.painting.surfaces import Surface
from netloupe.gui.widgets.shortening import around, shortened
from netloupe.gui.widgets.theme import Theme, font

DIMMED = 0.22
Rivals = tuple[str, ...] | None
"""The names that a name must be told from. None for other text, which loses its end."""
NEAR = 12


def rectangle(area: Area) -> QRectF:
    return QRectF(area[0], area[1], area[2] - area[0], area[3] - area[1])


def area_of(place: QRectF) -> Area:
    return place.left(), place.top(), place.right(), place.bottom()


@lru_cache(maxsize=1024)
def blend(under: str, over: str, share: float) -> str:
    a, b = QColor(under), QColor(over)
    channels = ((a.red(), b.red()), (a.green(), b.green()), (a.blue(), b.blue()))
    red, green, blue = (round(x + (y - x) * share) for x, y in channels)
    return QColor(red, green, blue).name()


def heat_colour(theme: Theme, share: float) -> str:
    return blend(theme.card, theme.time, round(0.04 + 0.62 * share, 2))


@lru_cache(maxsize=8192)
def fitted(text: str, size: int, bold: bool = False, room: float = 1e6, among: Rivals = None) -> tuple[str, float]:
    """As much of a text as there is room for, and its width."""
    metrics = QFontMetricsF(font(size, bold=bold))
    text = text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
    if (width := metrics.horizontalAdvance(text)) <= room:
        return text, width
    if among is None:
        text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room)
    else:
        text = shortened(text, among, metrics, room)
    return text, metrics.horizontalAdvance(text)


class PaintContext:
    def __init__(self, surface: Surface, scene: Scene, marks: Marks, theme: Theme) -> None:
        self.surface, self.scene, self.marks, self.theme = surface, scene, marks, theme
        self.plate = surface.plate

    def text(
        self,
        x: float,
        middle: float,
        room: float,
        text: str,
        size: int,
        ink: str,
        *,
        bold: bool = False,
        among: Rivals = None,
    ) -> float:
        """Written from `x` on or, if `room` is negative, up to it. Returns the width that it took."""
        text, width = fitted(text, size, bold, abs(room), among)
        if text:
            self.surface.text(x if room > 0 else x - width, middle + size * 0.36, text, size, bold, ink)
        return width

    def boxes_near(self, box: int) -> Sequence[Box]:
        return around(self.scene.display.boxes, box, NEAR)

    def frame_titles_near(self, frame: int) -> Rivals:
        return tuple(group.title for group in around(self.scene.display.frames, frame, NEAR))

    def identical_text(self, group: Group) -> str:
        place = self.scene.display.identical.get(group)
        return "{:,} of {:,} identical".format(*place) if place else ""

    def arrow(self, x: float, y: float, ink: str, *, down: bool = True) -> None:
        """A small triangle about a point."""
        corners = ((-4, -3.5), (4, -3.5), (0, 3.5))
        self.surface.triangle([(x + a, y + b) if down else (x + b, y + a) for a, b in corners], ink)

    def dim(self, *boxes: int) -> None:
        """What is painted next fades, unless all these boxes are traced."""
        if (traced := self.marks.traced) is not None:
            self.surface.fade(1 if all(box in traced for box in boxes) else DIMMED)
