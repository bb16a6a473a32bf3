"""Running and differentiating a model in one go."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array, widened
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.kernels import buffers
from netloupe.engine.model.declaring import declarations, declared, follow_inputs, types_of
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.graph_edits import DeclareInput
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Model
from netloupe.engine.model.sequences import TensorSequence
from netloupe.engine.objectives.activations import remembered
from netloupe.engine.objectives.losses import Objective
from netloupe.engine.running.alterations import Alterations, Precision
from netloupe.engine.running.executor import thread_count
from netloupe.engine.running.feeds import checked_inputs, float_names, targets_of
from netloupe.engine.running.program import Program, graph_of, known_value, plan
from netloupe.engine.running.run import Run
from netloupe.engine.running.runtime import Runtime


class Session:
    """Runs a model as it stands, edits to weights and graph included. Returned arrays belong to the caller.

    `threads` defaults to every core; results do not depend on it. `exact` rules out Winograd convolutions, whose
    rounding error is some ten times that of direct ones. `precision` simulates float16 or bfloat16.

    `inputs` may also name a weight or a node's output: that array is then used in its place.
    """

    def __init__(
        self, model: Model, threads: int | None = None, *, exact: bool = False, precision: Precision | str = "float32"
    ) -> None:
        self.model = model
        self._alterations = Alterations(Precision(precision) if isinstance(precision, str) else precision)
        graph_of(model)
        self.threads, self._exact = thread_count(threads), exact
        self._runtime: Runtime | None = None
        self._followed: tuple[Graph, list[DeclareInput], Session] | None = None
        self._is_variant = False

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        outputs: Collection[str] | None = None,
        *,
        control: Control | None = None,
    ) -> dict[str, Array]:
        """The graph's outputs, or any of its values by name. Nothing else is kept."""
        if other := self._variant(inputs):
            return other.run(inputs, outputs, control=control)
        graph = (runtime := self._current()).graph
        given = checked_inputs(graph, inputs)
        wanted = {name: Key(known_value(graph, name)) for name in (graph.outputs if outputs is None else outputs)}
        program = runtime.forward(self.model, self._alterations)
        values = runtime.run(program, self.model.revision, given, list(wanted.values()), control or Control())
        return _owned({name: values[key] for name, key in wanted.items()})

    def gradients(
        self,
        inputs: Mapping[str, ArrayLike],
        targets: Mapping[str, ArrayLike] | Sequence[Objective],
        loss: str = "mse",
        wrt: Collection[str] | None = None,
        *,
        activation: str | None = None,
        control: Control | None = None,
    ) -> dict[str, Array]:
        """The gradients of the summed losses for `wrt`: any values, by default every float weight and input.

        `targets` maps outputs to what they should be; a list of objectives can give each its own loss and region.
        """
        if other := self._variant(inputs):
            return other.gradients(inputs, targets, loss, wrt, activation=activation, control=control)
        if isinstance(targets, Mapping):
            chosen = remembered(self.model) | dict.fromkeys(targets if activation else (), activation)
            targets = [Objective(name, loss, target, activation=chosen.get(name)) for name, target in targets.items()]
        if not targets:
            raise InputError("A gradient needs a loss: give a target for at least one output.")
        graph = (runtime := self._current()).graph
        given = checked_inputs(graph, inputs) | targets_of(graph, targets)
        wrt = None if wrt is None else (wrt,) if isinstance(wrt, str) else tuple(wrt)
        goals = tuple(objective.identity for objective in targets)
        signature = (frozenset(given), float_names(given), goals, wrt)
        program = runtime.program(
            signature, partial(plan, self.model, given, targets, wrt=wrt, alterations=self._alterations)
        )
        wanted = [_gradient_key(program, graph.resolve(name)) for name in program.differentiated]
        values = runtime.run(program, self.model.revision, given, wanted, control or Control())
        found = zip(program.differentiated, wanted, strict=True)
        return _owned(
            {
                name: values[key] if key.kind == "gradient" else np.zeros_like(widened(values[key]))
                for name, key in found
            }
        )

    def start(self, inputs: Mapping[str, ArrayLike], *, budget: int | None = None) -> Run:
        """A run to step through, with its cursor before the first node.

        It keeps up to `budget` bytes of values, by default half of the memory. Others are recomputed when read.
        """
        follow_inputs(self.model, types_of(inputs))
        program = (runtime := self._current()).forward(self.model, self._alterations)
        return Run(self.model, runtime.executor, inputs, self._alterations, budget, program)

    def _variant(self, inputs: Mapping[str, ArrayLike]) -> "Session | None":
        """If these inputs call for another graph than the model's, a session with that. The model stays as it is."""
        graph, revision = graph_of(self.model), self.model.revision
        if self._is_variant or not (graph.for_inputs and (edits := declarations(graph, types_of(inputs)))):
            return None
        if (followed := self._followed) is None or followed[:2] != (graph, edits):
            other = copy.copy(self)
            other.model, other._runtime = Model(declared(graph, edits), {}, path=self.model.path), None
            other._is_variant = True
            self._followed = followed = graph, edits, other
        other = followed[2]
        if other.model.tensors is not revision.tensors:
            other.model.record(replace(revision, graph=other.model.graph), amend=True)
        other.model.settings = self.model.settings
        return other

    def _current(self) -> Runtime:
        if (old := self._runtime) and old.serves(self.model.graph):
            return old
        self._runtime = runtime = Runtime(graph_of(self.model), self.threads, self._exact)
        if old:
            runtime.inherit(old)
        return runtime


def _gradient_key(program: Program, value: str) -> Key:
    """For a value that these losses do not depend on, the value itself: its gradient is zeros of that shape."""
    gradient = Key(value, "gradient")
    return gradient if gradient in program.producers else Key(value)


def _owned(results: dict[str, Any]) -> dict[str, Array]:
    """Copy those that are views of a weight, of an input or of one another."""
    owners = set()
    for name, array in results.items():
        if isinstance(array, np.ndarray):
            owner = id(buffers.owner(array))
            if owner in owners or not array.flags.writeable:
                results[name] = np.array(array)
            owners.add(owner)
        elif isinstance(array, TensorSequence):
            results[name] = [np.array(each) for each in array]
    return results
