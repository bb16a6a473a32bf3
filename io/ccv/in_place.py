"""Changing a database in one transaction, while this process goes on reading it as it was."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from netloupe.io.ccv.connections import connect
from netloupe.io.ccv.database import KEYS, Attic, Item, Readers, readers_of
from netloupe.io.staging import Staging
from netloupe.io.stamps import header_stamp


class Transaction(sqlite3.Connection):
    """Once it has written, it locks out all other connections. So the process's readers borrow this one."""

    lock = threading.RLock()
    readers: Readers
    attic: Attic | None = None

    def execute(self, statement: str, parameters: Any = (), /) -> sqlite3.Cursor:
        with self.lock:
            return super().execute(statement, parameters)

    def rescue(self, item: Item) -> None:
        """Put by what is about to be changed or deleted, for the tensors that refer to it."""
        table, key = item
        if not (views := [view for view in self.readers.borrowing() if item not in view.moved]):
            return
        self.attic = self.attic or Attic()
        columns = f"rowid, {KEYS[table]}, {Attic.COLUMNS[table]}"
        for (rowid,) in self.execute(f"SELECT rowid FROM {table} WHERE {KEYS[table]} = ?", (key,)).fetchall():
            with self.lock:
                row = self.execute(f"SELECT {columns} FROM {table} WHERE rowid = ?", (rowid,)).fetchone()
                self.attic.connection.execute(
                    f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(row))})", row
                )
        with self.lock:
            for view in views:
                view.moved[item] = self.attic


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
            header, committed = header_stamp(path), False
            for view in list(readers.views):
                loans.enter_context(view.borrow(connection))
            connection.execute("BEGIN EXCLUSIVE")
        staging.check(path)
        try:
            yield connection
            connection.execute("COMMIT")
            committed = True
        finally:
            with readers.lock:
                for view in readers.borrowing():
                    view.close_blobs()
                # If even this fails, the journal stays, and whoever opens the file next rolls it back.
                with suppress(sqlite3.Error):
                    connection.rollback()
                    connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
                pending = not committed and Path(f"{path.resolve()}-journal").exists()
                staging.restamp(path, header if pending else ())
                for view in readers.borrowing():
                    view.restored_header = () if committed else header
                loans.close()
    staging.destinations.append(path)
