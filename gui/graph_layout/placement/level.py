"""One level of the nesting: the boxes and frames that lie directly in one frame, or in none."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from statistics import fmean
from typing import NamedTuple

from netloupe.gui.graph_layout.placement.sugiyama import Edge, components, ordered

LAYER_GAP, BOX_GAP, EDGE_GAP, APART = 34.0, 28.0, 14.0, 64.0
FRAME_TOP, FRAME_BOTTOM, FRAME_SIDE = 32.0, 22.0, 16.0
TRUNK_INERTIA, BOX_INERTIA, EDGE_INERTIA, NO_WISH = 1e12, 1e6, 1.0, 1e-6
"""Who gives way to whom, when several want the same place."""

Point = tuple[float, float]
Layers = list[list[int]]


class Extent(NamedTuple):
    """A box or a frame: how far it reaches to each side of its axis, and down."""

    left: float
    right: float
    height: float


@dataclass(frozen=True)
class Level:
    """Items are numbered from 0. Ports, where edges cross the frame, and waypoints have negative numbers."""

    extent: Extent
    places: Mapping[int, Point]
    """Of each one's axis and top."""
    floors: Mapping[int, float]
    """The bottom of each one's layer."""
    bends: Mapping[Edge, list[Point]]
    """What an edge passes between its ends. It only moves sideways in the gaps between layers."""


def arrange(items: Sequence[Extent], edges: Sequence[Edge], framed: bool) -> Level:
    """Items are in topological order, and edges unique. Ports are numbered from -1 down."""
    ranks = _ranks(len(items), edges, framed)
    waypoints, paths = count(min(0, *ranks, 0) - 1, -1), dict[Edge, list[int]]()
    for a, b in edges:
        between = {next(waypoints): rank for rank in range(ranks[a] + 1, ranks[b])}
        ranks |= between
        paths[a, b] = [a, *between, b]
    hops = [hop for path in paths.values() for hop in pairwise(path)]
    layers = ordered(ranks, hops)
    layers += [[]] if framed and any(vertex >= 0 for vertex in layers[-1]) else []
    sizes = {vertex: items[vertex] if vertex >= 0 else Extent(0, 0, 0) for vertex in ranks}
    x = _axes(layers, hops, sizes)

    gaps = [LAYER_GAP] * len(layers)
    if framed:
        gaps[0], gaps[-2] = FRAME_TOP, FRAME_BOTTOM
    sways = [0.0] * len(layers)
    for a, b in hops:
        sways[ranks[a]] = max(sways[ranks[a]], abs(x[a] - x[b]))
    places, floors, top, floor = dict[int, Point](), dict[int, float](), 0.0, 0.0
    for layer, gap, sway in zip(layers, gaps, sways, strict=True):
        floor = top + max((sizes[vertex].height for vertex in layer), default=0)
        for vertex in layer:
            places[vertex], floors[vertex] = (x[vertex], top), floor
        top = floor + gap + min(60, round(sway / 14))

    bends = {}
    for edge, path in paths.items():
        bends[edge] = straightened([(x[each], y) for each in path[1:-1] for y in (places[each][1], floors[each])])
    side = FRAME_SIDE if framed else 0
    left = max((sizes[vertex].left - x[vertex] for vertex in x), default=0)
    right = max((sizes[vertex].right + x[vertex] for vertex in x), default=0)
    return Level(Extent(left + side, right + side, floor), places, floors, bends)


def arrange_apart(items: Sequence[Extent], edges: Sequence[Edge]) -> Level:
    """The outermost level. Graphs that are not joined stand side by side, each with layers of its own."""
    places, floors, bends = dict[int, Point](), dict[int, float](), dict[Edge, list[Point]]()
    right, height = -APART, 0.0
    for members, joins in components(range(len(items)), edges):
        members.sort()
        local = {item: number for number, item in enumerate(members)}
        part = arrange([items[item] for item in members], [(local[a], local[b]) for a, b in sorted(joins)], False)
        axis = right + APART + part.extent.left
        right, height = axis + part.extent.right, max(height, part.extent.height)
        for item, number in local.items():
            places[item], floors[item] = (axis + part.places[number][0], part.places[number][1]), part.floors[number]
        bends |= {(members[a], members[b]): [(axis + x, y) for x, y in each] for (a, b), each in part.bends.items()}
    return Level(Extent(0, right, height), places, floors, bends)


