"""The tables that make a checkpoint a project, and the arrays kept in them: docs/reference/projects.md.

Released files must open for ever: add tables, but never change the meaning of one that is here.
"""

import json
import sqlite3
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from netloupe.engine import Control, SavedRun, Tensor
from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import Box, read_box
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.databases import Item
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import checked_shape, raw_bytes
from netloupe.io.errors import FETCH_AGAIN, FormatError, about
from netloupe.io.project.database import Database

FIRST_VERSION, VERSION = 1, 2
CHUNK_BYTES = 64 << 20
TEXT = "string"
METADATA = "metadata"
"""The topic of the settings that keeps a safetensors file's."""
LOSSES_SCHEMA = "CREATE TABLE IF NOT EXISTS netloupe_losses (step INTEGER PRIMARY KEY, loss REAL NOT NULL)"

TABLES = {
    "netloupe_meta": "key TEXT PRIMARY KEY, value",
    "netloupe_graph": "format TEXT NOT NULL, document TEXT NOT NULL",
    "netloupe_arrays": "id INTEGER PRIMARY KEY, dtype TEXT NOT NULL, shape TEXT NOT NULL",
    "netloupe_chunks": "array INTEGER NOT NULL, position INTEGER NOT NULL, data BLOB NOT NULL, "
    "PRIMARY KEY (array, position)",
    "netloupe_tensors": "name TEXT PRIMARY KEY, position INTEGER NOT NULL, array INTEGER NOT NULL",
    "netloupe_training": "minimizer TEXT NOT NULL, steps INTEGER NOT NULL",
    "netloupe_auxiliary": "parameter TEXT NOT NULL, slot TEXT NOT NULL, array INTEGER NOT NULL, "
    "PRIMARY KEY (parameter, slot)",
}


Deltas = dict[tuple[Tensor, Tensor], tuple[Tensor, Tensor] | None]
"""For a tensor and its base: the positions and values that differ, or None if it is stored whole."""


@dataclass(frozen=True)
class StoredObjects:
    """Which objects in memory a file holds, so that the next save need not write them."""

    rows: Mapping[str, Tensor] = field(default_factory=dict)
    arrays: Mapping[Tensor, int] = field(default_factory=dict)
    graph: GraphSource | None = None
    runs: Mapping[str, SavedRun] = field(default_factory=dict)
    deltas: Deltas = field(default_factory=dict)


def meta(database: Database, key: str, default: Any = None) -> Any:
    return dict(database.rows("netloupe_meta", "key, value")).get(key, default)


def insert(connection: sqlite3.Connection, table: str, /, **columns: object) -> int:
    """Gives the new row's id."""
    statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    return connection.execute(statement, tuple(columns.values())).lastrowid or 0


def damaged(table: str) -> FormatError:
    return FormatError(f"its table '{table}' is not as Netloupe writes it. {FETCH_AGAIN}")


def parsed(text: Any, table: str) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError) as error:
        raise damaged(table) from error


@dataclass(frozen=True, eq=False)
class ChunkedTensor(Tensor):
    """An array of any type, shape and size. It is never changed, so several tables may refer to one."""

    database: Database
    id: int
    length: int

    @classmethod
    def of(cls, database: Database, id: int, dtype_name: Any, shape_json: Any, length: int) -> "ChunkedTensor":
        sizes = parsed(shape_json, "netloupe_arrays")
        if not isinstance(sizes, list) or not all(type(size) is int for size in sizes):
            raise damaged("netloupe_arrays")
        if dtype_name != TEXT and dtype_name not in DTYPES:
            raise FormatError(f"it holds an array of the unknown type {dtype_name!r}. Upgrade Netloupe")
        tensor = cls(
            checked_shape(f"array {id}", sizes), DTYPES.get(dtype_name, np.dtype(object)), database, id, length
        )
        if dtype_name != TEXT and length != tensor.size * tensor.dtype.itemsize:
            raise damaged("netloupe_chunks")
        return tensor

    @property
    def stored_bytes(self) -> int:
        return self.length

    @property
    def reads_parts(self) -> bool:
        return self.dtype.kind != "O"

    @property
    def _item(self) -> Item:
        return "netloupe_chunks", self.id

    def held_open(self) -> AbstractContextManager[object]:
        return self.database.holding_blobs()

    def _part(self, box: Box) -> Array:
        statement = "SELECT rowid, length(data), position FROM netloupe_chunks WHERE array = ? ORDER BY position"
        chunks = self.database.query(statement, self.id, item=self._item)
        starts = [0, *accumulate(length or 0 for _, length, _ in chunks)]

        def fetch(offset: int, length: int) -> bytes:
            parts, end = [], offset + length
            while offset < end:
                number = bisect_right(starts, offset) - 1
                count = min(end, starts[number + 1]) - offset
                parts.append(self.database.read_data(self._item, chunks[number][0], offset - starts[number], count))
                offset += count
            return b"".join(parts)

        with about(self.database.path), self.held_open():
            if starts[-1] != self.length or [position for *_, position in chunks] != list(range(len(chunks))):
                raise damaged("netloupe_chunks")
            return read_box(fetch, self.shape, self.dtype, box)

    def _decode(self) -> Array:
        data = bytearray()
        statement = "SELECT CAST(data AS BLOB) FROM netloupe_chunks WHERE array = ? AND position = ?"
        with about(self.database.path):
            position = 0
            while len(data) < self.length and (
                rows := self.database.query(statement, self.id, position, item=self._item)
            ):
                data += rows[0][0] or b""
                position += 1
            if len(data) != self.length:
                raise damaged("netloupe_chunks")
            if self.dtype.kind != "O":
                return np.frombuffer(data, self.dtype).reshape(self.shape)
            texts = parsed(data, "netloupe_chunks")
            if not isinstance(texts, list) or len(texts) != self.size or not all(isinstance(t, str) for t in texts):
                raise damaged("netloupe_chunks")
            return np.array(texts, object).reshape(self.shape)


def insert_array(connection: sqlite3.Connection, name: str, array: Array, control: Control) -> int:
    """Store an array, and give its id."""
    if array.dtype.kind in "OU":
        dtype, data = TEXT, memoryview(json.dumps(list(map(str, array.flat))).encode())
    elif array.dtype.name in DTYPES:
        dtype, data = array.dtype.name, raw_bytes(array.astype(DTYPES[array.dtype.name], copy=False))
    else:
        raise FormatError(f"tensor '{name}' is {array.dtype}, which a project cannot hold")
    id = insert(connection, "netloupe_arrays", dtype=dtype, shape=json.dumps(array.shape))
    for position, start in enumerate(range(0, len(data), CHUNK_BYTES)):
        control.check()
        insert(connection, "netloupe_chunks", array=id, position=position, data=data[start : start + CHUNK_BYTES])
    return id
