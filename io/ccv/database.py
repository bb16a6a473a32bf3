"""Read-only access to a SQLite file from any thread, with due care for its journals."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from netloupe.engine import Control
from netloupe.io.errors import FormatError, about

SIGNATURE = b"SQLite format 3\0"
COPY_PAGES = 4096


def connect(path: Path, options: str) -> sqlite3.Connection:
    """A connection that has read the schema, so that whatever keeps the file from being read has shown."""
    uri = f"{path.resolve().as_uri()}?{options}"
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False, isolation_level=None)
    try:
        connection.execute("PRAGMA trusted_schema = OFF")
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


def _beside(path: Path, *endings: str) -> list[Path]:
    return [file for ending in endings if (file := Path(f"{path.resolve()}{ending}")).exists()]


def _connect_for_reading(path: Path) -> sqlite3.Connection:
    try:
        return connect(path, "mode=ro")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_READONLY_ROLLBACK:
            try:
                connect(path, "mode=rw").close()
            except sqlite3.OperationalError as refusal:
                raise FormatError(
                    "a write to it was interrupted, and undoing that needs write access. "
                    "Copy it and its -journal file to a writable folder"
                ) from refusal
            return connect(path, "mode=ro")
        # A database in WAL mode cannot be opened in a read-only folder. With no log beside it, it is whole as it is.
        if error.sqlite_errorname.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")) and not _beside(
            path, "-wal", "-journal"
        ):
            return connect(path, "mode=ro&immutable=1")
        raise


def retire_journals(path: Path) -> None:
    """Before a file is replaced: SQLite would apply a journal that the old file left behind to the new one."""
    if not _beside(path, "-wal", "-journal"):
        return
    if path.exists():
        with path.open("rb") as file:
            is_database = file.read(len(SIGNATURE)) == SIGNATURE
        if is_database:
            with closing(connect(path, "mode=rw")) as connection:
                busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                connection.execute("BEGIN IMMEDIATE")
            if busy:
                raise FormatError("another program is using this database. Close that, or save under another name")
    for journal in _beside(path, "-wal", "-shm", "-journal"):
        journal.unlink()


class Database:
    """Holds the file open, so that it stays readable after a save has put another in its place."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection = _connect_for_reading(path)
        self._lock = threading.Lock()
        self._blobs: dict[tuple[str, int], sqlite3.Blob] = {}
        self._holders = 0
        weakref.finalize(self, self._connection.close)
        # Views and virtual tables are programs, and none from a file is run.
        self.tables = {
            str(name).lower()
            for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
        }

    def query(self, statement: str, *parameters: object) -> list[Any]:
        with about(self.path), self._lock:
            return self._connection.execute(statement, parameters).fetchall()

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
                while self._blobs and not self._holders:
                    self._blobs.popitem()[1].close()

    def read_data(self, table: str, rowid: int, offset: int, length: int) -> bytes:
        """Part of a row's `data`."""
        with about(self.path), self.holding_blobs(), self._lock:
            if (table, rowid) not in self._blobs:
                self._blobs[table, rowid] = self._connection.blobopen(table, "data", rowid, readonly=True)
            blob = self._blobs[table, rowid]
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

        with self._lock:
            self._connection.backup(destination, pages=COPY_PAGES, progress=between_steps)
