"""The forms in which a narrow model holds one value: as it is computed, quantised, dequantised or cast."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array, DType, is_float
from netloupe.engine.model.graph import Graph, Node, Primitive
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.quantization import Quantization
from netloupe.engine.running.forward import apply

QUANTISERS = ("QuantizeLinear", "DynamicQuantizeLinear")
CONVERSIONS = (*QUANTISERS, "DequantizeLinear", "Cast")
LINEAR = ("QLinearConv", "QLinearMatMul")
Read = Callable[[str], Array]


@dataclass(frozen=True, eq=False)
class Form:
    name: str
    dtype: DType
    quantization: Quantization | None = None

    def real(self, array: Array) -> Array:
        return self.quantization.real(array) if self.quantization else array

    def of(self, real: Array) -> Array:
        if self.quantization:
            return apply(Primitive("QuantizeLinear", ("x", "scale", "zero"), ("y",)), real, *self.quantization)[0]
        with np.errstate(over="ignore"):
            return real.astype(self.dtype, copy=False)


def forms_of(graph: Graph, value: str, read: Read) -> list[Form]:
    """A node's result, and the conversions of it that belong to the node and not to its readers.

    Those are the ones that widen it, and a rounding that all its readers see undone at once, as in the QDQ form.
    """
    found = [_form(graph, value, read)]
    readers = [node for node in graph.consumers.get(value, ()) if not node.only_measures]
    if value not in graph.outputs.values() and all(_is_round_trip(graph, each) for each in readers):
        rounded = [_form(graph, each.outputs[0], read) for each in readers]
        found += rounded if all(each.quantization for each in rounded) else []
    for form in list(found):
        for node in graph.consumers.get(form.name, ()):
            widens = node.op == "Cast" and is_float(form.dtype) and form.dtype.itemsize < 4
            if widens or (node.op == "DequantizeLinear" and form.quantization):
                found += [Form(name, dtype) for name in node.outputs if is_float(dtype := read(name).dtype)]
    return found


def most_rounded(forms: list[Form]) -> Form:
    """The one that has been through all the rounding. That may stand in for a Relu, which the quantiser then drops."""
    return next((each for each in forms if each.quantization), forms[0])


def only_moves(node: Node) -> bool:
    """Whether its results are elements of its first input."""
    traits = list(map(traits_of, node.lowering))
    return node.op == "MaxPool" or (
        bool(traits and node.inputs) and all(each.passthrough or each.picks for each in traits)
    )


def _is_round_trip(graph: Graph, node: Node) -> bool:
    after = graph.consumers.get(node.outputs[0], ()) if node.op == "QuantizeLinear" else ()
    return bool(after) and all(each.op == "DequantizeLinear" for each in after)


def _form(graph: Graph, value: str, read: Read) -> Form:
    dtype = read(value).dtype
    for scale, zero in _factors(graph, value) if dtype.kind in "iu" and dtype.itemsize < 4 else ():
        if scale in graph.values and scale not in graph.data and read(scale).size == 1:
            level = read(zero).reshape(()) if zero else np.zeros((), dtype)
            return Form(value, dtype, Quantization(read(scale).reshape(()).astype(np.float32), level))
    return Form(value, dtype)


def _factors(graph: Graph, value: str) -> Iterator[tuple[str, str]]:
    """The scales and zero points that it is read with, then those that it was made with."""
    for each in graph.readers(value):
        if each.op in ("DequantizeLinear", *LINEAR) and each.inputs[0] == value:
            yield each.inputs[1], (*each.inputs, "")[2]
    while (node := graph.producers.get(value)) and node.inputs and (only_moves(node) or node.op == "Relu"):
        value = node.inputs[0]
    for each in node.lowering[-1:] if node else ():
        if each.op == "QuantizeLinear":
            yield each.inputs[1], (*each.inputs, "")[2]
        elif each.op in LINEAR:
            yield each.inputs[6], each.inputs[7]
