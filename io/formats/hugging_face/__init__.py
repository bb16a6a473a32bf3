"""A Hugging Face folder. Its graph is an ONNX file in it, or else what the user's own transformers exports.

| Module | Job |
|---|---|
| `layout` | finds the weights and the ONNX variants |
| `configuration`, `vocabularies` | the classes, the tokenizer and the preprocessing, as settings |
| `exporting`, `exporter` | ask for the graph, and keep it in a cache; the script that makes it |
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from netloupe.engine.model.graph import GraphSource
from netloupe.engine.model.graph_edits import changes
from netloupe.io.binary.files import MappedFile, head_of, side_file
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.format import Contents, Format, SaveJob
from netloupe.io.formats.folders import FolderFormat, Part, Weights, write_parts
from netloupe.io.formats.hugging_face import layout
from netloupe.io.formats.hugging_face.configuration import json_in, with_configuration
from netloupe.io.formats.hugging_face.layout import CONFIG
from netloupe.io.formats.onnx import Onnx
from netloupe.io.formats.pytorch import PyTorch
from netloupe.io.formats.pytorch.exported import ExportedProgram
from netloupe.io.formats.safetensors import Safetensors
from netloupe.io.formats.shards import ShardIndex, ShardSource
from netloupe.io.staging.recovery import recover


@dataclass(frozen=True)
class HuggingFaceSource:
    path: Path
    file: str
    """The one that was opened: of weights, an index of them, or an ONNX file."""
    weights: Mapping[str, Weights]
    """By their files' names. Empty for an ONNX file."""
    onnx: object = None


@dataclass(frozen=True)
class SafetensorsWeights(Weights):
    contents: Contents = field(default_factory=Contents)

    def write(self, job: SaveJob, path: Path) -> None:
        tensors = {**self.stored, **self.changes(job)}
        own = replace(job, tensors=tensors, original=self.contents.original, metadata=self.contents.metadata)
        Safetensors().write_file(own, path)


class HuggingFace(FolderFormat):
    name = "hugging-face"
    title = "Hugging Face folder"
    suffixes = (CONFIG,)
    keeps_graph_edits = True

    def recognises(self, probe: Probe) -> bool:
        """Its configuration stands for the weights beside it, whatever ONNX files there are."""
        if probe.path.is_dir():
            return (probe.path / CONFIG).is_file()
        return probe.path.name == CONFIG and layout.weights_in(probe.path.parent) is not None

    def is_folder(self, path: Path) -> bool:
        return path.name == CONFIG or super().is_folder(path)

    def read(self, path: Path) -> Contents:
        folder = layout.folder_of(path)
        variants = layout.variants_in(folder)
        if not variants:
            raise FormatError(f"it has a {CONFIG}, but no {layout.WEIGHTS[0]} or ONNX file. Download the whole of it")
        if (name := variants[0] if path.is_dir() else CONFIG) == CONFIG:
            contents = _with_graph(folder, _weights(folder))
        else:
            recover(folder / name)
            with about(file := side_file(folder / CONFIG, name)):
                MappedFile(file)  # So it counts among the model's files, whose changes are noticed.
                head_of(file)  # It names what a failed download leaves in place of a large file.
                contents = Onnx().read(file)
            contents = replace(contents, original=HuggingFaceSource(folder, name, {}, contents.original))
        if path.is_dir() and variants[1:]:
            note = f"The graph is {name}. For another variant, open its file in the folder: {listed(variants[1:])}."
            contents = replace(contents, notes=(*contents.notes, note))
        return with_configuration(contents, folder / name)

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is None or graph.format in (Onnx.name, ExportedProgram.name)

    def write(self, job: SaveJob) -> None:
        source, target = job.original, layout.folder_of(job.path)
        assert isinstance(source, HuggingFaceSource)
        if not self.is_folder(job.path):
            raise FormatError("a Hugging Face model is saved as a folder. Give a name without a suffix")
        if source.weights and job.lowered and changes(job.lowered.edits):
            raise FormatError("transformers builds the graph anew, and would lose its edits. Save as .sqlite or .onnx")
        parts: dict[str, Part] = {}
        if target.resolve() != source.path.resolve():
            names = [*layout.companions_in(source.path), *([source.file] if source.weights else [])]
            parts = {name: partial(MappedFile, side_file(source.path / CONFIG, name)) for name in names}
        elif stale := [each for each in layout.models_in(target) if each != source.file]:
            job.warn(f"Only {source.file} has the edits. These keep their old weights: {listed(stale)}.")
        job = replace(job, path=target)
        if source.weights:
            write_parts(job, parts | dict(source.weights))
            return
        write_parts(replace(job, tensors={}), parts)
        job.staging.make_folder((file := target / source.file).parent)
        Onnx().write(replace(job, path=file, original=source.onnx))


def _weights(folder: Path) -> Contents:
    name = layout.weights_in(folder)
    assert name
    recover(folder / name)
    with about(file := side_file(folder / CONFIG, name)):
        probe, formats = Probe(file), list[Format]([Safetensors(), PyTorch()])
        if not (format := next((each for each in (*formats, ShardIndex(*formats)) if each.recognises(probe)), None)):
            raise FormatError("this is not a checkpoint. Copy or download it again")
        contents = format.read(file)
    shards = {name: contents}
    if isinstance(index := contents.original, ShardSource):
        format, shards = index.format, dict(index.shards)
    elif isinstance(format, ShardIndex):
        raise FormatError("its shards are of several formats, or it has none", file)
    weights: dict[str, Weights] = {}
    for place, shard in shards.items():
        own = {key: key for key, each in shard.tensors.items() if contents.tensors.get(key) is each}
        parts = MappedFile(folder / place), shard.tensors, own
        weights[place] = SafetensorsWeights(*parts, shard) if isinstance(format, Safetensors) else Weights(*parts)
    return replace(contents, original=HuggingFaceSource(folder, name, weights), receipt=None)


def _with_graph(folder: Path, weights: Contents) -> Contents:
    from netloupe.io.formats.hugging_face.exporting import CannotExport, exported

    try:
        source, constants = exported(json_in(folder / CONFIG), weights.tensors)
    except CannotExport as error:
        return replace(weights, notes=(*weights.notes, f"Only the tensors are open. {error}"))
    return replace(weights, graph=source, tensors={**weights.tensors, **constants})
