"""The edit that says what an input is. Those that change what a model computes are in `engine/surgery`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from netloupe.engine.cancellation import Control
from netloupe.engine.errors import EditError
from netloupe.engine.model.graph import MAX_RANK, Graph, GraphEdit, ValueType
from netloupe.engine.model.model import Model
from netloupe.engine.wording import suggestion

INPUT_DTYPES = ("float32", "float64", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")


def graph_to_edit(model: Model) -> Graph:
    if model.graph is None:
        raise EditError("This file holds weights alone, so it has no graph to edit.")
    return model.graph


@dataclass(frozen=True)
class DeclareInput:
    """Says what an input is, where the file does not. An optional one becomes an input by this."""

    word: ClassVar[str] = "declare_input"
    name: str
    dtype: str
    rank: int

    def __str__(self) -> str:
        return f"Declare {self.name} as {self.dtype} with {self.rank} {'axis' if self.rank == 1 else 'axes'}"

    def apply(self, model: Model, control: Control | None = None) -> bool:
        """As one entry of the model's history."""
        graph = graph_to_edit(model)
        model.record(replace(model.revision, label=str(self), graph=graph.with_edits((*graph.edits, self)), edit=self))
        return True

    def applied(self, graph: Graph) -> Graph:
        if graph.for_inputs is None:
            raise EditError(f"'{self.name}' was not declared: this model's file states what its inputs are.")
        if self.name not in (known := (*graph.inputs, *graph.optional_inputs)):
            raise EditError(f"There is no input '{self.name}'.{suggestion(self.name, known)}")
        if self.dtype not in INPUT_DTYPES or not 0 <= self.rank <= MAX_RANK:
            choice = f"one of {', '.join(INPUT_DTYPES)}, with at most {MAX_RANK} axes"
            raise EditError(f"'{self.name}' was not declared: an input is {choice}.")
        edits, types = (*graph.edits, self), {**graph.declared_inputs}
        types[graph.source_names.get(self.name, self.name)] = ValueType(np.dtype(self.dtype), (None,) * self.rank)
        graph = replace(graph.for_inputs(types), declared_inputs=types)
        for each in changes(edits):
            graph = each.applied(graph)
        return graph


def changes(edits: Iterable[GraphEdit]) -> list[GraphEdit]:
    """Those after which the model is no longer that of its file."""
    return [each for each in edits if not isinstance(each, DeclareInput)]
