"""A model folder of nnU-Net 2, a zip of one, or a lone checkpoint, which holds copies of the folder's JSON files.

| Module | Job |
|---|---|
| `layout` | finds the model and its folds in a folder or a zip |
| `checkpoints` | reads a checkpoint, and lists each weight once |
| `plans`, `pipelines` | what the plans say of the network, and of all that happens around it |
| `network` | builds the graph, which no file stores |
| `writing` | lays a model out as a folder, a zip or a checkpoint |
"""

from collections.abc import Mapping
from pathlib import Path

from netloupe.engine import Graph, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.pipeline.description import TOPIC, Fold
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import Contents, SaveJob
from netloupe.io.formats.folders import FolderFormat
from netloupe.io.formats.nnunet.checkpoints import aliases_of, is_checkpoint
from netloupe.io.formats.nnunet.layout import NnUNetFolder, has_model, read_folder
from netloupe.io.formats.nnunet.network import Architecture, build_graph, weight_shapes
from netloupe.io.formats.nnunet.pipelines import pipeline_of
from netloupe.io.formats.nnunet.plans import Plans, UnknownNetwork, reading_plans
from netloupe.io.formats.nnunet.writing import write_model


class NnUNet(FolderFormat):
    name = "nnunet"
    title = "nnU-Net model"
    suffixes = (".zip", ".pth")

    def recognises(self, probe: Probe) -> bool:
        return has_model(probe) or is_checkpoint(probe)

    def read(self, path: Path) -> Contents:
        folder = read_folder(path)
        first, *others = folder.folds.values()
        tensors = {name: tensor for each in (first, *others) for name, tensor in each.tensors.items()}
        folds = tuple(Fold(name, each.prefix) for name, each in folder.folds.items())
        notes, source = list(folder.notes), None
        with reading_plans():
            plans = Plans(folder.plans, folder.dataset, first.configuration)
            pipeline = pipeline_of(plans, first.mirror, folds, folder.beside)
            try:
                architecture = plans.architecture(first.tensors)
                _check_weights(architecture, folder)
                source = GraphSource(self.name, architecture.to_json)
            except UnknownNetwork as error:
                notes.append(f"It has no graph, as {error}.")
        if others and source:
            notes.append(
                f"Whole scans average the folds. A single run uses {folds[0].name}, and the others' weights start with "
                f"'{others[0].prefix}' and so on."
            )
        if pipeline.unsupported:
            notes.append(f"It cannot segment scans, as Netloupe does not know {listed(list(pipeline.unsupported))}.")
        settings = {TOPIC: pipeline.to_json()}
        return Contents(tensors, source, notes=tuple(notes), original=folder, settings=settings, details=first.details)

    def lower(self, source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
        return build_graph(Architecture.from_json(source.document()), source)

    def state_dict_names(self, source: GraphSource) -> Mapping[str, str]:
        names = weight_shapes(Architecture.from_json(source.document()))
        return {alias: name for name in names for alias in aliases_of(name)}

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is None or graph.format == self.name

    def write(self, job: SaveJob) -> None:
        assert isinstance(job.original, NnUNetFolder)
        write_model(job, job.original)


def _check_weights(architecture: Architecture, folder: NnUNetFolder) -> None:
    """A trainer may build another network than the plans name. Its weights then have other names or shapes."""
    wanted = weight_shapes(architecture)
    for fold, checkpoint in folder.folds.items():
        found = {name.removeprefix(checkpoint.prefix): each.shape for name, each in checkpoint.tensors.items()}
        if odd := [name for name in wanted | found if wanted.get(name) != found.get(name)]:
            what = f"the weights of {fold} ({checkpoint.trainer}) do not fit the plans, such as {listed(odd, 2)}"
            raise FormatError(what) if checkpoint.prefix else UnknownNetwork(what)
