"""TensorFlow Lite, now LiteRT: one FlatBuffer of subgraphs and buffers. Its modules are imported on first use."""

from collections.abc import Mapping
from pathlib import Path

from netloupe.engine import Graph, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.probe import Probe
from netloupe.io.format import Contents, Format, SaveJob


class Tflite(Format):
    name = "tflite"
    title = "TFLite model"
    suffixes = (".tflite",)
    fixed_tensors = needs_original = True

    def recognises(self, probe: Probe) -> bool:
        return probe.head.startswith(b"TFL3", 4)

    def read(self, path: Path) -> Contents:
        from netloupe.io.formats.tflite.reading import read

        return read(path, self.name)

    def lower(self, source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
        from netloupe.io.formats.tflite.graph import build_graph

        return build_graph(source)

    def write(self, job: SaveJob) -> None:
        from netloupe.io.formats.tflite.writing import write

        write(job)