def straightened(points: list[Point]) -> list[Point]:
    """Without the points in the middle of a vertical stretch."""
    inner = [b for a, b, c in zip(points, points[1:], points[2:], strict=False) if not a[0] == b[0] == c[0]]
    return [points[0], *inner, points[-1]] if len(points) > 2 else points


def _ranks(items: int, edges: Sequence[Edge], framed: bool) -> dict[int, int]:
    """Each item as early as it can be, but side branches end just above their readers. Ports are first and last."""
    above, below = _neighbours(edges)
    ranks, fed = {a: 0 for a, _ in edges if a < 0}, dict[int, bool]()
    for item in range(items):
        ranks[item] = max((ranks[each] + 1 for each in above[item]), default=int(framed))
        fed[item] = bool(above[item]) and (len(above[item]) > 1 or any(fed.get(each, True) for each in above[item]))
    ranks |= dict.fromkeys((b for _, b in edges if b < 0), max(ranks.values(), default=0) + 1)
    for item in reversed(range(items)):
        if below[item] and (not fed[item] or len(below[item]) > len(above[item])):
            ranks[item] = min(ranks[each] for each in below[item]) - 1
    return ranks


def _neighbours(edges: Sequence[Edge]) -> tuple[Mapping[int, list[int]], Mapping[int, list[int]]]:
    above, below = defaultdict(list), defaultdict(list)
    for a, b in edges:
        below[a].append(b)
        above[b].append(a)
    return above, below


def _axes(layers: Layers, hops: Sequence[Edge], items: Mapping[int, Extent]) -> dict[int, float]:
    """The trunk is straight, other boxes line up under the boxes that feed them, and long edges go round."""
    above, below = _neighbours(hops)
    trunk = _trunk(layers, above, items)
    x: dict[int, float] = {}

    def wish(vertex: int, leaders: list[int]) -> tuple[float, float]:
        if vertex in trunk or not leaders:
            return 0.0, TRUNK_INERTIA if vertex in trunk else NO_WISH
        place = fmean([x[each] for each in [box for box in leaders if box >= 0] or leaders])
        return place, BOX_INERTIA if vertex >= 0 else EDGE_INERTIA

    for layer in layers:
        x |= _spread(layer, [wish(vertex, above[vertex]) for vertex in layer], items)
    # On the way back up, an edge keeps the farthest place that it was pushed to, and a source moves over its reader.
    for layer in reversed(layers):
        loose = {each for each in layer if below[each] and ((each < 0 and below[each][0] < 0) or not above[each])}
        x |= _spread(layer, [wish(vertex, below[vertex] if vertex in loose else [vertex]) for vertex in layer], items)
    return x


def _trunk(layers: Layers, above: Mapping[int, list[int]], items: Mapping[int, Extent]) -> set[int]:
    """The path that runs longest through boxes. Where there is a choice, it keeps to the middle of the layer."""
    merit: dict[int, tuple[float, float]] = {}
    for layer in layers:
        for place, vertex in enumerate(layer):
            boxes = max((merit[each][0] for each in above[vertex]), default=0) + items[vertex].height
            merit[vertex] = boxes, -abs(place - (len(layer) - 1) / 2)
    path = [max(reversed(merit), key=lambda vertex: (merit[vertex][0], vertex < 0, merit[vertex][1]))]
    while above[path[-1]]:
        path.append(max(above[path[-1]], key=merit.__getitem__))
    return set(path)


def _spread(layer: list[int], wishes: list[tuple[float, float]], items: Mapping[int, Extent]) -> dict[int, float]:
    """The places nearest to the wishes that keep a layer in order and apart, by pooling adjacent violators."""
    offsets = [0.0] if layer else []
    for a, b in pairwise(layer):
        gap = BOX_GAP if items[a].height or items[b].height else EDGE_GAP
        offsets.append(offsets[-1] + items[a].right + gap + items[b].left)
    pools: list[tuple[float, float, int]] = []
    for (wish, weight), offset in zip(wishes, offsets, strict=True):
        place, count = wish - offset, 1
        while pools and pools[-1][0] > place:
            other, heft, members = pools.pop()
            place, weight, count = (place * weight + other * heft) / (weight + heft), weight + heft, count + members
        pools.append((place, weight, count))
    places = [place for place, _, count in pools for _ in range(count)]
    return {vertex: round(place + offset, 1) for vertex, place, offset in zip(layer, places, offsets, strict=True)}
