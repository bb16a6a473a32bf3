"""One slice with its crosshair and, of a scan, the sides of the patient."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QLineF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen

from netloupe.engine.arrays import Array
from netloupe.engine.pipeline.description import SIDES
from netloupe.engine.viewing.anatomy import coordinate_text, world_axis
from netloupe.engine.viewing.axes import Axes, Plane
from netloupe.engine.viewing.pictures import Picture
from netloupe.gui.inspector.pane import Pane
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import CENTRE

Align = Qt.AlignmentFlag
LETTERS = "#ffc857"
ROOMY, CRAMPED = 200, 90
"""Below the first width a pane's captions are smaller, and below the second it has only its letters."""
MOST_OBLONG = 4
"""A slice keeps square cells up to this ratio of its sides. Beyond it, it would be a sliver, and is stretched."""


def image_of(pixels: Array) -> QImage:
    rows, columns = pixels.shape
    return QImage(np.ascontiguousarray(pixels, np.uint32).data, columns, rows, QImage.Format.Format_ARGB32).copy()


def draw_tag(painter: QPainter, corner: QRectF, text: str, size: int = 11) -> None:
    """In the top left corner, and legible on any picture."""
    painter.setFont(theme.font(size, bold=True))
    tag = QRectF(corner.topLeft(), QSizeF(painter.fontMetrics().horizontalAdvance(text) + size - 2, size + 5))
    painter.fillRect(tag, QColor(0, 0, 0, 130))
    painter.setPen(QColor("white"))
    painter.drawText(tag, CENTRE, text)


def draw_backed(painter: QPainter, rect: QRectF, alignment: Align, text: str, colour: str) -> None:
    """Legible on any picture, and over the crosshair."""
    if text:
        painter.fillRect(painter.boundingRect(rect, alignment, text).adjusted(-2, 0, 2, 0), QColor(0, 0, 0, 175))
        painter.setPen(QColor(colour))
        painter.drawText(rect, alignment, text)


def draw_letters(painter: QPainter, rect: QRectF, axes: Axes, plane: Plane) -> None:
    """At each edge, the side of the patient that lies there."""
    edges = (
        (Align.AlignBottom | Align.AlignHCenter, Align.AlignTop | Align.AlignHCenter),
        (Align.AlignRight | Align.AlignVCenter, Align.AlignLeft | Align.AlignVCenter),
    )
    for axis, alignments in zip(plane, edges, strict=True) if axes.towards else ():
        for letter, alignment in zip(SIDES[world_axis(axes.towards[axis])], alignments, strict=True):
            draw_backed(painter, rect, alignment, letter, LETTERS)


def draw_selection(painter: QPainter, rect: QRectF) -> None:
    for pen in (QPen(QColor(0, 0, 0, 150), 3), QPen(QColor(theme.current().attention), 1.5)):
        pen.setJoinStyle(Qt.PenJoinStyle.MiterJoin)
        painter.setPen(pen)
        painter.drawRect(rect)


