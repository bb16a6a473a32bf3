"""TorchScript does not state the types of its inputs, so they are taken from the arrays that a run is given."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.model.graph import MAX_RANK, UNKNOWN, Graph, ValueType
from netloupe.engine.model.graph_edits import INPUT_DTYPES, DeclareInput
from netloupe.engine.model.model import Model, Revision


def types_of(inputs: Mapping[str, ArrayLike]) -> dict[str, ValueType]:
    types = {}
    for name, value in inputs.items():
        with suppress(ValueError):  # The run says what is wrong with it.
            types[name] = ValueType((array := np.asarray(value)).dtype, array.shape)
    return types


def declarations(graph: Graph, given: Mapping[str, ValueType]) -> list[DeclareInput]:
    """For those of the inputs that are not what the graph takes them for."""
    found = []
    for name in (*graph.inputs, *graph.optional_inputs) if graph.for_inputs else ():
        kind, taken = given.get(name, UNKNOWN), graph.types.get(name, UNKNOWN)
        if kind.dtype is None or kind.shape is None or kind.dtype.name not in INPUT_DTYPES or kind.shape[MAX_RANK:]:
            continue
        dtype = kind.dtype
        if dtype.kind == "f":  # As with any model, floats are converted to those that it computes in.
            dtype = np.dtype(np.float32) if taken.dtype is None or taken.dtype.kind in "biu" else taken.dtype
        if (taken.dtype is None or dtype != taken.dtype) or len(kind.shape) != len(taken.shape or ()):
            found.append(DeclareInput(name, dtype.name, len(kind.shape)))
    return found


def declared(graph: Graph, edits: Sequence[DeclareInput]) -> Graph:
    """With each edit, unless the model cannot take such an input. That is then converted, or refused, as usual."""
    for edit in edits:
        taken = graph.types.get(edit.name, UNKNOWN)
        is_same_rank = taken.shape is not None and len(taken.shape) == edit.rank
        if is_same_rank and taken.dtype == edit.dtype:  # It has followed from those before.
            continue
        choices = [edit]
        if not is_same_rank and taken.dtype is not None and taken.dtype.name in {*INPUT_DTYPES} - {edit.dtype}:
            choices.append(DeclareInput(edit.name, taken.dtype.name, edit.rank))
        variants = (graph.with_edits((*graph.edits, each)) for each in choices)
        is_new = edit.name in graph.optional_inputs
        graph = next((each for each in variants if is_new or _problems(each) <= _problems(graph)), graph)
    return graph


def follow_inputs(model: Model, given: Mapping[str, ValueType]) -> None:
    """For what outlasts a call, such as a run to step through. Each declaration is an entry of the history."""
    if graph := model.graph:
        for edit in declared(graph, declarations(graph, given)).edits[len(graph.edits) :]:
            graph = graph.with_edits((*graph.edits, edit))
            model.record(Revision(str(edit), graph, model.tensors, model.training, edit))


def _problems(graph: Graph) -> set[str]:
    return {node.problem for node in graph.all_nodes.values() if node.problem}
