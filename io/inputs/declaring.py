"""A graph whose file does not state its inputs follows the files of arrays that it is given."""

from collections.abc import Mapping
from pathlib import Path

from netloupe.engine import Graph, Model, ValueType
from netloupe.engine.model.declaring import follow_inputs, types_of
from netloupe.engine.running.program import graph_of
from netloupe.io.inputs import read_data, torch_tensors
from netloupe.io.inputs.archives import is_archive, names_in


def follow_files(model: Model, files: Mapping[str, Path]) -> None:
    """`files` are by input, and the empty name stands for the first.

    An array with fewer axes than its input is left to be given the missing ones, as for any model.
    """
    graph, given = graph_of(model), dict[str, ValueType]()
    if not (graph.for_inputs and graph.inputs):
        return
    for name, path in files.items():
        keys = _inputs_fed(graph, name, path) if path.is_file() else []
        given |= types_of({key: read_data(path, key, ValueType()).array for key in keys})
        if name in graph.optional_inputs:
            given.setdefault(name, graph.types[graph.inputs[0]])
    ranks = {name: len(graph.types[name].shape or ()) for name in graph.inputs}
    follow_inputs(model, {name: each for name, each in given.items() if len(each.shape or ()) >= ranks.get(name, 0)})


def _inputs_fed(graph: Graph, name: str, path: Path) -> list[str]:
    """None by a scan, a picture or a recording, which takes the type of its input."""
    if is_archive(path):
        return list(filter(names_in(path).__contains__, [name] if name else (*graph.inputs, *graph.optional_inputs)))
    is_array = path.suffix.lower() == ".npy" or torch_tensors.names_in(path) == []
    return [name or graph.inputs[0]] if is_array else []
