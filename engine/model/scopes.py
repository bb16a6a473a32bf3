"""The module that each node belongs to, guessed if the file does not say, and the nodes that only compute constants."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from itertools import takewhile

from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.traits import fills

Scope = tuple[str, ...]


def helpers_of(graph: Graph) -> tuple[set[str], set[str]]:
    """The names of the nodes that compute on constants alone, and of those that compute on shapes and constants.

    None gives any of `Graph.data`. Of the other nodes that give none, these leave out the ones worth a box of their
    own: outputs, dead ends, problems, and masks.
    """
    known, outputs = set(graph.weights) - {*graph.inputs, *graph.producers}, set(graph.outputs.values())
    measured, constants, arithmetic = set(known), set[str](), set[str]()
    for node in cancellable(graph.nodes):
        if not (measured.issuperset(node.reads) or node.only_measures):
            continue
        if node.problem or not outputs.isdisjoint(node.outputs) or graph.consumers.keys().isdisjoint(node.outputs):
            continue
        if known.issuperset(node.reads):
            constants.add(node.name)
            known.update(node.outputs)
        elif node.lowering and not any(fills(each.domain, each.op) for each in node.lowering):
            arithmetic.add(node.name)  # It ends at a node that makes a whole tensor from a shape, such as a mask.
        else:
            continue
        measured.update(node.outputs)
    return constants, arithmetic


def joined_scopes(graph: Graph, nodes: Sequence[Node]) -> dict[str, Scope]:
    """A node without a scope joins the innermost module that holds both what comes before it and what follows."""
    scopes = {node.name: node.scope for node in nodes}
    modules = {scope[:2] for scope in scopes.values() if scope}
    for node in cancellable(nodes if modules else ()):
        if node.op == "DynamicQuantizeLinear":  # It is named for the node before it, but is part of those after.
            readers = [scopes.get(each.name, ()) for name in node.outputs for each in graph.consumers.get(name, ())]
            scopes[node.name] = reduce(_shared, filter(None, readers), max(readers, default=())) or node.scope
        elif not node.scope and (own := _scope_of_weights(graph, node, ()))[:2] in modules:
            scopes[node.name] = own  # An optimiser has fused it, but has left its weights their names.
    if not modules or all(scopes.values()):
        return scopes
    before = _nearest(nodes, scopes, ((node.reads, node.outputs) for node in nodes))
    after = _nearest(nodes[::-1], scopes, ((node.outputs, node.reads) for node in reversed(nodes)))
    return {name: scope or _shared(before[name], after[name]) for name, scope in scopes.items()}


def _nearest(
    nodes: Sequence[Node], scopes: Mapping[str, Scope], ends: Iterable[tuple[Sequence[str], Sequence[str]]]
) -> dict[str, Scope]:
    """The scope of the latest node that leads to each. `ends` are the values that reach a node, and leave it."""
    latest, found = dict[str, tuple[int, Scope]](), dict[str, Scope]()
    for number, (node, (entries, exits)) in enumerate(zip(cancellable(nodes), ends, strict=True)):
        reaching = [(number, own)] if (own := scopes[node.name]) else [latest[at] for at in entries if at in latest]
        nearest = max(reaching, default=(-1, ()))
        found[node.name] = nearest[1]
        for name in filter(None, exits):
            latest[name] = max(nearest, latest.get(name, nearest))
    return found


def _shared(a: Scope, b: Scope) -> Scope:
    return a[: shared_depth(a, b)]


def guessed_scopes(graph: Graph, nodes: Sequence[Node], constants: Collection[str]) -> dict[str, Scope]:
    """From the names of weights. A node without any stays with the module before it."""
    own = [_scope_of_weights(graph, node, constants) for node in cancellable(nodes)]
    following: list[Scope] = [()]
    for scope in reversed(own):
        following.append(scope or following[-1])
    scopes, before = dict[str, Scope](), Scope()
    for node, scope, after in zip(nodes, own, reversed(following), strict=False):
        shared = shared_depth(before, after)
        scopes[node.name] = scope or before[: shared + (len(after) > shared)]
        before = scope or before
    return scopes


def shared_depth(a: Scope, b: Scope) -> int:
    return sum(takewhile(bool, (x == y for x, y in zip(a, b, strict=False))))


def _scope_of_weights(graph: Graph, node: Node, constants: Collection[str]) -> Scope:
    """A weight may reach the node through a few constant nodes, which transpose or unsqueeze it."""
    for name in node.reads:
        for _ in range(3):
            producer = graph.producers.get(name)
            if name in graph.inputs or (producer and producer.name not in constants):
                break
            if scope := _scope_of_weight(name):
                return scope
            if not (producer and producer.reads):
                break
            name = producer.reads[0]
    return ()


def _scope_of_weight(name: str) -> Scope:
    """`layer1.0.weight`, `arg:stage1_unit1_gamma` and `conv2_1/x1_w_0` each end in the weight's role."""
    name = re.sub(r"^\w+:+|([_:]\d+)+$", "", name)
    return tuple(filter(None, re.split(r"[./]" if "." in name else r"[/_]", name)[:-1]))
