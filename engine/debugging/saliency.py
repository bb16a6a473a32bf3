"""Why this prediction: what a logit, a voxel or a region owes to each place of the input."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, Index, is_float, shape_text, widened
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.model.graph import UNKNOWN, Graph, ValueType
from netloupe.engine.model.keys import Key
from netloupe.engine.objectives.losses import Objective
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.running.program import graph_of, known_value
from netloupe.engine.running.run import Run
from netloupe.engine.viewing.channels import channel_axis


def input_gradient(run: Run, value: str, index: Index, input: str, control: Control | None = None) -> Array:
    """The gradient of the sum of `value[index]` for an input. The run stays where it is."""
    return _gradient(run.twin(), value, index, input, control)


def saliency(run: Run, value: str, index: Index, input: str, control: Control | None = None) -> Array:
    """That gradient's magnitude; of a picture or a volume, the largest over the channels."""
    graph, magnitudes = graph_of(run.model), np.abs(input_gradient(run, value, index, input, control))
    axis = channel_axis(graph, input, magnitudes.ndim)
    return magnitudes.max(axis, keepdims=True) if magnitudes.ndim > 3 else magnitudes


def embedding_of(graph: Graph, input: str, types: Mapping[str, ValueType]) -> str | None:
    """Of an input of integers, such as token ids: the nearest value that holds a vector of floats for each."""
    own, names = types.get(input, UNKNOWN), [input]
    for name in names if own.shape and own.dtype is not None and not is_float(own.dtype) else ():
        known = types.get(name, UNKNOWN)
        if known.dtype is None or not is_float(known.dtype):
            given = (each for node in graph.consumers.get(name, ()) for each in node.outputs)
            names += [each for each in given if each in graph.data and each not in names]
        elif known.shape and known.shape[:-1] == own.shape:
            return name
    return None


def token_saliency(run: Run, value: str, index: Index, embedding: str, control: Control | None = None) -> Array:
    """For each token, the Euclidean norm of the gradient for its embedding. Integers have none of their own."""
    norms: Array = np.linalg.norm(widened(input_gradient(run, value, index, embedding, control)), axis=-1)
    return norms


def grad_cam(
    run: Run, value: str, index: Index, layer: str, control: Control | None = None, *, axis: int | None = None
) -> Array:
    """The channels of `layer`, each weighted by its mean gradient, summed and cut off at zero (Selvaraju et al., 2017).

    The result has the layer's shape with one channel. `axis` is that of the channels, by default as the graph has it.
    """

    def mean(gradient: Array, channels: int) -> Array:
        space = tuple(each for each in range(1, gradient.ndim) if each != channels)
        return np.asarray(gradient.mean(space, np.float64, keepdims=True))

    return _cam(run, value, index, layer, control, axis, mean)


def layer_cam(
    run: Run, value: str, index: Index, layer: str, control: Control | None = None, *, axis: int | None = None
) -> Array:
    """As `grad_cam`, but each cell is weighted by its own gradient, where that is positive (Jiang et al., 2021).

    A mean forgets where the gradient was, and so gives every voxel of a segmentation nearly the same map.
    """
    return _cam(run, value, index, layer, control, axis, lambda gradient, _: np.maximum(gradient, 0))


def hires_cam(
    run: Run, value: str, index: Index, layer: str, control: Control | None = None, *, axis: int | None = None
) -> Array:
    """As `layer_cam`, but what counts against the value is subtracted (Draelos and Carin, 2020)."""
    return _cam(run, value, index, layer, control, axis, lambda gradient, _: gradient)


def _cam(
    run: Run,
    value: str,
    index: Index,
    layer: str,
    control: Control | None,
    axis: int | None,
    weigh: Callable[[Array, int], Array],
) -> Array:
    graph, twin = graph_of(run.model), run.twin()
    layer = known_value(graph, layer)
    twin.plan([])  # Without the batch's statistics, as the gradient is.
    activations = widened(twin.read(Key(layer), control, ahead=True))
    if activations.ndim < 3:
        raise InputError(
            f"This map needs a layer with channels and space, but '{layer}' is {shape_text(activations.shape)}."
        )
    axis = (channel_axis(graph, layer, activations.ndim) if axis is None else axis) % activations.ndim
    weights = weigh(_gradient(twin, value, index, layer, control), axis)
    heat: Array = np.maximum((activations * weights.astype(activations.dtype)).sum(axis, keepdims=True), 0)
    return heat


@dataclass(frozen=True)
class Layers:
    """The values at which Grad-CAM can explain another."""

    names: tuple[str, ...]
    usual: str | None
    """The last that has several channels and some extent, and lies before a further layer with weights.

    For a dense value it is the last such that is coarser: at the value's own resolution, a voxel explains only itself.
    """
    is_dense: bool
    """Whether the value is a map itself, as a segmentation is."""

    @classmethod
    def before(cls, graph: Graph, value: str, types: Mapping[str, ValueType]) -> "Layers":
        upstream = graph.upstream([graph.resolve(value)])
        before = (node for node in graph.nodes if not upstream.isdisjoint(node.outputs))
        weighted = (node for node in before if any(traits_of(each).contracts for each in node.lowering))
        deep = graph.upstream(name for node in weighted for name in node.reads)
        rank = max((len(types.get(name, UNKNOWN).shape or ()) for name in graph.inputs), default=0)
        names = tuple(
            name
            for name in graph.producers
            if name in upstream and name in graph.data and _is_map(types.get(name), rank)
        )

        def cells(name: str) -> int:
            shape = types[name].static_shape
            return math.prod(shape) // max(1, shape[channel_axis(graph, name, rank)]) if shape else 0

        usual, own = [name for name in names if name in deep] or names, graph.resolve(value)
        coarser = [name for name in usual if own in names and 0 < cells(name) <= cells(own) / 2]
        return cls(names, next(reversed(coarser or usual), None), own in names)


def _is_map(known: ValueType | None, rank: int) -> bool:
    if not (known and known.shape and len(known.shape) == rank > 2 and known.dtype and is_float(known.dtype)):
        return False
    return sum(size != 1 for size in known.shape[1:]) > 1


def logits_of(graph: Graph, value: str) -> str:
    """What goes into a final sigmoid or softmax. The surer a prediction is, the less gradient gets through that."""
    node = graph.producers.get(graph.resolve(value))
    while node and [each.op for each in node.lowering] in (["Identity"], ["Cast"]):
        node = graph.producers.get(node.reads[0])
    return node.reads[0] if node and len(node.lowering) == 1 and traits_of(node.lowering[0]).activation else value


def _gradient(twin: Run, value: str, index: Index, source: str, control: Control | None) -> Array:
    key = Key(known_value(graph_of(twin.model), source), "gradient")
    twin.plan([Objective(value, "sum", index=index)], wrt=[source])
    if twin.step_of(key) is None:
        raise InputError(f"'{value}' does not depend smoothly on '{source}', so there is no gradient to show.")
    return twin.read(key, control, ahead=True)
