"""The adapter for fast-sugiyama, which sorts vertices into layers and orders each layer so that few edges cross.

It aborts on a self-loop, can hang on duplicate edges and cycles, and mixes up ids across components. So it is only
ever given one connected, acyclic component at a time, without duplicates, numbered from zero.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fast_sugiyama import from_edges

Edge = tuple[int, int]


@dataclass(frozen=True)
class Component:
    """An edge that spans several layers passes each through a waypoint. Waypoints have negative numbers."""

    layers: list[list[int]]
    paths: dict[Edge, list[int]]
    """For each edge, from its lower vertex to its higher, the vertices that it passes, both ends included."""


def layered(count: int, edges: Iterable[Edge]) -> Iterator[Component]:
    """Vertices 0 to `count - 1` must be numbered in topological order."""
    below: dict[int, set[int]] = defaultdict(set)
    neighbours: dict[int, set[int]] = defaultdict(set)
    for a, b in edges:
        if a != b:
            below[min(a, b)].add(max(a, b))
            neighbours[a].add(b)
            neighbours[b].add(a)
    seen: set[int] = set()
    for first in range(count):
        if first not in seen:
            seen.add(first)
            members = [first]
            for vertex in members:
                members += (new := neighbours[vertex] - seen)
                seen |= new
            yield _component(sorted(members), below) if len(members) > 1 else Component([members], {})


def _component(members: list[int], below: dict[int, set[int]]) -> Component:
    local = {vertex: number for number, vertex in enumerate(members)}
    edges = [(local[a], local[b]) for a in members for b in sorted(below[a])]
    [(positions, _, _, segments)] = from_edges(edges, dummy_vertices=True)

    def known_as(number: int | str) -> int:
        return members[int(number)] if int(number) < len(members) else -int(number)

    layers = defaultdict(list)
    for number, (_, y) in sorted(positions, key=lambda position: (-position[1][1], position[1][0])):
        layers[y].append(known_as(number))
    hops = [(known_as(a), known_as(b)) for a, b in segments or edges]
    onward, paths = {a: b for a, b in hops if a < 0}, {}
    for a, b in hops:
        if a >= 0:
            path = [a, b]
            while path[-1] < 0:
                path.append(onward[path[-1]])
            paths[a, path[-1]] = path
    return Component(list(layers.values()), paths)
