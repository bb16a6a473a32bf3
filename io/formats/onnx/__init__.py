"""ONNX. The onnx package is slow to import, so the modules that use it are loaded by the first file that needs them."""

from collections.abc import Mapping
from pathlib import Path

from netloupe.engine import Graph, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.probe import Probe
from netloupe.io.format import Contents, Format, SaveJob

# A model starts with its IR version, a small number in field 1, and goes on with one of these fields.
SECOND_FIELDS = b"\x12\x1a\x22\x28\x32\x3a\x42\x72"


class Onnx(Format):
    name = "onnx"
    title = "ONNX model"
    suffixes = (".onnx",)
    fixed_tensors = keeps_graph_edits = True

    def recognises(self, probe: Probe) -> bool:
        return len(probe.head) > 2 and probe.head[0] == 0x08 and probe.head[1] < 0x80 and probe.head[2] in SECOND_FIELDS

    def read(self, path: Path) -> Contents:
        from netloupe.io.formats.onnx.reading import read

        return read(path, self.name)

    def lower(self, source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
        from netloupe.io.formats.onnx.document import from_document
        from netloupe.io.formats.onnx.graph import build_graph

        return build_graph(from_document(source.document()), source)

    def upgraded(self, project: Contents, source: GraphSource, path: Path) -> Contents:
        from netloupe.io.formats.onnx.document import with_body_tensors

        return with_body_tensors(project, source, path)

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is not None

    def write(self, job: SaveJob) -> None:
        from netloupe.io.formats.onnx.writing import write

        write(job)
