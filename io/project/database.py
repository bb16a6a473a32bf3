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
from netloupe.engine.memory import MB
from netloupe.io.binary.databases import Item, connect_for_reading, pragma, row_checksums
from netloupe.io.binary.stamps import OpenFile, Status, size_in, status_of
from netloupe.io.errors import FETCH_AGAIN, Damaged, FormatError, SourceChanged, about

COPY_PAGES = 4096
SMALLEST_SHARED = 16 * MB
"""A smaller file is read whole, so it does not matter what becomes of it afterwards."""
REPLACED = "netloupe_replaced_tensors"
KEYS = {"tensors": "name", REPLACED: "name", "netloupe_chunks": "array"}
"""The tables that hold tensors, each with its first column."""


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


class ReplacedRows:
    """A nameless temporary database, for the rows that a save has replaced. It goes with their last reader."""

    COLUMNS: ClassVar = dict.fromkeys(KEYS, "type, datatype, dim, data") | {"netloupe_chunks": "position, data"}

    def __init__(self) -> None:
        self.connection = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        weakref.finalize(self, self.connection.close)
        for table, columns in self.COLUMNS.items():
            self.connection.execute(f"CREATE TABLE {table} ({KEYS[table]}, {columns})")
            self.connection.execute(f"CREATE INDEX {table}_keys ON {table} ({KEYS[table]})")


class Database(OpenFile):
    """A file as it was when it was opened, whatever this process saves to it. What others change is an error."""

    def __init__(self, path: Path) -> None:
        self._readers = readers_of(path)
        self._lock = self._readers.lock
        self._blobs: dict[tuple[sqlite3.Connection, str, int], sqlite3.Blob] = {}
        self._holders = 0
        self.moved: dict[Item, ReplacedRows] = {}
        self.borrowed: sqlite3.Connection | None = None
        self.awaits_rollback = False
        """A save has failed so badly that its journal is still there."""
        self._saved_over = False
        self._intact: set[object] | None = None
        """The items that are as they were, once another program has written to the file."""
        with self._readers.turn:
            self._connection = connect_for_reading(path)
            super().__init__(path)
            self._seen = self._state()
            self.is_logged = pragma(self._connection, "journal_mode") == "wal"
            self.length = pragma(self._connection, "page_count") * pragma(self._connection, "page_size")
            self._check_length()
            self._is_shared = size_in(self.opened) >= SMALLEST_SHARED
            if self._is_shared:
                self._readers.views.add(self)
                weakref.finalize(self, self._connection.close)
            else:
                with closing(self._connection):
                    self._read_copy(":memory:")
            # Views and virtual tables are programs, and none from a file is run.
            self.tables = {
                str(name).lower()
                for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
            }
            if self._is_shared:
                self.note_holding()

    def let_go(self) -> None:
        """SQLite forbids renaming a file that it has open. From here on this reads a nameless copy on disk."""
        with self._readers.turn, self._lock:
            if self not in self._readers.views:
                return
            self._read_copy("")
            self._readers.views.discard(self)

    def _read_copy(self, where: str) -> None:
        copy = sqlite3.connect(where, check_same_thread=False, isolation_level=None)
        weakref.finalize(self, copy.close)
        copy.execute("PRAGMA trusted_schema = OFF")
        self.copy_to(copy, Control())
        self._follow()
        self.close_blobs()
        self._connection.close()
        self._connection, self._is_shared = copy, False

    def _check_length(self) -> None:
        """SQLite reads the missing end of a last page as zeros, and says nothing."""
        is_all_in_the_file = len(self.opened) == 3
        if is_all_in_the_file and size_in(self.opened) < self.length:
            self._connection.close()
            raise Damaged(f"its last page is incomplete. {FETCH_AGAIN}", self.path)

    def close(self) -> None:
        """For a view that no tensor refers to, so that a save need not put rows by for it."""
        with self._lock:
            self._readers.views.discard(self)
            self._connection.close()

    @property
    def is_overtaken(self) -> bool:
        """Whether a copy of the file may no longer hold what was opened."""
        with about(self.path), self._lock:
            self._follow()
            return self._saved_over or self._intact is not None

    def query(self, statement: str, *parameters: object, item: Item | None = None) -> list[Any]:
        """`item` is the tensor whose rows the statement reads, if it does."""
        with about(self.path), self._lock, self._reading(item) as connection:
            return connection.execute(statement, parameters).fetchall()

    @contextmanager
    def _reading(self, item: Item | None) -> Iterator[sqlite3.Connection]:
        self._check_intact(item)
        try:
            yield self._home(item)
        finally:
            self._check_intact(item)

    def _home(self, item: Item | None) -> sqlite3.Connection:
        return self.moved[item].connection if item and item in self.moved else self.borrowed or self._connection

    def _check_intact(self, item: Item | None) -> None:
        if item not in self.moved:
            self._follow()
        if self._intact is not None and item not in self._intact:
            raise SourceChanged(path=self.path)

    def _state(self) -> tuple[Status, int]:
        """SQLite alone does not notice a file that is copied over this one, if both have seen as many writes."""
        status = status_of(self.target)[:3]
        return status if status[:1] == self.opened[:1] else (), pragma(self._connection, "data_version")

    def _follow(self) -> None:
        """Find out what other programs have left as it was."""
        if not self._is_shared or self.borrowed:
            return
        if self.awaits_rollback:
            connect_for_reading(self.target).close()
            self._seen, self.awaits_rollback = (self._state()[0], self._seen[1]), False
        state = self._state()
        if state not in (self._seen, ((), self._seen[1])):  # A file that is removed or replaced keeps its contents.
            then, now = self.checksums or {}, {}
            self._connection.execute("PRAGMA shrink_memory")  # Its cached pages may be stale.
            with suppress(sqlite3.Error):
                now = row_checksums(self._connection) if then else {}
            same = {item for item in then if now.get(item) == then[item]}
            self._intact = same | {item for item in self.moved if self._intact is None or item in self._intact}
        self._seen = state

    @contextmanager
    def borrow(self, writer: sqlite3.Connection) -> Iterator[None]:
        """Give up all locks on the file, and read through the connection that saves to it."""
        self.close_blobs()
        if status_of(self.target)[:1] != self.opened[:1]:
            # This file has been replaced, and would take its successor's journal for its own at the next new read.
            self._connection.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            try:
                yield
            finally:
                self._connection.rollback()
            return
        version = pragma(writer, "data_version")
        self._follow()
        self.borrowed, self._saved_over = writer, True
        try:
            yield
        finally:
            with self._lock:
                self.close_blobs()
                self.borrowed = None
                with suppress(sqlite3.Error):  # Whoever else has the file now, the save itself is over.
                    state = self._state()
                    if not self.awaits_rollback and pragma(writer, "data_version") == version:
                        self._seen = state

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
            raise SourceChanged(path=self.path)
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
