"""Training data: an .npz of arrays named as the model's inputs and outputs, or a folder of files in pairs."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from netloupe.engine import Examples, Graph, InputError, Model, ValueType, infer_types
from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.running.program import graph_of
from netloupe.engine.training.examples import ArrayExamples
from netloupe.io.errors import FormatError, about
from netloupe.io.files import head_of
from netloupe.io.samples import INPUT_FORMATS, Sample, load_input, readers
from netloupe.io.samples.feeds import leading
from netloupe.io.samples.planning import of_one
from netloupe.io.samples.preparation import AS_IT_IS, Preparation
from netloupe.io.samples.targets import load_target

INPUT_WORDS = ("input", "inputs", "image", "images", "imagestr")
TARGET_WORDS = ("target", "targets", "label", "labels", "labelstr", "mask", "masks")
SUFFIXES = tuple(suffix for format in INPUT_FORMATS for suffix in format.suffixes)


def load_examples(
    path: str | PathLike[str], model: Model, loss: str = "mse", preparations: Mapping[str, Preparation] | None = None
) -> Examples:
    """A folder's files are only listed here, and read when their batch comes. `loss` decides how targets are read.

    `preparations` are for a folder's files, by the name of an input. Each target gets the geometry of its input.
    """
    path, graph, preparations = Path(path), graph_of(model), preparations or {}
    if unknown := [name for name in preparations if name not in graph.inputs]:
        raise InputError(f"The model has no input '{unknown[0]}' to prepare.")
    with about(path):
        if path.is_dir():
            single = {name: replace(each, repeat=1) for name, each in preparations.items()}  # Cases fill the batch.
            return _Folder(_cases(path, graph), graph, infer_types(model), loss, single)
        if preparations:
            raise FormatError("only the files of a folder can be prepared. An archive is used as it is")
        if not head_of(path).startswith(b"PK"):
            raise FormatError("training data is an .npz file or a folder, and this is neither")
        with readers.decoding("NumPy archive"), np.load(path, allow_pickle=False) as archive:
            arrays = readers.unpacked(archive, archive.files)
        try:
            return ArrayExamples(arrays)
        except InputError as error:
            raise FormatError(str(error)) from error


@dataclass(frozen=True)
class _Folder:
    cases: Sequence[Mapping[str, Path]]
    graph: Graph
    types: Mapping[str, ValueType]
    loss: str
    preparations: Mapping[str, Preparation]

    @property
    def names(self) -> Collection[str]:
        return self.cases[0].keys()

    def __len__(self) -> int:
        return len(self.cases)

    def take(self, samples: Sequence[int]) -> Mapping[str, Array]:
        cases = [self._read(self.cases[sample]) for sample in samples]
        return {name: _stacked([case[name] for case in cases]) for name in self.names}

    def _read(self, case: Mapping[str, Path]) -> dict[str, Sample]:
        inputs = {
            name: load_input(case[name], name, self._type_of_one(name), self.preparations.get(name, AS_IT_IS))
            for name in self.graph.inputs
            if name in case
        }
        return inputs | {
            name: load_target(path, name, self._type_of_one(name), self.loss, leading(inputs))
            for name, path in case.items()
            if name not in inputs
        }

    def _type_of_one(self, name: str) -> ValueType:
        return of_one(self.types.get(self.graph.resolve(name), ValueType()))


def _stacked(samples: Sequence[Sample]) -> Array:
    for sample in samples:
        if sample.array.shape != samples[0].array.shape:
            sizes = " and ".join(f"{each.path} is {shape_text(each.array.shape)}" for each in (samples[0], sample))
            raise InputError(
                f"A batch needs samples of one size, but {sizes}. Use a batch of 1, or fit them to a size."
            )
    return np.concatenate([sample.array for sample in samples])


def _cases(folder: Path, graph: Graph) -> list[dict[str, Path]]:
    """A file says which value it is by its subfolder, or by a word at either end of its name. The rest is its case."""
    roles = dict.fromkeys(INPUT_WORDS, graph.inputs[0]) if len(graph.inputs) == 1 else {}
    roles |= dict.fromkeys(TARGET_WORDS, next(iter(graph.outputs))) if len(graph.outputs) == 1 else {}
    roles |= {name.lower(): name for name in (*graph.inputs, *graph.outputs)}
    words = "|".join(map(re.escape, sorted(roles, key=len, reverse=True)))
    marked = re.compile(f"^({words})[-_. ]|[-_. ]({words})$", re.IGNORECASE)
    cases: dict[str, dict[str, Path]] = defaultdict(dict)
    for file in sorted((*folder.glob("*"), *folder.glob("*/*"))):
        suffix = next((suffix for suffix in SUFFIXES if file.name.lower().endswith(suffix)), None)
        if suffix is None or file.name.startswith("."):
            continue
        stem, word = file.name[: -len(suffix)], file.parent.name.lower() if file.parent != folder else ""
        if word == "imagestr":
            stem = stem.removesuffix("_0000")  # nnU-Net numbers the channels
        if not word and (mark := marked.search(stem)):
            stem, word = stem[: mark.start()] + stem[mark.end() :], (mark[1] or mark[2]).lower()
        if word in roles and cases[stem].setdefault(roles[word], file) != file:
            raise FormatError(f"{cases[stem][roles[word]].name} and {file.name} both give '{roles[word]}' of one case")
    if not cases:
        raise FormatError("it holds no training data. Put files of the same names into inputs/ and targets/ inside it")
    names = {name for case in cases.values() for name in case}
    for case in cases.values():
        if missing := sorted(names - case.keys()):
            raise FormatError(f"it has no partner for '{missing[0]}'. Add one, or remove this file", min(case.values()))
    return list(cases.values())
