"""Making a database hold a model, by writing what it does not hold yet."""

import json
import sqlite3
from functools import partial

from netloupe.engine import Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.model.model import TrainingState
from netloupe.io.binary.databases import Item
from netloupe.io.binary.files import raw_bytes
from netloupe.io.errors import FormatError
from netloupe.io.format import SaveJob
from netloupe.io.project import evaluations, graph_edits, rows, tables
from netloupe.io.project.compression import Compressor
from netloupe.io.project.database import KEYS, REPLACED
from netloupe.io.project.in_place import Transaction
from netloupe.io.project.reading import ProjectSource
from netloupe.io.project.rows import RowTensor
from netloupe.io.project.runs import write_runs
from netloupe.io.project.snapshots import write_snapshots
from netloupe.io.project.tables import Deltas, StoredObjects

MAX_BLOB_BYTES = 999_000_000
"""A stock SQLite refuses a row of more than 1e9 bytes."""
REFERENCES = (
    ("netloupe_tensors", "array"),
    ("netloupe_auxiliary", "array"),
    ("netloupe_run_arrays", "array"),
    ("netloupe_snapshot_tensors", "array"),
    ("netloupe_snapshot_tensors", "positions"),
)
"""The columns that refer to arrays."""
LAYOUT_CODES = {layout: code for code, layout in rows.LAYOUTS.items()}


def _columns(tensor: Tensor, shape: tuple[int, ...], like: RowTensor | None, codec: int) -> dict[str, object]:
    """All but the data of a new row, which keeps the device and layout of the one that it is `like`."""
    return {
        "type": (like.type & 0xFFFFFFFF if like else rows.CPU) | codec << 32,
        "format": like.format if like else LAYOUT_CODES.get(tensor.layout or "", 1),
        "datatype": rows.DATATYPES[tensor.dtype],
        "dim": rows.dim_of(shape),
    }


