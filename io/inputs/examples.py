"""Training data: an .npz of arrays named as the model's inputs and outputs, or a folder of files."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from netloupe.engine import InputError, Model
from netloupe.engine.running.program import graph_of
from netloupe.engine.training.examples import ArrayExamples, DataSource, Examples
from netloupe.io.binary.files import head_of
from netloupe.io.errors import FormatError, about
from netloupe.io.inputs import readers
from netloupe.io.inputs.folder import FolderExamples
from netloupe.io.inputs.preparation import Preparation


def load_examples(
    path: str | PathLike[str],
    model: Model,
    loss: str | None = None,
    preparations: Mapping[str, Preparation] | None = None,
) -> Examples:
    """A folder is checked here, and its files are read as their batch comes.

    `loss` decides how targets are read. By default it is mse, or cross-entropy for class indices.
    `preparations` are for a folder's files, by the name of an input. Each target gets the geometry of its input.
    """
    path, graph, preparations = Path(path), graph_of(model), preparations or {}
    if unknown := [name for name in preparations if name not in graph.inputs]:
        raise InputError(f"The model has no input '{unknown[0]}' to prepare.")
    source = DataSource(path.absolute(), {name: each.texts() for name, each in preparations.items()})
    with about(path):
        if path.is_dir():
            single = {name: replace(each, repeat=1) for name, each in preparations.items()}  # Cases fill the batch.
            return FolderExamples(path, model, loss, single, source)
        if preparations:
            raise FormatError("only the files of a folder can be prepared. An archive is used as it is")
        if not head_of(path).startswith(b"PK"):
            raise FormatError("training data is an .npz file or a folder, and this is neither")
        with readers.decoding("NumPy archive"), np.load(path, allow_pickle=False) as archive:
            arrays = readers.unpacked(archive, archive.files)
        try:
            return ArrayExamples(arrays, source)
        except InputError as error:
            raise FormatError(str(error)) from error
