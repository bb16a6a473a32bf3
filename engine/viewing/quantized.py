"""The real values of the weights and activations that a graph keeps as integers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.model.graph import UNKNOWN, Graph
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.quantization import Quantization, dequantized, spread


@dataclass(frozen=True, eq=False)
class DequantizedTensor(Tensor):
    levels: Tensor
    scale: Tensor
    zero: Tensor | None
    axis: int
    block: int

    @property
    def encoding(self) -> str:
        return self.levels.dtype.name

    @property
    def step(self) -> float:
        """The widest gap between neighbouring levels."""
        return float(abs(self.scale.read().astype(np.float32)).max(initial=0))

    def _decode(self) -> Array:
        factors = (each.read() if each else None for each in (self.scale, self.zero))
        return dequantized(self.levels.read(), *(spread(each, self.shape, self.axis, self.block) for each in factors))


def quantization_of(graph: Graph | None, value: str) -> Quantization | None:
    """If the nodes that make or read a value hold its scale themselves, so that no node gives its real values."""
    if not graph or not (dtype := graph.types.get(value, UNKNOWN).dtype) or dtype.kind not in "iu":
        return None
    for node in filter(None, (graph.producers.get(value), *graph.consumers.get(value, ()))):
        constants = {each.outputs[0]: each.attributes.get("value") for each in node.lowering if each.op == "Constant"}
        for each in node.lowering:
            held = {"QuantizeLinear": each.outputs[:1], "DequantizeLinear": each.inputs[:1]}.get(each.op)
            scale, zero = (constants.get(name) for name in (*each.inputs, "", "", "")[1:3])
            if held == (value,) and isinstance(scale, np.ndarray) and isinstance(zero, np.ndarray) and not scale.ndim:
                return None if scale == 1 and not zero and zero.dtype == np.int8 else Quantization(scale, zero)
    return None


def in_real_values(graph: Graph | None, value: str, array: Array) -> Array:
    """The array itself, unless the value is quantised."""
    found = quantization_of(graph, graph.resolve(value) if graph else value)
    return found.real(array) if found else array


def real_values(graph: Graph | None, tensors: Mapping[str, Tensor], name: str) -> DequantizedTensor | None:
    levels = tensors.get(name)
    if not (graph and levels and levels.shape) or (is_float(levels.dtype) and levels.dtype.itemsize > 1):
        return None
    for scale, zero, axis, block in _uses(graph, name):
        if scale in tensors and (not zero or zero in tensors):
            factors, along = (tensors[scale], tensors.get(zero)), axis % len(levels.shape)
            real = DequantizedTensor(levels.shape, np.dtype(np.float32), levels, *factors, along, block)
            if all(_fits(real, each) for each in factors if each):
                return real
    return None


def _fits(real: DequantizedTensor, factor: Tensor) -> bool:
    if real.block:
        blocks = [-(-size // real.block) if axis == real.axis else size for axis, size in enumerate(real.shape)]
        return list(factor.shape) == blocks
    return factor.size in (1, real.shape[real.axis])


def _uses(graph: Graph, name: str) -> Iterator[tuple[str, str, int, int]]:
    """The names of a scale and a zero point, their axis and their block size."""
    for each in graph.readers(name):
        inputs, traits = (*each.inputs, "", "", "", "", ""), traits_of(each)
        if traits.dequantises and inputs[0] == name:
            yield inputs[1], inputs[2], each.attributes.get("axis", 1), each.attributes.get("block_size", 0)
        elif inputs[0] == name and traits.tables and traits.rearranges:
            rows = (after for after in graph.readers(each.outputs[0]) if traits_of(after).dequantises)
            yield from ((after.inputs[1], (*after.inputs, "")[2], -1, 0) for after in rows)
        elif (place := traits.levels) and inputs[place] == name:
            axis = 0 if traits.channels_first else -1
            if traits.quantises:
                yield inputs[place + 1], inputs[place + 2], axis, 0
            else:
                yield from ((scale, inputs[3], axis, 0) for scale in _later_scales(graph, each.outputs[0]))


def _later_scales(graph: Graph, sums: str) -> Iterator[str]:
    """Whole sums are cast, and multiplied by the product of the input's scale and the weight's."""
    casts = (each.outputs[0] for each in graph.readers(sums) if each.op == "Cast")
    for product in (each for cast in casts for each in graph.readers(cast) if each.op == "Mul"):
        for factor in product.inputs:
            if (node := graph.producers.get(factor)) and [each.op for each in node.lowering] == ["Mul"]:
                yield from node.inputs
