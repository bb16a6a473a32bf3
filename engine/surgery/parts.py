"""A part of a graph as a graph of its own."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from netloupe.engine.errors import EditError
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.surgery.rewiring import value_named


def part_between(graph: Graph, starts: Iterable[str], ends: Iterable[str]) -> Graph:
    """What computes the `ends` from the `starts`. Where those do not suffice, it goes back to the graph's inputs."""
    inputs = dict.fromkeys(value_named(graph, name) for name in starts)
    outputs = {name: value_named(graph, name) for name in ends}
    if both := [name for name, value in outputs.items() if value in inputs or value in graph.inputs]:
        raise EditError(f"The part would be empty: '{both[0]}' is both where it starts and where it ends.")
    needed, nodes = set(outputs.values()), list[Node]()
    for node in reversed(graph.nodes):
        if any(name in needed and name not in inputs for name in node.outputs):
            if twice := [name for name in node.outputs if name in inputs]:
                other = next(name for name in node.outputs if name in needed and name not in inputs)
                raise EditError(f"The node '{node.name}' gives '{other}' as well as '{twice[0]}'. Start from both.")
            nodes.append(node)
            needed.update(node.reads)
    if idle := [name for name in inputs if name not in needed]:
        raise EditError(f"'{next(iter(outputs))}' does not depend on '{idle[0]}', or only through another start.")
    needed.update(name for node in nodes for name in node.outputs)
    return replace(
        graph,
        nodes=tuple(reversed(nodes)),
        inputs=(*inputs, *(name for name in graph.inputs if name in needed and name not in inputs)),
        outputs=outputs,
        weights=tuple(name for name in graph.weights if name in needed and name not in inputs),
        fixed=graph.fixed & needed,
        types={name: kind for name, kind in graph.types.items() if name in needed or name not in graph.values},
        for_inputs=None,
        unedited=graph.unedited or graph,
    )


def part_with(graph: Graph, nodes: Collection[Node], ends: Sequence[str] = ()) -> Graph:
    """These nodes, and those that prepare their constants and sizes. By default it gives all that leaves them."""
    chosen = set(nodes)
    if not chosen <= set(graph.nodes):
        raise EditError("A part cannot be cut out of a body. Select the node that holds it.")
    ordered = [node for node in graph.nodes if node in chosen]
    titles = {value: name for name, value in list(graph.outputs.items())[::-1]}
    ends = ends or [
        titles.get(name, name)
        for node in ordered
        for name in filter(None, node.outputs)
        if name in titles
        or (name in graph.data and not chosen.issuperset(graph.consumers.get(name, ())))
        or graph.consumers.keys().isdisjoint(node.outputs)
    ]
    ends = ends or [name for node in ordered[-1:] for name in node.outputs if name]
    # A size that is measured on a value which the part lacks has to be fed, too.
    at_hand = {*graph.weights, *(name for node in ordered for name in node.outputs)}
    at_hand.update(name for node in ordered for name in node.reads if name in graph.data)
    for node in graph.nodes:
        if graph.data.isdisjoint(node.outputs) and at_hand.issuperset(node.reads):
            chosen.add(node)
            at_hand.update(node.outputs)
    needed, starts = set(map(graph.resolve, ends)), dict[str, None]()
    for node in reversed(graph.nodes):
        if node in chosen and not needed.isdisjoint(node.outputs):
            needed.update(node.reads)
            outer = (name for name in reversed(node.reads) if graph.producers.get(name) not in chosen)
            starts |= dict.fromkeys(name for name in outer if name not in graph.weights or name in graph.inputs)
    return part_between(graph, reversed(starts), ends)
