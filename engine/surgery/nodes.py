"""The edits of nodes: removing, inserting and replacing one, and changing its attributes and inputs."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from netloupe.engine.errors import EditError
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.graph_edits import graph_to_edit
from netloupe.engine.model.model import Model
from netloupe.engine.model.names import UniqueNames
from netloupe.engine.surgery.applying import Surgery, shapes_of
from netloupe.engine.surgery.attributes import attributes_on_offer, checked_attribute, schema_for
from netloupe.engine.surgery.calls import parse_call, value_text
from netloupe.engine.surgery.making import bare, check_runs, lowered, nodes_for
from netloupe.engine.surgery.rewiring import (
    all_rewired,
    node_named,
    renamed,
    rewired,
    swapped,
    value_named,
    value_names,
    with_nodes,
    without_unread,
)
from netloupe.engine.wording import suggestion


@dataclass(frozen=True)
class RemoveNode(Surgery):
    """Remove a node. Its readers, and any output that it made, get its first input."""

    word: ClassVar[str] = "remove_node"
    name: str

    def __str__(self) -> str:
        return f"Remove {self.name}"

    def applied(self, graph: Graph) -> Graph:
        node = node_named(graph, self.name)
        (result, *others), first = node.outputs or ("",), next(iter(node.inputs), "")
        _check_unread(graph, node, others if first else node.outputs, "removed")
        nodes = all_rewired(graph.nodes, graph.consumers.get(result, ()), result, first)
        nodes.remove(node)
        outputs = {name: first if value == result else value for name, value in graph.outputs.items()}
        return without_unread(with_nodes(graph, nodes, node.outputs, outputs=outputs), (*node.reads, *node.outputs))


@dataclass(frozen=True)
class InsertNode(Surgery):
    """Insert a node after a value: on the edge to one `reader`, or by default before all its readers and outputs."""

    word: ClassVar[str] = "insert_node"
    value: str
    operator: str
    """Such as `Clip(min=0, max=6)`. The value is its first operand."""
    reader: str = ""
    dtype: str = ""
    """The value's, which typed numbers take. It is found when the edit is made."""

    def __str__(self) -> str:
        return f"Insert {self.operator} {f'before {self.reader}' if self.reader else f'after {self.value}'}"

    def completed(self, model: Model) -> Self:
        return replace(self, dtype=self.dtype or _dtype_of(model, graph_to_edit(model).resolve(self.value)))

    def applied(self, graph: Graph) -> Graph:
        value, call = value_named(graph, self.value), parse_call(self.operator)
        readers, maker = graph.consumers.get(value, []), graph.producers.get(value)
        if self.reader and (readers := [node_named(graph, self.reader)]) and value not in readers[0].reads:
            raise EditError(f"There is no edge from '{self.value}' to the node '{self.reader}'.")
        beside = next(iter(readers), maker) if self.reader or not maker or value in graph.weights else maker
        names = UniqueNames((*value_names(graph), *graph.all_nodes))
        name = names.fresh(f"{beside.name if beside else value}_{call.op.rpartition('.')[2]}")
        before, after, outputs = value, names.fresh(f"{name}_output"), dict(graph.outputs)
        if not self.reader and outputs.get(value) == value and maker and value not in graph.weights:
            # Callers know the output by this name, so the name goes to the new result.
            before, after = names.fresh(f"{maker.name}_output"), value
            graph = renamed(graph, value, before)
            readers, outputs = graph.consumers.get(before, []), dict(graph.outputs)
        if not self.reader:
            outputs |= {title: after for title, each in outputs.items() if each == before != title}
        like = Node(name, "", (before,), (after,), scope=beside.scope if beside else ())
        new = nodes_for(graph, call, like, self.dtype)
        nodes = all_rewired(graph.nodes, readers, before, after)
        first = readers[0] if readers else None
        place = graph.nodes.index(first) if first else len(nodes)
        nodes[place:place] = new
        return with_nodes(graph, nodes, [name for each in readers for name in each.outputs], outputs=outputs)


@dataclass(frozen=True)
class ReplaceOperator(Surgery):
    """Change a node's operator. It keeps its name, its results, and the inputs and attributes that still apply."""

    word: ClassVar[str] = "replace_operator"
    node: str
    operator: str
    dtype: str = ""
    """That of the first input, as for `InsertNode`."""

    def __str__(self) -> str:
        return f"Make {self.node} {self.operator}"

    def completed(self, model: Model) -> Self:
        first = next(iter(node_named(graph_to_edit(model), self.node).inputs), "")
        return replace(self, dtype=self.dtype or _dtype_of(model, first))

    def applied(self, graph: Graph) -> Graph:
        node = node_named(graph, self.node)
        _check_holds_no_weight(graph, node)
        new = nodes_for(graph, parse_call(self.operator), node, self.dtype)
        _check_unread(graph, node, node.outputs[len(new[-1].outputs) :], "replaced")
        return _with_node(graph, node, *new)


