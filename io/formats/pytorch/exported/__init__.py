"""Exported programs, as `torch.export.save` writes them."""

from collections.abc import Mapping
from pathlib import Path

from netloupe.engine import Graph, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.files import MappedFile
from netloupe.io.binary.probe import Probe
from netloupe.io.format import Contents
from netloupe.io.formats.pytorch.archive import Archive
from netloupe.io.formats.pytorch.aten.weights import first_names
from netloupe.io.formats.pytorch.container import ProgramFormat
from netloupe.io.formats.pytorch.exported.layouts import is_exported, read_program
from netloupe.io.formats.pytorch.exported.schema import essentials, stored_inputs, well_formed
from netloupe.io.formats.pytorch.patching import TorchSource


class ExportedProgram(ProgramFormat):
    name = "pt2"
    title = "PyTorch exported program"
    suffixes = (".pt2",)

    def recognises(self, probe: Probe) -> bool:
        return is_exported(probe)

    def read(self, path: Path) -> Contents:
        archive = Archive(MappedFile(path))
        with well_formed():
            program, stored, notes = read_program(archive)
            order = [each.name for each in stored_inputs(program) if each.name in stored]
            firsts = first_names({name: stored[name] for name in (*order, *stored)})
            document = essentials(program) | {"tied": {name: first for name, first in firsts.items() if name != first}}
        tensors = {name: stored[name] for name in firsts.values()}
        source = GraphSource(self.name, lambda: document)
        return Contents(tensors, source, notes=notes, original=TorchSource(archive.file, tensors))

    def lower(self, source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
        from netloupe.io.formats.pytorch.exported.graph import build_graph

        with well_formed():
            return build_graph(source, tensors)

    def state_dict_names(self, source: GraphSource) -> Mapping[str, str]:
        document = source.document()
        with well_formed():
            keys = (each.name for each in stored_inputs(document) if each.in_state_dict)
            return {key: document["tied"].get(key, key) for key in keys}
