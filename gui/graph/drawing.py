"""Paints the part of a scene that is in view, for the canvas and for exported pictures alike."""

from itertools import pairwise

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen

from netloupe.engine import ValueType
from netloupe.engine.arrays import shape_text
from netloupe.gui.graph.display import Box
from netloupe.gui.graph.scene import HEADER, ROW, Cost, Marks, Scene
from netloupe.gui.graph.sugiyama import Edge
from netloupe.gui.look.theme import Theme, font, translucent
from netloupe.gui.look.widgets import LEFT, RIGHT
from netloupe.gui.look.wording import joined, time_text

LEGIBLE = 0.35
"""Below this zoom, boxes are plain blocks and edges are straight."""
TIME_BAR = 44
LABEL_ROOM = 160
REFERENCE = "onnx.reference"


class Drawing:
    def __init__(self, painter: QPainter, scene: Scene, marks: Marks, theme: Theme) -> None:
        self._painter, self._scene, self._marks, self._theme = painter, scene, marks, theme

    def paint(self, view: QRectF, zoom: float = 1.0) -> None:
        area = (view.left() - LABEL_ROOM, view.top() - 20, view.right() + 20, view.bottom() + 20)
        boxes, edges = self._scene.boxes_in(area), self._scene.edges_in(area)
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing, zoom >= LEGIBLE or len(boxes) < 500)
        if zoom < LEGIBLE:
            self._outline(boxes, edges)
            return
        for edge in edges:
            self._edge(edge)
        self._shapes(edges)
        for number in boxes:
            self._box(number)
        if self._marks.next_box is not None:
            self._next_marker(self._rectangle(self._marks.next_box))

    def _rectangle(self, box: int) -> QRectF:
        return QRectF(*self._scene.layout.rectangles[box])

    def _outline(self, boxes: list[int], edges: list[Edge]) -> None:
        painter, theme, routes = self._painter, self._theme, self._scene.layout.routes
        painter.setPen(QPen(QColor(theme.faint), 0))
        painter.drawLines([QLineF(*a, *b) for edge in edges for a, b in pairwise(routes[edge])])
        colours = {kind: QColor(colour) for kind, colour in theme.kinds.items()}
        for number in boxes:
            painter.fillRect(self._rectangle(number), colours[self._scene.display.boxes[number].kind])
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for box, colour in ((self._marks.selected_box, theme.text), (self._marks.next_box, theme.attention)):
            if box is not None:
                pen = QPen(QColor(colour), 3)
                pen.setCosmetic(True)
                painter.setPen(pen)
                painter.drawRect(self._rectangle(box))

    def _edge(self, edge: Edge) -> None:
        *route, (x, y) = self._scene.layout.routes[edge]
        path = QPainterPath(QPointF(*route[0]))
        for (x0, y0), (x1, y1) in pairwise([*route, (x, y - 6)]):
            if abs(x1 - x0) < 0.5:
                path.lineTo(x1, y1)
            else:
                path.cubicTo(x0, y0 + (y1 - y0) * 0.8, x1, y1 - (y1 - y0) * 0.8, x1, y1)
        colour = QColor(self._theme.accent if self._marks.selected_box in edge else self._theme.faint)
        self._painter.strokePath(path, QPen(colour, 1.4))
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(colour)
        self._painter.drawPolygon([QPointF(x - 4, y - 7), QPointF(x + 4, y - 7), QPointF(x, y)])

    def _shapes(self, edges: list[Edge]) -> None:
        """One label for each value, beside the rightmost edge that carries it."""
        starts: dict[str, tuple[float, float]] = {}
        for edge in edges:
            value, start = self._scene.carried[edge], self._scene.layout.routes[edge][0]
            starts[value] = max(start, starts.get(value, start))
        for value, (x, y) in starts.items():
            if (shape := self._marks.types.get(value, ValueType()).shape) is not None:
                text = shape_text(shape)
                place = QRectF(x + 7, y + 4, min(LABEL_ROOM, QFontMetricsF(font(10)).horizontalAdvance(text) + 2), 13)
                self._painter.fillRect(place, translucent(self._theme.canvas, 0.85))
                self._text(place, text, font(10), self._theme.muted)

    def _box(self, number: int) -> None:
        painter, theme, marks = self._painter, self._theme, self._marks
        box, place, cost = self._scene.display.boxes[number], self._rectangle(number), marks.costs.get(number)
        if number == marks.next_box:
            pen = QPen(QColor(theme.attention), 2)
        elif number == marks.selected_box:
            pen = QPen(QColor(theme.accent), 2)
        elif (cost and cost.non_finite) or (box.node and box.node.problem and not cost):
            pen = QPen(QColor(theme.error), 1.5)
        else:
            pen = QPen(QColor(theme.outline), 1)
        painter.setPen(pen)
        waiting = box.node and marks.costs and not cost
        painter.setBrush(translucent(theme.card, 0.45 if waiting else 1))
        radius = 7 if box.node else place.height() / 2
        painter.drawRoundedRect(place, radius, radius)
        if box.node:
            self._header(box, place, cost, theme.muted if waiting else theme.text)
            self._rows(box, place)
        else:
            inner, dtype = place.adjusted(16, 0, -16, 0), marks.types.get(box.value, ValueType()).dtype
            used = self._text(inner, box.role if dtype is None else str(dtype), font(11), theme.muted, RIGHT)
            self._text(inner.adjusted(0, 0, -used - 6, 0), box.title, font(12, bold=True), theme.text)

    def _header(self, box: Box, place: QRectF, cost: Cost | None, ink: str) -> None:
        assert box.node
        theme = self._theme
        self._pill(QRectF(place.left() + 8, place.top() + 9, 4, HEADER - 18), theme.kinds[box.kind])
        first = QRectF(place.left() + 20, place.top() + 6, place.width() - 30, 18)
        second = first.translated(0, 17)
        if cost:
            figure = time_text(cost.forward + cost.backward)
            first.setRight(first.right() - self._text(first, figure, font(11), theme.muted, RIGHT) - 6)
            self._time_bar(second, cost)
            second.setRight(second.right() - TIME_BAR - 6)
        first.setLeft(first.left() + self._text(first, box.title, font(13, bold=True), ink) + 8)
        if any(name in self._marks.supplied for name in box.node.outputs):
            self._text(first, "supplied", font(11), theme.attention)
        elif box.node.problem or (cost and cost.non_finite):
            self._text(first, "cannot run" if box.node.problem else "NaN or Inf", font(11), theme.error)
        elif cost:
            self._method(first.translated(0, 0.5), cost.method, theme.kinds[box.kind])
        self._text(second, joined(box.node.name, box.attributes), font(11), theme.muted, keep_end=True)

    def _method(self, line: QRectF, method: str, ink: str) -> None:
        """The longest form that fits whole. The Node page has the full one."""
        forms = [method, method.partition(" ")[0].rstrip(",")]
        if REFERENCE in method:
            forms, ink = [REFERENCE, "reference", "ref"], self._theme.attention
        # With a pixel to spare, since eliding measures a little differently.
        fitting = (form for form in forms if QFontMetricsF(font(10)).horizontalAdvance(form) + 2 <= line.width())
        self._text(line, next(fitting, forms[-1]), font(10), ink)

    def _time_bar(self, line: QRectF, cost: Cost) -> None:
        scale = TIME_BAR / (self._marks.slowest or 1)
        for seconds, colour in (
            (cost.forward + cost.backward, self._theme.time),
            (cost.backward, self._theme.backward),
        ):
            if seconds:
                length = max(3.0, seconds * scale)
                self._pill(QRectF(line.right() - length, line.center().y() - 2, length, 4), colour)

    def _rows(self, box: Box, place: QRectF) -> None:
        theme, marks = self._theme, self._marks
        line = QRectF(place.left() + 20, place.top() + HEADER, place.width() - 30, ROW)
        if box.rows:
            self._painter.fillRect(QRectF(place.left() + 8, line.top() - 2, place.width() - 16, 1), theme.border)
        for name, label in zip(box.rows, box.labels or box.rows, strict=True):
            if name in (marks.selected_value, marks.next_row):
                colour = theme.attention if name == marks.next_row else theme.accent
                self._painter.fillRect(line.adjusted(-12, 0, 2, 0), translucent(colour, 0.22))
            ink = theme.error if name in marks.missing else theme.attention if name in marks.edited else theme.muted
            shape = "missing" if name in marks.missing else shape_text(marks.types.get(name, ValueType()).shape)
            used = self._text(line, shape, font(10), ink, RIGHT)
            self._text(line.adjusted(0, 0, -used - 8, 0), label, font(11), ink, keep_end=True)
            if name in marks.edited:
                self._pill(QRectF(line.left() - 10, line.center().y() - 2.5, 5, 5), theme.attention)
            line.translate(0, ROW)
        if box.more_rows:
            self._text(line, f"and {box.more_rows} more", font(11), theme.faint)

    def _next_marker(self, place: QRectF) -> None:
        label, face = f"◀ {self._marks.next_label}", font(12, bold=True)
        width = min(LABEL_ROOM, QFontMetricsF(face).horizontalAdvance(label) + 6)
        line = QRectF(place.right() + 8, place.top() + min(place.height(), HEADER) / 2 - 10, width, 20)
        if self._scene.boxes_in((line.left(), line.top(), line.right(), line.bottom())):
            label = f"▼ {self._marks.next_label}"
            line.moveBottomLeft(place.topLeft() + QPointF(40, -3))
        self._pill(line.adjusted(-4, 0, 6, 0), self._theme.canvas)
        self._text(line, label, face, self._theme.attention)

    def _pill(self, place: QRectF, colour: str) -> None:
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(QColor(colour))
        self._painter.drawRoundedRect(place, 2.5, 2.5)

    def _text(
        self, line: QRectF, text: str, face: QFont, ink: str, side: Qt.AlignmentFlag = LEFT, *, keep_end: bool = False
    ) -> float:
        """Returns the width that it took. Names keep their end, which is what tells them apart."""
        metrics = QFontMetricsF(face)
        cut = Qt.TextElideMode.ElideLeft if keep_end else Qt.TextElideMode.ElideRight
        text = metrics.elidedText("".join(each if each.isprintable() else " " for each in text), cut, line.width())
        self._painter.setFont(face)
        self._painter.setPen(QColor(ink))
        self._painter.drawText(line, side, text)
        return metrics.horizontalAdvance(text)
