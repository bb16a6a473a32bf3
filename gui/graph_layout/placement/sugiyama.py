"""The adapter for fast-sugiyama, which orders each layer so that few edges cross.

It aborts on a self-loop, can hang on duplicate edges and cycles, and mixes up ids across components. So it is only
ever given one connected, acyclic component at a time, without duplicates, numbered from zero. Its time grows faster
than the graph, so the graph is also cut at every layer that has only one vertex, where no order can matter.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from fast_sugiyama import from_edges

Edge = tuple[int, int]


def ordered(ranks: Mapping[int, int], hops: Sequence[Edge]) -> list[list[int]]:
    """The vertices of each rank, from left to right. Every hop must lead to the next rank."""
    layers: list[list[int]] = [[] for _ in range(max(ranks.values(), default=-1) + 1)]
    widths = Counter(ranks.values())
    inner = [(a, b) for a, b in hops if widths[ranks[a]] > 1 and widths[ranks[b]] > 1]
    # Long edges, whose vertices are negative, go on the left: the right is for labels, and nested levels then agree.
    for members, edges in sorted(components(ranks, inner), key=lambda part: max(part[0]) >= 0):
        members.sort(key=lambda vertex: (ranks[vertex], vertex))
        if len({ranks[vertex] for vertex in members}) < len(members):
            local = {vertex: number for number, vertex in enumerate(members)}
            members = [members[each] for each in _left_to_right(tuple(sorted((local[a], local[b]) for a, b in edges)))]
            lean = sum(place - (len(members) - 1) / 2 for place, vertex in enumerate(members) if vertex < 0)
            members = members[::-1] if lean > 0 else members
        for vertex in members:
            layers[ranks[vertex]].append(vertex)
    return layers


@lru_cache(maxsize=64)
def _left_to_right(edges: tuple[Edge, ...]) -> list[int]:
    [(positions, *_)] = from_edges(edges, dummy_vertices=False)
    return [int(number) for number, _ in sorted(positions, key=lambda each: each[1][0])]


def components(vertices: Iterable[int], hops: Sequence[Edge]) -> Iterator[tuple[list[int], list[Edge]]]:
    below, neighbours = defaultdict[int, list[int]](list), defaultdict[int, set[int]](set)
    for a, b in hops:
        below[a].append(b)
        neighbours[a].add(b)
        neighbours[b].add(a)
    seen: set[int] = set()
    for first in vertices:
        if first not in seen:
            seen.add(first)
            members = [first]
            for vertex in members:
                members += (new := neighbours[vertex] - seen)
                seen |= new
            yield members, [(a, b) for a in members for b in below[a]]
