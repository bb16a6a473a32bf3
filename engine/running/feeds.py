"""Checks what the user gives a run against what the graph declares."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array, is_float, read_only, shape_text
from netloupe.engine.errors import InputError
from netloupe.engine.model.fitting import converted
from netloupe.engine.model.graph import UNKNOWN, Graph, ValueType
from netloupe.engine.model.keys import Key
from netloupe.engine.objectives.losses import Objective
from netloupe.engine.wording import suggestion


def checked_inputs(graph: Graph, inputs: Mapping[str, ArrayLike]) -> dict[Key, Array]:
    """Besides the graph's inputs, `inputs` may name any other value, which then is not computed."""
    for name in inputs:
        if graph.resolve(name) not in graph.values:
            listed = ", ".join(f"'{each}'" for each in graph.inputs) or "none"
            raise InputError(f"The model has no input '{name}' (it has {listed}).{suggestion(name, graph.values)}")
    given = {Key(value := graph.resolve(name)): checked_value(graph, value, array) for name, array in inputs.items()}
    outputs = set(graph.outputs.values())
    for name in graph.inputs:
        if Key(name) not in given and (name in graph.consumers or name in outputs):
            raise InputError(f"The input '{name}' ({graph.types.get(name, UNKNOWN)}) was not given.")
    return given


def checked_value(graph: Graph, name: str, value: ArrayLike) -> Array:
    declared = graph.types.get(name, UNKNOWN)
    what = "input" if name in graph.inputs else "value"
    try:
        array = np.asarray(value)
        if not declared.admits(array.shape):
            raise ValueError(f"it is {shape_text(array.shape)}, but the model takes {shape_text(declared.shape)}")
        array = converted(array, declared.dtype or array.dtype.newbyteorder("="))
    except ValueError as error:
        raise InputError(f"The {what} '{name}' does not fit: {error}.") from error
    # Read-only, so that a result which is only a view of it can be told, and copied for the caller.
    return read_only(np.require(array, requirements="A"))


def own_copies(arrays: Mapping[Key, Array]) -> dict[Key, Array]:
    """For a run that outlasts the call: their owner may change them before they are next read."""
    return {key: read_only(np.array(array)) for key, array in arrays.items()}


def float_names(given: Mapping[Key, Array]) -> tuple[str, ...]:
    return tuple(key.name for key, array in given.items() if key.kind == "value" and is_float(array.dtype))


def given_types(given: Mapping[Key, Array]) -> dict[str, ValueType]:
    return {key.name: ValueType(array.dtype, array.shape) for key, array in given.items() if key.kind == "value"}


def targets_of(graph: Graph, objectives: Sequence[Objective]) -> dict[Key, Array]:
    """A missing target is a zero, which broadcasts."""
    targets = {}
    for number, each in enumerate(objectives):
        try:
            target = np.asarray(0.0 if each.target is None else each.target)
        except ValueError as error:
            raise InputError(f"The target of '{each.value}' is no array: {error}") from error
        targets[Key(graph.resolve(each.value), "target", number)] = target
    return targets
