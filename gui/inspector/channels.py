"""The Channels page: a mosaic of all channels, or the grid of a convolution's filters."""

from functools import partial

from PySide6.QtGui import QShowEvent

from netloupe.engine.arrays import Array
from netloupe.engine.viewing.mosaic import Mosaic, Tile
from netloupe.engine.viewing.pictures import Layer
from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.inspector.colour_bar import ColourBar
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.images import image_of
from netloupe.gui.inspector.tiles import Tiles
from netloupe.gui.state.workers import Pacer, TaskQueue
from netloupe.gui.widgets.controls import Hint, Themed, connect_all, frame, row, stack


class ChannelsPage(Themed):
    def __init__(self, focus: Focus, appearance: Appearance, queue: TaskQueue) -> None:
        super().__init__()
        self._focus, self._appearance, self._queue = focus, appearance, queue
        self._pacer = Pacer(queue, self._request, self)
        self.tiles, self.hint, self._bar = Tiles(focus), Hint(), ColourBar()
        self._stack = stack(self.hint, frame("", row(self.tiles, self._bar, margins=(14, 8, 4, 0), spacing=0, grow=0)))
        self.setLayout(self._stack)
        self.tiles.exposed.connect(self._pacer.ask)
        focus.changed.connect(queue.stop)
        focus.jumped.connect(self.tiles.reveal)
        connect_all(self._refresh, focus.changed, focus.moved, appearance.changed)

    def recolour(self) -> None:
        self._pacer.ask()

    def showEvent(self, event: QShowEvent) -> None:
        self._pacer.ask()

    def _refresh(self) -> None:
        reading, mosaic, ratio = self._focus.reading, None, 1.0
        if reading and reading.drawable and (mosaic := Mosaic.of(reading.axes, self._appearance.is_rgb(reading))):
            down, across = (reading.lengths[axis] for axis in reading.axes.planes[0])
            ratio = across / down
        self.hint.setText(
            "This tensor has no channels to lay side by side: see Slices." if reading else self._focus.absence
        )
        self._stack.setCurrentIndex(bool(mosaic))
        self.tiles.arrange(mosaic, ratio)

    def _request(self) -> None:
        reading, mosaic = self._focus.reading, self.tiles.mosaic
        if self.isVisible() and reading and mosaic and mosaic.axes == reading.axes:
            layer = mosaic.styled(self._appearance.layer(reading))
            draw = partial(mosaic.draw, layer, self._focus.position, self.tiles.spans(), self.tiles.side)
            self._queue.submit(draw, partial(self._show, mosaic, layer))

    def _show(self, mosaic: Mosaic, layer: Layer, tiles: dict[Tile, Array]) -> None:
        if mosaic == self.tiles.mosaic:
            self.tiles.images = {tile: image_of(pixels) for tile, pixels in tiles.items()}
            self.tiles.viewport().update()
            self._bar.show_scale(layer.scale(()) if layer.summary else None, layer.summary, layer.style)
