"""Where boxes and edges go. No Qt. The layers and their order come from `sugiyama`, which ignores sizes."""

import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from netloupe.engine import Control
from netloupe.gui.graph.sugiyama import Component, Edge, layered

LAYER_GAP, BOX_GAP, EDGE_GAP = 36.0, 32.0, 16.0
LARGE = 1000
"""From this many boxes on, the work goes to a child process, because fast-sugiyama holds the GIL."""
TRUNK_INERTIA, BOX_INERTIA, EDGE_INERTIA, NO_WISH = 1e12, 1e6, 1.0, 1e-6
"""Who gives way to whom, when several want the same place."""

Size = tuple[float, float]
Point = tuple[float, float]
Rectangle = tuple[float, float, float, float]


@dataclass(frozen=True)
class Layout:
    rectangles: list[Rectangle]
    """Left, top, width and height of each box."""
    routes: dict[Edge, list[Point]]
    """A route only moves sideways in the gaps between layers, so it cannot cross a box."""


def lay_out(sizes: Sequence[Size], edges: Sequence[Edge], control: Control | None = None) -> Layout:
    """Boxes must be numbered in topological order."""
    if len(sizes) < LARGE:
        return Layout(*_arrange(sizes, edges))
    with tempfile.TemporaryFile() as request:
        pickle.dump((sizes, edges), request)
        request.seek(0)
        with subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=request, stdout=subprocess.PIPE) as child:
            try:
                while True:
                    try:
                        return Layout(*pickle.loads(child.communicate(timeout=0.05)[0]))
                    except subprocess.TimeoutExpired:
                        if control:
                            control.check()
            finally:
                child.kill()


def _arrange(sizes: Sequence[Size], edges: Sequence[Edge]) -> tuple[list[Rectangle], dict[Edge, list[Point]]]:
    rectangles, routes, left = dict[int, Rectangle](), dict[Edge, list[Point]](), 0.0
    for component in layered(len(sizes), edges):
        widths = {vertex: sizes[vertex][0] if vertex >= 0 else 0.0 for layer in component.layers for vertex in layer}
        x = _centres(component, widths)
        shift = left - min(x[vertex] - widths[vertex] / 2 for vertex in x)
        x = {vertex: centre + shift for vertex, centre in x.items()}
        left = max(x[vertex] + widths[vertex] / 2 for vertex in x) + 2 * BOX_GAP

        bands, top = dict[int, tuple[float, float]](), 0.0
        for layer in component.layers:
            boxes = [vertex for vertex in layer if vertex >= 0]
            bottom = top + max((sizes[box][1] for box in boxes), default=0)
            bands |= dict.fromkeys(layer, (top, bottom))
            rectangles |= {box: (x[box] - widths[box] / 2, top, *sizes[box]) for box in boxes}
            top = bottom + LAYER_GAP

        for (source, target), path in component.paths.items():
            start, end = _port(x[source], widths[source], x[path[1]]), _port(x[target], widths[target], x[path[-2]])
            route = [(start, bands[source][0] + sizes[source][1]), (start, bands[source][1])]
            route += [(x[waypoint], y) for waypoint in path[1:-1] for y in bands[waypoint]]
            routes[source, target] = [*route, (end, bands[target][0])]
    return [rectangles[box] for box in range(len(sizes))], routes


def _port(centre: float, width: float, towards: float) -> float:
    reach = max(0.0, width / 2 - 24)
    return centre + max(-reach, min(reach, (towards - centre) * 0.6))


def _centres(component: Component, widths: Mapping[int, float]) -> dict[int, float]:
    """The trunk is straight, other boxes line up under the boxes that feed them, and long edges go round."""
    above, below = defaultdict(list), defaultdict(list)
    for path in component.paths.values():
        for a, b in pairwise(path):
            below[a].append(b)
            above[b].append(a)
    x: dict[int, float] = {}
    trunk = _trunk(component, above)

    def wish(vertex: int, leaders: list[int]) -> tuple[float, float]:
        if vertex in trunk or not leaders:
            return 0.0, TRUNK_INERTIA if vertex in trunk else NO_WISH
        place = fmean(x[each] for each in [box for box in leaders if box >= 0] or leaders)
        return place, BOX_INERTIA if vertex >= 0 else EDGE_INERTIA

    for layer in component.layers:
        x |= _spread(layer, [wish(vertex, above[vertex]) for vertex in layer], widths)
    # On the way back up, an edge keeps the farthest place that it was pushed to, and a source moves over its reader.
    for layer in reversed(component.layers):
        loose = {vertex for vertex in layer if (vertex < 0 and below[vertex][0] < 0) or not above[vertex]}
        x |= _spread(layer, [wish(vertex, below[vertex] if vertex in loose else [vertex]) for vertex in layer], widths)
    # Long edges go on the left, which leaves the right for labels.
    waypoints = [x[vertex] for vertex in x if vertex < 0]
    flip = waypoints and fmean(waypoints) > fmean(x[vertex] for vertex in x if vertex >= 0)
    return {vertex: -centre if flip else centre for vertex, centre in x.items()}


def _trunk(component: Component, above: Mapping[int, list[int]]) -> set[int]:
    """The path through the most boxes. Where there is a choice, it keeps to the middle of the layer."""
    merit: dict[int, tuple[int, float]] = {}
    for layer in component.layers:
        for place, vertex in enumerate(layer):
            boxes = max((merit[each][0] for each in above[vertex]), default=0) + (vertex >= 0)
            merit[vertex] = boxes, -abs(place - (len(layer) - 1) / 2)
    path = [max(merit, key=merit.__getitem__)]
    while above[path[-1]]:
        path.append(max(above[path[-1]], key=merit.__getitem__))
    return set(path)


def _spread(layer: list[int], wishes: list[tuple[float, float]], widths: Mapping[int, float]) -> dict[int, float]:
    """The places nearest to the wishes that keep a layer in order and apart, by pooling adjacent violators."""
    offsets = [0.0]
    for a, b in pairwise(layer):
        offsets.append(offsets[-1] + (widths[a] + widths[b]) / 2 + (EDGE_GAP if max(a, b) < 0 else BOX_GAP))
    pools: list[tuple[float, float, int]] = []
    for (wish, weight), offset in zip(wishes, offsets, strict=True):
        place, count = wish - offset, 1
        while pools and pools[-1][0] > place:
            other, heft, members = pools.pop()
            place, weight, count = (place * weight + other * heft) / (weight + heft), weight + heft, count + members
        pools.append((place, weight, count))
    places = [place for place, _, count in pools for _ in range(count)]
    return {vertex: round(place + offset, 1) for vertex, place, offset in zip(layer, places, offsets, strict=True)}


if __name__ == "__main__":
    pickle.dump(_arrange(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
