"""Opening a checkpoint or a project. Only the tables' small columns are read."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from netloupe.engine import Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.model.loss_curve import LossCurve
from netloupe.engine.model.model import SavedItems, TrainingState
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed
from netloupe.io.format import Contents
from netloupe.io.project import rows, tables
from netloupe.io.project.database import REPLACED, Database, readers_of
from netloupe.io.project.evaluations import read_evaluations
from netloupe.io.project.external_data import ExternalData
from netloupe.io.project.graph_edits import read_graph_edits
from netloupe.io.project.rows import RowTensor
from netloupe.io.project.runs import read_runs
from netloupe.io.project.snapshots import read_snapshots
from netloupe.io.project.tables import ChunkedTensor, StoredObjects, damaged, meta, parsed

MOST_OBSTACLES = 12
MOST_SETTINGS = 256_000_000
"""They hold a tokenizer of up to 64 MB, which escapes may make three times as long."""


class NewerProject(FormatError):
    pass


@dataclass(frozen=True)
class ProjectSource:
    database: Database
    outside: ExternalData
    rows: Mapping[str, RowTensor]
    held: StoredObjects

    @classmethod
    def at(cls, path: Path, held: StoredObjects) -> "ProjectSource":
        database = Database(path)
        _check_tables(database)
        [(offset,)] = database.query("PRAGMA user_version")
        outside = ExternalData(path, offset, database.length)
        table = {str(row[0]): RowTensor.of(database, outside, row) for row in database.rows("tensors", rows.COLUMNS)}
        return cls(database, outside, table, held)


def read(path: Path) -> Contents:
    with readers_of(path).turn:
        return _contents(ProjectSource.at(path, StoredObjects()))


def _contents(original: ProjectSource) -> Contents:
    database, outside, table = original.database, original.outside, original.rows
    arrays = _arrays(database)
    tensors: list[tuple[str, Tensor]] = list(table.items())
    for name, position, id in database.rows("netloupe_tensors", "name, position, array", order="position"):
        if not isinstance(name, str) or not isinstance(position, int) or id not in arrays:
            raise damaged("netloupe_tensors")
        tensors.insert(position, (name, arrays[id]))
    replaced = {row[0]: RowTensor.of(database, outside, row, REPLACED) for row in database.rows(REPLACED, rows.COLUMNS)}
    edits = read_graph_edits(database)
    snapshots, deltas, spoiled = read_snapshots(database, dict(tensors) | replaced, arrays, edits)
    settings, notes, unread = _settings(database), list(_notes(table, outside)), []
    if settings is None:
        notes.append("The settings of this project are damaged, and are not used.")
        unread.append("its damaged settings")
    if spoiled:
        notes.append(f"Snapshots that are left out, as another program has changed their tensors: {listed(spoiled)}.")
        unread.append(f"what is left of the snapshots {listed(spoiled)}")
    graph = _graph(database)
    saved_items = SavedItems(read_runs(database, arrays), snapshots, read_evaluations(database))
    held = StoredObjects(table, {tensor: id for id, tensor in arrays.items()}, graph, saved_items.runs, deltas)
    metadata = settings.pop(tables.METADATA, {}) if settings else {}
    contents = Contents(
        dict(tensors),
        graph,
        _training(database, arrays),
        tuple(notes),
        replace(original, held=held),
        damaged=tuple(unread),
        metadata=metadata if isinstance(metadata, dict) else {},
        settings=settings or {},
        saved_items=saved_items,
        receipt=held,
        graph_edits=edits.get(None, ()),
    )
    names = _graph_names(database)
    keyed = {names[stored]: stored for stored in contents.tensors if stored in names}
    return contents.picked({stored: stored for stored in contents.tensors if stored not in names} | keyed)


def _settings(database: Database) -> dict[str, Any] | None:
    """None if they are damaged. The model then opens without them."""
    text = meta(database, "settings", "{}")
    with suppress(FormatError, RecursionError):
        if isinstance(text, str) and len(text) <= MOST_SETTINGS and isinstance(data := parsed(text, ""), dict):
            return data
    return None


def _graph_names(database: Database) -> dict[str, str]:
    """What the graph calls the tensors that are stored under a key."""
    names = parsed(meta(database, "names", "{}"), "netloupe_meta")
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise damaged("netloupe_meta")
    return names


def _check_tables(database: Database) -> None:
    version = meta(database, "version")
    if isinstance(version, int) and version > tables.VERSION:
        raise NewerProject(
            f"this project has format version {version}, and this Netloupe reads up to version {tables.VERSION}. "
            "Upgrade Netloupe"
        )
    if "tensors" not in database.tables:
        raise FormatError(
            "this SQLite database has no table 'tensors', so it is neither a ccv checkpoint nor a project"
        )
    if not database.tables & tables.TABLES.keys():
        return
    if not isinstance(version, int):
        raise damaged("netloupe_meta")
    if missing := sorted(tables.TABLES.keys() - database.tables):
        raise damaged(missing[0])


def _arrays(database: Database) -> dict[int, Tensor]:
    length = "(SELECT coalesce(sum(length(data)), 0) FROM netloupe_chunks WHERE array = id)"
    return {
        row[0]: ChunkedTensor.of(database, *row)
        for row in database.rows("netloupe_arrays", f"id, dtype, shape, {length}")
    }


def _graph(database: Database) -> GraphSource | None:
    if not (graphs := database.rows("netloupe_graph", "format, document")):
        return None
    document = parsed(graphs[0][1], "netloupe_graph")
    return GraphSource(str(graphs[0][0]), lambda: document)


def _training(database: Database, arrays: Mapping[int, Tensor]) -> TrainingState | None:
    if not (states := database.rows("netloupe_training", "minimizer, steps")):
        return None
    minimizer, steps = parsed(states[0][0], "netloupe_training"), states[0][1]
    if not isinstance(minimizer, dict) or not isinstance(steps, int):
        raise damaged("netloupe_training")
    auxiliary: dict[str, dict[str, Tensor]] = {}
    for parameter, slot, id in database.rows("netloupe_auxiliary", "parameter, slot, array"):
        if id not in arrays:
            raise damaged("netloupe_auxiliary")
        auxiliary.setdefault(str(parameter), {})[str(slot)] = arrays[id]
    losses = dict(database.rows("netloupe_losses", "step, loss", order="step"))
    if not all(isinstance(loss, float) for loss in losses.values()):
        raise damaged("netloupe_losses")
    # A release that does not know this table leaves it behind as it was.
    is_current = list(losses) == list(range(steps - len(losses) + 1, steps + 1))
    return TrainingState(minimizer, steps, auxiliary, LossCurve(losses.values() if is_current else ()))


def _notes(table: Mapping[str, RowTensor], outside: ExternalData) -> tuple[str, ...]:
    """ccv checks nothing when it reads, so a file may well hold rows that make no sense."""
    obstacles = defaultdict(list)
    for name, row in table.items():
        if row.obstacle:
            obstacles[row.obstacle].append(name)
    notes = [f"{listed(names)} cannot be read: {obstacle}." for obstacle, names in obstacles.items()][:MOST_OBSTACLES]
    if cut_off := [name for name, row in table.items() if row.is_cut_off]:
        notes.append(f"The data file ends before the bytes of {listed(cut_off)}. {FETCH_AGAIN}.")
    if misshapen := [name for name, row in table.items() if row.is_misshapen]:
        notes.append(f"The stored bytes do not fit the shape of {listed(misshapen)}.")
    if outside.problem and (away := [name for name, row in table.items() if row.lies_outside]):
        notes.append(f"{listed(away)} cannot be read: {outside.problem}.")
    return tuple(notes)
