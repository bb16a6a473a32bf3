"""Changing a database in one transaction, while this process goes on reading it as it was."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from netloupe.io.binary.databases import Item, connect, pragma
from netloupe.io.binary.stamps import status_of
from netloupe.io.project.database import KEYS, Readers, ReplacedRows, readers_of
from netloupe.io.staging import Staging


class Transaction(sqlite3.Connection):
    """Once it has written, it locks out all other connections. So the process's readers borrow this one."""

    lock = threading.RLock()
    readers: Readers
    replaced: ReplacedRows | None = None

    def execute(self, statement: str, parameters: Any = (), /) -> sqlite3.Cursor:
        with self.lock:
            return super().execute(statement, parameters)

    def preserve(self, item: Item) -> None:
        """Put by what is about to be changed or deleted, for the tensors that refer to it."""
        table, key = item
        if not (views := [view for view in self.readers.borrowing() if item not in view.moved]):
            return
        self.replaced = self.replaced or ReplacedRows()
        columns = f"rowid, {KEYS[table]}, {ReplacedRows.COLUMNS[table]}"
        for (rowid,) in self.execute(f"SELECT rowid FROM {table} WHERE {KEYS[table]} = ?", (key,)).fetchall():
            with self.lock:
                row = self.execute(f"SELECT {columns} FROM {table} WHERE rowid = ?", (rowid,)).fetchone()
                self.replaced.connection.execute(
                    f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(row))})", row
                )
        with self.lock:
            for view in views:
                view.moved[item] = self.replaced


@contextmanager
def transaction(path: Path, staging: Staging) -> Iterator[Transaction]:
    """Committed on leaving, or after an error rolled back."""
    readers = readers_of(path)
    with readers.turn, closing(connect(path, "mode=rw", Transaction)) as connection, ExitStack() as loans:
        assert isinstance(connection, Transaction)
        connection.lock, connection.readers = readers.lock, readers
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA secure_delete = FAST")
        with readers.lock:
            for view in list(readers.views):
                loans.enter_context(view.borrow(connection))
            connection.execute("BEGIN EXCLUSIVE")
        staging.check(path)
        version = pragma(connection, "data_version")
        try:
            yield connection
            connection.execute("COMMIT")
            staging.destinations.append(path)
        finally:
            with readers.lock:
                for view in readers.borrowing():
                    view.close_blobs()
                # If even this fails, the journal stays, and whoever opens the file next rolls it back.
                with suppress(sqlite3.Error):
                    connection.rollback()
                    connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
                is_pending = path not in staging.destinations and Path(f"{path.resolve()}-journal").exists()
                with suppress(sqlite3.Error):
                    if path in staging.destinations:
                        _tidy(connection)
                    status = status_of(path.resolve())
                    # The lock is gone, so the file may already hold another program's commit.
                    if not is_pending and pragma(connection, "data_version") == version:
                        staging.restamp(path, status, written=path in staging.destinations)
                for view in readers.borrowing():
                    view.awaits_rollback = is_pending
                loans.close()


def _tidy(connection: sqlite3.Connection) -> None:
    """Neither changes what the file holds, so neither has to succeed."""
    with suppress(sqlite3.Error):
        shrink(connection)
    with suppress(sqlite3.Error):
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def shrink(connection: sqlite3.Connection) -> None:
    if pragma(connection, "freelist_count") > pragma(connection, "page_count") / 2:
        connection.execute("VACUUM")
