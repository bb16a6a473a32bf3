"""One window of a whole scan, as the input and the target of an ordinary run. No Qt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from netloupe.engine import Graph, Model, ValueType, infer_types
from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.pipeline.description import OutputClass
from netloupe.engine.pipeline.preparing import Prepared, cut
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.io import Sample
from netloupe.io.inputs.grid import Grid

LOSS = "dice_cross_entropy"


@dataclass(frozen=True, eq=False)
class ScanWindow:
    case: str
    input: str
    sample: Sample
    output: str
    target: Sample | None
    activation: str
    element: tuple[int, ...]
    """Where in the input the voxel lies that it was opened for."""

    @classmethod
    def at(
        cls,
        voxel: Sequence[int],
        case: str,
        scan: Scan,
        target: Array | None,
        segmenter: Segmenter,
        prepared: Prepared,
    ) -> "ScanWindow":
        window = segmenter.window_at(prepared, voxel)
        patch, sample = window.input.shape[2:], Sample(window.input)
        if isinstance(grid := scan.header, Grid):
            affine = np.diag([*[1 / grid.millimetres] * 3, 1]) @ window.affine
            affine = affine if len(patch) == 3 else affine[:, [1, 2, 0, 3]]
            spacing = tuple(np.linalg.norm(affine[:3, : len(patch)], axis=0).tolist())
            sample = Sample(window.input, affine=affine, spacing=spacing, grid=grid)
        classes = _classes(segmenter, window.input)
        are_regions, wanted = segmenter.pipeline.threshold is not None or len(classes) == 1, None
        if target is not None and classes:
            labels = cut(prepared.labels(target), window.box).reshape(patch)
            inside = np.stack([np.isin(labels, each.members) for each in classes])[None]
            wanted = Sample(inside.astype(np.float32) if are_regions else inside.argmax(1, keepdims=True))
        activation = "sigmoid" if are_regions else "softmax"
        return cls(case, segmenter.input, sample, segmenter.output, wanted, activation, (0, 0, *window.voxel))

    def in_graph(self, graph: Graph, names: Mapping[str, str]) -> "ScanWindow":
        """After an edit, which may have given values other `names`, or taken the output away."""
        window = replace(self, input=names.get(self.input, self.input), output=names.get(self.output, self.output))
        return (
            window if window.output in graph.outputs else replace(window, output=next(iter(graph.outputs)), target=None)
        )


def _classes(segmenter: Segmenter, fed: Array) -> tuple[OutputClass, ...]:
    """If the pipeline names none, the output's shape tells how many there are."""
    pipeline, graph = segmenter.pipeline, segmenter.revision.graph
    if pipeline.classes or not graph:
        return pipeline.classes
    types = infer_types(Model(graph, segmenter.revision.tensors), {segmenter.input: ValueType(fed.dtype, fed.shape)})
    shape = types.get(graph.resolve(segmenter.output), UNKNOWN).shape or ()
    return pipeline.classes_for(shape[1]) if len(shape) > 1 and isinstance(shape[1], int) else ()
