"""One side of a comparison: a model's tensors, and its values from a run or a dump."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, is_float, is_number, shape_text
from netloupe.engine.cancellation import Control
from netloupe.engine.comparing.fingerprints import match_names
from netloupe.engine.comparing.layouts import arranged, arrangements
from netloupe.engine.comparing.originals import as_converted, original_names
from netloupe.engine.comparing.sequences import flattened
from netloupe.engine.errors import InputError, NodeError
from netloupe.engine.model.graph import UNKNOWN, Graph, ValueType
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Model
from netloupe.engine.model.saved_run import SavedRun
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.operators.obstacles import obstacle
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.running.alterations import FULL, Precision
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.run import Run
from netloupe.engine.running.session import Session
from netloupe.engine.viewing.quantized import in_real_values, quantization_of, real_values

NOISE = {"float32": 2e-4, "float16": 2e-2, "bfloat16": 1e-1, "quantised": 1e-1}
"""What rounding alone may come to after many layers, relative to a value's largest magnitude."""


@dataclass(frozen=True, eq=False)
class Side:
    """One of the two things that `compare` takes."""

    title: str
    tensors: Mapping[str, Tensor] | None = None
    """None if it has nothing to say of the weights."""
    graph: Graph | None = None
    run: Run | None = None
    stored: Mapping[str, Tensor] = field(default_factory=dict)
    """Values, in place of a run."""
    precision: str = FULL
    """Of the stored values, if it is less than their type's."""
    notes: tuple[str, ...] = ()
    unlisted: tuple[str, ...] = ()
    """Entries of a checkpoint that cannot be read."""
    lends_weights: bool = False
    """It is a bare checkpoint, in the other side's graph."""
    moves_inputs: bool = False
    """It takes the other side's inputs in another layout."""
    optimised: frozenset[str] = frozenset()
    """Outputs that its optimisations have changed, so that they do not follow from its inner values."""
    failure: str = ""
    """Why it has no values, though it should."""
    keeps_levels: bool = False
    """Whether its quantised activations are compared as the integers that they are, and not by their real values."""

    @classmethod
    def of_model(cls, model: Model) -> "Side":
        """A model's tensors, with no run."""
        return cls(model.path.name if model.path else "the model", model.tensors, model.graph, unlisted=model.unlisted)

    @classmethod
    def of_run(cls, run: Run, title: str | None = None) -> "Side":
        """A run's model and all its forward values, wherever the cursor is."""
        (twin := run.twin()).fix_draws()
        return cls(title or cls.of_model(run.model).title, twin.model.tensors, twin.model.graph, twin)

    @classmethod
    def of_weights(cls, run: Run, tensors: Mapping[str, Tensor], title: str) -> "Side":
        """The same graph and inputs with other weights, such as a snapshot's, and without the what-ifs."""
        twin, graph = run.twin(tensors), graph_of(run.model)
        twin.fix_draws()
        if twin.alterations.overrides:
            twin.alter(overrides=())
        for name in twin.given:
            if name in graph.producers and not obstacle(graph.producers[name]):
                twin.withdraw(name)
        return cls(title, tensors, graph, twin)

    @classmethod
    def of_saved_run(cls, saved: SavedRun) -> "Side":
        """The arrays that a `SavedRun` kept."""
        values = {key.name: tensor for key, tensor in saved.arrays.items() if key.kind == "value"}
        coarsest = max((FULL, *Precision.of_saved_run(saved).reduced), key=NOISE.__getitem__)
        return cls(saved.name, stored=values, precision=coarsest)

    @classmethod
    def beside(cls, run: Run, other: Model, session: Session | None = None) -> "Side":
        """Another file, fed as `run` is. Without a graph, it is either weights for the run's graph or dumped values.

        A `session` of its graph keeps the packed weights from one run to the next.
        """
        side, graph = cls.of_model(other), graph_of(run.model)
        if other.graph:
            if other.missing_weights:
                return replace(side, failure=f"{side.title} lacks its weights, such as '{other.missing_weights[0]}'")
            try:
                inputs, is_moved = _inputs_for(other.graph, run, side.title)
                started = (session or Session(other)).start(inputs, budget=run.budget)
                return replace(cls.of_run(started), moves_inputs=is_moved)
            except InputError as error:
                return replace(side, failure=str(error).rstrip("."))
        if is_dump(other, run.model):
            return cls(side.title, stored=other.tensors)
        own, lent = run.model.tensors, as_converted(graph, other.tensors)
        weights = original_names(graph, lent) | match_names(own, lent)
        fitting = {
            name: lent[its] for name, its in weights.items() if name in own and lent[its].shape == own[name].shape
        }
        for name, tensor in fitting.items():
            if tensor.dtype != own[name].dtype:
                fitting[name] = ArrayTensor.of(tensor.read().astype(own[name].dtype))
        (twin := run.twin({**own, **fitting})).fix_draws()
        kept = [name for name in graph.weights if name not in fitting and name not in graph.fixed]
        notes = [
            f"{side.title} has nothing of the name and shape of '{name}' ({len(kept):,} in all), so it ran with A's."
            for name in kept[:1]
        ]
        return replace(side, graph=graph, run=twin, notes=tuple(notes), lends_weights=True)

    def laid_out_for(self, other: "Side") -> "Side":
        """If the other was converted from it, with its tensors laid out as they are there.

        Beside a runtime's dump of integers, it keeps its own.
        """
        if self.run and any(each.dtype.kind in "iu" and each.dtype.itemsize <= 2 for each in other.stored.values()):
            return replace(self, keeps_levels=True)
        tensors = self.tensors and as_converted(None if other.lends_weights else other.graph, self.tensors)
        return self if tensors is self.tensors else replace(self, tensors=tensors)

    @property
    def is_bare(self) -> bool:
        return self.graph is None or self.lends_weights

    @property
    def has_values(self) -> bool:
        return bool(self.run or self.stored or self.failure)

    @property
    def outputs(self) -> Mapping[str, str]:
        """Without a graph, any value may be one."""
        return self.graph.outputs if self.graph else {name: name for name in self.stored}

    @property
    def batch(self) -> int:
        """The size of the first axis, if all the inputs share it."""
        given = self.run.given if self.run else {}
        sizes = {given[name].shape[:1] for name in (self.graph.inputs if self.graph else ()) if name in given}
        return next(iter(sizes))[0] if len(sizes) == 1 and () not in sizes else 1

    @cached_property
    def weights(self) -> Mapping[str, Tensor]:
        """The tensors, with real values in place of integers that the graph scales."""
        tensors = self.tensors or {}
        names = self.graph.weights if self.graph and not self.lends_weights else ()
        return {**tensors, **{name: real for name in names if (real := real_values(self.graph, tensors, name))}}

    @cached_property
    def names(self) -> list[str]:
        """Of the values that depend on the inputs, in running order."""
        if self.run and self.graph:
            return [name for name in (*self.graph.inputs, *self.graph.producers) if name in self.graph.data]
        return list(self.stored)

    @cached_property
    def noise(self) -> float:
        """That of its arithmetic. Weights of a narrow type, unlike those that are only stored so, narrow that too."""
        kinds = {self.precision, *map(kind_of, self.stored.values())}
        kinds.update(map(str, {tensor.dtype for tensor in (self.tensors or {}).values()}))
        if self.run and self.graph:
            kinds |= self.run.alterations.precision.reduced
        if self.quantises:
            kinds.add("quantised")
        return max(NOISE.get(kind, NOISE["float32"]) for kind in kinds)

    @cached_property
    def quantises(self) -> bool:
        """Whether it computes with quantised values, so that its bytes stand for magnitudes and not for classes."""
        nodes = self.graph.nodes if self.run and self.graph else ()
        return any(traits_of(each).quantises for node in nodes for each in node.lowering)

    def as_compared(self, name: str, array: Array) -> Array:
        return array if self.keeps_levels else in_real_values(self.graph, name, array)

    def as_computed(self, name: str, array: Array) -> Array:
        found = None if self.keeps_levels else quantization_of(self.graph, name)
        return found.levels(array) if found else array

    def value(self, name: str, control: Control | None = None) -> Array:
        if self.run:
            return self.as_compared(name, flattened(self.run.read(Key(name), control, ahead=True)))
        if name not in self.stored:
            raise InputError(self.failure or f"{self.title} holds no '{name}'.")
        return self.stored[name].read()

    def compute(self, control: Control) -> None:
        """All its values in one go. Those that do not fit its budget are computed again when they are read."""
        if self.run:
            with suppress(NodeError):  # `values` tells of it.
                self.run.read_ahead(self.names, control)

    def values(self, notes: list[str], control: Control) -> Iterator[tuple[str, Array]]:
        """Those that are arrays of numbers. What lies beyond a node that cannot run is left out, with a note."""
        names, lost = self.names, set[str]()
        self.compute(control)
        for done, name in enumerate(names):
            control.report(done, len(names), f"Running {self.title}")
            node = self.graph.producers.get(name) if self.graph else None
            if node and not lost.isdisjoint((*node.reads, *node.outputs)):
                lost.add(name)
                continue
            try:
                array = self.value(name, control)
            except NodeError as error:
                lost.add(name)
                notes.append(f"{self.title} was compared only in part. {error}")
                continue
            if isinstance(array, np.ndarray) and is_number(array.dtype) and array.size:
                yield name, array


