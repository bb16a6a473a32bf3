"""The few shapes that the graph is made of, on a QPainter or as SVG.

Qt's own SVG generator repeats its whole state for every shape, which makes a large graph slow to write and to open.
"""

from html import escape
from itertools import pairwise
from typing import Protocol

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from netloupe.gui.graph_layout.placement.level import Point
from netloupe.gui.widgets.theme import font

BEND = 0.8
"""How far a curve keeps going down before it turns."""


class Surface(Protocol):
    """Colours are written #rrggbb."""

    def fade(self, opacity: float) -> None: ...

    def text(self, x: float, baseline: float, text: str, size: int, bold: bool, ink: str) -> None: ...

    def plate(self, place: QRectF, fill: str, radius: float = 2.5, rim: str = "", weight: float = 1) -> None: ...

    def triangle(self, corners: list[Point], ink: str) -> None: ...

    def curve(self, points: list[Point], ink: str, weight: float) -> None: ...


class Painted:
    def __init__(self, painter: QPainter) -> None:
        self.painter = painter
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def fade(self, opacity: float) -> None:
        self.painter.setOpacity(opacity)

    def text(self, x: float, baseline: float, text: str, size: int, bold: bool, ink: str) -> None:
        self.painter.setFont(font(size, bold=bold))
        self.painter.setPen(QColor(ink))
        self.painter.drawText(QPointF(x, baseline), text)

    def plate(self, place: QRectF, fill: str, radius: float = 2.5, rim: str = "", weight: float = 1) -> None:
        self.painter.setPen(QPen(QColor(rim), weight) if rim else Qt.PenStyle.NoPen)
        self.painter.setBrush(QColor(fill))
        self.painter.drawRoundedRect(place, radius, radius)

    def triangle(self, corners: list[Point], ink: str) -> None:
        self.painter.setPen(Qt.PenStyle.NoPen)
        self.painter.setBrush(QColor(ink))
        self.painter.drawPolygon([QPointF(*corner) for corner in corners])

    def curve(self, points: list[Point], ink: str, weight: float) -> None:
        path = QPainterPath(QPointF(*points[0]))
        for piece in _pieces(points):
            if len(piece) == 2:
                path.lineTo(*piece)
            else:
                path.cubicTo(*piece)
        self.painter.strokePath(path, QPen(QColor(ink), weight))


class Svg:
    def __init__(self, view: QRectF) -> None:
        size = f'width="{view.width():.0f}" height="{view.height():.0f}"'
        box = f"{view.x():.0f} {view.y():.0f} {view.width():.0f} {view.height():.0f}"
        face = 'font-family="Inter, Helvetica, Arial, sans-serif"'
        self._lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{box}" {face}>']
        self._faded = ""

    def document(self) -> bytes:
        return "\n".join([*self._lines, "</svg>\n"]).encode()

    def fade(self, opacity: float) -> None:
        self._faded = f' opacity="{opacity}"' if opacity < 1 else ""

    def text(self, x: float, baseline: float, text: str, size: int, bold: bool, ink: str) -> None:
        look = f'font-size="{size}" fill="{ink}"{self._faded}' + (' font-weight="600"' if bold else "")
        self._lines.append(f'<text x="{x:.1f}" y="{baseline:.1f}" {look}>{escape(text, quote=False)}</text>')

    def plate(self, place: QRectF, fill: str, radius: float = 2.5, rim: str = "", weight: float = 1) -> None:
        where = f'x="{place.x():.1f}" y="{place.y():.1f}" width="{place.width():.1f}" height="{place.height():.1f}"'
        stroke = f' stroke="{rim}" stroke-width="{weight}"' if rim else ""
        self._lines.append(f'<rect {where} rx="{radius}" fill="{fill}"{stroke}{self._faded}/>')

    def triangle(self, corners: list[Point], ink: str) -> None:
        points = " ".join([f"{x:.1f},{y:.1f}" for x, y in corners])
        self._lines.append(f'<polygon points="{points}" fill="{ink}"{self._faded}/>')

    def curve(self, points: list[Point], ink: str, weight: float) -> None:
        moves = [("M", points[0]), *(("L" if len(piece) == 2 else "C", piece) for piece in _pieces(points))]
        path = "".join([letter + " ".join([f"{each:.1f}" for each in numbers]) for letter, numbers in moves])
        self._lines.append(f'<path d="{path}" fill="none" stroke="{ink}" stroke-width="{weight}"{self._faded}/>')


def _pieces(points: list[Point]) -> list[tuple[float, ...]]:
    """The end of each straight piece, and the two control points and end of each bend."""
    return [
        (x1, y1) if abs(x1 - x0) < 0.5 else (x0, y0 + (y1 - y0) * BEND, x1, y1 - (y1 - y0) * BEND, x1, y1)
        for (x0, y0), (x1, y1) in pairwise(points)
    ]
