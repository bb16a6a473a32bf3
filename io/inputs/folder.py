"""A training folder as examples. Its files are read when their batch comes."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from netloupe.engine import InputError, Model, ValueType, infer_types
from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.running.program import graph_of
from netloupe.engine.training.examples import DataSource
from netloupe.io.errors import FormatError, listed
from netloupe.io.inputs import input_format_of, read_data
from netloupe.io.inputs.channels import read_channels
from netloupe.io.inputs.layouts import CaseFiles, cases_of
from netloupe.io.inputs.listing import sample_files
from netloupe.io.inputs.masks import coding_of
from netloupe.io.inputs.naming import Naming
from netloupe.io.inputs.pictures import read_picture
from netloupe.io.inputs.pixels import Pixels
from netloupe.io.inputs.planning import of_one
from netloupe.io.inputs.preparation import AS_IT_IS, Preparation
from netloupe.io.inputs.processing import processed
from netloupe.io.inputs.sample import Sample, leading
from netloupe.io.inputs.targets import OF_LABELS, load_target, takes_indices, target_and_loss

TRIED_VALUES, TRIED_CASES = 1 << 27, 2000
"""Cases are read in full before the first step, up to either of these. Of the rest, only the first bytes are."""


class FolderExamples:
    def __init__(
        self, path: Path, model: Model, loss: str | None, preparations: Mapping[str, Preparation], source: DataSource
    ) -> None:
        self.source = source
        self._model, self._graph, self._loss, self._preparations = model, graph_of(model), loss, preparations
        self._outputs: dict[tuple[tuple[int, ...], ...], dict[str, ValueType]] = {}
        graph, naming, outputs = self._graph, Naming(self._graph), self._output_types({})
        self._root, files = sample_files(path, naming, model.tensors.keys())
        is_classifier = len(graph.inputs) == len(outputs) == 1 and all(map(_is_scores, outputs.values()))
        self._cases, self._classes = cases_of(files, naming, is_classifier=is_classifier)
        self._targets = [name for name in self._cases[0].files if name not in graph.inputs]
        # Only where a target may be a photograph does a dark picture need its fellows to tell what it is.
        doubtful = self._targets if loss not in OF_LABELS else ()
        self._codings = {name: coding_of(self._pictures(name)) for name in doubtful}
        self.losses = dict.fromkeys(graph.outputs if self._classes else (), loss or "cross_entropy")
        """For each target. Without a chosen one, the first case settles it for all."""
        self._try_cases()

    @property
    def names(self) -> Collection[str]:
        return [*self._cases[0].files, *(self._graph.outputs if self._classes else ())]

    @property
    def files(self) -> list[Path]:
        """Every file that it reads."""
        return [self._root / file for case in self._cases for files in case.files.values() for file in files]

    def __len__(self) -> int:
        return len(self._cases)

    def take(self, samples: Sequence[int]) -> Mapping[str, Array]:
        cases = [self._read(self._cases[sample]) for sample in samples]
        return {name: _stacked([case[name] for case in cases]) for name in self.names}

    def _pictures(self, name: str) -> Iterator[Pixels]:
        for case in self._cases:
            path = self._root / case.files[name][0]
            if input_format_of(path).read is read_picture and (pixels := read_data(path, name, ValueType()).pixels):
                yield pixels

    def _try_cases(self) -> None:
        values = 0
        for number, case in enumerate(self._cases):
            if values < TRIED_VALUES and number < TRIED_CASES:
                values += sum(map(_values_read, self._read(case).values()))
            else:
                for files in case.files.values():
                    for file in files:
                        input_format_of(self._root / file)

    def _read(self, case: CaseFiles) -> dict[str, Sample]:
        inputs: dict[str, Sample] = {}
        for name in filter(case.files.__contains__, self._graph.inputs):
            paths = [self._root / file for file in case.files[name]]
            wanted, steps = of_one(self._graph.types.get(name, UNKNOWN)), self._preparations.get(name, AS_IT_IS)
            data = read_channels(paths, name, wanted)
            inputs[name] = processed(self._model, data, paths[0], name, wanted, steps, inputs.values())
        outputs, like = self._output_types(inputs), leading(inputs)
        if case.label is not None:
            return inputs | {name: Sample(self._label(case.label, name, each)) for name, each in outputs.items()}
        targets = {}
        for name in self._targets:
            path, coding = self._root / case.files[name][0], self._codings.get(name)
            load = partial(load_target, path, name, outputs[name], like=like, coding=coding)
            self.losses[name], targets[name] = target_and_loss(load, self.losses.get(name, self._loss))
        return inputs | targets

    def _output_types(self, inputs: Mapping[str, Sample]) -> dict[str, ValueType]:
        """For one sample, with the free sizes that these inputs settle."""
        if (key := tuple(sample.array.shape for sample in inputs.values())) not in self._outputs:
            fed = {name: self._type_in_batch(name, sample.array) for name, sample in inputs.items()}
            types = infer_types(self._model, fed)
            self._outputs[key] = {
                name: of_one(types.get(value, UNKNOWN)) for name, value in self._graph.outputs.items()
            }
        return self._outputs[key]

    def _type_in_batch(self, name: str, array: Array) -> ValueType:
        declared = self._graph.types.get(name, UNKNOWN).shape
        is_fixed = declared and isinstance(declared[0], int)
        return ValueType(array.dtype, (declared[0], *array.shape[1:]) if declared and is_fixed else array.shape)

    def _label(self, index: int, name: str, output: ValueType) -> Array:
        """The index, or else one-hot. A single score is that of the second class."""
        shape = output.static_shape or (1, len(self._classes))
        if len(self._classes) != max(scores := math.prod(shape), 2):
            raise FormatError(
                f"it has folders for {len(self._classes)} classes ({listed(self._classes)}), "
                f"but '{name}' scores {scores}. Give it a folder with samples for each"
            )
        if scores > 1 and self._loss and takes_indices(output, self._loss):
            return np.full((1, *shape[2:]), index, np.int64)
        return np.asarray(np.arange(scores) == index if scores > 1 else index, np.float32).reshape(shape)


def _is_scores(output: ValueType) -> bool:
    return output.shape is None or all(size == 1 for size in output.shape[2:])


def _values_read(sample: Sample) -> int:
    return max(sample.array.size, math.prod(sample.geometry.source) if sample.geometry else 0)


def _stacked(samples: Sequence[Sample]) -> Array:
    for sample in samples:
        if sample.array.shape != samples[0].array.shape:
            sizes = " and ".join(f"{each.path} is {shape_text(each.array.shape)}" for each in (samples[0], sample))
            raise InputError(
                f"A batch needs samples of one size, but {sizes}. Use a batch of 1, or fit them to a size."
            )
    return np.concatenate([sample.array for sample in samples])
