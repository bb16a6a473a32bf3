"""Read-only access to a SQLite file from any thread."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from netloupe.engine import Control
from netloupe.io.ccv.connections import connect_for_reading
from netloupe.io.errors import FETCH_AGAIN, Damaged, FormatError, about
from netloupe.io.stamps import Stamp, header_stamp, refuse_changed, stamp_of

COPY_PAGES = 4096
SMALLEST_SHARED = 16 << 20
"""A smaller file is read whole, so it does not matter what becomes of it afterwards."""
KEYS = {"tensors": "name", "netloupe_chunks": "array"}
Item = tuple[str, object]
"""The rows of one tensor: a table, and the value of its column in `KEYS`."""


@dataclass(eq=False)
class Readers:
    """All who read one path in this process."""

    views: "weakref.WeakSet[Database]" = field(default_factory=weakref.WeakSet)
    lock: threading.RLock = field(default_factory=threading.RLock)
    """Held for each statement."""
    turn: threading.RLock = field(default_factory=threading.RLock)
    """Held for the whole of an opening or a save."""

    def borrowing(self) -> list["Database"]:
        return [view for view in self.views if view.borrowed]


_readers = weakref.WeakValueDictionary[Path, Readers]()
_registering = threading.Lock()


def readers_of(path: Path) -> Readers:
    with _registering:
        return _readers.setdefault(path.resolve(), Readers())


class Attic:
    """A nameless temporary database, for the rows that a save has replaced. It goes with their last reader."""

    COLUMNS: ClassVar = {"tensors": "type, datatype, dim, data", "netloupe_chunks": "position, data"}

    def __init__(self) -> None:
        self.connection = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        weakref.finalize(self, self.connection.close)
        for table, columns in self.COLUMNS.items():
            self.connection.execute(f"CREATE TABLE {table} ({KEYS[table]}, {columns})")
            self.connection.execute(f"CREATE INDEX {table}_keys ON {table} ({KEYS[table]})")


class Database:
    """A file as it was when it was opened, whatever this process saves to it. Changes by others are an error."""

    def __init__(self, path: Path) -> None:
        self.path, self._target = path, path.resolve()
        self._readers = readers_of(path)
        self._lock = self._readers.lock
        self._blobs: dict[tuple[sqlite3.Connection, str, int], sqlite3.Blob] = {}
        self._holders = 0
        self.moved: dict[Item, Attic] = {}
        self.borrowed: sqlite3.Connection | None = None
        self.restored_header: Stamp = ()
        """After a failed save: the header that the file has again once that is rolled back."""
        self._saved_over = self._changed = False
        with self._readers.turn:
            self._connection = connect_for_reading(path)
            self.is_logged = self._connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
            self._stamp = stamp_of(self._target)
            self._check_length()
            self._is_shared = self._stamp[1] + sum(self._stamp[3:4]) >= SMALLEST_SHARED
            if self._is_shared:
                self._readers.views.add(self)
            else:
                copy = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
                copy.execute("PRAGMA trusted_schema = OFF")
                with closing(self._connection):
                    self.copy_to(copy, Control())
                self._connection = copy
            weakref.finalize(self, self._connection.close)
            self._version = _data_version(self._connection)
            # Views and virtual tables are programs, and none from a file is run.
            self.tables = {
                str(name).lower()
                for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
            }

    def _check_length(self) -> None:
        """SQLite reads the missing end of a last page as zeros, and says nothing."""
        pages, size = (self._connection.execute(f"PRAGMA page_{each}").fetchone()[0] for each in ("count", "size"))
        is_all_in_the_file = len(self._stamp) == 3
        if is_all_in_the_file and self._stamp[1] < pages * size:
            self._connection.close()
            raise Damaged(f"its last page is incomplete. {FETCH_AGAIN}", self.path)

    @property
    def is_overtaken(self) -> bool:
        """Whether a copy of the file would no longer hold what was opened."""
        with about(self.path), self._lock:
            return self._saved_over or self._has_changed()

    def query(self, statement: str, *parameters: object, item: Item | None = None) -> list[Any]:
        """`item` is the tensor whose rows the statement reads, if it does."""
        with about(self.path), self._lock, self._reading(item) as connection:
            return connection.execute(statement, parameters).fetchall()

    @contextmanager
    def _reading(self, item: Item | None) -> Iterator[sqlite3.Connection]:
        self._recover()
        try:
            yield self._home(item)
        finally:
            if item not in self.moved and self._has_changed():
                refuse_changed(self.path)

    def _home(self, item: Item | None) -> sqlite3.Connection:
        return self.moved[item].connection if item and item in self.moved else self.borrowed or self._connection

    def _recover(self) -> None:
        if self.restored_header and not self.borrowed:
            if (stamp_of(self._target))[:1] == self._stamp[:1]:
                connect_for_reading(self._target).close()
                self._changed |= header_stamp(self._target) != self.restored_header
                self._stamp = stamp_of(self._target)
            self._version, self.restored_header = _data_version(self._connection), ()

    def _has_changed(self) -> bool:
        self._recover()
        if self._is_shared and not self._changed and not self.borrowed:
            # SQLite does not notice a file that is copied over this one, if both have seen as many writes.
            now = stamp_of(self._target)
            rewritten = now[:1] == self._stamp[:1] and now[:3] != self._stamp[:3]
            self._changed = rewritten or _data_version(self._connection) != self._version
        return self._changed

    @contextmanager
    def borrow(self, writer: sqlite3.Connection) -> Iterator[None]:
        """Give up all locks on the file, and read through the connection that saves to it."""
        self.close_blobs()
        if stamp_of(self._target)[:1] != self._stamp[:1]:
            # This file has been replaced, and would take its successor's journal for its own at the next new read.
            self._connection.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            try:
                yield
            finally:
                self._connection.rollback()
            return
        version = _data_version(writer)
        self._has_changed()
        self.borrowed, self._saved_over = writer, True
        try:
            yield
        finally:
            with self._lock:
                self.close_blobs()
                self.borrowed = None
                # Whoever else has the file now, the save itself is over.
                with suppress(sqlite3.Error):
                    self._stamp, self._version = stamp_of(self._target), _data_version(self._connection)
                    self._changed |= not self.restored_header and _data_version(writer) != version

    def rows(self, table: str, columns: str, order: str = "rowid") -> list[Any]:
        """All rows of a table that may be absent."""
        return self.query(f"SELECT {columns} FROM {table} ORDER BY {order}") if table in self.tables else []

    @contextmanager
    def holding_blobs(self) -> Iterator[None]:
        """A blob is a chain of pages, which only an open handle remembers. But a handle holds a read lock."""
        with self._lock:
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self.close_blobs()

    def close_blobs(self) -> None:
        while self._blobs:
            with suppress(sqlite3.Error):  # A handle whose row has been rewritten says so on closing.
                self._blobs.popitem()[1].close()

    def read_data(self, item: Item, rowid: int, offset: int, length: int) -> bytes:
        """Part of the `data` of one of an item's rows."""
        with about(self.path), self.holding_blobs(), self._lock:
            if (place := (self._home(item), item[0], rowid)) not in self._blobs:
                with self._reading(item) as connection:
                    self._blobs[place] = connection.blobopen(item[0], "data", rowid, readonly=True)
            blob = self._blobs[place]
            blob.seek(min(offset, len(blob)))
            data = blob.read(length)
        if len(data) != length:
            raise FormatError("a tensor is no longer as it was when the file was opened. Open it again", self.path)
        return data

    def copy_to(self, destination: sqlite3.Connection, control: Control) -> None:
        def between_steps(status: int, remaining: int, total: int) -> None:
            if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                raise FormatError("another program has locked this database. Close that and save again", self.path)
            control.report(total - remaining, total, f"Copying {self.path.name}")
            # A long copy must not keep the window from reading tensors.
            self._lock.release()
            self._lock.acquire()

        with self._readers.turn, self._lock:
            self._connection.backup(destination, pages=COPY_PAGES, progress=between_steps)


def _data_version(connection: sqlite3.Connection) -> int:
    """Changes when another connection commits."""
    return int(connection.execute("PRAGMA data_version").fetchall()[0][0])
