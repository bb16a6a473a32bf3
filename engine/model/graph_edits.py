"""The edits of a graph, and their form as JSON data. None touches a tensor."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from netloupe.engine.cancellation import Control
from netloupe.engine.errors import EditError
from netloupe.engine.model.fitting import suggestion
from netloupe.engine.model.graph import MAX_RANK, Graph, GraphEdit, Node, Primitive, ValueType
from netloupe.engine.model.model import Model

INPUT_DTYPES = ("float32", "float64", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")


class _Undoable:
    def apply(self: GraphEdit, model: Model, control: Control | None = None) -> bool:
        """As one entry of the model's history."""
        if model.graph is None:
            raise EditError("This file holds weights alone, so it has no graph to edit.")
        graph = model.graph.with_edits((*model.graph.edits, self))
        if taken := (graph.values - model.graph.values) & model.tensors.keys():
            raise EditError(f"There already is a tensor '{min(taken)}'.")
        model.record(replace(model.revision, label=str(self), graph=graph, edit=self))
        return True


@dataclass(frozen=True)
class RemoveNode(_Undoable):
    """What read its result, and any output that it made, gets its first input."""

    word: ClassVar[str] = "remove_node"
    name: str

    def __str__(self) -> str:
        return f"Remove {self.name}"

    def applied(self, graph: Graph) -> Graph:
        if (node := graph.by_name.get(self.name)) is None:
            if self.name in graph.all_nodes:
                raise EditError(f"The node '{self.name}' was not removed: it lies in a body, which cannot be edited.")
            raise EditError(f"There is no node '{self.name}'.{suggestion(self.name, graph.by_name)}")
        (result, *others), first = node.outputs or ("",), next(iter(node.inputs), "")
        used = {*graph.consumers, *graph.outputs.values()}
        if needed := [name for name in (others if first else node.outputs) if name in used]:
            raise EditError(f"The node '{self.name}' was not removed: nothing could take the place of '{needed[0]}'.")
        nodes = [_rewired(each, result, first) if result else each for each in graph.nodes if each is not node]
        outputs = {name: first if value == result else value for name, value in graph.outputs.items()}
        kept = {*outputs.values(), *(name for each in nodes for name in (*each.reads, *each.outputs))}
        gone = {*node.reads, *node.outputs} - kept - {*graph.inputs}
        # What follows may have other shapes now.
        stale = set(node.outputs)
        for each in graph.nodes:
            stale.update(() if stale.isdisjoint(each.reads) else each.outputs)
        stale |= gone
        return replace(
            graph,
            nodes=tuple(nodes),
            outputs=outputs,
            weights=tuple(name for name in graph.weights if name not in gone),
            fixed=graph.fixed - gone,
            types={name: declared for name, declared in graph.types.items() if name not in stale},
        )


@dataclass(frozen=True)
class RenameValue(_Undoable):
    """Of an input, an output or a node's result."""

    word: ClassVar[str] = "rename_value"
    old: str
    new: str

    def __str__(self) -> str:
        return f"Rename {self.old} to {self.new}"

    def applied(self, graph: Graph) -> Graph:
        old, new = self.old, self.new
        if old not in graph.values and old not in graph.outputs:
            raise EditError(f"There is no value '{old}'.{suggestion(old, graph.values)}")
        if not new.strip() or "\0" in new:
            raise EditError(f"'{old}' was not renamed: a value needs a name, without NUL characters.")
        if new in _names(graph):
            raise EditError(f"'{old}' was not renamed: there already is a value '{new}'.")
        outputs = {new if name == old else name: value for name, value in graph.outputs.items()}
        if graph.resolve(old) != old:
            return replace(graph, outputs=outputs)
        if old in graph.weights:
            raise EditError(f"'{old}' was not renamed: it is a weight, and files of weights are bound by its name.")
        return _renamed(replace(graph, outputs=outputs), old, new)


