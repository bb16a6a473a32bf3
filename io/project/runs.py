"""The tables of saved runs, laid out for plain SQL. docs/reference/projects.md describes them."""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import astuple
from datetime import datetime
from typing import Any, get_args

from netloupe.engine import Control, Key, Phase, SavedRun, Tensor
from netloupe.engine.model.keys import Kind
from netloupe.engine.model.records import Record
from netloupe.engine.model.saved_run import SavedStep
from netloupe.engine.model.statistics import Statistics
from netloupe.io.project.database import Database
from netloupe.io.project.tables import damaged, parsed

FIGURES = "count, nans, infinities, zeros, minimum, maximum, mean, std"
TABLES = {
    "netloupe_runs": "name TEXT PRIMARY KEY, created TEXT NOT NULL, loss REAL, settings TEXT NOT NULL",
    "netloupe_run_steps": "run TEXT NOT NULL, step INTEGER NOT NULL, phase TEXT NOT NULL, name TEXT NOT NULL, "
    "op TEXT NOT NULL, seconds REAL NOT NULL, kernel TEXT NOT NULL, bytes INTEGER NOT NULL, PRIMARY KEY (run, step)",
    "netloupe_run_statistics": "run TEXT NOT NULL, step INTEGER NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL, "
    "part NOT NULL, count INTEGER NOT NULL, nans INTEGER NOT NULL, infinities INTEGER NOT NULL, "
    "zeros INTEGER NOT NULL, minimum REAL, maximum REAL, mean REAL, std REAL",
    "netloupe_run_arrays": "run TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL, array INTEGER NOT NULL, "
    "PRIMARY KEY (run, name, kind)",
    "netloupe_run_losses": "run TEXT NOT NULL, step INTEGER NOT NULL, loss REAL, PRIMARY KEY (run, step)",
}


def read_runs(database: Database, arrays: Mapping[int, Tensor]) -> dict[str, SavedRun]:
    figures: dict[tuple[str, int], dict[Key, Statistics]] = defaultdict(dict)
    steps, kept, losses = defaultdict(list), defaultdict[str, dict[Key, Tensor]](dict), defaultdict(list)
    try:
        for run, step, *row in database.rows("netloupe_run_statistics", f"run, step, name, kind, part, {FIGURES}"):
            nans, infinities, zeros, *moments = row[4:]
            summary = Statistics(int(row[3]), int(nans), int(infinities), int(zeros), *map(_number, moments))
            figures[run, step][_key(*row[:3])] = summary
        columns = "run, step, phase, name, op, seconds, kernel, bytes"
        for run, step, phase, name, op, seconds, kernel, size in database.rows("netloupe_run_steps", columns, "step"):
            record = Record(float(seconds), str(kernel), figures[run, step], int(size))
            steps[run].append(SavedStep(Phase(phase), str(name), str(op), record))
        for run, name, kind, id in database.rows("netloupe_run_arrays", "run, name, kind, array"):
            kept[run][_key(name, kind)] = arrays[id]
        for run, loss in database.rows("netloupe_run_losses", "run, loss", "step"):
            losses[run].append(_number(loss))
        return {
            str(name): SavedRun(
                str(name),
                datetime.fromisoformat(created),
                kept[name],
                tuple(steps[name]),
                _number(loss) if any(step.phase is Phase.LOSS for step in steps[name]) else None,
                tuple(losses[name]),
                dict(parsed(settings, "netloupe_runs")),
            )
            for name, created, loss, settings in database.rows("netloupe_runs", "name, created, loss, settings")
        }
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise damaged("netloupe_runs") from error


def write_runs(
    connection: sqlite3.Connection,
    runs: Mapping[str, SavedRun],
    present: Mapping[str, SavedRun],
    store: Callable[[str, Tensor], int],
    control: Control,
) -> None:
    """Make the tables hold `runs`, given that they hold `present`. `store` gives the id of an array."""
    kept = json.dumps([name for name, run in present.items() if runs.get(name) is run])
    for table, columns in TABLES.items():
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        column = "name" if table == "netloupe_runs" else "run"
        connection.execute(f"DELETE FROM {table} WHERE {column} NOT IN (SELECT value FROM json_each(?))", (kept,))

    def insert(table: str, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    for name, run in runs.items():
        if present.get(name) is run:
            continue
        steps = [(number, step, step.record) for number, step in enumerate(run.steps)]
        insert("netloupe_runs", [(name, run.created.isoformat(), run.loss, json.dumps(dict(run.settings)))])
        insert(
            "netloupe_run_steps",
            [(name, n, step.phase.value, step.name, step.op, r.seconds, r.method, r.nbytes) for n, step, r in steps],
        )
        insert(
            "netloupe_run_statistics",
            [(name, n, *key, *astuple(each)) for n, _, r in steps for key, each in r.statistics.items()],
        )
        insert("netloupe_run_losses", [(name, number, loss) for number, loss in enumerate(run.losses, 1)])
        for done, (key, tensor) in enumerate(run.arrays.items()):
            control.report(done, len(run.arrays), f"Saving {key} of the run '{name}'")
            insert("netloupe_run_arrays", [(name, key.name, key.kind, store(str(key), tensor))])


def _key(name: Any, kind: Any, part: Any = "") -> Key:
    if kind not in get_args(Kind) or not isinstance(part, int | str):
        raise ValueError(kind)
    return Key(str(name), kind, part)


def _number(cell: Any) -> float:
    """SQLite keeps NaN as NULL."""
    return math.nan if cell is None else float(cell)
