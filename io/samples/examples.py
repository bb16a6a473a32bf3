"""Training data: an .npz of arrays named as the model's inputs and outputs, or a folder of files in pairs."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from netloupe.engine import Examples, Graph, InputError, Model, ValueType, infer_types
from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.running.program import graph_of
from netloupe.engine.training.examples import ArrayExamples
from netloupe.io.errors import FormatError, about
from netloupe.io.files import head_of
from netloupe.io.samples import INPUT_FORMATS, load_input, readers
from netloupe.io.samples.targets import load_target

INPUT_WORDS = ("input", "inputs", "image", "images", "imagestr")
TARGET_WORDS = ("target", "targets", "label", "labels", "labelstr", "mask", "masks")
SUFFIXES = tuple(suffix for format in INPUT_FORMATS for suffix in format.suffixes)


def load_examples(path: str | PathLike[str], model: Model, loss: str = "mse") -> Examples:
    """A folder's files are only listed here, and read when their batch comes. `loss` decides how targets are read."""
    path, graph = Path(path), graph_of(model)
    with about(path):
        if path.is_dir():
            return _Folder(_cases(path, graph), graph, infer_types(model), loss)
        if not head_of(path).startswith(b"PK"):
            raise FormatError("training data is an .npz file or a folder, and this is neither")
        with readers.decoding("NumPy archive"), np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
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

    @property
    def names(self) -> Collection[str]:
        return self.cases[0].keys()

    def __len__(self) -> int:
        return len(self.cases)

    def take(self, samples: Sequence[int]) -> Mapping[str, Array]:
        return {name: self._stacked(name, [self.cases[sample][name] for sample in samples]) for name in self.names}

    def _stacked(self, name: str, paths: Sequence[Path]) -> Array:
        whole = self.types.get(self.graph.resolve(name), ValueType())
        one = ValueType(whole.dtype, whole.shape and (1, *whole.shape[1:]))
        is_input = name in self.graph.inputs
        samples = [load_input(p, name, one) if is_input else load_target(p, name, one, self.loss) for p in paths]
        for sample in samples:
            if sample.array.shape != samples[0].array.shape:
                sizes = " and ".join(f"{each.path} is {shape_text(each.array.shape)}" for each in (samples[0], sample))
                raise InputError(f"A batch needs samples of one size, but {sizes}. Use a batch of 1.")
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
