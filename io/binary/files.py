"""Reading untrusted bytes: nothing that a file claims is believed before it is checked against the file's size."""

import math
import mmap
import os
import struct
import sys
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array, DType, Index, read_only
from netloupe.engine.memory import MB, give_back
from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.binary import windows
from netloupe.io.binary.databases import SIGNATURE, is_database
from netloupe.io.binary.stamps import BLOCK, OpenFile, checksums_of, status_of
from netloupe.io.errors import FETCH_AGAIN, FormatError, SourceChanged, about

MAX_ELEMENTS = 1 << 48
SMALLEST_MAPPED = 16 * MB
"""A smaller file is read whole, so it does not matter what becomes of it afterwards."""
LARGEST_STAND_IN = 1024
CHUNK_BYTES = 16 << 20
SMALLEST_RELEASE = 1 << 16
FAULT_AROUND = 2 << 20
"""The system may map this much around a page that is touched."""


def head_of(path: Path) -> bytes:
    """A file's first bytes. What a failed download leaves in place of a file is refused here."""
    if path.exists() and not path.is_file():
        raise FormatError("this is not a file. Choose a file inside it" if path.is_dir() else "this is not a file")
    if is_database(path):
        return SIGNATURE
    with path.open("rb") as file:
        head = file.read(4096)
    if not head:
        raise FormatError("the file is empty. Copy or download it again")
    if head.startswith(b"version https://git-lfs"):
        raise FormatError("this is a Git LFS pointer, not the file itself. Fetch that with 'git lfs pull'")
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise FormatError("this is a web page, probably from a failed download. Download the file itself")
    return head


def is_local(name: str) -> bool:
    """Whether a name from a file may be looked up. Windows would log on to the server of a network path."""
    return "\0" not in name and not Path(name).drive


def side_file(model: Path, name: str) -> Path:
    """A file that a model refers to. It must lie in the model's folder, also when links are followed."""
    if is_local(name):
        path = model.parent / name
        # Download caches link both files into one store, so the folder that the model really lies in counts too.
        if any(path.resolve().is_relative_to(folder) for folder in (model.parent.resolve(), model.resolve().parent)):
            if not path.is_file():
                raise FormatError(f"its data file '{name}' is missing. Put that beside it")
            return path
    raise FormatError(f"it refers to '{name}', which is outside its folder and will not be read")


def checked_shape(name: str, sizes: Sequence[int]) -> tuple[int, ...]:
    if len(sizes) > MAX_RANK:
        raise FormatError(f"tensor '{name}' has {len(sizes):,} axes, and the limit is {MAX_RANK}")
    if min(sizes, default=0) < 0 or math.prod(filter(None, sizes)) > MAX_ELEMENTS:
        raise FormatError(f"tensor '{name}' has an impossible shape. {FETCH_AGAIN}")
    return tuple(sizes)


def raw_bytes(array: Array) -> memoryview:
    """The elements in row-major order, without a copy where they already are."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _open_renamable(path: str, flags: int) -> int:
    """Python's own way of opening keeps Windows from renaming the file."""
    return windows.create_file(path, windows.READ) if sys.platform == "win32" else os.open(path, flags)


class MappedFile(OpenFile):
    """A file mapped read-only. It stays readable after a save has put another file in its place."""

    def __init__(self, path: Path) -> None:
        with about(path), open(path, "rb", opener=_open_renamable) as file:
            super().__init__(path)
            if os.fstat(file.fileno()).st_size < SMALLEST_MAPPED:
                self._bytes: bytes | mmap.mmap = file.read()
            else:
                self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)
        self.size = len(self._bytes)
        self._seen = self.version
        self._intact: set[object] | None = None
        """The blocks that are as they were, once the file has been written to."""

    @property
    def version(self) -> tuple[int, ...]:
        """Changes if another program writes to the pages that are mapped."""
        if isinstance(self._bytes, bytes):
            return ()
        status = os.fstat(self._descriptor)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def check(self, offset: int, length: int, what: str) -> None:
        if offset < 0 or length < 0 or offset + length > self.size:
            raise FormatError(f"{what} lies beyond the end of the file. {FETCH_AGAIN}", self.path)

    def view(self, offset: int, length: int, what: str) -> memoryview:
        self.check(offset, length, what)
        if isinstance(self._bytes, bytes):
            return memoryview(self._bytes)[offset : offset + length]
        self._check_intact(offset, length)
        if length < SMALLEST_RELEASE:
            return memoryview(self._bytes)[offset : offset + length]
        # Mapped pages count as the process's memory, so they are given back once nothing refers to these bytes.
        owner = np.frombuffer(self._bytes, np.uint8, length, offset)
        start = max(0, offset - offset % FAULT_AROUND - FAULT_AROUND)
        weakref.finalize(owner, give_back, self._bytes, start, offset + length + FAULT_AROUND - start)
        return owner.data

    def chunks(self, start: int, end: int, what: str) -> Iterator[memoryview]:
        """For copying more than should be in memory at once."""
        return (self.view(at, min(CHUNK_BYTES, end - at), what) for at in range(start, end, CHUNK_BYTES))

    def _check_intact(self, offset: int, length: int) -> None:
        """Changed pages would hold other values, and touching one that has been cut off would kill the process."""
        if (version := self.version) != self._seen:
            then = self.checksums or {}
            now = (then and status_of(self.target) == version and checksums_of(self.target, version)) or {}
            self._intact, self._seen = {block for block in then if now.get(block) == then[block]}, version
        blocks = range(offset // BLOCK, (offset + length - 1) // BLOCK + 1)
        if self._intact is not None and not self._intact.issuperset(blocks):
            raise SourceChanged(path=self.path)


def data_file(path: Path) -> MappedFile:
    """A file of bare payloads. It has no signature, so what a failed download has left would be read as values."""
    if (file := MappedFile(path)).size < LARGEST_STAND_IN:
        with about(path):
            head_of(path)
    return file


class Cursor:
    """Reads little-endian fields one after another."""

    def __init__(self, file: MappedFile, offset: int = 0) -> None:
        self.file, self.offset = file, offset

    def take(self, length: int, what: str) -> memoryview:
        view = self.file.view(self.offset, length, what)
        self.offset += length
        return view

    def unpack(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), what))

    def count(self, layout: str, item_size: int, what: str) -> int:
        """A count of things that follow, each of which takes at least `item_size` bytes."""
        (count,) = self.unpack(layout, what)
        self.file.check(self.offset, count * item_size, what)
        return int(count)


@dataclass(frozen=True, eq=False)
class MappedTensor(Tensor):
    """Plain row-major elements somewhere in a file."""

    file: MappedFile
    offset: int

    @classmethod
    def at(cls, file: MappedFile, offset: int, name: str, shape: tuple[int, ...], dtype: DType) -> "MappedTensor":
        tensor = cls(shape, dtype, file, offset)
        file.check(offset, tensor.stored_bytes, f"tensor '{name}'")
        return tensor

    @property
    def reads_parts(self) -> bool:
        """Mapped afresh for each part, the file also gives its pages back."""
        return self.stored_bytes == self.size * self.dtype.itemsize

    def _decode(self) -> Array:
        return np.frombuffer(self.file.view(self.offset, self.stored_bytes, "a tensor"), self.dtype).reshape(self.shape)

    def read(self, index: Index = ...) -> Array:
        # Not every format aligns its payloads, and compiled kernels count on alignment.
        array = super().read(index)
        return array if array.flags.aligned else read_only(array.copy())
