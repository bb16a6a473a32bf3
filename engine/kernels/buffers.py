"""Memory for results and scratch. A fresh page costs more than most kernels spend on it, so blocks are reused.

A block comes back by itself when the last view of its array is gone: results can be handed out like any array.
"""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from netloupe.engine.arrays import Array, memory_order

ALIGNMENT = 64
SMALLEST_POOLED = 1 << 16
SPARE = 1.25
"""The pool holds at most this many times the most that has been in use at once."""


class _Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._returned: deque[Array] = deque()  # finalizers may run inside the lock, so they only append here
        self._free: list[Array] = []
        self._lent = self._most_lent = 0

    def lend(self, size: int) -> Array:
        with self._lock:
            self._collect()
            fitting = [place for place, block in enumerate(self._free) if size <= block.size <= 2 * size]
            if fitting:
                block = self._free.pop(min(reversed(fitting), key=lambda place: self._free[place].size))
            else:
                block = _aligned(size)
            self._lent += block.size
            self._most_lent = max(self._most_lent, self._lent)
            while not fitting and self._lent + sum(each.size for each in self._free) > SPARE * self._most_lent:
                del self._free[0]
        # Views of an array over a memoryview keep that array, not the block, as their base.
        array = np.frombuffer(memoryview(block), np.uint8, size)  # type: ignore[arg-type]
        weakref.finalize(array, self._returned.append, block)
        return array

    def release(self) -> None:
        with self._lock:
            self._collect()
            self._free.clear()
            self._most_lent = self._lent

    def _collect(self) -> None:
        while self._returned:
            self._free.append(self._returned.popleft())
            self._lent -= self._free[-1].size


def _aligned(size: int, make: Callable[..., Array] = np.empty) -> Array:
    block = make(size + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size]


_pool = _Pool()
_local = threading.local()


def release() -> None:
    """Give the unused blocks back to the system."""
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
    return _aligned(4 * math.prod(shape), np.zeros).view(np.float32).reshape(shape)


def scratch(*sizes: int) -> tuple[Array, ...]:
    """Flat float32 arrays for the calling thread alone, valid until its next call."""
    rooms = [-(-size // 16) * 16 for size in sizes]
    if getattr(_local, "floats", np.empty(0)).size < sum(rooms) + 1:
        _local.floats = lasting([sum(rooms) + 1])
    arrays, start = [], 0
    for size, room in zip(sizes, rooms, strict=True):
        arrays.append(_local.floats[start : start + size])
        start += room
    return tuple(arrays)
