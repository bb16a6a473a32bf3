"""Saving a checkpoint or a project: a copy of the source database, if there is one, brought up to date."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from netloupe.engine import Tensor, TrainingState
from netloupe.io.binding import AdaptedTensor
from netloupe.io.ccv import project, rows
from netloupe.io.ccv.compression import Compressor
from netloupe.io.ccv.database import retire_journals
from netloupe.io.ccv.project import ChunkedTensor
from netloupe.io.ccv.reading import Original
from netloupe.io.ccv.rows import RowTensor
from netloupe.io.ccv.runs import write_runs
from netloupe.io.errors import FormatError
from netloupe.io.files import raw_bytes
from netloupe.io.format import SaveJob

MAX_BLOB_BYTES = 999_000_000
"""A stock SQLite refuses a row of more than 1e9 bytes."""
HOLDERS = {"netloupe_tensors", "netloupe_auxiliary", "netloupe_run_arrays"}
"""The tables that refer to arrays."""
LAYOUT_CODES = {layout: code for code, layout in rows.LAYOUTS.items()}


def write(job: SaveJob) -> None:
    original = job.original if isinstance(job.original, Original) else None
    with closing(sqlite3.connect(job.staging.file(job.path), isolation_level=None)) as connection:
        # The file is thrown away unless it is finished, and flushed if it is: it needs no journal of its own.
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA trusted_schema = OFF")
        if original:
            original.database.copy_to(connection, job.control)
            connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
            connection.execute("PRAGMA journal_mode = OFF")  # The copy has the source's mode, which may be WAL.
        connection.execute("BEGIN")
        with _without_triggers(connection):
            _Update(connection, job, original).apply()
        # s4nnc takes a larger number for the offset of payloads behind the database.
        connection.execute("PRAGMA user_version = 0")
        connection.execute("COMMIT")
        free, pages = (connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("freelist_count", "page_count"))
        if free > pages / 2:
            connection.execute("VACUUM")
    retire_journals(job.path)


@contextmanager
def _without_triggers(connection: sqlite3.Connection) -> Iterator[None]:
    """Triggers are programs from the source file: they are kept, but not run."""
    triggers = connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'").fetchall()
    for name, _ in triggers:
        connection.execute('DROP TRIGGER "{}"'.format(name.replace('"', '""')))
    yield
    for _, definition in triggers:
        connection.execute(definition)


def _columns(tensor: Tensor, shape: tuple[int, ...], like: RowTensor | None, codec: int) -> dict[str, object]:
    """All but the data of a new row, which keeps the device and layout of the one that it is `like`."""
    return {
        "type": (like.type & 0xFFFFFFFF if like else rows.CPU) | codec << 32,
        "format": like.format if like else LAYOUT_CODES.get(tensor.layout or "", 1),
        "datatype": rows.DATATYPES[tensor.dtype],
        "dim": rows.dim_of(shape),
    }


class _Update:
    """Makes a database hold the job's model. What is there already is not written again."""

    def __init__(self, connection: sqlite3.Connection, job: SaveJob, original: Original | None) -> None:
        self.connection, self.execute, self.job = connection, connection.execute, job
        self.source = original.database if original else None
        self.old_rows = original.rows if original else {}
        self.old_runs = original.shelf.runs if original else {}
        self.is_project = self.source is not None and "netloupe_meta" in self.source.tables
        self.compressor = Compressor(job.codec) if job.codec else None

    def apply(self) -> None:
        self.execute(rows.SCHEMA)
        present = {str(name) for (name,) in self.execute("SELECT name FROM tensors")}
        superseded = self._referenced_arrays()
        if self.is_project:
            for table in ("netloupe_tensors", "netloupe_training", "netloupe_auxiliary"):
                self.execute(f"DELETE FROM {table}")
        for name in self.old_rows.keys() - self.job.tensors.keys():
            self._delete_row(name)
        for position, (name, tensor) in enumerate(self.job.each_tensor()):
            if not self._put_row(name, tensor, name in present):
                self._delete_row(name)
                self._insert("netloupe_tensors", name=name, position=position, array=self._array(name, tensor))
        if graph := self.job.graph:
            self._become_project()
            self.execute("DELETE FROM netloupe_graph")
            self._insert("netloupe_graph", format=graph.format, document=json.dumps(graph.document()))
        self._put_graph_names()
        self._put_settings()
        if self.compressor and (report := self.compressor.report(len(self.job.tensors))):
            self.job.warn(report)
        if self.job.training:
            self._put_training(self.job.training)
        write_runs(self.connection, self.job.shelf.runs, self.old_runs, self._array, self.job.control)
        for id in superseded - self._referenced_arrays():
            self.execute("DELETE FROM netloupe_chunks WHERE array = ?", (id,))
            self.execute("DELETE FROM netloupe_arrays WHERE id = ?", (id,))

    def _put_row(self, name: str, tensor: Tensor, present: bool) -> bool:
        """Store a tensor in ccv's own table, if that can hold it."""
        stored = tensor.base if isinstance(tensor, AdaptedTensor) else tensor
        old = self.old_rows.get(self.job.source_names.get(name, name))
        # A scalar that ccv held as a vector stays where ccv looks for it.
        shape = old.shape if old and old.shape == (1,) and tensor.shape == () else tensor.shape
        like = stored if isinstance(stored, RowTensor) else old
        if rows.expressible(shape, stored.dtype) and (data := self._compressed(name, stored)):
            assert self.compressor
            columns = _columns(stored, shape, like, self.compressor.codec) | {"data": data}
        elif isinstance(stored, RowTensor) and self._keeps_bytes(stored):
            if stored is self.old_rows.get(name) and present and not stored.lies_outside:
                return True
            # Its bytes and codec stay, but it moves inline: the new file has no side file or trailer.
            columns = {"type": stored.type & ~rows.OUTSIDE, "format": stored.format, "datatype": stored.datatype}
            columns |= {"dim": stored.dim, "data": stored.payload()}
        elif rows.expressible(shape, tensor.dtype) and tensor.size * tensor.dtype.itemsize <= MAX_BLOB_BYTES:
            columns = _columns(tensor, shape, like, 0) | {"data": raw_bytes(tensor.read())}
        else:
            return False
        self._write_row(name, present, columns)
        return True

    def _compressed(self, name: str, tensor: Tensor) -> bytes | bytearray | None:
        if not self.compressor or not self.compressor.codec:
            return None
        room = tensor.size * tensor.dtype.itemsize
        if isinstance(tensor, RowTensor):
            if tensor.obstacle or tensor.codec == self.compressor.codec:
                return None
            room = tensor.stored_bytes
        return self.compressor.payload(name, tensor.read(), min(room, MAX_BLOB_BYTES))

    def _keeps_bytes(self, row: RowTensor) -> bool:
        if self.job.codec == "plain" and row.encoding != "plain":
            return False
        return row.stored_bytes <= MAX_BLOB_BYTES or (row.database is self.source and not row.lies_outside)

    def _put_graph_names(self) -> None:
        if self.is_project:
            self.execute("DELETE FROM netloupe_meta WHERE key = 'names'")
            if self.job.graph_names and self.execute("SELECT 1 FROM netloupe_graph").fetchall():
                self._insert("netloupe_meta", key="names", value=json.dumps(dict(self.job.graph_names)))

    def _put_settings(self) -> None:
        if self.is_project:
            self.execute("DELETE FROM netloupe_meta WHERE key = 'settings'")
        if self.job.settings:
            try:
                text = json.dumps(dict(self.job.settings))
            except (TypeError, ValueError) as error:
                raise FormatError(f"the model's settings are not JSON data: {error}") from error
            self._become_project()
            self._insert("netloupe_meta", key="settings", value=text)

    def _write_row(self, name: str, present: bool, columns: dict[str, object]) -> None:
        if present:
            # Unlike REPLACE, this keeps the row's place in the table and any columns of other programs.
            assignments = ", ".join(f"{column} = ?" for column in columns)
            self.execute(f"UPDATE tensors SET {assignments} WHERE name = ?", (*columns.values(), self._key(name)))
            return
        self._insert("tensors", name=name, **columns)
        (kept,) = self.execute("SELECT name FROM tensors WHERE name = ?", (name,)).fetchone()
        if str(kept) != name:
            raise FormatError(f"the table of this old checkpoint would turn the name '{name}' into the number {kept}")

    def _delete_row(self, name: str) -> None:
        self.execute("DELETE FROM tensors WHERE name = ?", (self._key(name),))

    def _key(self, name: str) -> object:
        return self.old_rows[name].key if name in self.old_rows else name

    def _put_training(self, training: TrainingState) -> None:
        self._become_project()
        self._insert("netloupe_training", minimizer=json.dumps(dict(training.minimizer)), steps=int(training.steps))
        for done, (parameter, slots) in enumerate(training.auxiliary.items()):
            self.job.control.report(done, len(training.auxiliary), "Saving the minimizer's state")
            for slot, tensor in slots.items():
                self._insert("netloupe_auxiliary", parameter=parameter, slot=slot, array=self._array(parameter, tensor))

    def _array(self, name: str, tensor: Tensor) -> int:
        self._become_project()
        if isinstance(tensor, ChunkedTensor) and tensor.database is self.source:
            return tensor.id
        return project.insert_array(self.connection, name, tensor.read())

    def _referenced_arrays(self) -> set[int]:
        tables = {name for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        return {id for table in tables & HOLDERS for (id,) in self.execute(f"SELECT array FROM {table}")}

    def _become_project(self) -> None:
        if not self.is_project:
            for table, columns in project.TABLES.items():
                self.execute(f"CREATE TABLE {table} ({columns})")
            self._insert("netloupe_meta", key="version", value=project.VERSION)
            self.is_project = True

    def _insert(self, table: str, /, **columns: object) -> None:
        marks = ", ".join("?" * len(columns))
        self.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", tuple(columns.values()))
