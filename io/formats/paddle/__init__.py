"""Paddle Lite: `.nb` models, and files of their weights alone."""

from pathlib import Path

from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError
from netloupe.io.format import Contents, Format, SaveJob
from netloupe.io.formats.paddle import container, writing
from netloupe.io.formats.paddle.container import Container
from netloupe.io.formats.paddle.graph import build_graph


class PaddleLite(Format):
    name = "paddle-lite"
    title = "Paddle Lite model"
    suffixes = (".nb",)
    fixed_tensors = needs_original = True
    lower = staticmethod(build_graph)

    def recognises(self, probe: Probe) -> bool:
        return container.is_model(probe.head) or container.is_two_file_model(probe.head)

    def read(self, path: Path) -> Contents:
        source = container.read_model(path)
        return Contents(source.tensors, GraphSource(self.name, source.document), notes=source.notes, original=source)

    def write(self, job: SaveJob) -> None:
        if not (isinstance(job.original, Container) and job.graph and job.original.has_graph(job.graph.document())):
            raise FormatError("its graph is not that of the Paddle Lite model that gave the weights. Save as .sqlite")
        writing.write_patched(job, job.original)


class PaddleParams(Format):
    name = "paddle-lite-params"
    title = "Paddle Lite parameters"
    suffixes = (".nb",)

    def recognises(self, probe: Probe) -> bool:
        return container.is_params(probe.head)

    def read(self, path: Path) -> Contents:
        source = container.read_params(path)
        return Contents(source.tensors, notes=source.notes, original=source)

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is None

    def write(self, job: SaveJob) -> None:
        if isinstance(job.original, Container) and job.original.tensors.keys() == job.tensors.keys():
            writing.write_patched(job, job.original)
        else:
            writing.write_params(job)
