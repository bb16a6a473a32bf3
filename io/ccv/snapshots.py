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
from netloupe.engine.model.deltas import delta, lineage, patched
from netloupe.engine.model.model import Snapshot
from netloupe.io.ccv.database import Database
from netloupe.io.ccv.project import Deltas, Held, damaged
from netloupe.io.errors import about

TABLES = {
    "netloupe_snapshots": "name TEXT PRIMARY KEY, created TEXT NOT NULL",
    "netloupe_snapshot_tensors": "snapshot TEXT NOT NULL, name TEXT NOT NULL, base TEXT, positions INTEGER, "
    "array INTEGER, PRIMARY KEY (snapshot, name)",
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
    database: Database, tensors: Mapping[str, Tensor], arrays: Mapping[int, Tensor]
) -> tuple[dict[str, Snapshot], Deltas, list[str]]:
    """Also gives the tensors of snapshots that are lost, since another program has removed or reshaped their base."""
    members: dict[str, dict[str, Tensor]] = defaultdict(dict)
    deltas: Deltas = {}
    lost = []
    try:
        for snapshot, name, base_name, positions, array in database.rows(
            "netloupe_snapshot_tensors", "snapshot, name, base, positions, array"
        ):
            base = tensors.get(base_name)
            if base_name is None:
                members[snapshot][str(name)] = arrays[array]
            elif base is None or (positions is not None and base.dtype != arrays[array].dtype):
                lost.append(f"{snapshot}: {name}")
            elif positions is None:
                members[snapshot][str(name)] = base
            else:
                places, values = arrays[positions], arrays[array]
                if places.dtype != np.int64 or not places.shape == values.shape == (values.size,):
                    raise ValueError(name)
                tensor = DeltaTensor(base.shape, base.dtype, database, base, places, values)
                members[snapshot][str(name)], deltas[tensor, base] = tensor, (places, values)
        snapshots = {
            str(name): Snapshot(str(name), datetime.fromisoformat(created), members[name])
            for name, created in database.rows("netloupe_snapshots", "name, created")
        }
    except (KeyError, TypeError, ValueError) as error:
        raise damaged("netloupe_snapshots") from error
    return snapshots, deltas, lost


def write_snapshots(
    connection: sqlite3.Connection,
    snapshots: Mapping[str, Snapshot],
    bases: Mapping[str, tuple[Tensor, Tensor]],
    held: Held,
    store: Callable[[str, Tensor], int],
    control: Control,
) -> Deltas:
    """`bases` has each tensor that the project holds exactly, as the model has it and as the file does."""
    for table, columns in TABLES.items():
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        connection.execute(f"DELETE FROM {table}")
    same = {tensor: name for name, forms in bases.items() for tensor in forms}
    related = {_root(tensor): name for tensor, name in same.items()}
    unchanged = {*held.rows.values(), *held.arrays}
    deltas: Deltas = {}

    def reference(name: str, tensor: Tensor) -> tuple[str | None, int | None, int | None]:
        if tensor in bases.get(name, ()):
            return name, None, None
        if tensor in same:
            return same[tensor], None, None
        if (base_name := related.get(_root(tensor), name)) not in bases:
            return None, None, store(name, tensor)
        pair = tensor, (base := bases[base_name][1])
        if pair in held.deltas:
            deltas[pair] = held.deltas[pair]
        elif pair not in deltas:
            found = None if tensor in held.arrays and base in unchanged else delta(tensor, base, control)
            deltas[pair] = found and (ArrayTensor.of(found[0]), ArrayTensor.of(found[1]))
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
    root = lineage(tensor)[-1]
    return root.base if isinstance(root, DeltaTensor) else root
