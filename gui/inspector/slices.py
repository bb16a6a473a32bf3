"""The Slices page: a view of the selected array, and one of each array beside it."""

import time
from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from netloupe.engine import Control
from netloupe.engine.viewing.pictures import LayerStack, Picture
from netloupe.gui.inspector.appearance import Appearance
from netloupe.gui.inspector.focus import Focus
from netloupe.gui.inspector.view import View
from netloupe.gui.state.workers import Pacer, Workers
from netloupe.gui.widgets.controls import Hint, Themed, connect_all, stack
from netloupe.gui.widgets.wording import cell_text

MOST_VIEWS = 3
ROW, COLUMN = [(0, number, 1, 1) for number in range(3)], [(number, 0, 1, 1) for number in range(3)]
GRIDS: dict[int, list[tuple[float, list[tuple[int, int, int, int]]]]] = {
    1: [(0, ROW[:1])],
    2: [(0.7, COLUMN[:2]), (0, ROW[:2])],
    3: [(1.5, COLUMN), (0.5, [*ROW[:2], (1, 0, 1, 2)]), (0, ROW)],
}
"""By the number of views: how many pictures of the page's width must fit in its height, and then the views' cells."""
DRAFT_SECONDS = 0.15
Drawn = Sequence[Sequence[Sequence[Picture]]]
"""By view, plane and layer."""


class SlicesPage(Themed):
    pointed = Signal(object, object)
    drawn = Signal()

    def __init__(self, focus: Focus, appearance: Appearance, workers: Workers) -> None:
        super().__init__()
        self._focus, self._appearance = focus, appearance
        self._queue, self._refiner = workers.queue("slices"), workers.queue("exact slices")
        self._pacer = Pacer(self._queue, self._request, self)
        self.views, self.hint, self._row = [View(focus, appearance) for _ in range(MOST_VIEWS)], Hint(), QWidget()
        self.images = self.views[0].images
        self._count = 0
        self._grid = QGridLayout(self._row)
        self._grid.setContentsMargins(14, 8, 4, 0)
        self._grid.setSpacing(2)
        self._stack = stack(self.hint, self._row)
        self.setLayout(self._stack)
        for view, cell in zip(self.views, ROW, strict=True):
            self._grid.addWidget(view, *cell)
            view.pointed.connect(self.pointed)
            view.resized.connect(self._pacer.ask)
        self._arrange()
        connect_all(self._refresh, focus.changed, focus.moved, appearance.changed)

    def recolour(self) -> None:
        self._pacer.ask()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def showEvent(self, event: QShowEvent) -> None:
        self._pacer.ask()

    def _refresh(self) -> None:
        lead, self._count = self._focus.reading, 0
        self._refiner.stop()
        if not lead:
            self._say(self._focus.absence)
        elif not lead.drawable:
            self._say("These are not numbers: see the Table." if lead.tensor.size else "This tensor is empty.")
        elif not lead.axes.shown:
            self._say(f"A single value: {cell_text(lead.array[self._focus.position])}")
        else:
            readings = [lead, *(each for each in self._focus.beside if each.drawable and each.axes.shown)][:MOST_VIEWS]
            for view, reading in zip(self.views, readings, strict=False):
                view.aim(reading, lead)
                view.caption.setText(self._appearance.caption(reading))
                view.caption.setVisible(len(readings) > 1 or self._appearance.overlay_of(reading) != "none")
            self._count = len(readings)
            self._stack.setCurrentWidget(self._row)
        self._arrange()
        for number, view in enumerate(self.views):
            view.setVisible(number < self._count)
            view.reading = view.reading if number < self._count else None
        self._pacer.ask()

    def _arrange(self) -> None:
        """Whichever way leaves the pictures larger. The third view is the difference of the other two."""
        fitting = self.height() / (self.width() * self.views[0].aspect)
        cells = next(cells for least, cells in GRIDS[max(1, self._count)] if fitting >= least)
        for view, cell in zip(self.views, cells, strict=False):
            if self._grid.getItemPosition(self._grid.indexOf(view)) != cell:
                self._grid.addWidget(view, *cell)
        for number in range(MOST_VIEWS):
            self._grid.setRowStretch(number, any(cell[0] == number for cell in cells))
            self._grid.setColumnStretch(number, any(cell[1] == number for cell in cells))

    def _say(self, text: str) -> None:
        self.hint.setText(text)
        self._stack.setCurrentWidget(self.hint)

    def _request(self) -> None:
        if not (self._count and self.isVisible()):
            return
        scenes = [view.scene() for view in self.views if view.reading]

        def draw(draft: bool, control: Control) -> Drawn:
            deadline = time.monotonic() + DRAFT_SECONDS if draft else None
            return [scene.draw(control, deadline) for scene in scenes]

        def show_draft(drawn: Drawn) -> None:
            self._show(scenes, drawn)
            exact = all(picture.cells.exact for planes in drawn for pictures in planes for picture in pictures)
            if not (exact or self._pacer.is_behind):
                self._refiner.replace(
                    partial(draw, False), partial(self._show, scenes), activity="Drawing every element"
                )

        self._refiner.stop()
        self._queue.submit(partial(draw, True), show_draft)

    def _show(self, scenes: Sequence[LayerStack], drawn: Drawn) -> None:
        for view, scene, planes in zip(self.views, scenes, drawn, strict=False):
            view.show_scene(scene, planes)
        self.drawn.emit()