def kind_of(tensor: Tensor) -> str:
    """Which entry of `NOISE` it calls for."""
    return "quantised" if tensor.rounding else _kind(tensor.dtype, tensor.encoding)


@cache
def _kind(dtype: np.dtype[Any], encoding: str) -> str:
    if re.search("int[1-8]|palette|ezm7|i8x", encoding):
        return "quantised"
    return next((name for name in ("bfloat16", "float16") if name in f"{dtype} {encoding}"), "float32")


def is_dump(checkpoint: Model, model: Model) -> bool:
    """Whether it holds a graph's values rather than its weights, which it would have mostly by name or by shape."""
    graph, stored = graph_of(model), checkpoint.tensors
    named, shapes = len(match_names(graph.weights, stored)), {each.shape for each in model.tensors.values()}
    if 2 * named >= min(len(stored), len(graph.weights) + 1):
        return False
    is_named = match_names({*graph.data, *graph.outputs}, stored)
    return bool(is_named) or 2 * sum(each.shape in shapes for each in stored.values()) <= len(stored)


def _inputs_for(graph: Graph, run: Run, title: str) -> tuple[dict[str, Array], bool]:
    """Paired by name, or else in order, and with the channels where that graph has them; and whether any moved."""
    ours = [name for name in graph_of(run.model).inputs if name in run.given]
    names = graph.names_from(run.graph) if graph.source is run.graph.source else {}
    sources = match_names(graph.inputs, ours) | {names[name]: name for name in ours if names.get(name) in graph.inputs}
    rest, used = [name for name in graph.inputs if name not in sources], set(sources.values())
    sources |= dict(zip(rest, [name for name in ours if name not in used], strict=False))
    inputs, is_moved = {}, False
    for name, source in sources.items():
        array, declared = run.value(source), graph.types.get(name, UNKNOWN)
        if (given := quantization_of(run.graph, source)) != (taken := quantization_of(graph, name)):
            array = given.real(array) if given and (taken or is_float(declared.dtype or array.dtype)) else array
            array = taken.levels(array) if taken and is_float(array.dtype) else array
        if (fitting := _laid_out(array, declared)) is None:
            sizes = f"{shape_text(declared.shape)}, but '{source}' is {shape_text(array.shape)}"
            raise InputError(f"{title} cannot be fed the same: its input '{name}' takes {sizes}.")
        inputs[name], is_moved = fitting, is_moved or fitting is not array
    return _for_every_token(graph, inputs) | inputs, is_moved


