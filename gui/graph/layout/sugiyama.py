"""The adapter for fast-sugiyama, which orders each layer so that few edges cross.

It aborts on a self-loop, can hang on duplicate edges and cycles, and mixes up ids across components. So it is only
ever given one connected, acyclic component at a time, without duplicates, numbered from zero.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from fast_sugiyama import from_edges

Edge = tuple[int, int]


def ordered(ranks: Mapping[int, int], hops: Sequence[Edge]) -> list[list[int]]:
    """The vertices of each rank, from left to right. Every hop must lead to the next rank."""
    layers: list[list[int]] = [[] for _ in range(max(ranks.values(), default=-1) + 1)]
    for members, edges in _components(ranks, hops):
        if len({ranks[vertex] for vertex in members}) < len(members):
            local = {vertex: number for number, vertex in enumerate(members)}
            [(positions, *_)] = from_edges([(local[a], local[b]) for a, b in edges], dummy_vertices=False)
            members = [members[int(number)] for number, _ in sorted(positions, key=lambda each: each[1][0])]
        for vertex in members:
            layers[ranks[vertex]].append(vertex)
    return layers


def _components(ranks: Mapping[int, int], hops: Sequence[Edge]) -> Iterator[tuple[list[int], list[Edge]]]:
    below, neighbours = defaultdict[int, list[int]](list), defaultdict[int, set[int]](set)
    for a, b in hops:
        below[a].append(b)
        neighbours[a].add(b)
        neighbours[b].add(a)
    seen: set[int] = set()
    for first in ranks:
        if first not in seen:
            seen.add(first)
            members = [first]
            for vertex in members:
                members += (new := neighbours[vertex] - seen)
                seen |= new
            members.sort(key=lambda vertex: (ranks[vertex], vertex))
            yield members, [(a, b) for a in members for b in below[a]]
