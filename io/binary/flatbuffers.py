"""FlatBuffers tables in untrusted bytes, read by slot number. The schema is the caller's business."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from netloupe.engine.arrays import Array
from netloupe.io.errors import FETCH_AGAIN, FormatError

# Offsets may share a target, so a small buffer can unfold into a vast tree. Honest ones share only short strings.
UNFOLDING = 16
ALLOWANCE = 1 << 16


class FlatBuffer:
    """`what` names it in errors. It is for one pass: reading it many times over counts as damage."""

    def __init__(self, data: bytes | memoryview, what: str) -> None:
        self._data, self._what = memoryview(data), what
        self._budget = UNFOLDING * len(data) + ALLOWANCE

    @property
    def root(self) -> "FlatTable":
        return FlatTable.at(self, self.follow(0))

    def damaged(self) -> FormatError:
        return FormatError(f"{self._what} is malformed. {FETCH_AGAIN}")

    def view(self, position: int, length: int) -> memoryview:
        self._budget -= length
        if position < 0 or position + length > len(self._data) or self._budget < 0:
            raise self.damaged()
        return self._data[position : position + length]

    def scalar(self, position: int, code: str) -> Any:
        return struct.unpack(f"<{code}", self.view(position, struct.calcsize(f"<{code}")))[0]

    def follow(self, position: int) -> int:
        return position + int(self.scalar(position, "I"))

    def text(self, position: int) -> str:
        try:
            return str(self.view(position + 4, self.scalar(position, "I")), "utf-8")
        except UnicodeError as error:
            raise self.damaged() from error


@dataclass(frozen=True)
class FlatTable:
    """An absent field reads as its default, as empty, or as None."""

    buffer: FlatBuffer
    position: int
    vtable: int
    slots: int

    @classmethod
    def at(cls, buffer: FlatBuffer, position: int) -> "FlatTable":
        vtable = position - buffer.scalar(position, "i")
        if (size := buffer.scalar(vtable, "H")) < 4 or size % 2:
            raise buffer.damaged()
        return cls(buffer, position, vtable, size // 2 - 2)

    def field(self, slot: int) -> int | None:
        """Where in the buffer a field lies."""
        offset = self.buffer.scalar(self.vtable + 4 + 2 * slot, "H") if slot < self.slots else 0
        return self.position + offset if offset else None

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        """`code` is one of `struct`'s."""
        return default if (field := self.field(slot)) is None else self.buffer.scalar(field, code)

    def table(self, slot: int) -> "FlatTable | None":
        return None if (field := self.field(slot)) is None else FlatTable.at(self.buffer, self.buffer.follow(field))

    def text(self, slot: int) -> str:
        return "" if (field := self.field(slot)) is None else self.buffer.text(self.buffer.follow(field))

    def span(self, slot: int, item_size: int = 1) -> tuple[int, int]:
        """Where in the buffer a vector's elements start, and how many there are."""
        if (field := self.field(slot)) is None:
            return 0, 0
        start = self.buffer.follow(field)
        count = self.buffer.scalar(start, "I")
        self.buffer.view(start + 4, count * item_size)
        return start + 4, count

    def array(self, slot: int, dtype: DTypeLike) -> Array:
        """A vector of scalars, as a view of the buffer that need not be aligned."""
        size = np.dtype(dtype).itemsize
        start, count = self.span(slot, size)
        return np.frombuffer(self.buffer.view(start, count * size), dtype)

    def tables(self, slot: int) -> list["FlatTable"]:
        return [FlatTable.at(self.buffer, position) for position in self._targets(slot)]

    def texts(self, slot: int) -> list[str]:
        return [self.buffer.text(position) for position in self._targets(slot)]

    def _targets(self, slot: int) -> list[int]:
        start, count = self.span(slot, 4)
        return [self.buffer.follow(start + 4 * index) for index in range(count)]
