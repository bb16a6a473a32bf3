"""The narrow graph with the wide model's version of some layers."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from netloupe.engine.arrays import Array, DType
from netloupe.engine.model.graph import Graph, Node, Primitive
from netloupe.engine.model.names import UniqueNames
from netloupe.engine.model.tensors import ArrayTensor, Tensor, same_values
from netloupe.engine.repairing.forms import Form, most_rounded
from netloupe.engine.repairing.layers import Correspondence, ValuePair
from netloupe.engine.running.program import graph_of

FLOAT = np.dtype(np.float32)


class Mixer:
    """Every node that any mixture may need is made once. A mixture takes those that its outputs depend on.

    The narrow model's nodes and values keep their names, and the wide one's give way where they would clash.
    """

    def __init__(self, found: Correspondence) -> None:
        self.narrow, wide = graph_of(found.narrow), graph_of(found.wide)
        self.tensors: dict[str, Tensor] = {name: found.narrow.tensors[name] for name in self.narrow.weights}
        self.originals: dict[Node, Node] = {}
        """For each node that comes from the wide model, that one."""
        graphs = (self.narrow, *self.narrow.bodies)
        self._taken = UniqueNames(name for each in graphs for name in (*each.values, *each.owners, *each.by_name))
        self._names: dict[str, str] = {"": ""}
        for name in wide.weights:
            if _are_equal(self.tensors.get(name), found.wide.tensors[name]):
                self._names[name] = name
            self.tensors.setdefault(self._name(name), found.wide.tensors[name])
        self._usual: dict[str, Node] = dict(self.narrow.producers)
        for node in (each for each in wide.nodes if each.lowering or each.problem):
            self.originals[copy := self._renamed(node)] = node
            self._usual |= dict.fromkeys(filter(None, copy.outputs), copy)
        self._restored = {
            name: _producers([node for each in layer.results for node in self._narrowing(each)])
            | {value: self._usual[value] for value in (self._name(each.name) for each in layer.results)}
            for name, layer in found.layers.items()
        }
        self._usual |= _producers([node for each in found.partners for node in self._widening(each)])

    def graph(self, restored: Collection[str]) -> Graph:
        producers = self._usual | {value: node for name in restored for value, node in self._restored[name].items()}
        needed, pending = dict[Node, None](), list(self.narrow.outputs.values())
        values = set(pending)
        while pending:
            if (node := producers.get(pending.pop())) and node not in needed:
                needed[node] = None
                pending += node.reads
                values.update(node.reads)
        # A graph takes each node as early as it can, so the new ones land where the narrow ones were.
        new = [node for node in reversed(needed) if self.narrow.by_name.get(node.name) is not node]
        nodes = [
            self._without_rivals(node, producers) for node in (*new, *filter(needed.__contains__, self.narrow.nodes))
        ]
        types = {name: kind for name, kind in self.narrow.types.items() if name in self.narrow.inputs}
        weights = tuple(filter(values.__contains__, self.tensors))
        return Graph(tuple(nodes), self.narrow.inputs, self.narrow.outputs, weights, types=types)

    def _without_rivals(self, node: Node, producers: Mapping[str, Node]) -> Node:
        """A node with several results may be needed for one, while another comes from the other model."""
        if not (rivals := [name for name in node.outputs if name and producers[name] is not node]):
            return node
        spare = {name: self._name(f"{name} unused") for name in rivals}
        copy = _with_names(node, node.name, spare)
        self.originals |= {copy: self.originals[node]} if node in self.originals else {}
        return copy

    def _widening(self, partner: ValuePair) -> Iterator[Node]:
        """From the narrow model's value to the wide one's."""
        form, name = most_rounded(partner.forms), self._name(partner.name)
        if not (quantization := form.quantization):
            yield self._cast(form.name, form.dtype, name, partner.dtype)
            return
        # After a DequantizeLinear, ONNX Runtime would quantise the restored weights again as it loads the file.
        levels, centred, real = (self._fresh(f"{form.name}/{each}") for each in ("levels", "centred", "real"))
        yield self._cast(form.name, form.dtype, levels, FLOAT)
        yield self._node("Sub", (levels, self._constant(f"{form.name}/zero", quantization.zero.astype(FLOAT))), centred)
        yield self._node("Mul", (centred, self._constant(f"{form.name}/scale", quantization.scale)), real)
        yield self._cast(real, FLOAT, name, partner.dtype)

    def _narrowing(self, partner: ValuePair) -> Iterator[Node]:
        for form in partner.forms:
            yield from self._as_form(self._name(partner.name), partner.dtype, form)

    def _as_form(self, value: str, dtype: DType, form: Form) -> Iterator[Node]:
        if not (quantization := form.quantization):
            yield self._cast(value, dtype, form.name, form.dtype)
            return
        yield self._cast(value, dtype, real := self._fresh(f"{form.name}/real"), FLOAT)
        factors = (
            self._constant(f"{form.name}/scale", quantization.scale),
            self._constant(f"{form.name}/zero", quantization.zero),
        )
        yield self._node("QuantizeLinear", (real, *factors), form.name)

    def _cast(self, value: str, dtype: DType, result: str, to: DType) -> Node:
        from onnx.helper import np_dtype_to_tensor_dtype

        if dtype == to:
            return self._node("Identity", (value,), result)
        return self._node("Cast", (value,), result, to=int(np_dtype_to_tensor_dtype(to)))

    def _node(self, op: str, inputs: tuple[str, ...], output: str, **attributes: int) -> Node:
        lowering = (Primitive(op, inputs, (output,), attributes),)
        return Node(self._fresh(f"{output}_{op}"), op, inputs, (output,), attributes, lowering)

    def _constant(self, wanted: str, array: Array) -> str:
        self.tensors[name := self._fresh(wanted)] = ArrayTensor.of(np.asarray(array))
        return name

    def _renamed(self, node: Node) -> Node:
        inner = (name for each in node.lowering for name in (*each.inputs, *each.outputs))
        names = {name: self._name(name) for name in (*node.inputs, *node.outputs, *inner)}
        return _with_names(node, self._fresh(node.name), names)

    def _name(self, original: str) -> str:
        if original not in self._names:
            self._names[original] = self._fresh(original)
        return self._names[original]

    def _fresh(self, name: str) -> str:
        return self._taken.fresh(f"{name}_wide" if name in self._taken else name)


def _with_names(node: Node, name: str, values: Mapping[str, str]) -> Node:
    def new(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(values.get(each, each) for each in names)

    lowering = tuple(each.renamed(values) for each in node.lowering)
    return replace(node, name=name, inputs=new(node.inputs), outputs=new(node.outputs), lowering=lowering)


def _producers(nodes: list[Node]) -> dict[str, Node]:
    return {node.outputs[0]: node for node in nodes}


def _are_equal(ours: Tensor | None, theirs: Tensor) -> bool:
    return ours is not None and ours.dtype == theirs.dtype and same_values(ours, theirs)
