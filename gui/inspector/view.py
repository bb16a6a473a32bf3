"""One array on the Slices page: three linked slices of a volume, one of a matrix, or the plot of a vector."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QSizePolicy, QWidget

from netloupe.engine.viewing.axes import Spans
from netloupe.engine.viewing.pictures import LayerStack, Picture
from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.images import ColourBar, SliceImage
from netloupe.gui.inspector.line import LinePlot
from netloupe.gui.inspector.pane import Aim, Pane
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.widgets.controls import Line, column, frame, row, stack

GAP = 4
LEAST_SIDE = 160


class View(QWidget):
    pointed = Signal(object, object)
    """The reading, and the indices in it that are under the mouse."""
    resized = Signal()

    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self._focus = focus
        self.reading: Reading | None = None
        self.images, self.line, self.bar = [SliceImage() for _ in range(3)], LinePlot(), ColourBar()
        self.caption = Line(role="caption")
        self._pair = column(*self.images[1:], spacing=GAP)
        self._sides = frame("", self._pair)
        self._trio = row(self.images[0], self._sides, spacing=GAP)
        self._trio.setStretch(0, 2)
        self._trio.setStretch(1, 1)
        self._pictures = frame("", row(self._trio, self.bar, spacing=GAP, grow=0))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._stack = stack(self._pictures, self.line)
        self.setLayout(column(self.caption, self._stack, spacing=2, grow=1))
        for pane in (*self.images, self.line):
            pane.pointed.connect(lambda indices: self.pointed.emit(self.reading, indices))
            pane.picked.connect(lambda indices: focus.select({}, self._in_focus(indices)))
            pane.stepped.connect(self._step)
            pane.framed.connect(self._frame)
            pane.looked.connect(self._look)
            pane.resized.connect(self.resized)

    @property
    def panes(self) -> Sequence[Pane]:
        shown = len(self.reading.axes.shown) if self.reading else 0
        return ((), (self.line,), self.images[:1], self.images)[shown]

    def aim(self, reading: Reading, lead: Reading) -> None:
        """At the place in `reading` that matches the focus's in `lead`. The crosshair does not wait for the picture."""
        old, self.reading, axes, place = self.reading, reading, reading.axes, self._focus.place
        if old and len(old.axes.shown) != len(axes.shown):
            for image in self.images:
                image.show_pictures(())
        position = lead.axes.position_in(axes, self._focus.position)
        selection = self._focus.selection if axes == lead.axes else {}
        lengths = reading.geometry.lengths(axes) if reading.geometry else {}
        for pane, plane in zip(self.panes, axes.planes, strict=True):
            centre = tuple(place.centre_of(axes, axis) for axis in plane)
            pane.aim = Aim(axes, plane, position, selection, place.zoom_in(lead.axes), centre, lengths)
            pane.update()
        self._sides.setVisible(len(axes.shown) == 3)
        self._stack.setCurrentWidget(self.line if len(axes.shown) == 1 else self._pictures)
        self._arrange()

    def scene(self, appearance: Appearance) -> LayerStack:
        assert self.reading
        aim = self.panes[0].aim
        extents, pixels = [pane.extent() for pane in self.panes], [pane.pixels() for pane in self.panes]
        return LayerStack(appearance.layers(self.reading), aim.axes, aim.position, extents, pixels)

    def show_scene(self, scene: LayerStack, planes: Sequence[Sequence[Picture]]) -> None:
        if not self.reading or len(scene.axes.shown) != len(self.reading.axes.shown):
            return
        for pane, pictures in zip(self.panes, planes, strict=True):
            pane.show_pictures(pictures)
        top = scene.layers[-1]
        self.bar.show_scale(planes[0][-1].scale, top.summary, top.style, top.legend)
        self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        """The small slices go beside the main one or below it, whichever leaves them larger, and stay close to it."""
        directions = QBoxLayout.Direction.LeftToRight, QBoxLayout.Direction.TopToBottom
        width = self.width() - self.bar.width() - GAP
        height = self.height() - self.caption.height() * self.caption.isVisible()
        reading = self.reading if self.reading and self.reading.axes.is_image else None
        main, *small = [reading.lengths[a] / reading.lengths[b] for a, b in reading.axes.planes] if reading else [1.0]
        tall = height > width * main
        self._trio.setDirection(directions[tall])
        self._pair.setDirection(directions[not tall])
        across = down = 0
        if reading and self.images[0].aim.zoom == 1:
            ratio = max(main, *small) * (1.5 if tall else 2 / 3) if small else main
            down = max(0, int(height - max(width * ratio + GAP, LEAST_SIDE)) // 2)
            across = max(0, int(width - max(height / ratio, LEAST_SIDE)) // 2) if tall or not small else 0
        self.setContentsMargins(across, down, across, down)

    def _in_focus(self, indices: Mapping[int, int]) -> dict[int, int]:
        lead = self._focus.reading
        return self.reading.axes.carried(indices, lead.axes) if self.reading and lead else {}

    def _step(self, axis: int, count: int) -> None:
        for twin in self._in_focus({axis: 0}):
            self._focus.step(twin, count)

    def _frame(self, spans: Spans) -> None:
        """A rectangle in one slice of a volume keeps the depth that was drawn in another, which makes a box."""
        if lead := self._focus.reading:
            firsts, lasts = (self._in_focus({axis: span[end] for axis, span in spans.items()}) for end in (0, -1))
            old = self._focus.selection
            kept = old if set(old) <= set(lead.axes.shown) else {}
            self._focus.select({**kept, **{axis: range(first, lasts[axis] + 1) for axis, first in firsts.items()}})

    def _look(self, zoom: float, centre: Mapping[int, float]) -> None:
        if self.reading and (lead := self._focus.reading):
            twins = self.reading.axes.twins(lead.axes)
            self._focus.look(zoom, {twins[axis]: at for axis, at in centre.items() if axis in twins})