class SliceImage(Pane):
    def __init__(self) -> None:
        super().__init__("Slice")
        self.layers: list[tuple[QImage, Picture]] = []

    def show_pictures(self, pictures: Sequence[Picture]) -> None:
        self.layers = [(image_of(picture.pixels), picture) for picture in pictures]
        self.update()

    def size_at(self, zoom: float) -> tuple[float, float]:
        aim, area = self.aim, self.area()
        down, across = (aim.lengths.get(axis, aim.axes.shape[axis]) for axis in aim.plane)
        ratio = across / down if aim.lengths else min(MOST_OBLONG, max(1 / MOST_OBLONG, across / down))
        fitted = QSizeF(ratio, 1).scaled(area.size(), Qt.AspectRatioMode.KeepAspectRatio)
        # A stretched side starts to grow once the cells have become square.
        unit = min(fitted.height() / down, fitted.width() / across) * zoom
        return max(fitted.height(), unit * down), max(fitted.width(), unit * across)

    def paintEvent(self, event: QPaintEvent) -> None:
        frame, cell = self.frame().intersected(self.area()), self.cells_rect({})
        x, y, aim = cell.center().x(), cell.center().y(), self.aim
        flipped = aim.axes.flipped_sides(aim.plane)
        frame = self.area() if aim.axes.towards else frame
        with QPainter(self) as painter:
            painter.setClipRect(frame)
            painter.fillRect(frame, QColor("black" if aim.axes.towards else theme.current().canvas))
            for image, picture in self.layers:
                rect = self.rect_of(picture.extent)
                painter.save()
                painter.setOpacity(picture.opacity)
                is_finer = image.width() > rect.width() * self.devicePixelRatio() + 1
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, is_finer)
                painter.translate(rect.center())
                painter.scale(-1 if 1 in flipped else 1, -1 if 0 in flipped else 1)
                painter.drawImage(rect.translated(-rect.center()), image)
                painter.restore()
            painter.setPen(QColor(theme.current().accent if self.hasFocus() else theme.current().border))
            painter.drawRect(frame.adjusted(0.5, 0.5, -0.5, -0.5))
            # The hairs stop short of the cell, which stays in its own colour.
            hairs = [QLineF(frame.left(), y, cell.left(), y), QLineF(cell.right(), y, frame.right() - 1, y)]
            hairs += [QLineF(x, frame.top(), x, cell.top()), QLineF(x, cell.bottom(), x, frame.bottom() - 1)]
            for shift, colour in ((1, QColor(0, 0, 0, 60)), (0, QColor(255, 255, 255, 150))):
                painter.setPen(colour)
                painter.drawLines([hair.translated(shift, shift) for hair in hairs])
                if cell.width() > 8:
                    painter.drawRect(cell.adjusted(shift, shift, shift - 1, shift - 1))
            if (selected := self.selection_rect()) is not None:
                draw_selection(painter, selected.intersected(frame.adjusted(1, 1, -1, -1)))
            self._annotate(painter, frame)

    @property
    def coordinate(self) -> str:
        """Of a scan: where the crosshair is along the axis of the world that this plane lies across."""
        aim = self.aim
        if not (aim.point and aim.axes.towards):
            return ""
        across = 3 - sum(world_axis(aim.axes.towards[axis]) for axis in aim.plane)
        return coordinate_text(across, aim.point[across])

    def _annotate(self, painter: QPainter, frame: QRectF) -> None:
        aim, is_roomy = self.aim, frame.width() >= ROOMY
        zoom = f"×{aim.zoom:,.{1 if aim.zoom < 10 else 0}f}" if aim.zoom > 1 else ""
        draft = "" if all(picture.cells.exact for _, picture in self.layers) else "draft"
        index = aim.axes.caption(aim.plane, aim.position)
        if not aim.axes.towards:
            if text := "  ".join(filter(None, (index, zoom, draft))):
                draw_tag(painter, frame, text)
            return
        inner = frame.adjusted(3, 1, -4, -2)
        if len(aim.axes.shape) == 3:  # A whole scan, whose axes have no names that mean anything.
            index = f"slice {aim.position[3 - sum(aim.plane)]}"
        painter.setFont(theme.font(11 if is_roomy else 9))
        corners = {
            Align.AlignTop | Align.AlignLeft: aim.axes.plane_name(aim.plane),
            Align.AlignTop | Align.AlignRight: draft or zoom,
            Align.AlignBottom | Align.AlignLeft: index,
            Align.AlignBottom | Align.AlignRight: self.coordinate + (" mm" if self.coordinate and is_roomy else ""),
        }
        for alignment, text in corners.items() if frame.width() >= CRAMPED else ():
            draw_backed(painter, inner, alignment, text, "white")
        painter.setFont(theme.font(13 if is_roomy else 10, bold=True))
        draw_letters(painter, inner, aim.axes, aim.plane)
