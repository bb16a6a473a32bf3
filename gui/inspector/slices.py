"""The Slices page: three linked slices of a volume, one of a matrix, or the plot of a vector."""

from collections.abc import Mapping

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QStackedLayout, QWidget

from netloupe.engine.arrays import Array
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.images import ColourBar, SliceImage, palette_of
from netloupe.gui.inspector.plots import VectorPlot
from netloupe.gui.inspector.slicing import coloured, curve, cut, index_text, moved
from netloupe.gui.look import theme
from netloupe.gui.look.widgets import Hint, Line, Themed, column, row
from netloupe.gui.look.wording import cell_text
from netloupe.gui.state.workers import Lane


class SlicesPage(Themed):
    def __init__(self, focus: Focus, lane: Lane) -> None:
        super().__init__()
        self._focus, self._lane = focus, lane
        self.images = [SliceImage() for _ in range(3)]
        self.readout, self.hint = Line(), Hint()
        self.readout.setFont(theme.font(12, mono=True))
        self._bar, self._vector, self._pictures, self._sides = ColourBar(), VectorPlot(), QWidget(), QWidget()
        self._pair, self._trio = column(*self.images[1:], spacing=5), row(self.images[0], self._sides, spacing=5)
        self._trio.setStretch(0, 2)
        self._trio.setStretch(1, 1)
        self._sides.setLayout(self._pair)
        self._pictures.setLayout(row(self._trio, self._bar, spacing=5, grow=0))
        self._stack = QStackedLayout()
        for page in (self.hint, self._pictures, self._vector):
            self._stack.addWidget(page)
        self.setLayout(column(self._stack, self.readout, margins=(14, 10, 6, 0), spacing=8, grow=0))

        for image in self.images:
            image.picked.connect(focus.move)
            image.pointed.connect(self._read_out)
        self._vector.pointed.connect(self._read_out_element)
        focus.changed.connect(self._draw)
        focus.moved.connect(self._draw)

    def recolour(self) -> None:
        self._draw()

    def resizeEvent(self, event: QResizeEvent) -> None:
        """The small slices go beside the main one or below it, whichever leaves them larger."""
        directions = QBoxLayout.Direction.LeftToRight, QBoxLayout.Direction.TopToBottom
        tall = self.height() > self.width() - self._bar.width()
        self._trio.setDirection(directions[tall])
        self._pair.setDirection(directions[not tall])

    def _draw(self) -> None:
        reading, position = self._focus.reading, self._focus.position
        self._lane.stop()
        self._read_out({})
        if not reading:
            self._say(self._focus.absence)
        elif not reading.drawable:
            self._say("These are not numbers: see the Table." if reading.array.size else "This tensor is empty.")
        elif not (planes := reading.axes.planes)[0]:
            self._say(f"A single value: {cell_text(reading.array[position])}")
        elif len(planes[0]) == 1:
            self._lane.submit(lambda _: curve(cut(reading.array, planes[0], position)), self._plot)
        else:
            palette = palette_of(reading)

            def show(pictures: list[Array]) -> None:
                for image, pixels, plane in zip(self.images, pictures, planes, strict=False):
                    image.show_slice(pixels, reading, plane, position)
                self._bar.show_reading(reading)
                self._sides.setVisible(len(planes) > 1)
                self._stack.setCurrentWidget(self._pictures)

            self._lane.submit(
                lambda _: [coloured(cut(reading.array, each, position), reading.levels, palette) for each in planes],
                show,
            )

    def _say(self, text: str) -> None:
        self.hint.setText(text)
        self._stack.setCurrentWidget(self.hint)

    def _plot(self, points: tuple[Array, Array]) -> None:
        self._vector.show_curve(*points)
        self._stack.setCurrentWidget(self._vector)

    def _read_out_element(self, index: int) -> None:
        if reading := self._focus.reading:
            self._read_out(dict.fromkeys(reading.axes.shown[:1], index))

    def _read_out(self, indices: Mapping[int, int]) -> None:
        """The value under the mouse, or else under the crosshair."""
        reading, position = self._focus.reading, moved(self._focus.position, indices)
        if not (reading and reading.drawable):
            self.readout.setText("")
        elif all(0 <= index < size for index, size in zip(position, reading.axes.shape, strict=True)):
            self.readout.setText(f"[{index_text(position)}] = {cell_text(reading.array[position])}")
