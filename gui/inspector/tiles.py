"""A scrolling grid of tiles, which are picked by mouse and keys."""

import math

from PySide6.QtCore import QEvent, QPoint, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame

from netloupe.engine.viewing.axes import between
from netloupe.engine.viewing.mosaic import Mosaic, Tile
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.images import MOST_OBLONG, draw_selection, draw_tag
from netloupe.gui.inspector.pane import ARROWS, NOTCH, ZOOM_STEP, Modifier
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import CENTRE, RIGHT

GAP, SLICE_GAP = 4, 1
SMALLEST_TILE, SMALLEST_FILTER, LARGEST_TILE = 52, 12, 220
HEADINGS = QPoint(38, 16)


class Tiles(QAbstractScrollArea):
    exposed = Signal()
    """Other tiles have come into view."""
    opened = Signal()
    pointed = Signal(object, object)
    """The reading, and the indices under the mouse. None of them, once it has left."""

    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self._focus, self._zoom, self._ratio = focus, 1.0, 1.0
        self.mosaic: Mosaic | None = None
        self.images: dict[Tile, QImage] = {}
        self._tile, self._columns, self._rows, self._origin = QSize(1, 1), 1, 1, QPoint()
        self._anchor: Tile = ()
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAccessibleName("Channels")
        self.setMouseTracking(True)
        self.setToolTip("Click to go to a channel and select it, with Shift for several. Double-click for its slices")
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)

    def arrange(self, mosaic: Mosaic | None, ratio: float) -> None:
        """`ratio` is that of a slice's width to its height."""
        if mosaic != self.mosaic:
            self.images, self._anchor = {}, ()
        self.mosaic, self._ratio = mosaic, min(MOST_OBLONG, max(1 / MOST_OBLONG, ratio))
        self._lay_out()

    @property
    def side(self) -> int:
        """A tile's longer side, in the screen's own pixels."""
        return round(max(self._tile.width(), self._tile.height()) * self.devicePixelRatio())

    def spans(self) -> list[range]:
        """What is in view, along the tiled axes."""
        first, last = self._cell(self._origin), self._cell(self.viewport().rect().bottomRight())
        if len(self._counts) == 2:
            return [range(count)[first[side] : last[side] + 1] for side, count in enumerate(self._counts)]
        return [range(self._counts[0])[first[0] * self._columns : (last[0] + 1) * self._columns]]

    def rect_of(self, tile: Tile) -> QRectF:
        row, column = tile if len(tile) == 2 else divmod(tile[0], self._columns)
        corner = QPoint(column * (self._tile.width() + GAP), row * (self._tile.height() + GAP)) + self._origin
        return QRectF(corner - self._scrolled, self._tile)

    def reveal(self) -> None:
        if self.mosaic:
            rect, view = self.rect_of(self._current), self.viewport().rect()
            for bar, start, end in (
                (self.verticalScrollBar(), rect.top() - self._origin.y(), rect.bottom() - view.bottom()),
                (self.horizontalScrollBar(), rect.left() - self._origin.x(), rect.right() - view.right()),
            ):
                bar.setValue(bar.value() + int(start if start < 0 else max(0, end)))

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (mosaic := self.mosaic):
            return
        colours, reading = theme.current(), self._focus.reading
        channels = reading.survey.channels if reading and reading.survey else None
        with QPainter(self.viewport()) as painter:
            if len(mosaic.tiled) == 2:
                self._draw_headings(painter, mosaic)
            painter.setClipRect(self.viewport().rect().adjusted(self._origin.x(), self._origin.y(), 0, 0))
            for tile, image in self.images.items():
                rect = self.rect_of(tile)
                width, source = (rect.width() + SLICE_GAP) / mosaic.depth, image.width() / mosaic.depth
                for depth in range(mosaic.depth):
                    target = QRectF(rect.left() + depth * width, rect.top(), width - SLICE_GAP, rect.height())
                    painter.drawImage(target, image, QRectF(depth * source, 0, source, image.height()))
                if len(tile) == 1 and rect.height() >= 36:
                    is_dead = channels and channels.axis == mosaic.tiled[0] and channels.is_dead(tile[0])
                    draw_tag(painter, rect, f"{tile[0]} dead" if is_dead else str(tile[0]), 9)
                if self._is_selected(tile):
                    draw_selection(painter, rect.adjusted(1, 1, -1, -1))
            if not self._is_selected(self._current):
                painter.setPen(QPen(QColor(colours.accent), 2))
                painter.drawRect(self.rect_of(self._current).adjusted(1, 1, -1, -1))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self.viewport().update()
        self.exposed.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Modifier.ControlModifier:
            self.zoom_by(ZOOM_STEP ** (event.angleDelta().y() / NOTCH))
        else:
            super().wheelEvent(event)

    def zoom_by(self, factor: float) -> None:
        self._zoom = max(0.5, min(8, self._zoom * factor)) if factor else 1
        self._lay_out()
        self.reveal()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if tile := self._tile_at(event.position().toPoint()):
            self._choose(tile, event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        indices, tile = {}, self._tile_at(event.position().toPoint())
        if self.mosaic and tile in self.images:
            offset = event.position() - self.rect_of(tile).topLeft()
            down, across = offset.y() / self._tile.height(), offset.x() / self._tile.width()
            if 0 <= down < 1 and 0 <= across < 1:
                indices = self.mosaic.indices_at(tile, down, across)
        self.pointed.emit(self._focus.reading, indices)

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit(None, {})

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.opened.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.mosaic and event.key() in ARROWS:
            (side, step), tile = ARROWS[event.key()], list(self._current)
            tile[side] += step * (self._columns if len(tile) == 1 and side == 0 else 1)
            self._choose(tuple(tile), event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.opened.emit()
        else:
            super().keyPressEvent(event)

    @property
    def _counts(self) -> list[int]:
        return [self.mosaic.axes.shape[axis] for axis in self.mosaic.tiled] if self.mosaic else [0]

    @property
    def _current(self) -> Tile:
        return tuple(self._focus.position[axis] for axis in self.mosaic.tiled) if self.mosaic else ()

    @property
    def _scrolled(self) -> QPoint:
        return QPoint(self.horizontalScrollBar().value(), self.verticalScrollBar().value())

    def _cell(self, point: QPoint) -> tuple[int, int]:
        point = point + self._scrolled - self._origin
        return max(0, point.y()) // (self._tile.height() + GAP), max(0, point.x()) // (self._tile.width() + GAP)

    def _tile_at(self, point: QPoint) -> Tile:
        row, column = self._cell(point)
        if not (self.mosaic and column < self._columns):
            return ()
        return (row, column) if len(self._counts) == 2 else (row * self._columns + column,)

    def _is_selected(self, tile: Tile) -> bool:
        tiled, spans = self.mosaic.tiled if self.mosaic else (), self._focus.selection
        return all(index in spans.get(axis, ()) for axis, index in zip(tiled, tile, strict=True))

    def _choose(self, tile: Tile, event: QMouseEvent | QKeyEvent) -> None:
        if self.mosaic and all(0 <= index < count for index, count in zip(tile, self._counts, strict=True)):
            if not (self._anchor and event.modifiers() & Modifier.ShiftModifier):
                self._anchor = tile
            spans = dict(zip(self.mosaic.tiled, map(between, self._anchor, tile), strict=True))
            self._focus.select_all_of(spans, dict(zip(self.mosaic.tiled, tile, strict=True)))
            self.reveal()

    def _lay_out(self) -> None:
        """The tiles are as large as lets all be seen, within limits."""
        if not (mosaic := self.mosaic):
            return
        counts, ratio = self._counts, self._ratio * mosaic.depth
        self._origin = HEADINGS if len(counts) == 2 else QPoint()
        width, height = self.viewport().width() - self._origin.x(), self.height() - self._origin.y()

        def fitting(rows: int, columns: int) -> float:
            return min(height / rows - GAP, (width / columns - GAP) / ratio)

        if len(counts) == 2:
            best = max(fitting(*counts), min(32, fitting(1, counts[1])))
        else:
            best = max(fitting(math.ceil(counts[0] / columns), columns) for columns in range(1, 25))
        side = max(SMALLEST_FILTER if mosaic.is_filters else SMALLEST_TILE, min(LARGEST_TILE, best)) * self._zoom
        self._columns = counts[1] if len(counts) == 2 else max(1, int(width / (side * ratio + GAP) + 1e-6))
        if len(counts) == 1 and side > best:
            side = (width / self._columns - GAP) / ratio
        self._tile = QSize(max(1, int(side * ratio)), max(1, int(side)))
        self._rows = counts[0] if len(counts) == 2 else math.ceil(counts[0] / self._columns)
        for bar, count, size, room in (
            (self.verticalScrollBar(), self._rows, self._tile.height(), self.viewport().height() - self._origin.y()),
            (self.horizontalScrollBar(), self._columns, self._tile.width(), width),
        ):
            bar.setRange(0, min((1 << 31) - 1, max(0, count * (size + GAP) - GAP - room)))
            bar.setEnabled(bar.maximum() > 0)
            bar.setPageStep(room)
            bar.setSingleStep(20)
        self.viewport().update()
        self.exposed.emit()

    def _draw_headings(self, painter: QPainter, mosaic: Mosaic) -> None:
        (down, across), (rows, columns) = (mosaic.axes.names[axis] for axis in mosaic.tiled), self.spans()
        painter.setFont(theme.font(9))
        painter.setPen(QColor(theme.current().muted))
        for row in rows:
            if (rect := self.rect_of((row, 0))).center().y() > HEADINGS.y():
                painter.drawText(QRectF(0, rect.top(), HEADINGS.x() - 4, rect.height()), RIGHT, f"{down} {row}")
        for column in columns:
            rect = self.rect_of((0, column))
            if rect.center().x() > HEADINGS.x() and column % math.ceil(32 / rect.width()) == 0:
                painter.drawText(QRectF(rect.center().x() - 25, 0, 50, HEADINGS.y()), CENTRE, f"{across} {column}")