@dataclass(frozen=True)
class SetAttribute(Surgery):
    """Change a node's attribute. None restores its default."""

    word: ClassVar[str] = "set_attribute"
    node: str
    name: str
    value: Any

    def __post_init__(self) -> None:
        value = self.value.tolist() if isinstance(self.value, np.ndarray | np.generic) else self.value
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        if not all(isinstance(each, int | float | str) for each in items):
            raise EditError(f"The attribute '{self.name}' must be a number, a word or a list of those.")
        object.__setattr__(self, "value", tuple(value) if isinstance(value, list) else value)

    def __str__(self) -> str:
        return f"Set {self.name} of {self.node} to {'its default' if self.value is None else value_text(self.value)}"

    def applied(self, graph: Graph) -> Graph:
        node = node_named(graph, self.node)
        _check_holds_no_weight(graph, node)
        if node.subgraphs:
            raise EditError(f"The attributes of '{node.name}' cannot be changed, since its body depends on them.")
        if graph.dialect and graph.dialect.knows(node.domain, node.op):
            attributes = self._among(node.attributes, bare(graph, node.domain, node.op))
            new = lowered(graph, replace(node, attributes=attributes))
        else:
            new = self._in_lowering(graph, node)
        return _with_node(graph, node, new if node.problem else check_runs(new))

    def _among(self, attributes: Any, primitive: Any) -> dict[str, Any]:
        if (value := self.value) is not None:
            value = checked_attribute(primitive, self.name, value, attributes.get(self.name))
        if value is None and self.name not in attributes:
            raise EditError(f"The node '{self.node}' sets no '{self.name}'.{suggestion(self.name, attributes)}")
        return {name: each for name, each in {**attributes, self.name: value}.items() if each is not None}

    def _in_lowering(self, graph: Graph, node: Node) -> Node:
        takers = [each for each in node.lowering if (schema := schema_for(each)) and self.name in schema.attributes]
        takers = [each for each in takers if self.name in each.attributes] or takers
        if len(takers) != 1:
            offers = ", ".join(attributes_on_offer(graph, node)) or "none"
            why = "it is in several parts of its lowering" if takers else f"by ONNX's names, it has {offers}"
            raise EditError(f"The attribute '{self.name}' of '{node.name}' cannot be changed: {why}.")
        attributes = self._among(takers[0].attributes, takers[0])
        lowering = tuple(replace(each, attributes=attributes) if each is takers[0] else each for each in node.lowering)
        shown = {**node.attributes, self.name: attributes.get(self.name)}
        return replace(
            node, attributes={name: each for name, each in shown.items() if each is not None}, lowering=lowering
        )


@dataclass(frozen=True)
class Reconnect(Surgery):
    """Gives a node another value as its input number `place`. An empty name leaves an optional input out."""

    word: ClassVar[str] = "reconnect"
    node: str
    place: int
    value: str

    def __str__(self) -> str:
        return f"Connect input {self.place} of {self.node} to {self.value or 'nothing'}"

    def applied(self, graph: Graph) -> Graph:
        node, value = node_named(graph, self.node), self.value and value_named(graph, self.value)
        is_native = graph.dialect and graph.dialect.knows(node.domain, node.op) and not node.subgraphs
        if not 0 <= self.place < len(node.inputs) + bool(is_native):
            raise EditError(f"The node '{node.name}' has {len(node.inputs)} inputs, which are counted from 0.")
        if not graph.upstream([value]).isdisjoint(filter(None, node.outputs)):
            raise EditError(f"{self} was refused: '{value}' is computed from that node, so this would make a cycle.")
        inputs = (*node.inputs[: self.place], value, *node.inputs[self.place + 1 :])
        if is_native:
            new = lowered(graph, replace(node, inputs=inputs))
            return _with_node(graph, node, new if node.problem else check_runs(new))
        if len(node.lowering) == 1 and (only := node.lowering[0]).inputs[: len(inputs)] == node.inputs:
            only = replace(only, inputs=(*inputs, *only.inputs[len(inputs) :]))
            return _with_node(graph, node, replace(node, inputs=inputs, lowering=(only,)))
        if swapped(node.inputs, old := node.inputs[self.place], value) != inputs or not old:
            raise EditError(f"{self} was refused: in this node's lowering, that input cannot be told from another.")
        if node.lowering and not any(old in each.inputs for each in node.lowering):
            raise EditError(f"{self} was refused: this node's lowering has '{old}' built in.")
        return _with_node(graph, node, rewired(node, old, value))


def _with_node(graph: Graph, old: Node, *new: Node) -> Graph:
    place = graph.nodes.index(old)
    nodes = (*graph.nodes[:place], *new, *graph.nodes[place + 1 :])
    edited = with_nodes(graph, nodes, old.outputs)
    return without_unread(edited, lost) if (lost := {*old.reads} - {*new[-1].reads}) else edited


def _check_unread(graph: Graph, node: Node, results: Any, deed: str) -> None:
    if needed := [name for name in results if name in graph.consumers or name in graph.outputs.values()]:
        raise EditError(f"The node '{node.name}' was not {deed}: nothing could take the place of '{needed[0]}'.")


def _check_holds_no_weight(graph: Graph, node: Node) -> None:
    if held := [name for name in node.outputs if name in graph.weights]:
        raise EditError(f"The node '{node.name}' only holds the tensor '{held[0]}'. Edit that instead.")


def _dtype_of(model: Model, value: str) -> str:
    return "" if (dtype := shapes_of(model).of_value(value).dtype) is None else dtype.name
