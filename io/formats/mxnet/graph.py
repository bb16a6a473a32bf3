"""From a symbol's layers to a `Graph`: which variables are weights, and what everything is called."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from netloupe.engine import Graph, Node, Tensor, ValueType
from netloupe.engine.arrays import DType, is_float
from netloupe.engine.model.graph import GraphSource, Primitive
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.formats.mxnet.layers import MxnetLayer, parse
from netloupe.io.formats.mxnet.operators import lower
from netloupe.io.formats.tvm.document import Entry
from netloupe.io.limits import with_few_outputs
from netloupe.io.lowering.builder import CannotLower, Lowering
from netloupe.io.lowering.names import UniqueNames, scope_of

WITH_WEIGHTS = ("Convolution", "Deconvolution", "FullyConnected", "BatchNorm", "LeakyReLU")
WITH_A_LABEL = ("SoftmaxOutput", "Softmax")


def build_graph(document: Any, tensors: Mapping[str, Tensor], source: GraphSource) -> Graph:
    layers, heads = parse(document)
    builder = _Builder(layers, heads, tensors)
    made = (builder.node(id) for id, layer in enumerate(layers) if layer.op != "null")
    nodes = tuple(with_few_outputs(made, lambda node: node.outputs))
    outputs = {f"output_{place}": builder.value(entry) for place, entry in enumerate(heads)}
    read = {*outputs.values(), *(name for node in nodes for name in node.inputs)}
    variables = dict.fromkeys(builder.names[id] for id, layer in enumerate(layers) if layer.op == "null")
    inputs = tuple(name for name in variables if name in read and name not in builder.weights)
    types = {name: ValueType(builder.dtype, _input_shape(name, nodes, tensors)) for name in inputs}
    types |= {
        name: ValueType(builder.dtype) for name in builder.weights if name in tensors and is_float(tensors[name].dtype)
    }
    return Graph(nodes, inputs, outputs, tuple(builder.weights), frozenset(builder.fixed), types, source=source)


def _input_shape(name: str, nodes: tuple[Node, ...], tensors: Mapping[str, Tensor]) -> tuple[int | None, ...] | None:
    """No shape is stored, but a convolution that reads the input gives away its rank and channels."""
    for node in nodes:
        if node.op == "Convolution" and not node.problem and node.inputs[0] == name and node.inputs[1] in tensors:
            with suppress(ValueError):
                _, channels, *kernel = tensors[node.inputs[1]].shape
                return (None, channels * node.lowering[-1].attributes["group"], *[None] * len(kernel))
    return None


class _Builder:
    def __init__(self, layers: list[MxnetLayer], heads: tuple[Entry, ...], tensors: Mapping[str, Tensor]) -> None:
        self.layers, self.tensors = layers, tensors
        self.weights: dict[str, None] = {}
        self.fixed: set[str] = set()
        # Without the parameters' file, a variable's place tells what it is.
        prefixes = {
            entry[0]: "aux" if layer.op == "BatchNorm" and place >= 3 else "arg"
            for layer in layers
            if layer.op in WITH_WEIGHTS
            for place, entry in enumerate(layer.inputs[1:], 1)
        }
        variables = {
            id: self._variable(each.name, prefixes.get(id)) for id, each in enumerate(layers) if each.op == "null"
        }
        repeats, names = Counter(layer.name for layer in layers), UniqueNames([*variables.values(), *tensors])
        self.names = [
            variables[id]
            if id in variables
            else names.fresh(each.name if repeats[each.name] == 1 else f"{each.name}_{id}")
            for id, each in enumerate(layers)
        ]
        entries = [*heads, *(entry for layer in layers for entry in layer.inputs)]
        self.outputs_read = {id: index + 1 for id, index in sorted(entries)}
        self.internal = UniqueNames([*self.names, *map(self.value, entries), *tensors])
        stored = (tensors[name].dtype for name in self.weights if name in tensors)
        # A half-precision model keeps its batch norms in float32, so the widest type fits all.
        floats = [DTYPES["float32"], *filter(is_float, stored)]
        self.dtype: DType = max(floats, key=lambda dtype: dtype.itemsize)

    def _variable(self, name: str, prefix: str | None) -> str:
        stored = next((each for each in (f"arg:{name}", f"aux:{name}", name) if each in self.tensors), None)
        if not (weight := stored or (prefix and f"{prefix}:{name}")):
            return name
        self.weights[weight] = None
        if prefix == "aux":
            self.fixed.add(weight)
        return weight

    def value(self, entry: Entry) -> str:
        id, index = entry
        return f"{self.names[id]}:{index}" if index else self.names[id]

    def node(self, id: int) -> Node:
        layer, name = self.layers[id], self.names[id]
        inputs = tuple(map(self.value, layer.inputs[: 1 if layer.op in WITH_A_LABEL else None]))
        if layer.op == "BatchNorm" and len(inputs) == 3:
            inputs += tuple(self._variable(f"{layer.name}_moving_{what}", "aux") for what in ("mean", "var"))
        emit, count, problem = Lowering(name, self.internal), self.outputs_read.get(id, 1), None
        lowering: tuple[Primitive, ...] = ()
        try:
            results = lower(layer, emit, inputs, self.dtype)
            if len(results) < count:
                raise CannotLower(f"the graph reads its output {count - 1}, which Netloupe does not compute")
            count = len(results)
            lowering = emit.finish(results, [self.value((id, index)) for index in range(count)])
        except CannotLower as error:
            problem = str(error)
        outputs = tuple(self.value((id, index)) for index in range(count))
        attributes = {key: value for key, value in layer.attributes.items() if value is not None}
        return Node(name, layer.op, inputs, outputs, attributes, lowering, problem, scope=scope_of(layer.name))
