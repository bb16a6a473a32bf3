"""What stands on one side of a comparison: tensors, and values that are either computed or stored."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from netloupe.engine.arrays import Array, is_number, shape_text
from netloupe.engine.comparing.layouts import arranged, arrangements
from netloupe.engine.comparing.likeness import namesakes_of
from netloupe.engine.control import Control
from netloupe.engine.debugging.problems import obstacle
from netloupe.engine.debugging.saved import SavedRun
from netloupe.engine.errors import InputError, NodeError
from netloupe.engine.model.graph import Graph, ValueType
from netloupe.engine.model.model import Model
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.running.alterations import FULL
from netloupe.engine.running.program import graph_of
from netloupe.engine.running.run import Run
from netloupe.engine.running.session import Session
from netloupe.engine.running.steps import Key

NOISE = {"float32": 2e-4, "float16": 2e-2, "bfloat16": 1e-1, "quantised": 1e-1}
"""What rounding alone may come to after many layers, relative to a value's largest magnitude."""


@dataclass(frozen=True, eq=False)
class Side:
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

    @classmethod
    def of_model(cls, model: Model) -> "Side":
        """Its tensors alone."""
        return cls(model.path.name if model.path else "the model", model.tensors, model.graph)

    @classmethod
    def of_run(cls, run: Run, title: str | None = None) -> "Side":
        """Its model as it is now, and all its forward values, however far its cursor is."""
        twin = run.twin()
        return cls(title or cls.of_model(run.model).title, twin.model.tensors, twin.model.graph, twin)

    @classmethod
    def of_weights(cls, run: Run, tensors: Mapping[str, Tensor], title: str) -> "Side":
        """The same graph and inputs with other weights, such as a snapshot's, and without the what-ifs."""
        twin, graph = run.twin(tensors), graph_of(run.model)
        if twin.alterations.overrides:
            twin.alter(overrides=())
        for name in twin.given:
            if name in graph.producers and not obstacle(graph.producers[name]):
                twin.withdraw(name)
        return cls(title, tensors, graph, twin)

    @classmethod
    def of_saved_run(cls, saved: SavedRun) -> "Side":
        values = {key.name: tensor for key, tensor in saved.arrays.items() if key.kind == "value"}
        coarsest = max((FULL, *saved.precision.reduced), key=NOISE.__getitem__)
        return cls(saved.name, stored=values, precision=coarsest)

    @classmethod
    def beside(cls, run: Run, other: Model) -> "Side":
        """Another file, fed as `run` is. Without a graph, it is either weights for the run's graph or dumped values."""
        side, graph = cls.of_model(other), graph_of(run.model)
        if other.graph:
            return cls.of_run(Session(other).start(_inputs_for(other.graph, run, side.title), budget=run.budget))
        if is_dump(other, graph):
            return cls(side.title, stored=other.tensors)
        weights, own = namesakes_of(run.model.tensors, other.tensors), run.model.tensors
        fitting = {
            name: other.tensors[its] for name, its in weights.items() if other.tensors[its].shape == own[name].shape
        }
        for name, tensor in fitting.items():
            if tensor.dtype != own[name].dtype:
                fitting[name] = ArrayTensor.of(tensor.read().astype(own[name].dtype))
        twin = run.twin({**own, **fitting})
        kept = [name for name in graph.weights if name not in fitting and name not in graph.fixed]
        notes = [
            f"{side.title} has nothing of the name and shape of '{name}' ({len(kept):,} in all), so it ran with A's."
            for name in kept[:1]
        ]
        return cls(side.title, other.tensors, graph, twin, notes=tuple(notes))

    @property
    def names(self) -> list[str]:
        """Of the values that depend on the inputs, in running order."""
        if self.run and self.graph:
            return [name for name in (*self.graph.inputs, *self.graph.producers) if name in self.graph.data]
        return list(self.stored)

    @property
    def noise(self) -> float:
        """That of its arithmetic. Weights of a narrow type, unlike those that are only stored so, narrow that too."""
        kinds = {self.precision, *map(kind_of, self.stored.values())}
        kinds.update(str(tensor.dtype) for tensor in (self.tensors or {}).values())
        if self.run and self.graph:
            kinds |= self.run.alterations.precision.reduced
        if self.quantises:
            kinds.add("quantised")
        return max(NOISE.get(kind, NOISE["float32"]) for kind in kinds)

    @cached_property
    def quantises(self) -> bool:
        """Whether it computes with quantised values, so that its bytes stand for magnitudes and not for classes."""
        nodes = self.graph.nodes if self.run and self.graph else ()
        return any("Quantize" in each.op for node in nodes for each in node.lowering)

    def value(self, name: str, control: Control | None = None) -> Array:
        return self.run.read(Key(name), control, ahead=True) if self.run else self.stored[name].read()

    def values(self, notes: list[str], control: Control) -> Iterator[tuple[str, Array]]:
        """Those that are arrays of numbers. What lies beyond a node that cannot run is left out, with a note."""
        names, lost = self.names, set[str]()
        for done, name in enumerate(names):
            control.report(done, len(names), f"Running {self.title}")
            node = self.graph.producers.get(name) if self.graph else None
            if node and not lost.isdisjoint((*node.reads, *node.outputs)):
                lost.add(name)
                continue
            try:
                with control.part(done, len(names)):
                    array = self.value(name, control)
            except NodeError as error:
                lost.add(name)
                notes.append(f"{self.title} was compared only in part. {error}")
                continue
            if isinstance(array, np.ndarray) and is_number(array.dtype) and array.size:
                yield name, array


def kind_of(tensor: Tensor) -> str:
    """Which entry of `NOISE` it calls for."""
    if re.search("int[1-8]|palette|ezm7|i8x", tensor.encoding):
        return "quantised"
    return next((name for name in ("bfloat16", "float16") if name in f"{tensor.dtype} {tensor.encoding}"), "float32")


def is_dump(checkpoint: Model, graph: Graph) -> bool:
    """Whether it holds a graph's values rather than its weights, which it would have mostly by name."""
    named = len(namesakes_of(graph.weights, checkpoint.tensors))
    return 2 * named < len(checkpoint.tensors) and 2 * named < len(graph.weights) + 1


def _inputs_for(graph: Graph, run: Run, title: str) -> dict[str, Array]:
    """Paired by name, or else in order, and with the channels where that graph has them."""
    ours = [name for name in graph_of(run.model).inputs if name in run.given]
    sources = namesakes_of(graph.inputs, ours)
    rest = [name for name in graph.inputs if name not in sources]
    sources |= dict(zip(rest, [name for name in ours if name not in sources.values()], strict=False))
    inputs = {}
    for name, source in sources.items():
        array, declared = run.value(source), graph.types.get(name, ValueType())
        if (fitting := _laid_out(array, declared)) is None:
            sizes = f"{shape_text(declared.shape)}, but '{source}' is {shape_text(array.shape)}"
            raise InputError(f"{title} cannot be fed the same: its input '{name}' takes {sizes}.")
        inputs[name] = fitting
    return inputs


def dumped_inputs(graph: Graph, stored: Mapping[str, Tensor]) -> dict[str, Array]:
    """All of a graph's inputs, with the channels where it has them; or none, if a dump or saved run lacks any."""
    sources = namesakes_of(graph.inputs, stored)
    found = {name: _laid_out(stored[its].read(), graph.types.get(name, ValueType())) for name, its in sources.items()}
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
