"""A graph whose file does not state its inputs follows the NumPy files that it is given."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from netloupe.engine import Model, ValueType
from netloupe.engine.model.declaring import follow_inputs
from netloupe.engine.running.program import graph_of
from netloupe.io.errors import about
from netloupe.io.inputs.archives import TITLE, is_archive, opened
from netloupe.io.inputs.readers import decoding, unpacked


def follow_files(model: Model, files: Mapping[str, Path]) -> None:
    """`files` are by input, and the empty name stands for the first.

    An array with fewer axes than its input is left to be given the missing ones, as for any model.
    """
    graph, given = graph_of(model), dict[str, ValueType]()
    if not (graph.for_inputs and graph.inputs):
        return
    for name, path in files.items():
        if path.suffix.lower() == ".npy" and path.is_file():
            with about(path), decoding("NumPy array"):
                array = np.load(path, mmap_mode="r", allow_pickle=False)
                given[name or graph.inputs[0]] = ValueType(array.dtype, array.shape)
        elif is_archive(path) and path.is_file():
            with about(path), opened(path) as archive, decoding(TITLE):
                held = [
                    each for each in ([name] if name else (*graph.inputs, *graph.optional_inputs)) if each in archive
                ]
                given |= {key: ValueType(each.dtype, each.shape) for key, each in unpacked(archive, held).items()}
        if name in graph.optional_inputs:
            given.setdefault(name, graph.types[graph.inputs[0]])
    ranks = {name: len(graph.types[name].shape or ()) for name in graph.inputs}
    follow_inputs(model, {name: each for name, each in given.items() if len(each.shape or ()) >= ranks.get(name, 0)})
