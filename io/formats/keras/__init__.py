"""Keras: the `.keras` zip, and HDF5 files with or without a graph. The rest is imported when one is opened."""

from collections.abc import Mapping
from pathlib import Path

from netloupe.engine import Graph, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.probe import Probe
from netloupe.io.format import Contents, Format, SaveJob

CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"


class Keras(Format):
    name = "keras"
    title = "Keras model"
    suffixes: tuple[str, ...] = (".keras",)
    fixed_tensors = needs_original = True

    def recognises(self, probe: Probe) -> bool:
        is_cut_off = probe.first_member == METADATA and len(probe.members) == 1
        return bool(probe.first_member) and (is_cut_off or {CONFIG, METADATA} <= probe.members)

    def read(self, path: Path) -> Contents:
        from netloupe.io.formats.keras.reading import read_archive

        return read_archive(path, self.name)

    def lower(self, source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
        from netloupe.io.formats.keras.graph import build_graph

        return build_graph(source)

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is None or graph.format == self.name

    def write(self, job: SaveJob) -> None:
        from netloupe.io.formats.keras.writing import write

        write(job)


class KerasHdf5(Keras):
    name = "keras-h5"
    title = "Keras HDF5"
    suffixes = (".h5", ".hdf5", ".weights.h5")

    def recognises(self, probe: Probe) -> bool:
        return probe.head.startswith(b"\x89HDF\r\n\x1a\n")

    def read(self, path: Path) -> Contents:
        from netloupe.io.formats.keras.reading import read_hdf5

        return read_hdf5(path, self.name)
