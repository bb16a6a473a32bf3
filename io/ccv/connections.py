"""Connecting to SQLite files, with due care for their journals and locks."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from netloupe.io.errors import FormatError, is_damage

SIGNATURE = b"SQLite format 3\0"
LOCK_SECONDS = 3.0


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
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


@contextmanager
def unless_damaged() -> Iterator[None]:
    """For looking at a file that is about to be replaced: if it is damaged, there is nothing to respect."""
    try:
        yield
    except (FormatError, sqlite3.Error) as error:
        if not is_damage(error.__cause__ or error):
            raise


def retire_journals(path: Path) -> None:
    """Before a file is replaced: SQLite would apply a journal that the old file left behind to the new one."""
    if is_database(path):
        with unless_damaged(), closing(connect(path, "mode=rw")) as connection:
            busy = _beside(path, "-wal") and connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            connection.execute("BEGIN IMMEDIATE")
            if busy:
                raise FormatError("another program is using this database. Close that, or save under another name")
    for journal in _beside(path, "-wal", "-shm", "-journal"):
        journal.unlink()
