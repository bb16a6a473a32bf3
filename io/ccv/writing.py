"""Saving a checkpoint or a project: in place if little changes, or else as a copy that is brought up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from netloupe.io.ccv.connections import connect_for_reading, is_database, retire_journals, unless_damaged
from netloupe.io.ccv.database import Database
from netloupe.io.ccv.in_place import transaction
from netloupe.io.ccv.outside import FIRST_TRAILER_OFFSET
from netloupe.io.ccv.project import Held
from netloupe.io.ccv.reading import Original, check_version
from netloupe.io.ccv.updating import Update, as_stored
from netloupe.io.format import SaveJob


def write(job: SaveJob) -> Held:
    if is_database(job.path):
        with unless_damaged():
            connect_for_reading(job.path).close()  # Rolls back an interrupted write.
    job.staging.prepare(job.path)
    if (own := _destination(job)) is None:
        return _write_copy(job, _source(job))
    if not _suits_in_place(job, own):
        return _write_copy(job, own)
    with transaction(job.path, job.staging) as connection, _without_triggers(connection):
        held = Update(connection, job, own).apply()
        job.control.check()
    return held


def _destination(job: SaveJob) -> Original | None:
    """The database at the path, if the model came from it or was saved to it. A newer project is refused."""
    if is_database(job.path):
        with unless_damaged():
            if job.staging.knows(job.path):
                return Original.at(job.path, job.receipt if isinstance(job.receipt, Held) else Held())
            check_version(Database(job.path))
    return None


def _source(job: SaveJob) -> Original | None:
    if not isinstance(source := job.original, Original):
        return None
    return replace(source, held=Held()) if source.database.is_overtaken else source


def _suits_in_place(job: SaveJob, own: Original) -> bool:
    if not (job.alone and job.receipt) or job.codec or own.database.is_logged:
        return False
    has_trailer = own.database.query("PRAGMA user_version")[0][0] >= FIRST_TRAILER_OFFSET
    if has_trailer or any(row.lies_outside for row in own.rows.values()):
        return False
    # What is replaced in place is written three times: put by for undo, journalled, and anew.
    staying = set(map(as_stored, job.tensors.values()))
    replaced = sum(row.stored_bytes for name, row in own.rows.items() if own.held.rows.get(name) not in staying)
    return replaced <= job.path.stat().st_size / 2


def _write_copy(job: SaveJob, original: Original | None) -> Held:
    with closing(sqlite3.connect(job.staging.file(job.path), isolation_level=None)) as connection:
        # The file is thrown away unless it is finished, and flushed if it is: it needs no journal of its own.
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA trusted_schema = OFF")
        if original:
            original.database.copy_to(connection, job.control)
            connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
            connection.execute("PRAGMA journal_mode = OFF")  # The copy has the source's mode, which may be WAL.
        connection.execute("BEGIN")
        with _without_triggers(connection):
            held = Update(connection, job, original).apply()
        # s4nnc takes a larger number for the offset of payloads behind the database.
        connection.execute("PRAGMA user_version = 0")
        connection.execute("COMMIT")
        free, pages = (connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("freelist_count", "page_count"))
        if free > pages / 2:
            connection.execute("VACUUM")
    job.staging.check(job.path)
    retire_journals(job.path)
    if job.staging.knows(job.path) and job.receipt:
        job.staging.restamp(job.path)  # Moving a log into the file changes nothing that it holds.
    return held


@contextmanager
def _without_triggers(connection: sqlite3.Connection) -> Iterator[None]:
    """Triggers are programs from the source file: they are kept, but not run."""
    triggers = connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
    for name, _ in triggers:
        connection.execute('DROP TRIGGER "{}"'.format(name.replace('"', '""')))
    yield
    for _, definition in triggers:
        connection.execute(definition)
