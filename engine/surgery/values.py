"""The edits of values: their names, which of them are outputs, the inputs' sizes, and dropping the unused."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

from netloupe.engine.errors import EditError
from netloupe.engine.model.graph import UNKNOWN, Graph, Node, ValueType
from netloupe.engine.surgery.applying import Surgery
from netloupe.engine.surgery.making import check_runs, lowered
from netloupe.engine.surgery.rewiring import renamed, value_named, value_names, with_nodes
from netloupe.engine.wording import suggestion

LARGEST_SIZE = 2**40


@dataclass(frozen=True)
class RenameValue(Surgery):
    """Rename an input, an output or a node's result."""

    word: ClassVar[str] = "rename_value"
    old: str
    new: str

    def __str__(self) -> str:
        return f"Rename {self.old} to {self.new}"

    def applied(self, graph: Graph) -> Graph:
        old, new = self.old, self.new
        value = value_named(graph, old)
        if not new.strip() or "\0" in new:
            raise EditError(f"'{old}' was not renamed: a value needs a name, without NUL characters.")
        if new in value_names(graph):
            raise EditError(f"'{old}' was not renamed: there already is a value '{new}'.")
        if value == old and old in graph.weights:
            raise EditError(f"'{old}' was not renamed: it is a weight, and files of weights are bound by its name.")
        sources = dict(graph.source_names)
        sources[new] = sources.pop(old, old)
        outputs = {new if name == old else name: each for name, each in graph.outputs.items()}
        if value != old:
            return replace(graph, outputs=outputs, source_names=sources)
        return renamed(graph, old, new, outputs, source_names=sources)


@dataclass(frozen=True)
class AddOutput(Surgery):
    """Make a value the graph's last output, under its own name."""

    word: ClassVar[str] = "add_output"
    value: str

    def __str__(self) -> str:
        return f"Add the output {self.value}"

    def applied(self, graph: Graph) -> Graph:
        if self.value in graph.outputs:
            raise EditError(f"'{self.value}' is an output already.")
        return replace(graph, outputs={**graph.outputs, self.value: value_named(graph, self.value)})


@dataclass(frozen=True)
class DropOutput(Surgery):
    """Remove an output. The nodes that computed it stay, until `DropUnused`."""

    word: ClassVar[str] = "drop_output"
    name: str

    def __str__(self) -> str:
        return f"Drop the output {self.name}"

    def applied(self, graph: Graph) -> Graph:
        if self.name not in graph.outputs:
            raise EditError(f"There is no output '{self.name}'.{suggestion(self.name, graph.outputs)}")
        if len(graph.outputs) == 1:
            raise EditError(f"'{self.name}' was not dropped: it is the only output. Add another first.")
        return replace(graph, outputs={name: value for name, value in graph.outputs.items() if name != self.name})


@dataclass(frozen=True)
class SetDim(Surgery):
    """Fixes a size of an input to a number, or frees it under a name."""

    word: ClassVar[str] = "set_dim"
    resizes: ClassVar[bool] = True
    input: str
    axis: int
    size: int | str

    def __str__(self) -> str:
        axis = f"axis {self.axis} of {self.input}"
        return f"Free {axis} as {self.size}" if self.frees else f"Fix {axis} at {self.size}"

    @property
    def frees(self) -> bool:
        return isinstance(self.size, str)

    def applied(self, graph: Graph) -> Graph:
        if self.input not in graph.inputs:
            raise EditError(f"There is no input '{self.input}'.{suggestion(self.input, graph.inputs)}")
        kind, size = graph.types.get(self.input, UNKNOWN), self.size
        if kind.shape is None:
            raise EditError(f"The file does not say how many axes '{self.input}' has, so none can be set.")
        if not -len(kind.shape) <= self.axis < len(kind.shape):
            raise EditError(f"'{self.input}' ({kind}) has no axis {self.axis}. They are counted from 0.")
        if not (size.isidentifier() if isinstance(size, str) else type(size) is int and 0 < size <= LARGEST_SIZE):
            raise EditError(f"A size is a whole number from 1 up, or a name such as batch, unlike '{size}'.")
        shape = list(kind.shape)
        shape[self.axis] = size
        types = {**graph.types, self.input: ValueType(kind.dtype, tuple(shape))}
        graph = with_nodes(graph, graph.nodes, [self.input], types=types)
        if graph.strict_shapes and graph.dialect:
            graph = replace(graph, nodes=tuple(_without_sizes(graph, node) for node in graph.nodes))
        return graph


@dataclass(frozen=True)
class DropUnused(Surgery):
    """Remove the nodes, weights and inputs that no output depends on."""

    word: ClassVar[str] = "drop_unused"

    def __str__(self) -> str:
        return "Drop what is unused"

    def applied(self, graph: Graph) -> Graph:
        used = graph.upstream(graph.outputs.values())
        nodes = tuple(node for node in graph.nodes if not used.isdisjoint(node.outputs))
        used.update(name for node in nodes for name in node.outputs)
        if used >= graph.values and len(nodes) == len(graph.nodes):
            raise EditError("Nothing is unused: the outputs depend on every node, weight and input.")
        gone = graph.values - used
        return replace(
            graph,
            nodes=nodes,
            inputs=tuple(name for name in graph.inputs if name in used),
            weights=tuple(name for name in graph.weights if name in used),
            fixed=graph.fixed & used,
            types={name: kind for name, kind in graph.types.items() if name not in gone},
        )


def _without_sizes(graph: Graph, node: Node) -> Node:
    """Where a file's shapes are binding, a node may have been lowered for those, in place of its attributes."""
    if graph.types.keys().isdisjoint(node.outputs) and graph.dialect and graph.dialect.knows(node.domain, node.op):
        with suppress(EditError):
            return check_runs(lowered(graph, node))
    return node
