"""What the `.params` files of MXNet and of TVM, which descends from it, have in common."""

import struct
from collections.abc import Collection

from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.files import Cursor
from netloupe.io.binary.probe import Probe
from netloupe.io.format import Format


class ParamsFormat(Format):
    suffixes = (".params",)
    signature: bytes

    def recognises(self, probe: Probe) -> bool:
        return probe.head.startswith(self.signature)

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is None


def read_names(cursor: Cursor) -> list[str]:
    count = cursor.count("Q", 8, "the list of names")
    return [str(cursor.take(cursor.count("Q", 1, "a name"), "a name"), "utf-8") for _ in range(count)]


def packed_names(names: Collection[str]) -> bytes:
    parts = (struct.pack("<Q", len(encoded)) + encoded for encoded in map(str.encode, names))
    return struct.pack("<Q", len(names)) + b"".join(parts)
