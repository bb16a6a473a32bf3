"""A widget that pans and zooms over a scene, by mouse, trackpad and keys."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QNativeGestureEvent, QResizeEvent, QWheelEvent

from netloupe.gui.widgets.controls import Tipped

MARGIN, GAP = 24, 12
CLOSEST, KEY_STEP, EASING = 3.0, 80, 0.4
ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}


class Viewport(Tipped):
    moved = Signal()

    def __init__(self) -> None:
        super().__init__("Graph")
        self.zoom, self.extent = 1.0, QSizeF(1, 1)
        self._anchor = QPointF()
        """The point of the scene at the middle of the top edge. It stays there when the widget is resized."""
        self._pan_left, self._zoom_left, self._zoom_about = QPointF(), 1.0, QPointF()
        """A notch of a wheel or a key is a jump, so it is spread over a few frames."""
        self._glider = QTimer(self, interval=16)
        self._glider.timeout.connect(self._glide_on)

    @property
    def view(self) -> QRectF:
        size = QSizeF(self.size()) / self.zoom
        return QRectF(self._anchor - QPointF(size.width() / 2, 0), size)

    def in_scene(self, point: QPointF) -> QPointF:
        return self.view.topLeft() + point / self.zoom

    def pan(self, by: QPointF) -> None:
        """In the scene's units. The graph never leaves the view altogether."""
        point, (width, height) = self._anchor + by, (self.view.width(), self.view.height())
        spare = MARGIN / self.zoom
        x = min(max(point.x(), spare - width / 2), self.extent.width() + width / 2 - spare)
        self._anchor = QPointF(x, min(max(point.y(), spare - height), self.extent.height() - spare))
        self.moved.emit()

    def bring_in(self, place: QRectF) -> None:
        """Scroll no further than it takes for it to be whole."""
        padded, view = place.adjusted(-GAP, -MARGIN, GAP, MARGIN), self.view
        aside = padded.left() < view.left() or padded.right() > view.right()
        dy = min(0.0, padded.top() - view.top()) or max(0.0, padded.bottom() - view.bottom())
        # Sideways it goes to the middle, but no further than the graph's edge.
        reach = max(0.0, (self.extent.width() - view.width()) / 2 + MARGIN)
        x = min(max(place.center().x(), (middle := self.extent.width() / 2) - reach), middle + reach)
        self.pan(QPointF(x - view.center().x() if aside else 0, dy))

    def centre_on(self, point: QPointF) -> None:
        self.pan(point - self.view.center())

    def fit(self) -> None:
        self.zoom = self.fitting_zoom()
        self.centre_on(QPointF(self.extent.width() / 2, self.extent.height() / 2))

    def fitting_zoom(self) -> float:
        room = QSizeF(self.size()) - QSizeF(2 * MARGIN, 2 * MARGIN)
        return min(1.0, room.width() / self.extent.width(), room.height() / self.extent.height())

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        fixed = self.in_scene(about)
        self.zoom = min(CLOSEST, max(self.fitting_zoom() / 2, self.zoom * factor))
        self.pan(fixed - self.in_scene(about))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.moved.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        notched = event.pixelDelta().isNull()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._zoom_left, self._zoom_about = self._zoom_left * 1.002 ** event.angleDelta().y(), event.position()
        else:
            delta = event.angleDelta() if notched else event.pixelDelta()
            sideways = event.modifiers() & Qt.KeyboardModifier.ShiftModifier and not delta.x()
            self._pan_left -= QPointF(delta.transposed() if sideways else delta)
        self._glide_on(EASING if notched else 1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, page = Qt.Key(event.key()), (self.height() - 2 * MARGIN) / KEY_STEP
        if direction := {**ARROWS, Qt.Key.Key_PageUp: (0, -page), Qt.Key.Key_PageDown: (0, page)}.get(key):
            self._pan_left += QPointF(*direction) * KEY_STEP
            self._glide_on()
        elif key in (Qt.Key.Key_Home, Qt.Key.Key_End):
            top = -MARGIN if key == Qt.Key.Key_Home else self.extent.height() + MARGIN - self.view.height()
            self.pan(QPointF(0, top - self.view.top()))
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom_by(1 + event.value(), event.position())
            return True
        return super().event(event)

    def _glide_on(self, share: float = EASING) -> None:
        if self._pan_left.manhattanLength() < 2 and abs(self._zoom_left - 1) < 0.005:
            share = 1
        if self._zoom_left != 1:
            self.zoom_by(self._zoom_left**share, self._zoom_about)
        self.pan(self._pan_left * share / self.zoom)
        self._pan_left, self._zoom_left = self._pan_left * (1 - share), self._zoom_left ** (1 - share)
        if share == 1:
            self._glider.stop()
        elif not self._glider.isActive():
            self._glider.start()