def _for_every_token(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """One form of a language model takes a mask or positions that another does without."""
    if len(inputs) != 1 or (ids := next(iter(inputs.values()))).dtype.kind != "i" or ids.ndim != 2:
        return {}
    usual = {"attention_mask": np.ones_like(ids), "position_ids": np.indices(ids.shape)[1]}
    declared = {name: graph.types.get(name, UNKNOWN) for name in usual if name in graph.inputs}
    return {name: usual[name].astype(kind.dtype or ids.dtype) for name, kind in declared.items()}


def dumped_inputs(graph: Graph, stored: Mapping[str, Tensor]) -> dict[str, Array]:
    """All of a graph's inputs, with the channels where it has them; or none, if a dump or saved run lacks any."""
    sources = match_names(graph.inputs, stored)
    found = {name: _laid_out(stored[its].read(), graph.types.get(name, UNKNOWN)) for name, its in sources.items()}
    inputs = {name: array for name, array in found.items() if array is not None}
    return inputs if len(inputs) == len(graph.inputs) else {}


def _laid_out(array: Array, declared: ValueType) -> Array | None:
    if declared.admits(array.shape):
        return array
    every = range(array.ndim)
    moves = [(0, *every[2:], 1), (0, array.ndim - 1, *every[1:-1])] if array.ndim > 2 else []
    tries = [array.transpose(axes) for axes in moves]
    if shape := declared.static_shape:
        tries += [arranged(array, axes, shape) for axes in arrangements(array.shape, shape)]
    return next((each for each in tries if declared.admits(each.shape)), None)
