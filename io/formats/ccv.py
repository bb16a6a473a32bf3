"""ccv's SQLite checkpoints, and the project file, which is such a checkpoint with further tables."""

from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.databases import SIGNATURE
from netloupe.io.binary.probe import Probe
from netloupe.io.format import Format
from netloupe.io.project import reading, writing
from netloupe.io.project.compression import WRITTEN


class Ccv(Format):
    name = "ccv"
    title = "Netloupe project or ccv checkpoint"
    suffixes = (".sqlite", ".sqlite3", ".db", ".ckpt")
    has_keys = keeps_items = keeps_graph_edits = True
    codecs = tuple(WRITTEN)
    read = staticmethod(reading.read)
    write = staticmethod(writing.write)

    def recognises(self, probe: Probe) -> bool:
        return probe.head.startswith(SIGNATURE)

    def holds(self, graph: GraphSource | None) -> bool:
        return True
