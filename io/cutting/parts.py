"""A part of a model, with the values that passed through it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from netloupe.engine import Control, Graph, InputError, Key, Model, Node, NodeError, Run, ValueType, infer_types
from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.model.graph_edits import graph_to_edit
from netloupe.engine.surgery.parts import part_between, part_with
from netloupe.engine.surgery.rewiring import node_named


@dataclass(frozen=True, eq=False)
class Part:
    """A piece of a model's graph with its own weights, and its real inputs and outputs if it was cut from a run."""

    graph: Graph
    model: Model
    """Of that graph, with its own weights alone."""
    inputs: Mapping[str, Array] | None = None
    outputs: Mapping[str, Array] | None = None
    notes: tuple[str, ...] = ()
    measured: frozenset[str] = frozenset()
    """Those of its inputs that the whole model works out from sizes and constants alone."""

    @classmethod
    def between(
        cls,
        model: Model,
        starts: Iterable[str],
        ends: Iterable[str],
        run: Run | None = None,
        control: Control | None = None,
    ) -> Self:
        """The nodes that compute the values `ends` from the values `starts`. Given a run, it has that run's values."""
        starts, whole = list(starts), graph_to_edit(model)
        part = cls._of_run(model, graph := part_between(whole, starts, ends), run, control)
        further = [f"'{name}'" for name in graph.inputs[len({*map(whole.resolve, starts)}) :]] if starts else []
        note = f"The part also needs the model's {', '.join(further)}, so it holds the nodes from there on as well."
        return replace(part, notes=(*part.notes, note)) if further else part

    @classmethod
    def of_nodes(
        cls, model: Model, names: Collection[str], run: Run | None = None, control: Control | None = None
    ) -> Self:
        """The named nodes."""
        whole = graph_to_edit(model)
        return cls._of_run(model, part_with(whole, [node_named(whole, name) for name in names]), run, control)

    @classmethod
    def fed(cls, model: Model, graph: Graph, value_of: Callable[[str], Array], types: Mapping[str, ValueType]) -> Self:
        """The inputs are typed as the model has them, or else as they are fed."""
        inputs = {name: value_of(name) for name in graph.inputs}
        if odd := [name for name, each in inputs.items() if not isinstance(each, np.ndarray)]:
            raise InputError(f"A part cannot start at '{odd[0]}', which is no tensor. Start it before that.")
        found = {name: _type_of(each, types.get(name, UNKNOWN)) for name, each in inputs.items()}
        measured = frozenset(inputs) - graph_to_edit(model).data - model.tensors.keys()
        return replace(cls._typed(model, graph, found), inputs=inputs, measured=measured)

    @property
    def working_nodes(self) -> list[Node]:
        """Without those that only prepare constants."""
        nodes = self.graph.nodes
        return [node for node in nodes if not self.graph.data.isdisjoint(node.outputs)] or list(nodes)

    def with_outputs(self, outputs: Mapping[str, Array]) -> Self:
        """They also tell the types that inference does not."""
        inferred, values = infer_types(self.model), self.graph.outputs
        arrays = {values[name]: each for name, each in outputs.items() if isinstance(each, np.ndarray)}
        types = {name: _type_of(each, inferred.get(name, UNKNOWN)) for name, each in arrays.items()}
        typed = self._typed(self.model, self.graph, types)
        return replace(self, graph=typed.graph, model=typed.model, outputs=outputs)

    @classmethod
    def _of_run(cls, model: Model, graph: Graph, run: Run | None, control: Control | None) -> Self:
        if run is None:
            from netloupe.io.formats.onnx.export import with_ranks

            ends = (*graph.inputs, *graph.outputs.values())
            whole = replace(graph_to_edit(model), outputs={name: name for name in ends})
            types = with_ranks(Model(whole, model.tensors), whole)
            return cls._typed(model, graph, {name: types[name] for name in ends if name in types})

        def value_of(name: str) -> Array:
            return run.read(Key(name), control, ahead=True)

        part = cls.fed(model, graph, value_of, infer_types(model))
        try:
            return part.with_outputs({name: value_of(value) for name, value in graph.outputs.items()})
        except NodeError as error:
            return replace(part, notes=(f"The part has no outputs to save, since it does not run. {error}",))

    @classmethod
    def _typed(cls, model: Model, graph: Graph, types: Mapping[str, ValueType]) -> Self:
        graph = replace(graph, types={**graph.types, **types})
        tensors = {name: model.tensors[name] for name in graph.weights if name in model.tensors}
        return cls(graph, Model(graph, tensors, path=model.path))


def _type_of(array: Array, known: ValueType) -> ValueType:
    """Free sizes stay free, so that the part also takes other inputs."""
    fits = known.shape is not None and known.admits(array.shape)
    return ValueType(array.dtype, known.shape if fits else (None,) * array.ndim)
