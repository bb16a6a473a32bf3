"""What a slice and the plot of a vector share: zoom, pan, the crosshair, and selecting by mouse and keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from netloupe.engine.viewing.axes import Axes, Plane, Position, Spans, between
from netloupe.engine.viewing.pictures import Extent, Picture

Key, Button, Modifier = Qt.Key, Qt.MouseButton, Qt.KeyboardModifier
NOTCH = 120
ZOOM_STEP = 1.4
ARROWS: dict[int, tuple[int, int]] = {
    Key.Key_Left: (-1, -1),
    Key.Key_Right: (-1, 1),
    Key.Key_Up: (0, -1),
    Key.Key_Down: (0, 1),
}
ZOOMS: dict[int, float] = {
    Key.Key_Plus: ZOOM_STEP,
    Key.Key_Equal: ZOOM_STEP,
    Key.Key_Minus: 1 / ZOOM_STEP,
    Key.Key_0: 0,
}


@dataclass(frozen=True)
class Aim:
    """What a pane looks at."""

    axes: Axes = field(default_factory=lambda: Axes.of((2, 2)))
    plane: Plane = (0, 1)
    position: Position = (0, 0)
    selection: Spans = field(default_factory=dict)
    zoom: float = 1
    centre: tuple[float, ...] = (0.5, 0.5)
    lengths: Mapping[int, float] = field(default_factory=dict)
    """Of the axes in the world, where that is known."""
    point: tuple[float, ...] = ()
    """The crosshair in a scan's world, in millimetres."""

    def on_screen(self, axis: int, fraction: float) -> float:
        """From a fraction of an axis to one of the picture, or back."""
        return 1 - fraction if self.axes.is_flipped(axis) else fraction


