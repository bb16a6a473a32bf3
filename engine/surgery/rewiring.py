"""What the edits share: finding, naming and rewiring. Each function gives a new node or graph."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from netloupe.engine.errors import EditError
from netloupe.engine.model.graph import Graph, Node, Primitive
from netloupe.engine.wording import suggestion


def node_named(graph: Graph, name: str) -> Node:
    if name in graph.by_name:
        return graph.by_name[name]
    if name in graph.all_nodes:
        raise EditError(f"The node '{name}' lies in a body, which cannot be edited.")
    raise EditError(f"There is no node '{name}'.{suggestion(name, graph.by_name)}")


def value_named(graph: Graph, name: str) -> str:
    """The name may also be an output's."""
    value = graph.resolve(name)
    if value not in graph.values and value in graph.owners:
        raise EditError(
            f"'{name}' exists only inside the node '{graph.owners[value].name}'. Choose a value outside it."
        )
    if value not in graph.values:
        if body := graph.home_of(value):
            raise EditError(f"'{name}' lies in a body of '{graph.bodies[body][0][0].name}'. Choose a value outside it.")
        raise EditError(f"There is no value '{name}'.{suggestion(name, [*graph.outputs, *graph.values])}")
    return value


def value_names(graph: Graph) -> Iterator[str]:
    """Those inside lowerings and bodies too."""
    yield from graph.outputs
    for each in (graph, *graph.bodies):
        yield from each.values
        yield from each.owners


def with_nodes(graph: Graph, nodes: Iterable[Node], changed: Iterable[str], **fields: Any) -> Graph:
    """It forgets the declared types of the `changed` values and of all that follows, since they may be others now."""
    nodes, stale = tuple(nodes), set(changed)
    for node in graph.nodes:
        if not stale.isdisjoint(node.reads):
            stale.update(node.outputs)
    stale.difference_update(graph.inputs, graph.weights)
    types = {name: kind for name, kind in fields.pop("types", graph.types).items() if name not in stale}
    return replace(graph, nodes=nodes, types=types, **fields)


def without_unread(graph: Graph, values: Iterable[str]) -> Graph:
    """Without those of the values that nothing reads, if they are typed numbers or weights that no node holds."""
    read = {*graph.outputs.values(), *graph.inputs, *(name for node in graph.nodes for name in node.reads)}
    gone = {name for name in values if name not in read and (name not in graph.producers or is_typed(graph, name))}
    if not gone:
        return graph
    return replace(
        graph,
        nodes=tuple(node for node in graph.nodes if gone.isdisjoint(node.outputs)),
        weights=tuple(name for name in graph.weights if name not in gone),
        fixed=graph.fixed - gone,
        types={name: kind for name, kind in graph.types.items() if name not in gone},
    )


def is_typed(graph: Graph, value: str) -> bool:
    """Whether it is a number that the user has typed as an operand."""
    node = graph.producers.get(value)
    return bool(node and node.op == "Constant" and node.lowering and value not in graph.weights)


def swapped(names: Iterable[str], old: str, new: str) -> tuple[str, ...]:
    return tuple(new if name == old else name for name in names)


def rewired(node: Node, old: str, new: str) -> Node:
    """Wherever it reads or writes the value."""
    if old not in node.reads and old not in node.outputs:
        return node
    lowering = (_recaptured(each, old, new).renamed({old: new}) for each in node.lowering)
    inputs, outputs = (swapped(names, old, new) for names in (node.inputs, node.outputs))
    return replace(node, inputs=inputs, outputs=outputs, lowering=tuple(lowering))


def all_rewired(nodes: Iterable[Node], which: Collection[Node], old: str, new: str) -> list[Node]:
    chosen = set(which)
    return [rewired(node, old, new) if node in chosen else node for node in nodes]


def renamed(graph: Graph, old: str, new: str, outputs: Mapping[str, str] | None = None, **fields: Any) -> Graph:
    """The outputs keep their names, unless others are given."""
    outputs = outputs or graph.outputs
    users = [*graph.consumers.get(old, ()), *filter(None, [graph.producers.get(old)])]
    return replace(
        graph,
        nodes=tuple(all_rewired(graph.nodes, users, old, new)),
        inputs=swapped(graph.inputs, old, new),
        outputs=dict(zip(outputs, swapped(outputs.values(), old, new), strict=True)),
        types={new if name == old else name: kind for name, kind in graph.types.items()},
        **fields,
    )


def _recaptured(primitive: Primitive, old: str, new: str) -> Primitive:
    """Its bodies follow the new name, unless they have a value of that name already."""
    bodies = primitive.bodies
    if old not in primitive.captured or any(new in value_names(each) for each in bodies.values()):
        return primitive
    others = {name: renamed(each, old, new) for name, each in bodies.items()}
    captures = swapped(primitive.captured, old, new)
    return replace(primitive, attributes={**primitive.attributes, **others, "captures": captures})