class Update:
    def __init__(self, connection: sqlite3.Connection, job: SaveJob, original: ProjectSource | None) -> None:
        self.connection, self.execute, self.job = connection, connection.execute, job
        self._insert = partial(tables.insert, connection)
        self.old_rows = original.rows if original else {}
        self.held = original.held if original else StoredObjects()
        self.tables = self._table_names()
        self.is_project = "netloupe_meta" in self.tables
        self.compressor = Compressor(job.codec) if job.codec else None
        self.execute(rows.SCHEMA)
        self.keys = {str(key): key for (key,) in self.execute("SELECT name FROM tensors")}
        """The rows that are there, and their names as SQLite has them."""
        self.rows = {name: tensor for name, tensor in self.held.rows.items() if not self.old_rows[name].lies_outside}
        self.arrays = dict(self.held.arrays)
        self.inexact: set[str] = set()

    def apply(self) -> StoredObjects:
        superseded = self._referenced_arrays()
        renewed = {"netloupe_tensors", "netloupe_training", "netloupe_auxiliary", "netloupe_losses"}
        for table in self.tables & (renewed if self.held.graph else {*renewed, "netloupe_graph"}):
            self.execute(f"DELETE FROM {table}")
        self._rename_rows()
        for name in self.keys.keys() - self.job.tensors.keys():
            self._delete_row(name)
        for position, (name, tensor) in enumerate(self.job.each_tensor()):
            if not self._put_row(name, tensor):
                self._delete_row(name)
                self._insert("netloupe_tensors", name=name, position=position, array=self._array(name, tensor))
        if (graph := self.job.graph) and not self._holds(graph):
            self._become_project()
            self.execute("DELETE FROM netloupe_graph")
            self._insert("netloupe_graph", format=graph.format, document=json.dumps(graph.document()))
        self._put_meta()
        if self.compressor and (report := self.compressor.report(len(self.job.tensors))):
            self.job.warn(report)
        if self.job.training:
            self._put_training(self.job.training)
        runs = self.job.saved_items.runs
        if runs or "netloupe_runs" in self.tables:
            write_runs(self.connection, runs, self.held.runs, self._array, self.job.control)
        if self.job.saved_items.evaluations or evaluations.TABLE in self.tables:
            self._become_project()
            evaluations.write_evaluations(self.connection, self.job.saved_items.evaluations)
        deltas = self._put_snapshots()
        self._put_graph_edits()
        referenced = self._referenced_arrays()
        for id in superseded - referenced:
            self._delete(("netloupe_chunks", id))
            self.execute("DELETE FROM netloupe_arrays WHERE id = ?", (id,))
        arrays = {tensor: id for tensor, id in self.arrays.items() if id in referenced}
        return StoredObjects(self.rows, arrays, graph or self.held.graph, runs, deltas)

    def _holds(self, graph: GraphSource) -> bool:
        held = self.held.graph
        return held is not None and (held is graph or held.document() is graph.document())

    def _rename_rows(self) -> None:
        """A renamed row keeps its place in the table, and any columns of other programs."""
        leaving = {tensor: name for name, tensor in self.rows.items() if name not in self.job.tensors}
        for name, tensor in self.job.tensors.items():
            if name not in self.keys and (former := leaving.pop(tensor, None)) is not None:
                self._preserve(("tensors", key := self.keys.pop(former)))
                self.execute("UPDATE tensors SET name = ? WHERE name = ?", (name, key))
                self._note_row(name)
                self.rows[name] = self.rows.pop(former)

    def _put_row(self, name: str, stored: Tensor) -> bool:
        """Store a tensor in ccv's own table, if that can hold it."""
        old = self.old_rows.get(self.job.source_names.get(name, name)) or self.old_rows.get(name)
        # A scalar that ccv held as a vector stays where ccv looks for it.
        shape = old.shape if old and old.shape == (1,) and stored.shape == () else stored.shape
        like = stored if isinstance(stored, RowTensor) else old
        if rows.expressible(shape, stored.dtype) and (data := self._compressed(name, stored)):
            assert self.compressor
            self._write_row(name, _columns(stored, shape, like, self.compressor.codec) | {"data": data})
            self.inexact.add(name)
            self.rows.pop(name, None)
            return True
        keeps_bytes = self.job.codec != "plain" or stored.encoding == "plain"
        if keeps_bytes and self.rows.get(name) is stored:
            return True
        if keeps_bytes and isinstance(stored, RowTensor) and stored.stored_bytes <= MAX_BLOB_BYTES:
            # Its bytes and codec stay, but it moves inline: the new file has no side file or trailer.
            columns = {"type": stored.type & ~rows.OUTSIDE, "format": stored.format, "datatype": stored.datatype}
            self._write_row(name, {**columns, "dim": stored.dim, "data": stored.payload()})
        elif rows.expressible(shape, stored.dtype) and stored.size * stored.dtype.itemsize <= MAX_BLOB_BYTES:
            self._write_row(name, _columns(stored, shape, like, 0) | {"data": raw_bytes(stored.read())})
        else:
            return False
        self.rows[name] = stored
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

    def _put_snapshots(self) -> Deltas:
        snapshots = self.job.saved_items.snapshots
        if not snapshots and "netloupe_snapshots" not in self.tables:
            return {}
        self._become_project()
        bases = {name: each for name, each in self.job.tensors.items() if name not in self.inexact}
        deltas = write_snapshots(self.connection, snapshots, bases, self.held, self._array, self.job.control)
        for (name,) in self.execute(f"SELECT name FROM {REPLACED}").fetchall():
            self._delete((REPLACED, name))
        return deltas

    def _put_graph_edits(self) -> None:
        job = self.job
        edits: graph_edits.GraphEdits = {name: each.graph_edits for name, each in job.saved_items.snapshots.items()}
        edits = {**edits, None: job.lowered.edits} if job.graph and job.lowered else edits
        if any(edits.values()) or graph_edits.TABLE in self.tables:
            graph_edits.write_graph_edits(self.connection, edits)

    def _put_meta(self) -> None:
        if self.is_project:
            self.execute("DELETE FROM netloupe_meta WHERE key IN ('names', 'settings')")
            if self.job.graph_names and self.execute("SELECT 1 FROM netloupe_graph").fetchall():
                self._insert("netloupe_meta", key="names", value=json.dumps(dict(self.job.graph_names)))
        if settings := {**self.job.settings, **({tables.METADATA: self.job.metadata} if self.job.metadata else {})}:
            try:
                text = json.dumps(settings)
            except (TypeError, ValueError) as error:
                raise FormatError(f"the model's settings are not JSON data: {error}") from error
            self._become_project()
            self._insert("netloupe_meta", key="settings", value=text)

    def _write_row(self, name: str, columns: dict[str, object]) -> None:
        if name in self.keys:
            self._preserve(("tensors", self.keys[name]))
            # Unlike REPLACE, this keeps the row's place in the table and any columns of other programs.
            assignments = ", ".join(f"{column} = ?" for column in columns)
            self.execute(f"UPDATE tensors SET {assignments} WHERE name = ?", (*columns.values(), self.keys[name]))
        else:
            self._insert("tensors", name=name, **columns)
            self._note_row(name)

    def _note_row(self, name: str) -> None:
        [(key,)] = self.execute("SELECT name FROM tensors WHERE name = ?", (name,)).fetchall()
        if str(key) != name:
            raise FormatError(f"the table of this old checkpoint would turn the name '{name}' into the number {key}")
        self.keys[name] = key

    def _delete_row(self, name: str) -> None:
        if name in self.keys:
            self._delete(("tensors", self.keys.pop(name)))
            self.rows.pop(name, None)

    def _delete(self, item: Item) -> None:
        table, key = item
        self._preserve(item)
        self.execute(f"DELETE FROM {table} WHERE {KEYS[table]} = ?", (key,))

    def _preserve(self, item: Item) -> None:
        if isinstance(self.connection, Transaction):
            self.connection.preserve(item)

    def _put_training(self, training: TrainingState) -> None:
        self._become_project()
        self._insert("netloupe_training", minimizer=json.dumps(dict(training.minimizer)), steps=int(training.steps))
        self.execute(tables.LOSSES_SCHEMA)
        for step, loss in enumerate(training.losses, training.steps - len(training.losses) + 1):
            self._insert("netloupe_losses", step=step, loss=loss)
        for done, (parameter, slots) in enumerate(training.auxiliary.items()):
            self.job.control.report(done, len(training.auxiliary), "Saving the minimizer's state")
            for slot, tensor in slots.items():
                self._insert("netloupe_auxiliary", parameter=parameter, slot=slot, array=self._array(parameter, tensor))

    def _array(self, name: str, tensor: Tensor) -> int:
        self._become_project()
        if tensor not in self.arrays:
            self.arrays[tensor] = tables.insert_array(self.connection, name, tensor.read(), self.job.control)
        return self.arrays[tensor]

    def _table_names(self) -> set[str]:
        return {name for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def _referenced_arrays(self) -> set[int]:
        tables = self._table_names()
        queries = [f"SELECT {column} FROM {table}" for table, column in REFERENCES if table in tables]
        return {id for query in queries for (id,) in self.execute(query) if id is not None}

    def _become_project(self) -> None:
        if not self.is_project:
            for table, columns in tables.TABLES.items():
                self.execute(f"CREATE TABLE {table} ({columns})")
            self._insert("netloupe_meta", key="version", value=tables.FIRST_VERSION)
            self.is_project = True
