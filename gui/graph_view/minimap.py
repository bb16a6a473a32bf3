"""The whole graph in small, with the part in view outlined."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPixmap, QResizeEvent, QTransform

from netloupe.gui.graph_layout.marks import Marks
from netloupe.gui.graph_layout.scene import Scene
from netloupe.gui.graph_view.canvas import Canvas
from netloupe.gui.graph_view.painting.tools import rectangle
from netloupe.gui.graph_view.viewport import Viewport
from netloupe.gui.widgets import theme
from netloupe.gui.widgets.controls import Themed

PADDING = 5


class Minimap(Themed):
    """It stands beside the canvas as a scroll bar would, and its keys scroll."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__("Minimap")
        self._canvas = canvas
        self._scene: Scene | None = None
        self._marks = Marks()
        self._boxes: QPixmap | None = None
        self.setMinimumHeight(4 * PADDING)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setToolTip("The whole graph. Click or drag to go there")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        canvas.moved.connect(self._follow)

    def recolour(self) -> None:
        self._boxes = None

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._boxes = None

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (scene := self._scene):
            return
        colours, shrinking = theme.current(), self._shrinking(scene)
        self._boxes = self._boxes or self._picture(scene)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.drawPixmap(0, 0, self._boxes)
            if self._marks.next_box is not None:
                block = self._block(scene, shrinking, self._marks.next_box)
                painter.fillRect(block.adjusted(-1, -1, 1, 1), colours.attention)
            painter.setPen(QColor(colours.accent))
            painter.setBrush(theme.translucent(colours.accent, 0.1))
            inside = QRectF(self.rect()).adjusted(1.5, 1.5, -1.5, -1.5)
            painter.drawRoundedRect(shrinking.mapRect(self._canvas.view) & inside, 2, 2)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._scene:
            self._canvas.centre_on(self._shrinking(self._scene).inverted()[0].map(event.position()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        Viewport.keyPressEvent(self._canvas, event)

    def _follow(self) -> None:
        scene, marks = self._canvas.scene, self._canvas.marks
        if scene is not self._scene or marks.costs is not self._marks.costs or marks.matches is not self._marks.matches:
            self._boxes = None
        self._scene, self._marks = scene, marks
        self.update()

    def _picture(self, scene: Scene) -> QPixmap:
        picture = QPixmap(self.size() * self.devicePixelRatioF())
        picture.setDevicePixelRatio(self.devicePixelRatioF())
        picture.fill(Qt.GlobalColor.transparent)
        colours = theme.current()
        done, waiting = QColor(colours.bar), QColor(colours.outline)
        count, shrinking = len(scene.display.boxes), self._shrinking(scene)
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

    def _shrinking(self, scene: Scene) -> QTransform:
        """Each axis has a scale of its own: true to shape, a deep network would be a hairline."""
        down = min(0.1, (self.height() - 2 * PADDING) / scene.height)
        across = min(0.1, (self.width() - 2 * PADDING) / scene.width)
        return QTransform(across, 0, 0, down, (self.width() - across * scene.width) / 2, PADDING)
