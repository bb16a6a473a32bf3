"""The view of a scene: painting, picking and tooltips. It knows nothing of runs or of the selection."""

from PySide6.QtCore import QPoint, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QApplication

from netloupe.engine.model.outline import Group
from netloupe.gui.graph_layout.display import Box
from netloupe.gui.graph_layout.marks import Marks
from netloupe.gui.graph_layout.scene import HEADER, WIDTH, Hit, Scene
from netloupe.gui.graph_view.painting.drawing import paint_view
from netloupe.gui.graph_view.painting.tools import rectangle
from netloupe.gui.graph_view.tips import tip_of
from netloupe.gui.graph_view.viewport import ARROWS, MARGIN, Viewport
from netloupe.gui.widgets import theme

SMALLEST_AT_FIRST = 0.7


class Canvas(Viewport):
    picked = Signal(object)
    """A Hit."""
    added = Signal(object, bool)
    """A Hit that is to join the selection, and whether with all on the way to it."""
    removed = Signal()
    """The selected nodes are to be removed."""
    toggled = Signal(object)
    """A group is to be folded or unfolded."""
    opened = Signal()
    """The selected node or group is to be opened or closed."""
    walked = Signal(int, int)
    """An arrow key was pressed: across and down."""
    menu_wanted = Signal(QPoint)

    def __init__(self) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.marks = Marks()
        self._pressed: QPointF | None = None
        self._dragged = QPointF()
        self._opening: tuple[float, QPointF] | None = None
        """The zoom and the anchor that the scene opened with."""
        self.moved.connect(self.update)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMouseTracking(True)
        self.setMinimumSize(240, 120)

    def show_scene(self, scene: Scene | None, pivot: Group | None = None) -> None:
        """In place of another, it keeps `pivot` where it is on screen, or else what is in the middle of the view."""
        old, marked, self.scene, self.marks = self.scene, self.marks.selected_box, scene, Marks()
        self._opening = None
        self.extent = QSizeF(scene.width, scene.height) if scene else QSizeF(1, 1)
        if not (scene and scene.display.boxes):
            self.pan(QPointF())
        elif old is None:
            self._start(scene)
        elif pivot and (before := old.area_of(pivot)) and (after := scene.area_of(pivot)):
            self.pan(QPointF(*after[:2]) - QPointF(*before[:2]))
        else:
            if marked is None or not self.view.intersects(_place(old, marked)):
                marked = old.nearest(self.view.center().x(), self.view.center().y())
            held = old.display.boxes[marked]
            while marked and _box_like(held, scene) is None:  # An edit has taken it away.
                held = old.display.boxes[marked := marked - 1]
            box = _box_like(held, scene) or 0
            self.pan(_place(scene, box).topLeft() - _place(old, marked).topLeft())
            self.reveal(box)

    def show_marks(self, marks: Marks) -> None:
        self.marks = marks
        self.moved.emit()

    def place_of(self, part: int | Group) -> QRectF:
        """In the widget's coordinates."""
        assert self.scene
        place = _place(self.scene, part)
        return QRectF((place.topLeft() - self.view.topLeft()) * self.zoom, place.size() * self.zoom)

    def reveal(self, part: int | Group) -> None:
        """Of a frame, that is its title."""
        if self.scene:
            place = _place(self.scene, part)
            self.bring_in(QRectF(place.topLeft(), QSizeF(WIDTH, HEADER)) if isinstance(part, Group) else place)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """A banner or a growing dock must not push the selection or the next node out of sight."""
        super().resizeEvent(event)
        if self.scene and self._opening == (self.zoom, self._anchor) and self.width() != event.oldSize().width():
            self._start(self.scene)
        before, marked = QRectF(QPointF(), QSizeF(event.oldSize())), (self.marks.selected_box, self.marks.next_box)
        if self.marks.selected_box in self.marks.non_finite:  # If only one fits, the last stays.
            marked = marked[::-1]
        for box in [box for box in marked if self.scene and box is not None and self.place_of(box).intersects(before)]:
            self.reveal(box)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.current().canvas)
            if self.scene:
                paint_view(painter, self.scene, self.marks, theme.current(), self.view, self.zoom)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.RightButton:
            self._pressed = self._dragged = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed is not None:
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            self.pan((self._dragged - event.position()) / self.zoom)
            self._dragged = event.position()
        elif (hit := self._hit(event.position())) and (hit.on_handle or hit.value):
            self.setCursor(Qt.CursorShape.PointingHandCursor)
        else:
            self.unsetCursor()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.unsetCursor()
        pressed, self._pressed = self._pressed, None
        still = (
            pressed is not None and (event.position() - pressed).manhattanLength() < QApplication.startDragDistance()
        )
        if still and (hit := self._hit(event.position())):
            if hit.on_handle:
                self.toggled.emit(hit.group)
            elif event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier):
                self.added.emit(hit, bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
            else:
                self.picked.emit(hit)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        hit = self._hit(event.position()) or Hit()
        if hit.group:
            if not hit.on_handle:  # There, the first click has done it.
                self.toggled.emit(hit.group)
        elif hit.box and hit.box.node and hit.box.node.subgraphs:
            self.opened.emit()
        elif self.zoom < 1:
            self.zoom_by(1 / self.zoom, event.position())

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        hit = self._hit(QPointF(event.pos())) if event.reason() == QContextMenuEvent.Reason.Mouse else None
        if (
            hit
            and self.scene
            and not any(self.scene.display.boxes[each] is hit.box for each in self.marks.also_selected)
        ):
            self.picked.emit(hit)
        self.menu_wanted.emit(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in ARROWS and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.walked.emit(*ARROWS[key])
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.opened.emit()
        elif key == Qt.Key.Key_Delete:
            self.removed.emit()
        else:
            super().keyPressEvent(event)

    def tip_at(self, point: QPointF) -> str:
        hit = self._hit(point)
        return tip_of(hit, self.scene.display, self.marks) if hit and self.scene else ""

    def _start(self, scene: Scene) -> None:
        """At the inputs: with the whole width in view if that can still be read, or else as many of them as can."""
        room = (QSizeF(self.size()) - QSizeF(2 * MARGIN, 2 * MARGIN)) / SMALLEST_AT_FIRST
        display = scene.display
        inputs = list(display.box_of_input.values()) or [0]
        readers = {link.source: link.target for link in reversed(display.links)}
        wanted = [
            *(_place(scene, box) for box in (*inputs, *(readers.get(box, box) for box in inputs))),
            QRectF(0, 0, scene.width, 1),
        ]
        seen = wanted[0]
        for place in wanted:
            if (both := seen | place).width() <= room.width() and both.height() <= room.height():
                seen = both
        self.zoom = min(1.0, SMALLEST_AT_FIRST * min(room.width() / seen.width(), room.height() / seen.height()))
        self.centre_on(QPointF(seen.center().x(), seen.top() - MARGIN / 2 + self.view.height() / 2))
        self._opening = self.zoom, self._anchor

    def _hit(self, point: QPointF) -> Hit | None:
        point = self.in_scene(point)
        return self.scene.hit(point.x(), point.y()) if self.scene else None


def _box_like(box: Box, scene: Scene) -> int | None:
    if box.nodes:
        return scene.display.box_of_node.get(box.nodes[-1].name)
    return (scene.display.box_of_input if box.role == "input" else scene.display.box_of_output).get(box.value)


def _place(scene: Scene, part: int | Group) -> QRectF:
    return rectangle(area) if (area := scene.area_of(part)) else QRectF()
