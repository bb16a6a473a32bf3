"""Opening a checkpoint or a project. Only the tables' small columns are read."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from netloupe.engine import Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.model.model import Shelf, TrainingState
from netloupe.io.ccv import project, rows
from netloupe.io.ccv.database import Database, readers_of
from netloupe.io.ccv.outside import Outside
from netloupe.io.ccv.project import ChunkedTensor, Held, damaged, parsed
from netloupe.io.ccv.rows import RowTensor
from netloupe.io.ccv.runs import read_runs
from netloupe.io.ccv.snapshots import read_snapshots
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed
from netloupe.io.format import Contents

MOST_OBSTACLES = 12
MOST_SETTINGS = 1 << 22


@dataclass(frozen=True)
class Original:
    database: Database
    outside: Outside
    rows: Mapping[str, RowTensor]
    held: Held

    @classmethod
    def at(cls, path: Path, held: Held) -> "Original":
        database = Database(path)
        check_version(database)
        _check_tables(database)
        outside = Outside(path, database.query("PRAGMA user_version")[0][0])
        table = {str(row[0]): RowTensor.of(database, outside, row) for row in database.rows("tensors", rows.COLUMNS)}
        return cls(database, outside, table, held)


def read(path: Path) -> Contents:
    readers = readers_of(path)
    with readers.turn:
        return _contents(Original.at(path, Held()))


def _contents(original: Original) -> Contents:
    database, outside, table = original.database, original.outside, original.rows
    if "tensors" not in database.tables:
        raise FormatError(
            "this SQLite database has no table 'tensors', so it is neither a ccv checkpoint nor a project"
        )
    arrays = _arrays(database)
    tensors: list[tuple[str, Tensor]] = list(table.items())
    for name, position, id in database.rows("netloupe_tensors", "name, position, array", order="position"):
        if not isinstance(name, str) or not isinstance(position, int) or id not in arrays:
            raise damaged("netloupe_tensors")
        tensors.insert(position, (name, arrays[id]))
    settings, notices = _settings(database)
    snapshots, deltas, lost = read_snapshots(database, dict(tensors), arrays)
    if lost:
        notices.append(f"Left out of snapshots, as another program has changed what they rest on: {listed(lost)}.")
    notes = (*_notes(table, outside), *notices)
    graph, training = _graph(database), _training(database, arrays)
    shelf = Shelf(read_runs(database, arrays), snapshots)
    held = Held(table, {tensor: id for id, tensor in arrays.items()}, graph, shelf.runs, deltas)
    original = replace(original, held=held)
    contents = Contents(dict(tensors), graph, training, notes, original, settings=settings, shelf=shelf, receipt=held)
    names = _graph_names(database)
    keyed = {names[stored]: stored for stored in contents.tensors if stored in names}
    return contents.picked({stored: stored for stored in contents.tensors if stored not in names} | keyed)


def _settings(database: Database) -> tuple[dict[str, Any], list[str]]:
    """The model opens without them if they are damaged, with a notice."""
    text = dict(database.rows("netloupe_meta", "key, value")).get("settings", "{}")
    with suppress(FormatError, RecursionError):
        if isinstance(text, str) and len(text) <= MOST_SETTINGS and isinstance(data := parsed(text, ""), dict):
            return data, []
    return {}, ["The settings of this project are damaged, and are not used."]


def _graph_names(database: Database) -> dict[str, str]:
    """What the graph calls the tensors that are stored under a key."""
    names = parsed(dict(database.rows("netloupe_meta", "key, value")).get("names", "{}"), "netloupe_meta")
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise damaged("netloupe_meta")
    return names


def check_version(database: Database) -> None:
    version = _version(database)
    if isinstance(version, int) and version > project.VERSION:
        raise FormatError(
            f"this project has format version {version}, and this Netloupe reads up to version {project.VERSION}. "
            "Upgrade Netloupe"
        )


def _version(database: Database) -> object:
    return dict(database.rows("netloupe_meta", "key, value")).get("version")


def _check_tables(database: Database) -> None:
    if not database.tables & project.TABLES.keys():
        return
    if not isinstance(_version(database), int):
        raise damaged("netloupe_meta")
    if missing := sorted(project.TABLES.keys() - database.tables):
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
    return TrainingState(minimizer, steps, auxiliary)


def _notes(table: Mapping[str, RowTensor], outside: Outside) -> tuple[str, ...]:
    """ccv checks nothing when it reads, so a file may well hold rows that make no sense."""
    notes = []
    obstacles = {name: obstacle for name, row in table.items() if (obstacle := row.obstacle)}
    for obstacle in list(dict.fromkeys(obstacles.values()))[:MOST_OBSTACLES]:
        notes.append(
            f"{listed([name for name in obstacles if obstacles[name] == obstacle])} cannot be read: {obstacle}."
        )
    if cut_off := [name for name, row in table.items() if row.is_cut_off]:
        notes.append(f"The data file ends before the bytes of {listed(cut_off)}. {FETCH_AGAIN}.")
    if misshapen := [name for name, row in table.items() if row.is_misshapen]:
        notes.append(f"The stored bytes do not fit the shape of {listed(misshapen)}.")
    if outside.problem and (away := [name for name, row in table.items() if row.lies_outside]):
        notes.append(f"{listed(away)} cannot be read: {outside.problem}.")
    return tuple(notes)