class Pane(QWidget):
    """Its signals speak of the axes of its own array."""

    pointed = Signal(object)
    """The indices under the mouse, by axis; empty when it leaves."""
    picked = Signal(object)
    stepped = Signal(int, int)
    """An axis, and how far to go along it."""
    framed = Signal(object)
    looked = Signal(float, object)
    """A zoom, and the centre of the view along each axis."""
    resized = Signal()
    opened = Signal()
    """By a double click, or Enter."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.aim = Aim()
        self._frame: tuple[Aim, QSize, QRectF] | None = None
        self._pressed, self._corner, self._turned = QPointF(), dict[int, int](), 0
        self._held: Qt.KeyboardModifier | None = Modifier.NoModifier
        """The keys that were down when the drag began."""
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setAccessibleName(name)
        self.setMinimumSize(30, 30)

    def show_pictures(self, pictures: Sequence[Picture]) -> None:
        raise NotImplementedError

    def area(self) -> QRectF:
        """Where it draws."""
        return QRectF(self.rect())

    def size_at(self, zoom: float) -> tuple[float, float]:
        """The height and width of the whole plane."""
        return self.area().height(), self.area().width() * zoom

    def frame(self) -> QRectF:
        """Where the whole plane lies. Zoomed in, it reaches past the area."""
        if not (self._frame and self._frame[0] is self.aim and self._frame[1] == self.size()):
            self._frame = self.aim, self.size(), self._placed()
        return self._frame[2]

    def _placed(self) -> QRectF:
        area, (height, width) = self.area(), self.size_at(self.aim.zoom)
        centre = list(map(self.aim.on_screen, self.aim.plane, self.aim.centre))

        def start(room: float, length: float, middle: float) -> float:
            return (room - length) / 2 if length <= room else max(room - length, min(0, room / 2 - middle * length))

        left, top = start(area.width(), width, centre[-1]), start(area.height(), height, centre[0])
        return QRectF(area.left() + left, area.top() + top, width, height)

    def extent(self) -> Extent:
        seen = self.frame().intersected(self.area())
        first, last = self._fractions(seen.topLeft()), self._fractions(seen.bottomRight())
        return tuple((min(first[axis], last[axis]), max(first[axis], last[axis])) for axis in self.aim.plane)

    def pixels(self) -> tuple[int, ...]:
        """How many of the screen's the extent has along each axis."""
        size = (self.frame().intersected(self.area()).size() * self.devicePixelRatio()).toSize()
        return (size.height(), size.width())[-len(self.aim.plane) :]

    def rect_of(self, extent: Extent) -> QRectF:
        sides = zip(self.aim.plane, extent, strict=False)
        drawn = (sorted(self.aim.on_screen(axis, end) for end in ends) for axis, ends in sides)
        frame, ((top, bottom), (left, right)) = self.frame(), [[0.0, 1.0], *drawn][-2:]
        width, height = frame.width(), frame.height()
        return QRectF(
            frame.left() + left * width, frame.top() + top * height, (right - left) * width, (bottom - top) * height
        )

    def cells_rect(self, spans: Spans) -> QRectF:
        """Along the axes that the spans leave out, at the crosshair."""
        aim = self.aim
        ends = ((spans.get(axis, between(aim.position[axis], aim.position[axis])), axis) for axis in aim.plane)
        return self.rect_of(tuple((s.start / aim.axes.shape[axis], s.stop / aim.axes.shape[axis]) for s, axis in ends))

    def selection_rect(self) -> QRectF | None:
        """If the selection meets this plane."""
        aim = self.aim
        meets = all(aim.position[axis] in span for axis, span in aim.selection.items() if axis not in aim.plane)
        return self.cells_rect(aim.selection) if aim.selection and meets else None

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.resized.emit()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed, self._corner = event.position(), self._indices(event.position())
        self._held = event.modifiers()
        self.mouseMoveEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._held = None  # The pane is about to move away under the mouse.
        self.opened.emit()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point, buttons, held = event.position(), event.buttons(), self._held
        indices = self._indices(point)
        if not buttons or held is None:
            self.pointed.emit(indices if self.frame().intersected(self.area()).contains(point) else {})
        elif buttons & Button.MiddleButton or held & Modifier.ControlModifier:
            self.looked.emit(self.aim.zoom, self._fractions(self.area().center() + self._pressed - point))
            self._pressed = point
        elif buttons & Button.RightButton or held & Modifier.ShiftModifier:
            self.pointed.emit(indices)
            self.framed.emit({axis: between(self._corner.get(axis, index), index) for axis, index in indices.items()})
        else:
            self.pointed.emit({})
            self.picked.emit(indices)

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed.emit({})

    def wheelEvent(self, event: QWheelEvent) -> None:
        turn = event.angleDelta().y()
        if event.modifiers() & Modifier.ControlModifier or self.aim.axes.behind(self.aim.plane) is None:
            self._zoom(ZOOM_STEP ** (turn / NOTCH), event.position())
        else:
            self._turned += turn  # A trackpad sends fractions of a notch.
            notches = int(self._turned / NOTCH)
            self._turned -= notches * NOTCH
            self._step(self.aim.axes.behind(self.aim.plane), notches)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, plane = event.key(), self.aim.plane
        if key in ARROWS:
            axis, count = plane[ARROWS[key][0]], ARROWS[key][1]
            self._step(axis, -count if self.aim.axes.is_flipped(axis) else count)
        elif key in (Key.Key_Return, Key.Key_Enter):
            self.opened.emit()
        elif key in (Key.Key_PageUp, Key.Key_PageDown):
            self._step(self.aim.axes.behind(plane), 1 if key == Key.Key_PageUp else -1)
        elif key in ZOOMS:
            self._zoom(ZOOMS[key], self.cells_rect({}).center())
        else:
            super().keyPressEvent(event)

    def _step(self, axis: int | None, count: int) -> None:
        if axis is not None and count:
            self.stepped.emit(axis, count)

    def _zoom(self, factor: float, point: QPointF) -> None:
        """What is at the point stays there."""
        zoom, shift = self.aim.axes.allowed_zoom(self.aim.zoom * factor), self.area().center() - point
        (height, width), held = self.size_at(zoom), self._fractions(point)
        shifts = self._by_axis(shift.y() / height, shift.x() / width)
        drawn = self.aim.on_screen
        self.looked.emit(zoom, {axis: drawn(axis, drawn(axis, held[axis]) + shifts[axis]) for axis in held})

    def _by_axis(self, down: float, across: float) -> dict[int, float]:
        return dict(zip(reversed(self.aim.plane), (across, down), strict=False))

    def _fractions(self, point: QPointF) -> dict[int, float]:
        frame = self.frame()
        drawn = self._by_axis((point.y() - frame.top()) / frame.height(), (point.x() - frame.left()) / frame.width())
        return {axis: self.aim.on_screen(axis, at) for axis, at in drawn.items()}

    def _indices(self, point: QPointF) -> dict[int, int]:
        shape = self.aim.axes.shape
        return {
            axis: max(0, min(shape[axis] - 1, int(at * shape[axis]))) for axis, at in self._fractions(point).items()
        }
