"""Telling whether another program has changed a file, and which parts of it, or has only touched it."""

import gc
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from netloupe.engine.cancellation import Assigned
from netloupe.engine.memory import MB
from netloupe.io.binary.databases import connect_for_reading, is_database, row_checksums
from netloupe.io.errors import FormatError

BLOCK = 1 << 18
MOST_CHECKSUMMED = 256 * MB
"""The bytes that one opening or save may read for checksums. Of larger files, a touch counts as a change."""

Status = tuple[int, ...]
Checksums = Mapping[object, int]
"""By the number of a block, or for a database by `Item`."""


def status_of(path: Path) -> Status:
    """Inode, size and time of writing; also of a database's log, if that holds anything. Empty if there is no file."""
    status: Status = ()
    with suppress(FileNotFoundError, NotADirectoryError):
        found = path.stat()
        status = found.st_ino, found.st_size, found.st_mtime_ns
    with suppress(OSError):
        if status and (log := Path(f"{path}-wal").stat()).st_size:
            status += log.st_size, log.st_mtime_ns
    return status


def size_in(status: Status) -> int:
    return sum(status[1::2])


def checksums_of(path: Path, status: Status) -> Checksums | None:
    """None if the file cannot be read, or no longer has this status."""
    with suppress(OSError, sqlite3.Error, FormatError):
        if is_database(path):
            with closing(connect_for_reading(path)) as connection:
                checksums = row_checksums(connection)
        else:
            with path.open("rb") as file:
                checksums = dict(enumerate(map(zlib.crc32, iter(partial(file.read, BLOCK), b""))))
        return checksums if status_of(path) == status else None
    return None


@dataclass
class Stamp:
    """How a file was when it was read or written."""

    status: Status
    checksums: Checksums | None = None

    def matches(self, path: Path) -> bool:
        status = status_of(path)
        if status != self.status and self.checksums and size_in(status) <= MOST_CHECKSUMMED:
            self.status = status if checksums_of(path, status) == self.checksums else self.status
        return status == self.status


def stamps_of(statuses: Mapping[Path, Status]) -> dict[Path, Stamp]:
    """With checksums for as many files as `MOST_CHECKSUMMED` allows, the smallest first."""
    stamps, room = {}, MOST_CHECKSUMMED
    for path, status in sorted(statuses.items(), key=lambda each: size_in(each[1])):
        room -= size_in(status)
        stamps[path] = Stamp(status, checksums_of(path, status) if room >= 0 else None)
    return stamps


class OpenFile:
    """A file from which tensors are read on demand. They have the values that it was opened with, or none."""

    def __init__(self, path: Path) -> None:
        self.path, self.target = path, path.resolve()
        self.opened = status_of(self.target)
        self.checksums: Checksums | None = None
        """With these, what another program has left alone stays readable."""
        if (files := _collected.get()) is not None:
            files.append(self)

    def let_go(self) -> None:
        """Stop keeping Windows from renaming the file, yet go on giving its values."""

    def note_holding(self) -> None:
        """`let_go` must be called before the file is replaced."""
        with _noting:
            _holders.add(self)


_holders, _noting = weakref.WeakSet[OpenFile](), threading.Lock()


def let_go_of(target: Path) -> None:
    def holders() -> list[OpenFile]:
        with _noting:
            return [each for each in _holders if each.target == target]

    if holders():
        gc.collect()  # Letting go takes a copy, which garbage does not need.
    for each in holders():
        each.let_go()
        with _noting:
            _holders.discard(each)


_collected: ContextVar[list[OpenFile] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting_files() -> Iterator[list[OpenFile]]:
    """Gives the files that this thread opens inside the block."""
    with Assigned(_collected, files := list[OpenFile]()):
        yield files