@dataclass(frozen=True)
class DeclareInput(_Undoable):
    """Says what an input is, where the file does not. An optional one becomes an input by this."""

    word: ClassVar[str] = "declare_input"
    name: str
    dtype: str
    rank: int

    def __str__(self) -> str:
        return f"Declare {self.name} as {self.dtype} with {self.rank} {'axis' if self.rank == 1 else 'axes'}"

    def applied(self, graph: Graph) -> Graph:
        if graph.for_inputs is None:
            raise EditError(f"'{self.name}' was not declared: this model's file states what its inputs are.")
        if self.name not in (known := (*graph.inputs, *graph.optional_inputs)):
            raise EditError(f"There is no input '{self.name}'.{suggestion(self.name, known)}")
        if self.dtype not in INPUT_DTYPES or not 0 <= self.rank <= MAX_RANK:
            choice = f"one of {', '.join(INPUT_DTYPES)}, with at most {MAX_RANK} axes"
            raise EditError(f"'{self.name}' was not declared: an input is {choice}.")
        types, original = {}, dict[str, str]()
        for each in (edits := (*graph.edits, self)):
            if isinstance(each, RenameValue):
                original[each.new] = original.get(each.old, each.old)
            elif isinstance(each, DeclareInput):
                types[original.get(each.name, each.name)] = ValueType(np.dtype(each.dtype), (None,) * each.rank)
        graph = graph.for_inputs(types)
        for each in changes(edits):
            graph = each.applied(graph)
        return graph


def changes(edits: Iterable[GraphEdit]) -> list[GraphEdit]:
    """Those after which the model is no longer that of its file."""
    return [each for each in edits if not isinstance(each, DeclareInput)]


KINDS: dict[str, type[GraphEdit]] = {each.word: each for each in (RemoveNode, RenameValue, DeclareInput)}


def to_json(edit: GraphEdit) -> dict[str, Any]:
    return {"edit": edit.word, **asdict(edit)}


def from_json(data: Any) -> GraphEdit:
    """Raises a ValueError for anything that `to_json` does not give."""
    fields = dict(data) if isinstance(data, dict) else {}
    kind = KINDS.get(str(fields.pop("edit", "")))
    if not kind or {name: type(each) for name, each in fields.items()} != {
        name: each.type for name, each in kind.__dataclass_fields__.items() if name != "word"
    }:
        raise ValueError(f"{data!s:.80} is no graph edit")
    return kind(**fields)


def _swapped(names: Iterable[str], old: str, new: str) -> tuple[str, ...]:
    return tuple(new if name == old else name for name in names)


def _rewired(node: Node, old: str, new: str) -> Node:
    if old not in node.reads and old not in node.outputs:
        return node
    lowering = (
        replace(
            _recaptured(each, old, new),
            inputs=_swapped(each.inputs, old, new),
            outputs=_swapped(each.outputs, old, new),
        )
        for each in node.lowering
    )
    inputs, outputs = (_swapped(names, old, new) for names in (node.inputs, node.outputs))
    return replace(node, inputs=inputs, outputs=outputs, lowering=tuple(lowering))


def _recaptured(primitive: Primitive, old: str, new: str) -> Primitive:
    """Its bodies follow the new name, unless they have a value of that name already."""
    bodies = primitive.bodies
    if old not in primitive.captured or any(new in _names(each) for each in bodies.values()):
        return primitive
    renamed = {name: _renamed(each, old, new) for name, each in bodies.items()}
    captures = _swapped(primitive.captured, old, new)
    return replace(primitive, attributes={**primitive.attributes, **renamed, "captures": captures})


def _renamed(graph: Graph, old: str, new: str) -> Graph:
    return replace(
        graph,
        nodes=tuple(_rewired(node, old, new) for node in graph.nodes),
        inputs=_swapped(graph.inputs, old, new),
        outputs=dict(zip(graph.outputs, _swapped(graph.outputs.values(), old, new), strict=True)),
        types=dict(zip(_swapped(graph.types, old, new), graph.types.values(), strict=True)),
    )


def _names(graph: Graph) -> Iterator[str]:
    """Those inside lowerings and bodies too."""
    yield from graph.outputs
    for each in (graph, *graph.bodies):
        yield from each.values
        yield from (name for node in each.nodes for primitive in node.lowering for name in primitive.outputs)
