"""Memory for results and scratch. A fresh page costs more than most kernels spend on it, so memory is reused.

It comes back by itself when the last view of its array is gone: results can be handed out like any array.
"""

import bisect
import itertools
import math
import mmap
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from netloupe.engine.arrays import Array, memory_order
from netloupe.engine.memory import address_limit, available_memory, free_text, size_text

ALIGNMENT = 64
SMALLEST_POOLED = 1 << 16
SMALLEST_CHECKED = 1 << 24
ARENA = 1 << 30
"""Only the pages that have been written to take memory."""


class _Pool:
    """First fit keeps to the low addresses, so the pages in use stay close to the most that was needed at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._arenas: dict[int, mmap.mmap] = {}
        self._touched: dict[int, int] = {}
        """How far into each arena the pages may have been written to."""
        self._free: list[tuple[int, int, int]] = []
        """(arena, start, end), in order."""
        self._lent: dict[int, tuple[weakref.ref[Array], tuple[int, int, int]]] = {}
        self._returned: deque[weakref.ref[Array]] = deque()  # A collection may return one inside the lock.

    def lend(self, size: int) -> Array:
        room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        with self._lock:
            self._collect()
            place = next((place for place, (_, start, end) in enumerate(self._free) if end - start >= room), None)
            if place is None:
                place = self._add_arena(room)
            arena, start, end = self._free[place]
            self._touch(arena, start + room)
            self._free[place : place + 1] = [(arena, start + room, end)] if start + room < end else []
            # Views of an array over a foreign buffer keep that array as their base.
            array = np.frombuffer(self._arenas[arena], np.uint8, size, start)
            reference = weakref.ref(array, self._returned.append)
            self._lent[id(reference)] = reference, (arena, start, start + room)
        return array

    def release(self) -> None:
        if not self._lock.acquire(blocking=False):
            return
        try:
            self._collect()
            self._unmap_unused()
            for arena, start, end in self._free:
                if end == len(self._arenas[arena]):
                    self._touched[arena] = start
                if hasattr(mmap, "MADV_DONTNEED"):
                    self._arenas[arena].madvise(mmap.MADV_DONTNEED, start, end - start)
        finally:
            self._lock.release()

    def _unmap_unused(self) -> None:
        for arena, start, end in list(self._free):
            if end - start == len(self._arenas[arena]):
                del self._arenas[arena]
                self._touched.pop(arena, None)
                self._free.remove((arena, start, end))

    def _touch(self, arena: int, end: int) -> None:
        """The system lends any amount, and kills the process once more of it is written to than there is."""
        fresh = end - self._touched.get(arena, 0)
        if fresh > SMALLEST_CHECKED:
            _afford(fresh, mapped=fresh)
        self._touched[arena] = end - min(fresh, 0)

    def _add_arena(self, room: int) -> int:
        roomy = max(2 * room, ARENA)
        if address_limit():
            # Addresses are scarce then, even those that take no memory.
            self._unmap_unused()
            _afford(roomy := max(room, SMALLEST_CHECKED))
        for size in (roomy, room):
            with suppress(OSError, OverflowError):
                memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
                break
        else:
            raise MemoryError(f"there is not enough memory for a value of {room / 1e9:.1f} GB")
        with suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        self._arenas[arena := max(self._arenas, default=0) + 1] = memory
        self._free.append((arena, 0, size))
        return len(self._free) - 1

    def _collect(self) -> None:
        while self._returned:
            arena, start, end = self._lent.pop(id(self._returned.popleft()))[1]
            first = last = bisect.bisect(self._free, (arena, start, end))
            if last < len(self._free) and self._free[last][:2] == (arena, end):
                end, last = self._free[last][2], last + 1
            if first and self._free[first - 1][::2] == (arena, start):
                start, first = self._free[first - 1][1], first - 1
            self._free[first:last] = [(arena, start, end)]


def _afford(size: int, mapped: int = 0) -> None:
    if size > (free := available_memory(mapped)):
        raise MemoryError(f"it needs another {size_text(size)} of memory, and {free_text(free)}")


_pool = _Pool()
_local = threading.local()


def release() -> None:
    """Give the unused memory back to the system."""
    _pool.release()


def empty(shape: Sequence[int], dtype: DTypeLike = np.float32, order: Sequence[int] | None = None) -> Array:
    """An array whose axes lie in memory in `order`, the slowest first."""
    if order is not None:
        places = sorted(range(len(order)), key=order.__getitem__)
        return empty([shape[axis] for axis in order], dtype).transpose(places)
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    if size < SMALLEST_POOLED or dtype.hasobject:
        return np.empty(shape, dtype)
    return _pool.lend(size).view(dtype).reshape(shape)


def empty_like(array: Array) -> Array:
    return empty(array.shape, array.dtype, memory_order(array))


def lasting(shape: Sequence[int]) -> Array:
    """Aligned float32 zeros that are not from the pool, for packed weights."""
    block = np.zeros(4 * math.prod(shape) + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + block.size - ALIGNMENT].view(np.float32).reshape(shape)


def scratch(*sizes: int) -> tuple[Array, ...]:
    """Flat float32 arrays for the calling thread alone, valid until its next call."""
    cut = getattr(_local, "cut", {})
    if sizes not in cut:
        starts = [0, *itertools.accumulate(-(-size // 16) * 16 for size in sizes)]
        if not cut or len(cut) > 1024 or _local.floats.size < starts[-1]:
            _local.floats, _local.cut = lasting([max(starts[-1], _local.floats.size if cut else 0)]), (cut := {})
        cut[sizes] = tuple(_local.floats[start : start + size] for start, size in zip(starts, sizes, strict=False))
    rooms: tuple[Array, ...] = cut[sizes]
    return rooms
