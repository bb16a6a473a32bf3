"""The default loss and activation for each output, inferred from the training data."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from netloupe.engine.arrays import Array, is_number
from netloupe.engine.model.declaring import types_of
from netloupe.engine.model.graph import UNKNOWN, ValueType
from netloupe.engine.model.model import Model
from netloupe.engine.probabilities import activation_for
from netloupe.engine.running.feeds import checked_inputs
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.session import Session
from netloupe.engine.running.shapes import infer_types
from netloupe.engine.training.examples import Examples

MOST_VALUES, MOST_SAMPLES = 1 << 27, 2000
"""No more of a data set is searched for classes that overlap."""


class Defaults:
    def __init__(self, model: Model, examples: Examples, batch: int) -> None:
        """`batch` is a number of samples that the model takes at once."""
        self._model, self._examples, self._batch = model, examples, batch

    def loss(self, name: str) -> str:
        """The one that the examples were read for, or else mse, or cross-entropy for class indices."""
        if known := getattr(self._examples, "losses", {}).get(name):
            return str(known)
        return "cross_entropy" if self._holds_indices(name) else "mse"

    def has_classes(self, name: str) -> bool:
        """Several of them: a single one is always a sigmoid's."""
        return self._shape(name)[1:2] > (1,)

    def activation(self, name: str) -> str | None:
        """One sample with overlapping classes settles it for all, though the others may look one-hot."""
        if self._holds_indices(name):
            return "softmax"
        if self._first[name].shape != self._shape(name):
            return None
        found, values = None, 0
        for sample in range(min(len(self._examples), MOST_SAMPLES)):
            arrays = self._examples.take([sample])
            found, values = activation_for(arrays[name], 1), values + sum(each.size for each in arrays.values())
            if found != "softmax" or values > MOST_VALUES:
                break
        return found

    def _holds_indices(self, name: str) -> bool:
        target = self._first[name]
        are_numbers = target.ndim and is_number(target.dtype)
        if not (are_numbers and (target.dtype.kind in "biu" or (target == np.rint(target)).all())):
            return False
        space = self._shape(name)[2:]
        return self.has_classes(name) and target.shape[1:] in (space, (1, *space))

    def _shape(self, name: str) -> tuple[int, ...]:
        """Where it depends on the data, only a run tells."""
        known = self._types.get(graph_of(self._model).resolve(name), UNKNOWN).static_shape
        return Session(self._model).run(self._inputs, [name])[name].shape if known is None else known

    @cached_property
    def _first(self) -> Mapping[str, Array]:
        return self._examples.take([0] * self._batch)

    @cached_property
    def _inputs(self) -> dict[str, Array]:
        graph = graph_of(self._model)
        given = checked_inputs(graph, {name: array for name, array in self._first.items() if name in graph.inputs})
        return {key.name: array for key, array in given.items()}

    @cached_property
    def _types(self) -> Mapping[str, ValueType]:
        return infer_types(self._model, types_of(self._inputs))
