"""The view of a scene: pan, zoom, picking and tooltips. It knows nothing of runs or of the selection."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QToolTip, QWidget

from netloupe.gui.graph.display import Box
from netloupe.gui.graph.drawing import Drawing
from netloupe.gui.graph.minimap import Minimap
from netloupe.gui.graph.scene import Marks, Scene
from netloupe.gui.look import theme
from netloupe.gui.look.wording import tooltip

MARGIN = 24
CLOSEST = 3.0
ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}


class Canvas(QWidget):
    picked = Signal(object, object)
    """A box, and the row of it or None."""
    opened = Signal()
    """A node with a subgraph was double-clicked."""

    def __init__(self) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.marks = Marks()
        self.zoom = 1.0
        self._anchor = QPointF()
        """The point of the scene at the middle of the top edge. It stays there when the canvas is resized."""
        self._pressed = self._dragged = QPointF()
        self.minimap = Minimap(self)
        self.minimap.pointed.connect(self.centre_on)
        self.setAccessibleName("Graph")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(280, 160)

    @property
    def view(self) -> QRectF:
        size = QSizeF(self.size()) / self.zoom
        return QRectF(self._anchor - QPointF(size.width() / 2, 0), size)

    def show_scene(self, scene: Scene | None) -> None:
        """A new scene in place of another keeps the view."""
        fresh, self.scene, self.marks = self.scene is None, scene, Marks()
        if fresh and scene and scene.layout.rectangles:
            self.zoom = 1.0
            self._anchor = QPointF(QRectF(*scene.layout.rectangles[0]).center().x() + MARGIN, -MARGIN / 2)
        self._pan(QPointF())

    def show_marks(self, marks: Marks) -> None:
        self.marks = marks
        self._moved()

    def place_of(self, box: int) -> QRectF:
        """In the widget's coordinates."""
        assert self.scene
        place = QRectF(*self.scene.layout.rectangles[box])
        return QRectF((place.topLeft() - self.view.topLeft()) * self.zoom, place.size() * self.zoom)

    def reveal(self, box: int) -> None:
        """Scroll no further than it takes to bring a box into view."""
        if self.scene:
            place, view = QRectF(*self.scene.layout.rectangles[box]).adjusted(-12, -MARGIN, 12, MARGIN), self.view
            aside = place.left() < view.left() or place.right() > view.right()
            dy = min(0.0, place.top() - view.top()) or max(0.0, place.bottom() - view.bottom())
            self._pan(QPointF(place.center().x() + MARGIN - view.center().x() if aside else 0, dy))

    def centre_on(self, point: QPointF) -> None:
        self._pan(point - self.view.center())

    def fit(self) -> None:
        if self.scene:
            self.zoom = self._fitting_zoom()
            self.centre_on(QPointF(self.scene.width / 2, self.scene.height / 2))

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        fixed = self._in_scene(about)
        self.zoom = min(CLOSEST, max(self._fitting_zoom() / 2, self.zoom * factor))
        self._pan(fixed - self._in_scene(about))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.current().canvas)
            if self.scene:
                painter.scale(self.zoom, self.zoom)
                painter.translate(-self.view.topLeft())
                Drawing(painter, self.scene, self.marks, theme.current()).paint(self.view, self.zoom)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._moved()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._dragged = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.setCursor(Qt.CursorShape.ClosedHandCursor)
        self._pan((self._dragged - event.position()) / self.zoom)
        self._dragged = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.unsetCursor()
        still = (event.position() - self._pressed).manhattanLength() < QApplication.startDragDistance()
        if still and (hit := self._hit(event.position())):
            self.picked.emit(*hit)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (hit := self._hit(event.position())) and hit[0].node and hit[0].node.subgraphs:
            self._pressed = QPointF(-1e6, -1e6)  # The release must not pick from the subgraph.
            self.opened.emit()
        elif self.zoom < 1:
            self.zoom_by(1 / self.zoom, event.position())

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_by(1.0015 ** event.angleDelta().y(), event.position())
            return
        delta = event.angleDelta() if event.pixelDelta().isNull() else event.pixelDelta()
        sideways = event.modifiers() & Qt.KeyboardModifier.ShiftModifier and not delta.x()
        self._pan(-QPointF(delta.transposed() if sideways else delta) / self.zoom)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if direction := ARROWS.get(Qt.Key(event.key())):
            self._pan(QPointF(*direction) * 60 / self.zoom)
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom_by(1 + event.value(), event.position())
            return True
        if isinstance(event, QHelpEvent):
            hit = self._hit(QPointF(event.pos()))
            QToolTip.showText(event.globalPos(), tooltip(_description(*hit) if hit else ""), self)
            return True
        return super().event(event)

    def _in_scene(self, point: QPointF) -> QPointF:
        return self.view.topLeft() + point / self.zoom

    def _hit(self, point: QPointF) -> tuple[Box, str | None] | None:
        point = self._in_scene(point)
        return self.scene.hit(point.x(), point.y()) if self.scene else None

    def _fitting_zoom(self) -> float:
        width, height = (self.scene.width, self.scene.height) if self.scene else (1, 1)
        return min(1.0, (self.width() - 2 * MARGIN) / width, (self.height() - 2 * MARGIN) / height)

    def _pan(self, by: QPointF) -> None:
        """The graph never leaves the view altogether."""
        if self.scene:
            point, slack = self._anchor + by, self.view.height() / 2
            x, y = min(max(point.x(), 0), self.scene.width), min(max(point.y(), -slack), self.scene.height - slack)
            self._anchor = QPointF(x, y)
        self._moved()

    def _moved(self) -> None:
        self.minimap.follow(self.scene, self.marks, self.view)
        self.minimap.move(self.width() - self.minimap.width() - 12, self.height() - self.minimap.height() - 12)
        self.update()


def _description(box: Box, row: str | None) -> str:
    if row or not box.node:
        return row or f"{box.role} {box.title}"
    return "\n".join(filter(None, (box.node.op, box.node.name, box.attributes, box.node.problem)))
