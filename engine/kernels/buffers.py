"""Memory for results and scratch. A fresh page costs more than most kernels spend on it, so memory is reused.

It comes back by itself when the last view of its array is gone: results can be handed out like any array.
"""

import bisect
import ctypes
import math
import mmap
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, DType, memory_order
from netloupe.engine.memory import address_limit, anonymous_map, available_memory, free_text, give_back, size_text

ALIGNMENT = 64
SMALLEST_POOLED = 1 << 16
SMALLEST_CHECKED = 1 << 24
ARENA = 1 << (28 if sys.platform == "win32" else 30)
"""Only the pages that have been written to take memory. But Windows counts them all against its commit limit."""
ADDRESS_FIELD = object.__basicsize__
"""In NumPy's C interface, the address of an array's numbers is the first field of its object."""
Kind = tuple[int, Sequence[int], DType, Sequence[int]]
"""The bytes, shape, type and strides of an array."""


class Pool:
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

    def lend(self, size: int, shape: Sequence[int], dtype: DType, strides: Sequence[int]) -> Array:
        return self.lend_all([(size, shape, dtype, strides)])[0]

    def lend_all(self, kinds: Iterable[Kind]) -> list[Array]:
        """Each goes after the one before, as long as that leaves room."""
        arrays, free, lent, returning = [], self._free, self._lent, self._returned.append
        with self._lock:
            self._collect()
            place = arena = start = end = touched = 0
            for size, shape, dtype, strides in kinds:
                room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
                if start + room > min(end, touched):
                    arena, start, end = free[place := self._first_fit(room)]
                    memory, touched = self._arenas[arena], self._touched[arena]
                if (after := start + room) < end:
                    free[place] = arena, after, end
                else:
                    del free[place]
                # Views of an array over a foreign buffer keep that array as their base.
                arrays.append(array := np.ndarray(shape, dtype, memory, start, strides))
                reference = weakref.ref(array, returning)
                lent[id(reference)], start = (reference, (arena, start, after)), after
        return arrays

    def holds(self, array: Any) -> bool:
        memory: object = owner(array).base if isinstance(array, np.ndarray) else None
        return any(memory is each for each in self._arenas.values())

    @property
    def is_idle(self) -> bool:
        with self._lock:
            self._collect()
            return not self._lent

    def release(self) -> None:
        if not self._lock.acquire(blocking=False):
            return
        try:
            self._collect()
            self._unmap_unused()
            for arena, start, end in self._free:
                if end == len(self._arenas[arena]):
                    self._touched[arena] = start
                give_back(self._arenas[arena], start, end - start)
        finally:
            self._lock.release()

    def _first_fit(self, room: int) -> int:
        for place, (arena, start, end) in enumerate(self._free):  # noqa: B007
            if end - start >= room:
                break
        else:
            arena, start, end = self._free[place := self._add_arena(room)]
        if start + room > self._touched.get(arena, 0):
            self._touch(arena, start + room)
        return place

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
        self._touched[arena] = end

    def _add_arena(self, room: int) -> int:
        roomy = max(2 * room, ARENA)
        if address_limit():
            # Addresses are scarce then, even those that take no memory.
            self._unmap_unused()
            _afford(roomy := max(room, SMALLEST_CHECKED))
        for size in (roomy, room):
            with suppress(OSError, OverflowError):
                memory = anonymous_map(size)
                break
        else:
            raise MemoryError(f"there is not enough memory for a value of {room / 1e9:.1f} GB")
        self._arenas[arena := max(self._arenas, default=0) + 1] = memory
        self._free.append((arena, 0, size))
        return len(self._free) - 1

    def _collect(self) -> None:
        returned, lent = self._returned, self._lent
        while returned:
            arena, start, end = lent.pop(id(returned.popleft()))[1]
            # A run's values come back in the order in which they were lent.
            while returned and (following := lent[id(returned[0])][1])[1] == end and following[0] == arena:
                del lent[id(returned.popleft())]
                end = following[2]
            first = last = bisect.bisect(self._free, (arena, start, end))
            if last < len(self._free) and self._free[last][:2] == (arena, end):
                end, last = self._free[last][2], last + 1
            if first and self._free[first - 1][::2] == (arena, start):
                start, first = self._free[first - 1][1], first - 1
            self._free[first:last] = [(arena, start, end)]


def owner(array: Array) -> Array:
    """The array whose memory it lies in."""
    return array.base if isinstance(array.base, np.ndarray) else array


def address(array: Array) -> int:
    """Asking NumPy takes five times as long."""
    return ctypes.c_size_t.from_address(id(array) + ADDRESS_FIELD).value


def _afford(size: int, mapped: int = 0) -> None:
    if size > (free := available_memory(mapped)):
        raise MemoryError(f"it needs another {size_text(size)} of memory, and {free_text(free)}")


_pool = Pool()
Lender = Callable[[int, Sequence[int], DType, Sequence[int]], Array | None]
lender: ContextVar[Lender | None] = ContextVar("lender", default=None)
"""If it is set, it is asked first."""


def release() -> None:
    """Give the unused memory back to the system."""
    _pool.release()


def empty(shape: Sequence[int], dtype: DType | type = np.float32, order: Sequence[int] | None = None) -> Array:
    """An array whose axes lie in memory in `order`, the slowest first."""
    size, dtype, strides = _measured(tuple(shape), dtype, tuple(order or ()))
    if (lend := lender.get()) and (lent := lend(size, tuple(shape), dtype, strides)) is not None:
        return lent
    return allocate(size, shape, dtype, strides)


def allocate(size: int, shape: Sequence[int], dtype: DType, strides: Sequence[int]) -> Array:
    """Without asking the `lender`."""
    if size < SMALLEST_POOLED or dtype.hasobject:
        return np.ndarray(shape, dtype, None, 0, strides)
    return _pool.lend(size, shape, dtype, strides)


def allocate_all(kinds: Collection[Kind]) -> list[Array]:
    """For numbers."""
    pooled = iter(_pool.lend_all([kind for kind in kinds if kind[0] >= SMALLEST_POOLED]))
    return [
        next(pooled) if size >= SMALLEST_POOLED else np.ndarray(shape, dtype, None, 0, strides)
        for size, shape, dtype, strides in kinds
    ]


@lru_cache(maxsize=4096)
def _measured(shape: tuple[int, ...], dtype: Any, order: tuple[int, ...]) -> tuple[int, DType, tuple[int, ...]]:
    dtype = np.dtype(dtype)
    return math.prod(shape) * dtype.itemsize, dtype, dense_strides(shape, dtype.itemsize, order or range(len(shape)))


def dense_strides(shape: Sequence[int], itemsize: int, order: Sequence[int]) -> tuple[int, ...]:
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis], itemsize = itemsize, itemsize * shape[axis]
    return tuple(strides)


def empty_like(array: Array) -> Array:
    return empty(array.shape, array.dtype, memory_order(array))


def lasting(shape: Sequence[int]) -> Array:
    """Aligned float32 zeros that are not from the pool, for packed weights."""
    block = np.zeros(4 * math.prod(shape) + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + block.size - ALIGNMENT].view(np.float32).reshape(shape)
