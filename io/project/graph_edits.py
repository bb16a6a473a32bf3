"""The table of graph edits. It alone makes a project one of version 2, which an older release must not open."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Mapping

from netloupe.engine.model.graph import GraphEdit
from netloupe.engine.surgery.storing import from_json, to_json
from netloupe.io.errors import FormatError
from netloupe.io.project.database import Database
from netloupe.io.project.tables import FIRST_VERSION, VERSION, damaged, meta, parsed

TABLE = "netloupe_graph_edits"
GraphEdits = Mapping[str | None, tuple[GraphEdit, ...]]
"""Of each snapshot, and under None those of the model itself."""


def read_graph_edits(database: Database) -> GraphEdits:
    if meta(database, "version") == VERSION and TABLE not in database.tables:
        raise damaged(TABLE)
    edits = defaultdict(list)
    for snapshot, text in database.rows(TABLE, "snapshot, edit", order="position"):
        try:
            edits[snapshot].append(from_json(parsed(text, TABLE)))
        except ValueError as error:
            raise FormatError(f"it has a graph edit that this Netloupe does not know: {text:.80}") from error
    return {snapshot: tuple(each) for snapshot, each in edits.items()}


def write_graph_edits(connection: sqlite3.Connection, edits: GraphEdits) -> None:
    """Without an entry for the model, its edits stay as they are."""
    connection.execute(
        f"CREATE TABLE IF NOT EXISTS {TABLE} (snapshot TEXT, position INTEGER NOT NULL, edit TEXT NOT NULL)"
    )
    connection.execute(f"DELETE FROM {TABLE} WHERE snapshot IS NOT NULL OR ?", (None in edits,))
    rows = ((owner, place, json.dumps(to_json(each))) for owner, own in edits.items() for place, each in enumerate(own))
    connection.executemany(f"INSERT INTO {TABLE} VALUES (?, ?, ?)", rows)
    if not (is_edited := connection.execute(f"SELECT 1 FROM {TABLE} LIMIT 1").fetchall()):
        connection.execute(f"DROP TABLE {TABLE}")
    version = VERSION if is_edited else FIRST_VERSION
    connection.execute("UPDATE netloupe_meta SET value = ? WHERE key = 'version'", (version,))
