"""The tables of snapshots, which hold only what differs from the project's tensors."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from netloupe.engine import ArrayTensor, Control, Tensor
from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import Box, slices
from netloupe.engine.model.deltas import Delta, delta, most_cells, patched
from netloupe.engine.model.model import Snapshot
from netloupe.io.errors import about
from netloupe.io.project.database import REPLACED, Database
from netloupe.io.project.graph_edits import GraphEdits
from netloupe.io.project.tables import Deltas, StoredObjects, damaged

TABLES = {
    "netloupe_snapshots": "name TEXT PRIMARY KEY, created TEXT NOT NULL",
    "netloupe_snapshot_tensors": "snapshot TEXT NOT NULL, name TEXT NOT NULL, base TEXT, positions INTEGER, "
    "array INTEGER, PRIMARY KEY (snapshot, name)",
}
# Before another program changes a row that a snapshot rests on, these put it by, and rest the snapshot on that.
# ccv writes with REPLACE, which runs no trigger for the row that it deletes.
PUT_BY = f"""
    INSERT INTO {REPLACED} SELECT 'netloupe:' || hex(randomblob(12)), type, format, datatype, dim, data FROM tensors
    WHERE name = {{0}}.name AND name IN (SELECT base FROM netloupe_snapshot_tensors);
    UPDATE netloupe_snapshot_tensors SET base = (SELECT name FROM {REPLACED} WHERE rowid = last_insert_rowid())
    WHERE base = {{0}}.name AND base IN (SELECT name FROM tensors);"""
TRIGGERS = {
    "netloupe_before_insert": f"BEFORE INSERT ON tensors BEGIN {PUT_BY.format('NEW')} END",
    "netloupe_before_update": f"BEFORE UPDATE ON tensors BEGIN {PUT_BY.format('OLD')} {PUT_BY.format('NEW')} END",
    "netloupe_before_delete": f"BEFORE DELETE ON tensors BEGIN {PUT_BY.format('OLD')} END",
}


@dataclass(frozen=True, eq=False)
class DeltaTensor(Tensor):
    """A tensor of the project with other values at some flat positions, which are read when first needed."""

    database: Database
    base: Tensor
    positions: Tensor
    values: Tensor

    @cached_property
    def _patched(self) -> Tensor:
        positions = self.positions.read()
        with about(self.database.path):
            if positions.size and not (self.shape and 0 <= positions.min() <= positions.max() < self.size):
                raise damaged("netloupe_snapshot_tensors")
        return patched(self.base, positions, self.values.read())

    @property
    def reads_parts(self) -> bool:
        return self.base.reads_parts

    def _part(self, box: Box) -> Array:
        return self._patched.read(slices(box))

    def _decode(self) -> Array:
        return self._patched.read()


def read_snapshots(
    database: Database, tensors: Mapping[str, Tensor], arrays: Mapping[int, Tensor], edits: GraphEdits
) -> tuple[dict[str, Snapshot], Deltas, list[str]]:
    """Also gives those that are spoiled, since another program has changed their rows and got round the triggers."""
    triggers = {name for (name,) in database.query("SELECT name FROM sqlite_master WHERE type = 'trigger'")}
    is_unguarded = REPLACED in database.tables and not triggers >= TRIGGERS.keys()
    members: dict[str, dict[str, Tensor]] = defaultdict(dict)
    deltas: Deltas = {}
    spoiled: dict[str, None] = {}
    try:
        for snapshot, name, base_name, positions, array in database.rows(
            "netloupe_snapshot_tensors", "snapshot, name, base, positions, array"
        ):
            base = tensors.get(base_name)
            if base_name is None:
                members[snapshot][str(name)] = arrays[array]
            elif base is None or is_unguarded or (positions is not None and base.dtype != arrays[array].dtype):
                spoiled[str(snapshot)] = None
            elif positions is None:
                members[snapshot][str(name)] = base
            else:
                places, values = arrays[positions], arrays[array]
                if places.dtype != np.int64 or not places.shape == values.shape == (values.size,):
                    raise ValueError(name)
                tensor = DeltaTensor(base.shape, base.dtype, database, base, places, values)
                members[snapshot][str(name)], deltas[tensor, base] = tensor, (places, values)
        snapshots = {
            str(name): Snapshot(str(name), datetime.fromisoformat(created), members[name], edits.get(name, ()))
            for name, created in database.rows("netloupe_snapshots", "name, created")
            if name not in spoiled
        }
    except (KeyError, TypeError, ValueError) as error:
        raise damaged("netloupe_snapshots") from error
    return snapshots, deltas, list(spoiled)


def write_snapshots(
    connection: sqlite3.Connection,
    snapshots: Mapping[str, Snapshot],
    bases: Mapping[str, Tensor],
    held: StoredObjects,
    store: Callable[[str, Tensor], int],
    control: Control,
) -> Deltas:
    """`bases` has each tensor that the project holds exactly."""
    for table, columns in TABLES.items():
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        connection.execute(f"DELETE FROM {table}")
    connection.execute(f"CREATE TABLE IF NOT EXISTS {REPLACED} (name TEXT UNIQUE, type, format, datatype, dim, data)")
    for trigger, definition in TRIGGERS.items():
        connection.execute(f"CREATE TRIGGER {trigger} {definition}")
    same = {tensor: name for name, tensor in bases.items()}
    related = {_root(tensor): name for tensor, name in same.items()}
    unchanged = {*held.rows.values(), *held.arrays}
    deltas: Deltas = {}

    latest: dict[Tensor, tuple[Tensor, Delta]] = {}

    def against(base: Tensor, tensor: Tensor) -> Delta | None:
        """By way of the snapshot before, which is far fewer edits away."""
        before, known = latest.get(base, (None, None))
        step = delta(tensor, before, control) if before and before.root is tensor.root else None
        if found := step.after(known) if step and known else delta(tensor, base, control):
            latest[base] = tensor, found
        return found if found and found.positions.size <= most_cells(tensor) else None

    def reference(name: str, tensor: Tensor) -> tuple[str | None, int | None, int | None]:
        if tensor is bases.get(name):
            return name, None, None
        if tensor in same:
            return same[tensor], None, None
        if (base_name := related.get(_root(tensor), name)) not in bases:
            return None, None, store(name, tensor)
        pair = tensor, (base := bases[base_name])
        if pair in held.deltas:
            deltas[pair] = held.deltas[pair]
        elif pair not in deltas:
            found = None if tensor in held.arrays and base in unchanged else against(base, tensor)
            deltas[pair] = (ArrayTensor.of(found.positions), ArrayTensor.of(found.new)) if found else None
        if (cells := deltas[pair]) is None:
            return None, None, store(name, tensor)
        return (base_name, store(name, cells[0]), store(name, cells[1])) if cells[0].size else (base_name, None, None)

    for title, snapshot in snapshots.items():
        connection.execute("INSERT INTO netloupe_snapshots VALUES (?, ?)", (title, snapshot.created.isoformat()))
        for done, (name, tensor) in enumerate(snapshot.tensors.items()):
            control.report(done, len(snapshot.tensors), f"Saving the snapshot '{title}'")
            row = title, name, *reference(name, tensor)
            connection.execute("INSERT INTO netloupe_snapshot_tensors VALUES (?, ?, ?, ?, ?)", row)
    return deltas


def _root(tensor: Tensor) -> Tensor:
    """What a tensor was made from, which a change of name leaves as it is."""
    root = tensor.root
    return root.base if isinstance(root, DeltaTensor) else root
