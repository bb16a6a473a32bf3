"""The whole graph in small, with the part in view outlined."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPixmap, QTransform
from PySide6.QtWidgets import QWidget

from netloupe.gui.graph_layout.marks import Marks
from netloupe.gui.graph_layout.scene import Scene
from netloupe.gui.graph_view.painting.tools import rectangle
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Themed

WIDTH, HEIGHT, PADDING = 76, 128, 8


class Minimap(Themed):
    pointed = Signal(QPointF)

    def __init__(self, parent: QWidget) -> None:
        super().__init__("Minimap")
        self.setParent(parent)
        self._scene: Scene | None = None
        self._marks, self._view = Marks(), QRectF()
        self._boxes: QPixmap | None = None
        self.setFixedSize(WIDTH, HEIGHT)
        self.setToolTip("The whole graph. Click or drag to go there")
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def follow(self, scene: Scene | None, marks: Marks, view: QRectF) -> None:
        if scene is not self._scene or marks.costs is not self._marks.costs or marks.matches is not self._marks.matches:
            self._boxes = None
        self._scene, self._marks, self._view = scene, marks, view
        self.setVisible(scene is not None and not view.contains(QRectF(0, 0, scene.width, scene.height)))
        self.update()

    def recolour(self) -> None:
        self._boxes = None

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (scene := self._scene):
            return
        colours, inside = theme.current(), QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
        self._boxes = self._boxes or self._picture(scene)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(colours.outline))
            painter.setBrush(QColor(colours.panel))
            painter.drawRoundedRect(inside, 6, 6)
            painter.drawPixmap(0, 0, self._boxes)
            if self._marks.next_box is not None:
                block = self._block(scene, _shrinking(scene), self._marks.next_box)
                painter.fillRect(block.adjusted(-1, -1, 1, 1), colours.attention)
            painter.setPen(QColor(colours.accent))
            painter.setBrush(theme.translucent(colours.accent, 0.1))
            painter.drawRoundedRect(_shrinking(scene).mapRect(self._view) & inside.adjusted(3, 3, -3, -3), 2, 2)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._scene:
            self.pointed.emit(_shrinking(self._scene).inverted()[0].map(event.position()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def _picture(self, scene: Scene) -> QPixmap:
        picture = QPixmap(self.size() * self.devicePixelRatioF())
        picture.setDevicePixelRatio(self.devicePixelRatioF())
        picture.fill(Qt.GlobalColor.transparent)
        colours = theme.current()
        done, waiting = QColor(colours.accent), QColor(colours.faint)
        count, shrinking = len(scene.display.boxes), _shrinking(scene)
        with QPainter(picture) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            # More boxes than this would only land on the same pixels.
            for box in range(0, count, 1 + count // 500):
                painter.fillRect(self._block(scene, shrinking, box), done if box in self._marks.costs else waiting)
            for boxes, ink in (
                (self._marks.matches, colours.update),
                (scene.broken | self._marks.non_finite, colours.error),
            ):
                for box in list(boxes)[:: 1 + len(boxes) // 300]:
                    painter.fillRect(self._block(scene, shrinking, box).adjusted(0, -0.5, 0, 0.5), ink)
        return picture

    @staticmethod
    def _block(scene: Scene, shrinking: QTransform, box: int) -> QRectF:
        block = shrinking.mapRect(rectangle(scene.layout.boxes[box].tolist()))
        return QRectF(block.x(), block.y(), max(block.width(), 1), max(block.height(), 0.5))


def _shrinking(scene: Scene) -> QTransform:
    """Each axis has a scale of its own: true to shape, a deep network would be a hairline."""
    down = min(0.1, (HEIGHT - 2 * PADDING) / scene.height)
    across = min(0.1, (WIDTH - 2 * PADDING) / scene.width)
    return QTransform(across, 0, 0, down, (WIDTH - across * scene.width) / 2, (HEIGHT - down * scene.height) / 2)
