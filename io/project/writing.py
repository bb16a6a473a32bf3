"""Saving a checkpoint or a project: through SQLite into the one that is there, or else as a new file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from netloupe.io.binary.databases import is_database, quoted
from netloupe.io.errors import FormatError
from netloupe.io.format import SaveJob
from netloupe.io.project.in_place import shrink, transaction
from netloupe.io.project.reading import NewerProject, ProjectSource
from netloupe.io.project.snapshots import TRIGGERS
from netloupe.io.project.tables import StoredObjects
from netloupe.io.project.updating import Update


def write(job: SaveJob) -> StoredObjects:
    if (own := _destination(job)) is None:
        return _write_copy(job, job.original if isinstance(job.original, ProjectSource) else None)
    # A journal goes by one name, so a database with several is not safe to change. Nor were the others named.
    is_linked = job.path.stat().st_nlink > 1 and not own.database.is_logged
    if own.outside.is_trailer or is_linked or not job.alone:
        with closing(own.database):
            return _write_copy(job, own)
    own.database.close()
    with transaction(job.path, job.staging) as connection, _without_triggers(connection):
        held = Update(connection, job, own).apply()
        job.control.check()
    return held


def _destination(job: SaveJob) -> ProjectSource | None:
    """The checkpoint at the path, if there is one that can be read. A newer project is refused."""
    if is_database(job.path):
        try:
            return ProjectSource.at(
                job.path, job.receipt if isinstance(job.receipt, StoredObjects) else StoredObjects()
            )
        except FormatError as error:
            if isinstance(error, NewerProject):
                raise
    return None


def _write_copy(job: SaveJob, original: ProjectSource | None) -> StoredObjects:
    with closing(sqlite3.connect(job.staging.file(job.path), isolation_level=None)) as connection:
        # The file is thrown away unless it is finished, and flushed if it is: it needs no journal of its own.
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA trusted_schema = OFF")
        if original:
            original.database.copy_to(connection, job.control)
            original = replace(original, held=StoredObjects()) if original.database.is_overtaken else original
            connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
            connection.execute("PRAGMA journal_mode = OFF")  # The copy has the source's mode, which may be WAL.
        connection.execute("BEGIN")
        with _without_triggers(connection):
            held = Update(connection, job, original).apply()
        if original and original.outside.is_trailer:
            connection.execute("PRAGMA user_version = 0")  # It was the offset of the payloads, which are now inside.
        connection.execute("COMMIT")
        shrink(connection)
        if original and original.database.is_logged:
            connection.execute("PRAGMA journal_mode = WAL")
    return held


@contextmanager
def _without_triggers(connection: sqlite3.Connection) -> Iterator[None]:
    """Triggers are programs from the source file: they are kept, but not run. The snapshots make their own anew."""
    triggers = connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
    for name, _ in triggers:
        connection.execute(f"DROP TRIGGER {quoted(name)}")
    yield
    for name, definition in triggers:
        if name not in TRIGGERS:
            connection.execute(definition)
