"""One array on the Slices page: three linked slices of a volume, one of a matrix, or the plot of a vector."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QSizePolicy, QWidget

from netloupe.engine.viewing.axes import Spans, between
from netloupe.engine.viewing.pictures import LayerStack, Picture, entries_in
from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.inspector.colour_bar import LEAST_WIDTH, ColourBar
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.images import MOST_OBLONG, SliceImage
from netloupe.gui.inspector.line import LinePlot
from netloupe.gui.inspector.pane import Aim, Pane
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.widgets.controls import Line, column, frame, row, stack

GAP = 4
LEAST_SIDE = 160
LEAST_PANE = 96
"""Where a volume's small slices would get less than this, only one slice shows."""
OVERSAMPLED = 3
WIDE = 1.7
"""From this ratio of width to height on, the three slices of a volume stand in a row."""


class View(QWidget):
    pointed = Signal(object, object)
    """The reading, and the indices in it that are under the mouse."""
    resized = Signal()

    def __init__(self, focus: Focus, appearance: Appearance) -> None:
        super().__init__()
        self._focus, self._appearance = focus, appearance
        self.reading: Reading | None = None
        self._is_cramped = False
        self.images, self.line, self.bar = [SliceImage() for _ in range(3)], LinePlot(), ColourBar()
        self.caption = Line(role="caption")
        self._pair = column(*self.images[1:], spacing=GAP)
        self._sides = frame("", self._pair)
        self._trio = row(self.images[0], self._sides, spacing=GAP)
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
        for number, image in enumerate(self.images):
            image.opened.connect(partial(self._enlarge, number))
            for signal in (image.picked, image.stepped):
                signal.connect(partial(self._work_in, number))
        self.bar.toggled.connect(appearance.toggle_class)

    @property
    def enlarged(self) -> int | None:
        """The number of the one slice of a volume that shows."""
        if len(self.panes) < 3:
            return None
        chosen = self._appearance.enlarged
        return self._appearance.plane if chosen is None and self._is_cramped else chosen

    @property
    def aspect(self) -> float:
        """The height of its main picture, in widths. A plot does best lying flat."""
        if not (self.reading and len(plane := self.reading.axes.planes[0]) == 2):
            return 1 / MOST_OBLONG
        down, across = map(self.reading.lengths.__getitem__, plane)
        return min(MOST_OBLONG, max(1 / MOST_OBLONG, down / across))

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
        point = reading.geometry.point(axes, position) if reading.geometry and axes.towards else ()
        for pane, plane in zip(self.panes, axes.planes, strict=True):
            centre = tuple(axes.along(axis, place.centre_of(axes, axis), lead.axes) for axis in plane)
            pane.aim = Aim(axes, plane, position, selection, place.zoom_in(lead.axes), centre, lengths, point)
            pane.update()
        for image in self.images:
            image.setAccessibleName(f"{image.aim.axes.plane_name(image.aim.plane)} slice".strip().capitalize())
        self._stack.setCurrentWidget(self.line if len(axes.shown) == 1 else self._pictures)
        self._arrange()

    def scene(self) -> LayerStack:
        assert self.reading
        aim = self.panes[0].aim
        extents, pixels = [pane.extent() for pane in self.panes], [pane.pixels() for pane in self.panes]
        if self.reading.is_case:  # Keeping each block's extreme would coarsen a scan that is a little too large.
            cells = ([aim.axes.shape[axis] for axis in plane] for plane in aim.axes.planes)
            pixels = [
                tuple(max(size, min(count, OVERSAMPLED * size)) for size, count in zip(sizes, counts, strict=True))
                for sizes, counts in zip(pixels, cells, strict=True)
            ]
        return LayerStack(self._appearance.layers(self.reading), aim.axes, aim.position, extents, pixels)

    def show_scene(self, scene: LayerStack, planes: Sequence[Sequence[Picture]]) -> None:
        if not self.reading or len(scene.axes.shown) != len(self.reading.axes.shown):
            return
        for pane, pictures in zip(self.panes, planes, strict=True):
            pane.show_pictures(pictures)
        top = scene.layers[-1]
        legend = top.legend
        if len(legend) > self.bar.rows:  # Of a hundred organs, those in these slices are listed.
            legend = entries_in(legend, [picture for pictures in planes for picture in pictures[1:]])
        self.bar.show_scale(planes[0][-1].scale, top.summary, top.style, legend, top.hidden)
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
        # Not by the bar's own width, which changes with the picture.
        free = self.width() - LEAST_WIDTH - 3 * GAP
        smallest = {
            "beside": min(free / 3, height / 2),
            "below": min(free / 2, height / 3),
            "row": min(free / 3, height),
        }
        best = "row" if small and width > WIDE * height else "below" if height > width * main else "beside"
        way = next((each for each in (best, *smallest) if not small or smallest[each] >= LEAST_PANE), None)
        tall, in_a_row, self._is_cramped = way == "below", way == "row", way is None
        self._show_panes()
        self._trio.setDirection(directions[tall])
        self._pair.setDirection(directions[not tall and not in_a_row])
        # In a row each gets the width of its plane, so that all have one scale.
        lengths = [reading.lengths[plane[1]] for plane in reading.axes.planes] if reading and in_a_row else [4, 1, 1]
        shares = [max(100, round(1000 * each / sum(lengths))) for each in lengths]
        for layout, stretches in ((self._trio, (shares[0], sum(shares[1:]))), (self._pair, shares[1:])):
            for place, stretch in enumerate(stretches):
                layout.setStretch(place, stretch)
        across = down = 0
        if reading and self.images[0].aim.zoom == 1 and not in_a_row and self.enlarged is None:
            ratio = max(main, *small) * (1.5 if tall else 2 / 3) if small else main
            down = max(0, int(height - max(width * ratio + GAP, LEAST_SIDE)) // 2)
            across = max(0, int(width - max(height / ratio, LEAST_SIDE)) // 2) if tall or not small else 0
        self.setContentsMargins(across, down, across, down)

    def _show_panes(self) -> None:
        alone, had_focus = self.enlarged, any(image.hasFocus() for image in self.images)
        self._sides.setVisible(len(self.panes) == 3 and alone != 0)
        for number, image in enumerate(self.images):
            image.setVisible(alone in (None, number))
        if had_focus and alone is not None:
            self.images[alone].setFocus()

    def _enlarge(self, number: int) -> None:
        """Where only one slice has room anyway, the next takes its place."""
        if len(self.panes) < 3:
            return
        if self._is_cramped and self._appearance.enlarged is None:
            self._appearance.work_in((number + 1) % 3)
        else:
            self._appearance.toggle_enlarged(number)

    def _work_in(self, number: int, *_: object) -> None:
        if len(self.panes) == 3:
            self._appearance.work_in(number)

    def _in_focus(self, indices: Mapping[int, int]) -> dict[int, int]:
        lead = self._focus.reading
        return self.reading.axes.carried(indices, lead.axes) if self.reading and lead else {}

    def _step(self, axis: int, count: int) -> None:
        own, lead = self.reading, self._focus.reading
        for twin in self._in_focus({axis: 0}):
            opposed = own and lead and own.axes.opposes(axis, lead.axes)
            self._focus.step(twin, -count if opposed else count)

    def _frame(self, spans: Spans) -> None:
        """A rectangle in one slice of a volume keeps the depth that was drawn in another, which makes a box."""
        if lead := self._focus.reading:
            firsts, lasts = (self._in_focus({axis: span[end] for axis, span in spans.items()}) for end in (0, -1))
            old = self._focus.selection
            kept = old if set(old) <= set(lead.axes.shown) else {}
            self._focus.select({**kept, **{axis: between(first, lasts[axis]) for axis, first in firsts.items()}})

    def _look(self, zoom: float, centre: Mapping[int, float]) -> None:
        if self.reading and (lead := self._focus.reading):
            axes, twins = self.reading.axes, self.reading.axes.twins(lead.axes)
            shared = (axis for axis in centre if axis in twins)
            self._focus.look(zoom, {twins[axis]: axes.along(axis, centre[axis], lead.axes) for axis in shared})
