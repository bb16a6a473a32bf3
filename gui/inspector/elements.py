"""Single elements of a tensor, for the table and the readout."""

from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from netloupe.engine import ArrayTensor, Tensor
from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import Box, slices
from netloupe.engine.viewing.axes import Position, box_at
from netloupe.gui.inspector.reading import Reading
from netloupe.gui.state.workers import Job, TaskQueue

BLOCK_SIDE = 64
MOST_BLOCKS, MOST_WAITING = 64, 8


class Elements(QObject):
    """An element in memory is there at once. One in a file is fetched together with its neighbours."""

    fetched = Signal()

    def __init__(self, queue: TaskQueue, parent: QObject) -> None:
        super().__init__(parent)
        self._queue = queue
        self._blocks: dict[tuple[Tensor, Box], Array | None] = {}
        self._waiting: dict[tuple[Tensor, Box], Job] = {}

    def get(self, reading: Reading, position: Position) -> Any:
        """None until `fetched`."""
        tensor = reading.tensor
        if isinstance(tensor, ArrayTensor):
            return tensor.array[position]
        starts = {axis: position[axis] - position[axis] % BLOCK_SIDE for axis in reading.axes.planes[0]}
        box = box_at(position, {axis: range(tensor.shape[axis])[at : at + BLOCK_SIDE] for axis, at in starts.items()})
        if (key := (tensor, box)) in self._blocks:
            block = self._blocks[key]
            offsets = tuple(index - span.start for index, span in zip(position, box, strict=True))
            return None if block is None else block[offsets]
        if key not in self._waiting:
            if len(self._waiting) >= MOST_WAITING:
                self._waiting.pop(next(iter(self._waiting))).control.stop()
            # The picture and the survey tell of a file that cannot be read.
            keep = partial(self._keep, key)
            self._waiting[key] = self._queue.submit(
                lambda _: tensor.read(slices(box)).copy(), keep, lambda _: keep(None)
            )
        return None

    def forget(self) -> None:
        self._blocks.clear()

    def _keep(self, key: tuple[Tensor, Box], block: Array | None) -> None:
        del self._waiting[key]
        if len(self._blocks) >= MOST_BLOCKS:
            del self._blocks[next(iter(self._blocks))]
        self._blocks[key] = block
        self.fetched.emit()
