"""Telling whether another program has changed a file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from netloupe.io.errors import FormatError

Stamp = tuple[int, ...]
BY_HEADER = -1
_accepted: ContextVar[set[Path] | None] = ContextVar("accepted", default=None)


def stamp_of(path: Path) -> Stamp:
    """Inode, size and time of writing; also of a database's log, if that holds anything. Empty if there is no file."""
    stamp: Stamp = ()
    with suppress(FileNotFoundError, NotADirectoryError):
        status = path.stat()
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
    with suppress(OSError):
        if stamp and (log := Path(f"{path}-wal").stat()).st_size:
            stamp += log.st_size, log.st_mtime_ns
    return stamp


def header_stamp(path: Path) -> Stamp:
    """A database's header, which counts its commits. Unlike the time of writing, a rollback restores it."""
    with suppress(OSError), path.open("rb") as file:
        return BY_HEADER, *file.read(100)
    return ()


@contextmanager
def accepting_changes() -> Iterator[set[Path]]:
    """Lets this thread read changed databases as they are now. Gives those that it did, to warn of them."""
    token = _accepted.set(changed := set[Path]())
    try:
        yield changed
    finally:
        _accepted.reset(token)


def refuse_changed(path: Path) -> None:
    if (accepted := _accepted.get()) is None:
        raise FormatError(
            "another program has changed the file since it was opened. "
            "Save any edits under another name, and open it again",
            path,
        )
    accepted.add(path)
