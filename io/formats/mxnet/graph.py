"""From a symbol's layers to a `Graph`: which variables are weights, and what everything is called."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from netloupe.engine import Graph, Node, Tensor, ValueType
from netloupe.engine.arrays import is_float
from netloupe.engine.model.graph import GraphSource
from netloupe.engine.model.names import UniqueNames
from netloupe.io.formats.mxnet.layers import SymbolNode, parse
from netloupe.io.formats.mxnet.operators import lower_node
from netloupe.io.formats.tvm.document import Wiring
from netloupe.io.limits import with_few_outputs
from netloupe.io.lowering.context import FLOAT, NodeContext
from netloupe.io.lowering.names import scope_of
from netloupe.io.lowering.nodes import NodeBuilder

WITH_WEIGHTS = ("Convolution", "Deconvolution", "FullyConnected", "BatchNorm", "LeakyReLU")
WITH_A_LABEL = ("SoftmaxOutput", "Softmax")


def build_graph(source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
    layers, heads = parse(source.document())
    weights: dict[str, None] = {}
    fixed = set()

    def variable(name: str, prefix: str | None) -> str:
        stored = next((each for each in (f"arg:{name}", f"aux:{name}", name) if each in tensors), None)
        if not (weight := stored or (prefix and f"{prefix}:{name}")):
            return name
        weights[weight] = None
        if prefix == "aux":
            fixed.add(weight)
        return weight

    prefixes = _prefixes(layers)
    variables = {id: variable(each.name, prefixes.get(id)) for id, each in enumerate(layers) if each.op == "null"}
    repeats, unique = Counter(layer.name for layer in layers), UniqueNames([*variables.values(), *tensors])
    names = [
        variables[id]
        if id in variables
        else unique.fresh(each.name if repeats[each.name] == 1 else f"{each.name}_{id}")
        for id, each in enumerate(layers)
    ]
    wiring = Wiring(names, (entry for layer in layers for entry in layer.inputs), heads)
    builder = NodeBuilder(lower_node, UniqueNames([*wiring.taken, *tensors]))
    # A half-precision model keeps its batch norms in float32, so the widest type fits all.
    floats = [FLOAT, *filter(is_float, (tensors[name].dtype for name in weights if name in tensors))]
    working = ValueType(max(floats, key=lambda dtype: dtype.itemsize))
    for name in variables.values():
        builder.declare(name, working)

    def node(id: int, layer: SymbolNode) -> Node:
        inputs = wiring.values(layer.inputs[: 1 if layer.op in WITH_A_LABEL else None])
        if layer.op == "BatchNorm" and len(inputs) == 3:
            inputs += tuple(variable(f"{layer.name}_moving_{what}", "aux") for what in ("mean", "var"))
        scope = scope_of(layer.name)
        return builder.node(NodeContext(names[id], layer.op, inputs, wiring.outputs(id), layer.attributes, scope=scope))

    made = (node(id, layer) for id, layer in enumerate(layers) if layer.op != "null")
    nodes = tuple(with_few_outputs(made, lambda node: node.outputs))
    read = {*wiring.heads.values(), *(name for node in nodes for name in node.inputs)}
    inputs = tuple(name for name in dict.fromkeys(variables.values()) if name in read and name not in weights)
    types = {name: ValueType(working.dtype, _input_shape(name, nodes, tensors)) for name in inputs}
    types |= {name: working for name in weights if name in tensors and is_float(tensors[name].dtype)}
    return Graph(nodes, inputs, wiring.heads, tuple(weights), frozenset(fixed), types, source=source)


def _prefixes(layers: list[SymbolNode]) -> dict[int, str]:
    """Without the parameters' file, a variable's place tells what it is."""
    return {
        entry[0]: "aux" if layer.op == "BatchNorm" and place >= 3 else "arg"
        for layer in layers
        if layer.op in WITH_WEIGHTS
        for place, entry in enumerate(layer.inputs[1:], 1)
    }


def _input_shape(name: str, nodes: tuple[Node, ...], tensors: Mapping[str, Tensor]) -> tuple[int | None, ...] | None:
    """No shape is stored, but a convolution that reads the input gives away its rank and channels."""
    for node in nodes:
        if node.op == "Convolution" and not node.problem and node.inputs[0] == name and node.inputs[1] in tensors:
            with suppress(ValueError):
                _, channels, *kernel = tensors[node.inputs[1]].shape
                return (None, channels * node.lowering[-1].attributes["group"], *[None] * len(kernel))
    return None
