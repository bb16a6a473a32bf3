"""The part of a scene that is in view, with as much detail as can be read."""

import math
from collections import defaultdict

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from netloupe.engine.arrays import shape_text
from netloupe.engine.model.graph import UNKNOWN
from netloupe.gui.graph_layout.marks import Marks
from netloupe.gui.graph_layout.scene import FRAME_TITLE, HEADER, STUB, Area, Scene, touching
from netloupe.gui.graph_view.painting.cards import Cards
from netloupe.gui.graph_view.painting.distant import Distant
from netloupe.gui.graph_view.painting.surfaces import Painted
from netloupe.gui.graph_view.painting.tools import area_of, blend, fitted, rectangle
from netloupe.gui.widgets.theme import Theme
from netloupe.gui.widgets.wording import joined

DETAILED, LEGIBLE = 0.55, 0.22
"""Below the first zoom, boxes have only their titles. Below the second, they are plain blocks."""
MOST_DETAILED, MOST_LEGIBLE = 80, 220
"""The same for the boxes on a screen, which bounds the time that a frame takes."""
LABEL_ROOM = 160


def paint_view(painter: QPainter, scene: Scene, marks: Marks, theme: Theme, view: QRectF, zoom: float) -> None:
    surface, count = Painted(painter), len(touching(scene.layout.boxes, _with_labels(view)))
    painter.save()
    painter.scale(zoom, zoom)
    painter.translate(-view.topLeft())
    if zoom < LEGIBLE or count > MOST_LEGIBLE:
        Distant(surface, scene, marks, theme).paint(painter, view, zoom)
    else:
        Drawing(surface, scene, marks, theme).paint(view, brief=zoom < DETAILED or count > MOST_DETAILED)
    painter.restore()


def _with_labels(view: QRectF) -> Area:
    return area_of(view.adjusted(-LABEL_ROOM, -20, 20, STUB))


FREE_BULK = 32


class Drawing(Cards):
    def paint(self, view: QRectF, *, brief: bool = False) -> None:
        area = _with_labels(view)
        boxes, frames = touching(self.scene.layout.boxes, area), touching(self.scene.layout.frames, area).tolist()
        edges = self.scene.edges_in(area).tolist()
        marker, line = self._next_marker(view)
        self._frames(frames, view)
        for edge in edges:
            self._edge(edge, 2.2 if brief else 1.4)
        if not brief:
            self._shapes(edges, boxes.tolist(), line)
        self.dim()
        for frame in frames:
            self._title(frame, view, 18 if brief else 12)
        for number in boxes.tolist():
            self.card(number, brief=brief)
        self.dim()
        if marker:
            self.plate(line.adjusted(-4, 0, 6, 0), self.theme.canvas, 5)
            self.text(line.left(), line.center().y(), line.width(), marker, 12, self.theme.attention, bold=True)

    def _frames(self, frames: list[int], view: QRectF) -> None:
        theme = self.theme
        for number in frames:
            group = self.scene.display.frames[number]
            fill = blend(theme.canvas, theme.muted, 0.045 if len(list(group.lineage())) % 2 else 0.015)
            place = rectangle(self.scene.layout.frames[number].tolist()) & view.adjusted(-20, -20, 20, 20)
            self.plate(
                place, fill, 9, *((theme.accent, 2) if group is self.marks.selected_group else (theme.outline, 1))
            )

    def _title(self, frame: int, view: QRectF, size: int) -> None:
        left, top, right, _ = self.scene.layout.frames[frame].tolist()
        middle, group = top + FRAME_TITLE / 2 + 1, self.scene.display.frames[frame]
        if middle > view.top() - FRAME_TITLE:
            title, width = fitted(group.title, size, True, right - left - 36, self.frame_titles_near(frame))
            self.plate(
                QRectF(left + 7, middle - 9, width + 22, 18), blend(self.theme.canvas, self.theme.muted, 0.03), 4
            )
            self.arrow(left + 15, middle, self.theme.muted)
            self.text(left + 25, middle, width, title, size, self.theme.muted, bold=True)
            note, needed = fitted(self.identical_text(group), size - 1)
            if needed < right - left - width - 48:
                self.text(left + width + 37, middle, needed, note, size - 1, self.theme.muted)

    def _edge(self, edge: int, weight: float) -> None:
        source, target, _ = self.scene.edges[edge]
        *route, (x, y) = self.scene.layout.route(edge)
        tip = y + STUB * (target in self.scene.stubs_into)
        traced = self.marks.traced
        lit = self.marks.selected_box in (source, target) if traced is None else source in traced and target in traced
        ink = self.theme.accent if lit else self.theme.faint
        self.dim(source, target)
        self.surface.curve([*route, (x, y - 6), (x, tip - 5)], ink, weight)
        self.arrow(x, tip - 3.5, ink)

    def _shapes(self, edges: list[int], boxes: list[int], taken: QRectF) -> None:
        """One label for each box, beside the edge that carries the most, on the side that is free, if not `taken`."""
        scene, leaving = self.scene, defaultdict[int, list[tuple[float, str]]](list)
        for edge in edges:
            source, target, _ = scene.edges[edge]
            leaving[source].append((scene.layout.route(edge)[0][0], max(scene.carried(source, target), key=self._bulk)))
        for box in boxes:
            left, _, right, bottom = scene.layout.boxes[box].tolist()
            middle, far = (left + right) / 2, scene.stubs_from.get(box)
            x, value = max(
                leaving[box], key=lambda each: (self._bulk(each[1]), -abs(each[0] - middle)), default=(middle, "")
            )
            shape = self.marks.types.get(value, UNKNOWN).shape
            label = joined(None if shape is None else shape_text(shape), f"to {far} more" if far else None)
            side = -1 if any(other > middle + 1 for other, _ in leaving[box]) and x == min(leaving[box])[0] else 1
            drop = 14 if scene.display.boxes[box].group else 11
            self.dim(box)
            if not taken.intersects(QRectF(x + 8 * side, bottom + drop - 5, fitted(label, 10)[1] * side, 10)):
                self.text(x + 8 * side, bottom + drop, LABEL_ROOM * side, label, 10, self.theme.muted)

    def _bulk(self, value: str) -> float:
        """A group hands on sizes and masks beside its result, which is the largest. A free size counts as large."""
        shape = self.marks.types.get(value, UNKNOWN).shape
        return FREE_BULK if shape is None else math.prod(n if isinstance(n, int) else FREE_BULK for n in shape)

    def _next_marker(self, view: QRectF) -> tuple[str, QRectF]:
        """Beside the box; or above it, where another box or the edge of the view leaves no room."""
        if self.marks.next_box is None:
            return "", QRectF()
        place = rectangle(self.scene.layout.boxes[self.marks.next_box].tolist())
        label, width = fitted(f"◀ {self.marks.next_label}", 12, True, place.width() + LABEL_ROOM)
        line = QRectF(place.right() + 8, place.top() + min(place.height(), HEADER) / 2 - 10, width, 20)
        if line.right() > view.right() - 6 or len(touching(self.scene.layout.boxes, area_of(line))):
            label, width = fitted(f"▼{label[1:]}", 12, True)
            right = max(min(place.right() - 4, view.right() - 8), place.left())
            line = QRectF(right - width, place.top() - 23, width, 20)
        return label, line
