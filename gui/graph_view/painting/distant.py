"""The graph from far out: blocks and straight lines. Whatever lands on the same pixels is painted once."""

from collections.abc import Collection

import numpy as np
from PySide6.QtCore import QLine, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QTransform

from netloupe.engine.arrays import Array
from netloupe.gui.graph_layout.kinds import KIND_ORDER
from netloupe.gui.graph_layout.scene import touching
from netloupe.gui.graph_view.painting.tools import DIMMED, PaintContext, area_of, blend, heat_colour, rectangle

MOST_SHAPES, SHADES = 1500, 8


class Distant(PaintContext):
    def paint(self, painter: QPainter, view: QRectF, zoom: float) -> None:
        theme, scene, marks = self.theme, self.scene, self.marks
        self._view, self._zoom = view, zoom
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.translate(view.topLeft())
        painter.setTransform(QTransform.fromScale(1 / zoom, 1 / zoom), combine=True)
        frames = touching(scene.layout.frames, area_of(view))
        frames = frames[(scene.layout.frames[frames, 3] - scene.layout.frames[frames, 1]) * zoom >= 12]
        painter.setPen(QColor(theme.outline))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRects(self._blocks(scene.layout.frames[frames]))

        lines = scene.segments[touching(scene.segment_areas, area_of(view))]
        lines = lines[(abs(lines[:, 2] - lines[:, 0]) + lines[:, 3] - lines[:, 1]) * zoom >= 1.5]
        painter.setPen(QColor(theme.faint))
        painter.drawLines([QLine(*line) for line in self._pixels(lines).tolist()])

        boxes = touching(scene.layout.boxes, area_of(view))
        painter.setPen(Qt.PenStyle.NoPen)
        for colour, members, least in self._layers(boxes):
            painter.setBrush(QColor(colour))
            painter.drawRects(self._blocks(scene.layout.boxes[members], least))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for box, ink in ((marks.selected_box, theme.text), (marks.next_box, theme.attention)):
            if box is not None:
                painter.setPen(QPen(QColor(ink), 2))
                painter.drawRect(self._on_screen(scene.layout.boxes[box]).adjusted(-3, -3, 3, 3))
        self._titles(frames)
        painter.restore()

    def _layers(self, boxes: Array) -> list[tuple[str, Array, int]]:
        """Colours with their boxes and least width. What matters most comes last, so that it is not covered."""
        theme, marks, layers = self.theme, self.marks, []

        def among(numbers: Collection[int]) -> Array:
            return np.intersect1d(boxes, np.fromiter(numbers, int), assume_unique=True)

        if marks.traced is not None:
            layers.append((blend(theme.canvas, theme.faint, 2 * DIMMED), boxes, 4))
            boxes = among(marks.traced)
        if heat := marks.heat:
            layers.append((theme.outline, boxes, 4))
            for shade in range(SHADES + 1):
                members = among(heat.boxes[np.rint(heat.shares * SHADES) == shade])
                layers.append((heat_colour(theme, 0.15 + 1.35 * shade / SHADES), members, 4))
        else:
            kinds = self.scene.kinds[boxes]
            layers += [(theme.kinds[kind], boxes[kinds == KIND_ORDER.index(kind)], 4) for kind in KIND_ORDER]
        layers.append((theme.error, among(self.scene.broken | marks.non_finite), 10))
        return [*layers, (theme.update, among(marks.matches), 14)]

    def _titles(self, frames: Array) -> None:
        """Beside the frames, at a size that can be read, as far as there is room."""
        taken: set[int] = set()
        edge = self._on_screen(self.scene.layout.frames[frames].max(0)).right() if len(frames) else 0
        for number in frames.tolist():
            middle = max(0, self._on_screen(self.scene.layout.frames[number]).top()) + 8
            if taken.isdisjoint(rows := range(int(middle) // 4 - 2, int(middle) // 4 + 2)):
                taken.update(rows)
                title = self.scene.display.frames[number].title
                self.text(edge + 10, middle, 180, title, 11, self.theme.muted, among=self.frame_titles_near(number))

    def _on_screen(self, area: Array) -> QRectF:
        place = rectangle(area.tolist()).translated(-self._view.topLeft())
        return QRectF(place.topLeft() * self._zoom, place.size() * self._zoom)

    def _pixels(self, corners: Array) -> Array:
        """On a grid that is coarser the more there are, so that the time a frame takes has a bound."""
        view = self._view
        limits = np.tile([view.width(), view.height()], 2) * self._zoom + 64
        pixels: Array = np.clip((corners - np.tile([view.left(), view.top()], 2)) * self._zoom, -64, limits).astype(
            np.int64
        )
        grid = 0
        while True:
            cells = ((pixels + 64) >> grid) @ (1 << np.arange(0, 64, 16))
            pixels, grid = pixels[np.unique(cells, return_index=True)[1]], grid + 1
            if len(pixels) <= MOST_SHAPES:
                return pixels

    def _blocks(self, areas: Array, least: int = 1) -> list[QRect]:
        pixels = self._pixels(areas)
        widths, heights = np.maximum(pixels[:, 2:] - pixels[:, :2], (least, 1 + least // 8)).T
        lefts = (pixels[:, 0] + pixels[:, 2] - widths) // 2
        return [QRect(*each) for each in np.stack([lefts, pixels[:, 1], widths, heights], 1).tolist()]
