"""The table of a model's scores on whole scans, laid out for plain SQL. docs/reference/projects.md describes it."""

import sqlite3
from collections.abc import Mapping
from datetime import datetime

from netloupe.engine.model.evaluation import Evaluation, Score
from netloupe.io.project.database import Database
from netloupe.io.project.tables import damaged

TABLE = "netloupe_scores"
COLUMNS = "evaluation, created, scan, class, label, dice, hd95, predicted_ml, target_ml"
SCHEMA = (
    "evaluation TEXT NOT NULL, created TEXT NOT NULL, scan TEXT NOT NULL, class TEXT NOT NULL, "
    "label INTEGER NOT NULL, dice REAL, hd95 REAL, predicted_ml REAL NOT NULL, target_ml REAL NOT NULL"
)


def read_evaluations(database: Database) -> dict[str, Evaluation]:
    cases: dict[tuple[str, str], dict[str, list[Score]]] = {}
    try:
        for name, created, case, kind, label, dice, hd95, predicted, target in database.rows(TABLE, COLUMNS):
            dice, hd95 = (None if each is None else float(each) for each in (dice, hd95))
            score = Score(str(kind), int(label), dice, hd95, float(predicted), float(target))
            cases.setdefault((str(name), created), {}).setdefault(str(case), []).append(score)
        return {name: Evaluation(name, own, datetime.fromisoformat(created)) for (name, created), own in cases.items()}
    except (OverflowError, TypeError, ValueError) as error:
        raise damaged(TABLE) from error


def write_evaluations(connection: sqlite3.Connection, evaluations: Mapping[str, Evaluation]) -> None:
    connection.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} ({SCHEMA})")
    connection.execute(f"DELETE FROM {TABLE}")
    rows = (
        (name, each.created.isoformat(), case, *score)
        for name, each in evaluations.items()
        for case, scores in each.cases.items()
        for score in scores
    )
    connection.executemany(f"INSERT INTO {TABLE} ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
