"""The running sums of unfinished tiles. What does not fit a budget waits in a temporary file."""

import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.errors import NetloupeError
from netloupe.engine.kernels import buffers
from netloupe.engine.memory import GB, available_memory
from netloupe.engine.pipeline.tiles import Tile

BUDGET = 1 * GB
ON_DISK = Path("/var/tmp")
"""Unlike /tmp, it is never kept in memory."""


def sums_budget() -> int:
    return min(BUDGET, available_memory() // 4)


class Sums:
    def __init__(self, classes: int, budget: int) -> None:
        self._classes, self._room = classes, budget
        self._pool = buffers.Pool()  # Among the network's values, these long-lived ones would fragment the memory.
        self._held: dict[Tile, Array] = {}
        self._file: IO[bytes] | None = None
        self._stored: dict[Tile, int] = {}
        self._slots: dict[int, list[int]] = defaultdict(list)
        """The free offsets in the file, by their room. That is a power of two, of which the unwritten end is a hole."""
        self._end = 0

    def of(self, tile: Tile, next_use: Callable[[Tile], Any]) -> tuple[Array, Array]:
        """The weighted outputs, with the classes last, and the weights. They stay valid until the next call."""
        shape = [len(span.cells) for span in tile]
        voxels = math.prod(shape)
        if tile not in self._held:
            try:
                self._bring(tile, voxels * (self._classes + 1), next_use)
            except OSError as error:
                reason = f"The sums of the patches do not fit in memory, nor in {_folder()}: {error.strerror}."
                raise NetloupeError(f"{reason} Set TMPDIR to a folder with more room.") from error
        block = self._held[tile]
        return block[:-voxels].reshape(*shape, -1), block[-voxels:].reshape(shape)

    def drop(self, tile: Tile) -> None:
        self._room += self._held.pop(tile).nbytes

    def close(self) -> None:
        self._held.clear()
        self._pool.release()
        if self._file:
            self._file.close()

    def _bring(self, tile: Tile, count: int, next_use: Callable[[Tile], Any]) -> None:
        if self._room < 4 * count:
            waiting = sorted(self._held, key=next_use)
            while waiting and self._room < 4 * count:
                self._store(waiting.pop())
        block = self._held[tile] = self._pool.lend(4 * count, (count,), np.dtype(np.float32), (4,))
        self._room -= block.nbytes
        if self._file and (offset := self._stored.pop(tile, None)) is not None:
            self._file.seek(offset)
            self._file.readinto(block.data)  # type: ignore[attr-defined]
            self._slots[_slot(block)].append(offset)
        else:
            block.fill(0)

    def _store(self, tile: Tile) -> None:
        self._file = self._file or tempfile.TemporaryFile(dir=_folder())  # noqa: SIM115
        block = self._held[tile]
        if not (free := self._slots[_slot(block)]):
            free.append(self._end)
            self._end += _slot(block)
        self._stored[tile] = self._file.seek(free.pop())
        self._file.write(block.data)
        self._file.flush()
        self.drop(tile)


def _slot(block: Array) -> int:
    return 1 << block.nbytes.bit_length()


def _folder() -> str:
    return str(ON_DISK) if not os.environ.get("TMPDIR") and os.access(ON_DISK, os.W_OK) else tempfile.gettempdir()
