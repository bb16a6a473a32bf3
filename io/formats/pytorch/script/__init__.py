"""TorchScript: traced, scripted or frozen. Its code is parsed and followed, and never run.

| Module | Job |
|---|---|
| `document`, `code` | the archive as JSON data and tensors; its classes and functions as syntax trees |
| `graph`, `inputs`, `demands` | try types for the inputs, until the code can be followed to its end |
| `interpreter`, `objects`, `values` | follow statements and expressions |
| `operators`, `python`, `tensors` | work out a call whose operands are known, or hand it to the table in `aten` |
| `control_flow`, `merging`, `heap`, `builder` | make If and Loop nodes of what only a run can decide |
"""

from collections.abc import Mapping
from pathlib import Path

from netloupe.engine import Graph, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.files import MappedFile
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import listed
from netloupe.io.format import Contents
from netloupe.io.formats.pytorch.archive import Archive
from netloupe.io.formats.pytorch.container import ProgramFormat
from netloupe.io.formats.pytorch.patching import TorchSource
from netloupe.io.formats.pytorch.script.document import read_document


class TorchScript(ProgramFormat):
    name = "torchscript"
    title = "TorchScript"
    suffixes = (".ts", ".pt", ".pth", ".jit", ".torchscript")

    def recognises(self, probe: Probe) -> bool:
        return "/" in probe.first_member and any(name.partition("/")[2] == "constants.pkl" for name in probe.members)

    def read(self, path: Path) -> Contents:
        archive = Archive(MappedFile(path))
        document, tensors, unlisted = read_document(archive)
        notes = [f"Not listed, as they are of a kind that Netloupe does not read: {listed(unlisted)}."] * bool(unlisted)
        source, original = GraphSource(self.name, lambda: document), TorchSource(archive.file, tensors)
        return Contents(tensors, source, notes=tuple(notes), original=original, unlisted=tuple(unlisted))

    def lower(self, source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
        from netloupe.io.formats.pytorch.script.graph import build_graph

        return build_graph(source, tensors)

    def state_dict_names(self, source: GraphSource) -> Mapping[str, str] | None:
        """A frozen module has no state dict."""
        state = source.document().get("state")
        return state if isinstance(state, dict) and state and {*map(type, state.values())} == {str} else None
