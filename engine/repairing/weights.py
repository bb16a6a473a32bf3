"""Whether a layer's narrow weights were made from the wide ones. Rounding cannot explain those of another training."""

from collections.abc import Iterator

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.comparing.measures import PLACES
from netloupe.engine.model.model import Model
from netloupe.engine.repairing.forms import Read
from netloupe.engine.repairing.regions import Region
from netloupe.engine.running.program import graph_of
from netloupe.engine.viewing.quantized import DequantizedTensor, real_values

FOLDED = ("BatchNormalization", "Mul", "Div")
"""A converter may have folded these into the weights before them."""
FLOAT_SLACK, CODE_SLACK = 0.01, 0.6
"""The median error that is allowed, as a share of the weights' root mean square, where no step is known."""


def mismatched_weight(narrow: Model, ours: Region, wide: Model, theirs: Region, read: Read) -> str | None:
    """The first wide matrix or filter that is unlike each narrow one of its size."""
    if len(theirs.working) > 1 and any(node.op in FOLDED for node in theirs.working):
        return None
    names = [
        name for name in theirs.weights if len(wide.tensors[name].shape) > 1 and is_float(wide.tensors[name].dtype)
    ]
    decoded = list(_decoded(narrow, ours, read)) if names else []
    for name in names:
        weight = wide.tensors[name].read()
        alike = [(real, step) for real, step in decoded if real.size == weight.size > 1]
        if alike and not any(_are_close(way, weight, step) for real, step in alike for way in (real, real.T)):
            return name
    return None


def _decoded(model: Model, region: Region, read: Read) -> Iterator[tuple[Array, float]]:
    """Real values, each with the error that rounding explains."""
    graph, tensors = graph_of(model), model.tensors
    for name in region.weights:
        if real := real_values(graph, tensors, name):
            yield real.read(), real.step
        elif is_float(tensors[name].dtype):
            yield (array := tensors[name].read()), FLOAT_SLACK * _magnitude(array)
    for node in region.working:
        if node.op == "QGemm" and all(name in tensors for name in node.inputs[3:6]):
            levels, scale, zero = (tensors[name] for name in node.inputs[3:6])
            axis = int(not node.attributes.get("transB"))
            real = DequantizedTensor(levels.shape, np.dtype(np.float32), levels, scale, zero, axis, 0)
            yield real.read(), real.step
        for each in node.lowering:
            if each.inputs and each.inputs[0] in node.packed and graph.data.isdisjoint(each.inputs):
                yield (array := read(each.outputs[0])), CODE_SLACK * _magnitude(array)


def _are_close(real: Array, weight: Array, step: float) -> bool:
    """By the median, since a quantiser may clip the outliers."""
    with np.errstate(all="ignore"):
        return not np.median(abs(_sampled(real) - _sampled(weight))) > step


def _magnitude(array: Array) -> float:
    return float(np.sqrt(np.mean(_sampled(array) ** 2))) if array.size else 0.0


def _sampled(array: Array) -> Array:
    return np.asarray(array.flat[(PLACES * array.size).astype(np.intp)], np.float64)
