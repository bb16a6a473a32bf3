"""Alibaba's MNN: one FlatBuffer that holds the graph and, inside its ops, the weights."""

from pathlib import Path

from netloupe.io.binary.probe import Probe
from netloupe.io.format import Contents, Format
from netloupe.io.formats.mnn import reading, writing
from netloupe.io.formats.mnn.graph import build_graph


class Mnn(Format):
    name = "mnn"
    title = "MNN model"
    suffixes = (".mnn",)
    fixed_tensors = needs_original = True
    lower = staticmethod(build_graph)
    write = staticmethod(writing.write)

    def recognises(self, probe: Probe) -> bool:
        return reading.is_net(probe.head)

    def read(self, path: Path) -> Contents:
        return reading.read(path, self.name)
