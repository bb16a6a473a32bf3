"""A graph's nodes as nested groups.

A group is an unbroken stretch of an order in which the nodes can run. So no path leaves a group and comes back, and
folding cannot make a cycle: a scope that is interrupted, or used twice, becomes several groups.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.scopes import Scope, guessed_scopes, helpers_of, joined_scopes

READABLE = 40
"""About as many boxes as one takes in at once."""
FEWEST_INSIDE, OVERVIEW, SHORT_LIST, LONG_STRETCH, DEEPEST = 3, 4, 6, 12, 32


@dataclass(eq=False)
class Group:
    path: Scope
    title: str
    """Its name within its parent."""
    parent: "Group | None"
    nodes: list[Node] = field(default_factory=list)
    """All that it holds, at any depth."""
    groups: list["Group"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def lineage(self) -> Iterator["Group"]:
        """Itself, then the groups around it."""
        group: Group | None = self
        while group:
            yield group
            group = group.parent


class Outline:
    def __init__(self, nodes: Sequence[Node], scopes: Mapping[str, Scope], hosts: Mapping[str, Node]) -> None:
        """`nodes` are in running order. Those with a host come just before it, and join its group."""
        self.nodes, self.hosts = nodes, hosts
        self.groups: list[Group] = []
        """Each before those inside it."""
        self.group_of: dict[str, Group] = {}
        """The innermost group of each node that is in one."""
        self.constants: Collection[str] = ()
        """The hosted nodes that compute on constants alone. The others are shape arithmetic."""
        self._scopes = scopes
        self._divide([node for node in nodes if node.name not in hosts], 0, None)
        self._fill()

    def after_edit(self, graph: Graph) -> "Outline":
        """The same groups, if the order of the nodes still holds. A new node joins the one that it stands beside."""
        constants, arithmetic = helpers_of(graph)
        helpers, homes = constants | arithmetic, dict(self.group_of)
        names = (node.name for node in self.nodes if node.name not in self.hosts and node.name not in helpers)
        place: dict[str, float] = {name: number for number, name in enumerate(names) if name in graph.by_name}
        for node in (each for each in graph.nodes if each.name not in place and each.name not in helpers):
            if not (found := _neighbour(graph, node, place)):
                return outline_of(graph)
            place[node.name] = place[found[0]] + found[1]
            homes.pop(node.name, None)
            homes |= {node.name: homes[found[0]]} if found[0] in homes else {}
        hosts = dict[str, Node]()
        for node in (each for each in reversed(graph.nodes) if each.name in helpers):
            readers = (reader for name in node.outputs for reader in graph.consumers.get(name, ()))
            seats = [hosts[reader.name].name if reader.name in hosts else reader.name for reader in readers]
            hosts[node.name] = graph.by_name[min(seats, key=place.__getitem__)]
        place |= {name: place[host.name] for name, host in hosts.items()}
        order, made = sorted(graph.nodes, key=lambda node: place[node.name]), set[str]()
        for node in reversed(order):
            made.update(node.outputs)
            if not made.isdisjoint(node.reads):
                return outline_of(graph)
        outline, twins = Outline((), {}, hosts), dict[Group | None, Group]()
        for group in self.groups:
            twins[group] = Group(group.path, group.title, twins.get(group.parent))
        outline.nodes, outline.constants = order, constants
        outline.group_of = {name: twins[group] for name, group in homes.items() if name in place and name not in hosts}
        outline._fill()
        outline.groups = [group for group in twins.values() if group.nodes]
        for group in outline.groups:
            if group.parent:
                group.parent.groups.append(group)
        return outline

    def _fill(self) -> None:
        lineages = dict[Group, list[list[Node]]]()
        for node in cancellable(self.nodes):
            if group := self.group_of.get(self.hosts.get(node.name, node).name):
                self.group_of[node.name] = group
                if group not in lineages:
                    lineages[group] = [each.nodes for each in group.lineage()]
                for members in lineages[group]:
                    members.append(node)

    def readable(self) -> frozenset[Group]:
        """What to fold at first. Groups of like size open together, the largest first, while there is room."""
        sizes = {group: sum(node.name not in self.hosts for node in group.nodes) for group in self.groups}
        if (total := len(self.nodes) - len(self.hosts)) <= READABLE:
            return frozenset()
        folded, shown = set(self.groups), [group for group in self.groups if not group.parent]
        while shown:
            largest = max(sizes[group] for group in shown)
            opening = {group for group in shown if 2 * sizes[group] > largest}
            after = [each for group in shown for each in (group.groups if group in opening else [group])]
            if total - sum(sizes[group] - 1 for group in after) > READABLE:
                break
            bared = sum(sizes[group] for group in shown) - sum(sizes[group] for group in after)
            if len(shown) >= OVERVIEW and bared > max(LONG_STRETCH, len(after)):
                break  # The modules on show tell more than a thread of single nodes would.
            folded, shown = folded - opening, after
        return frozenset(folded)

    def _divide(self, nodes: list[Node], depth: int, parent: Group | None) -> None:
        parts, total = self._parts(nodes, depth), len(self.nodes) - len(self.hosts)
        is_glue = len(nodes) > READABLE and 2 * sum(len(members) for name, members in parts if not name) < len(nodes)
        for place, (name, members) in enumerate(cancellable(parts)):
            if not name and is_glue and len(members) >= LONG_STRETCH:
                # Unfolded, such a stretch between modules would crowd them out.
                title = f"after {parts[place - 1][0]}" if place else f"before {parts[1][0]}"
                group = self._add((*self._scopes[members[0].name], title), title, parent)
                self.group_of |= {node.name: group for node in members}
                continue
            if not name or len(members) < (FEWEST_INSIDE if parent else 2):
                self.group_of |= {node.name: parent for node in members if parent}
                continue
            # A module that only wraps another, or lists a few, is not worth a frame.
            inner = [name for name, _ in self._parts(members, depth + 1)]
            wraps = len(inner) == 1 and inner[0]
            lists = len(inner) <= SHORT_LIST and all(map(str.isdigit, inner))
            if wraps or lists or (not parent and len(members) == total):
                self._divide(members, depth + 1, parent)
                continue
            path, start = self._scopes[members[0].name][: depth + 1], len(parent.path) if parent else 0
            title = ".".join(path[start - 1 if start and path[start].isdigit() else start :])
            self._divide(members, depth + 1, self._add(path, title, parent))

    def _add(self, path: Scope, title: str, parent: Group | None) -> Group:
        self.groups.append(group := Group(path, title, parent))
        if parent:
            parent.groups.append(group)
        return group

    def _parts(self, nodes: list[Node], depth: int) -> list[tuple[str, list[Node]]]:
        stretches = groupby(nodes, lambda node: self._scopes[node.name][depth : depth + 1])
        return [("".join(name), list(members)) for name, members in stretches]


def outline_of(graph: Graph) -> Outline:
    constants, arithmetic = helpers_of(graph)
    main = [node for node in graph.nodes if node.name not in constants and node.name not in arithmetic]
    if len(main) > READABLE and 4 * sum(bool(node.scope) for node in main) < len(main):
        guessed = guessed_scopes(graph, main, constants)
        scopes = {node.name: node.scope or guessed[node.name] for node in main}
    else:
        scopes = joined_scopes(graph, main)
    scopes = {name: scope[:DEEPEST] for name, scope in scopes.items()}
    order = _gathered(graph, scopes)
    place, hosts = {node.name: number for number, node in enumerate(order)}, dict[str, Node]()

    def seat(node: Node) -> int:
        return place[hosts.get(node.name, node).name]

    for node in cancellable(reversed(order)):
        if node.name not in scopes:
            readers = (reader for name in node.outputs for reader in graph.consumers.get(name, ()))
            hosts[node.name] = order[min(map(seat, readers))]
    outline = Outline(sorted(order, key=seat), scopes, hosts)
    outline.constants = constants
    return outline


def _neighbour(graph: Graph, node: Node, placed: Collection[str]) -> tuple[str, float] | None:
    """A node of its scope that it reads or that reads it, and how far from that it stands in the order."""
    makers = [(each, 0.25) for name in node.reads[:1] if (each := graph.producers.get(name))]
    readers = [(each, -0.25) for name in node.outputs for each in graph.consumers.get(name, ())[:1]]
    return next(
        ((each.name, step) for each, step in (*makers, *readers) if each.name in placed and each.scope == node.scope),
        None,
    )


def _gathered(graph: Graph, scopes: Mapping[str, Scope]) -> list[Node]:
    """The running order, but staying in a scope for as long as one of its nodes is ready."""
    place = {node.name: number for number, node in enumerate(graph.nodes)}
    waiting = [sum(name in graph.producers for name in node.reads) for node in cancellable(graph.nodes)]
    ready, unscoped, order = defaultdict[Scope, list[int]](list), list[int](), list[Node]()

    def offer(number: int) -> None:
        if (scope := scopes.get(graph.nodes[number].name)) is None:
            unscoped.append(number)
        else:
            for depth in range(len(scope) + 1):
                heapq.heappush(ready[scope[:depth]], number)

    for number, count in enumerate(waiting):
        if not count:
            offer(number)
    taken, scope = set[int](), Scope()
    for _ in cancellable(iter(lambda: len(order) < len(waiting), False)):
        if not (unscoped or ready[scope]):
            scope = scope[:-1]
        elif (number := unscoped.pop() if unscoped else heapq.heappop(ready[scope])) not in taken:
            taken.add(number)
            order.append(node := graph.nodes[number])
            scope = scopes.get(node.name, scope)
            for reader in (place[each.name] for name in node.outputs for each in graph.consumers.get(name, ())):
                waiting[reader] -= 1
                if not waiting[reader]:
                    offer(reader)
    return order
