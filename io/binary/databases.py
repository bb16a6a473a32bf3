"""Connecting to SQLite files, with due care for their journals and locks.

Closing any descriptor of a file drops all of this process's locks on it. So a database is opened by SQLite alone,
which holds its descriptors back while they matter: ask `is_database` before opening a file of unknown kind.
"""

import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from netloupe.io.errors import FormatError, is_damage

SIGNATURE = b"SQLite format 3\0"
HEADER_BYTES = 100
LOCK_SECONDS = 3.0
Item = tuple[str, object]
"""The rows of a table that share a value in its first column, such as those of one tensor."""


def connect(path: Path, options: str, kind: type[sqlite3.Connection] = sqlite3.Connection) -> sqlite3.Connection:
    """A connection that has read the schema, so that whatever keeps the file from being read has shown."""
    uri = f"{path.resolve().as_uri()}?{options}"
    connection = sqlite3.connect(
        uri, LOCK_SECONDS, factory=kind, uri=True, check_same_thread=False, isolation_level=None
    )
    try:
        connection.execute("PRAGMA trusted_schema = OFF")
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


def _beside(path: Path, *endings: str) -> list[Path]:
    return [file for ending in endings if (file := Path(f"{path.resolve()}{ending}")).exists()]


def connect_for_reading(path: Path) -> sqlite3.Connection:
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


def is_database(path: Path) -> bool:
    """It takes no lock, and so never waits for one."""
    if not path.is_file() or path.stat().st_size < HEADER_BYTES:
        return False
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT
    return True


def pragma(connection: sqlite3.Connection, name: str) -> Any:
    return connection.execute(f"PRAGMA {name}").fetchall()[0][0]


def quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def row_checksums(connection: sqlite3.Connection) -> dict[object, int]:
    """Of every `Item`. Unlike the file's bytes, they outlast a rollback and a checkpoint."""
    checksums: dict[object, int] = defaultdict(int, {(): pragma(connection, "user_version")})
    # Views, virtual tables and generated columns are programs, and none from a file is run.
    tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage").fetchall()
    for (table,) in tables:
        columns = ", ".join(quoted(row[1]) for row in connection.execute(f"PRAGMA table_info({quoted(table)})"))
        checksums[table] = zlib.crc32(columns.encode())
        for row in connection.execute(f"SELECT {columns} FROM {quoted(table)}"):
            item = table.lower(), row[0]
            for cell in row:
                checksums[item] = zlib.crc32(cell if isinstance(cell, bytes) else repr(cell).encode(), checksums[item])
    return dict(checksums)


@contextmanager
def unless_damaged() -> Iterator[None]:
    """For looking at a file that is about to be replaced: if it is damaged, there is nothing to respect."""
    try:
        yield
    except (FormatError, sqlite3.Error) as error:
        if not is_damage(error.__cause__ or error):
            raise


def roll_back(path: Path) -> None:
    """Undo an interrupted write, if there was one."""
    if _beside(path, "-journal") and is_database(path):
        with unless_damaged():
            connect_for_reading(path).close()


@contextmanager
def locked_for_replacing(path: Path) -> Iterator[Callable[[], None]]:
    """Keeps other programs from committing to a database that is to be renamed over, until that is done.

    Call what it gives just before the rename: SQLite would apply the old file's journals to the new one.
    """
    connection = None

    def retire_journals() -> None:
        if connection and _beside(path, "-wal"):
            connection.executescript("PRAGMA wal_checkpoint(TRUNCATE); BEGIN IMMEDIATE")
        if connection and os.name != "posix":  # There, a file that is open cannot be replaced.
            connection.close()
        for journal in _beside(path, "-wal", "-shm", "-journal"):
            journal.unlink()

    try:
        if is_database(path):
            with unless_damaged():
                connection = connect(path, "mode=rw")
                # One that has it open in WAL mode would go on committing to the old file, and never be told.
                if pragma(connection, "journal_mode") == "wal":
                    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
                connection.execute("BEGIN IMMEDIATE")
        yield retire_journals
    finally:
        if connection:
            connection.close()
