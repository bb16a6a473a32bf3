"""Lays out frames from the inside out, each as one item of the level around it, and joins up the edges."""

import gc
import pickle
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from netloupe.engine import Control, children
from netloupe.engine.arrays import Array
from netloupe.gui.graph_layout.placement.level import Extent, Level, Point, arrange, arrange_apart, straightened
from netloupe.gui.graph_layout.placement.sugiyama import Edge

LARGE = 1000
"""From this many boxes on, the work goes to a child process, because fast-sugiyama holds the GIL."""
TOP = -1
"""The frame of whatever lies in none."""


class Plan(NamedTuple):
    """Boxes are in topological order, those of a frame follow each other, and edges are unique and lead forward."""

    sizes: Sequence[tuple[float, float]]
    edges: Sequence[Edge]
    box_frames: Sequence[int]
    frame_parents: Sequence[int] = ()
    """A frame comes after its parent."""


class GraphLayout(NamedTuple):
    boxes: Array
    """Left, top, right and bottom of each."""
    frames: Array
    points: Array
    starts: Array
    """Where in `points` each edge's route begins; the last entry is where all end."""

    def route(self, edge: int) -> list[Point]:
        points: list[Point] = self.points[self.starts[edge] : self.starts[edge + 1]].tolist()
        return points


def lay_out(plan: Plan, control: Control | None = None) -> GraphLayout:
    if len(plan.sizes) < LARGE:
        return _Nest(plan).layout()
    # On Windows a pipe is read by a thread, which may wait forever for a child that was killed as it started.
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as answer:
        pickle.dump(tuple(plan), request)
        request.seek(0)
        child = children.start(__file__, stdin=request, stdout=answer, stderr=None)
        children.finish(child, (control or Control()).check)
        answer.seek(0)
        return GraphLayout(*pickle.load(answer))


class _Nest:
    """An edge crosses a frame at a port, which it shares with all edges from the same box."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._members = defaultdict[int, list[int]](list, {TOP: []})
        """Of each frame, its boxes by number and its frames by the complement of theirs."""
        self._seats: dict[int, tuple[int, int]] = {}
        """Of each member, its frame and its number there."""
        for box, frame in enumerate(plan.box_frames):
            self._seat(box, frame)
        self._ports = defaultdict[int, dict[int, int]](dict)
        self._edges = defaultdict[int, dict[Edge, None]](dict)
        self._legs = [self._legs_of(*edge) for edge in plan.edges]

        self._levels: dict[int, Level] = {}
        arrange_once = cache(arrange)  # Models repeat their blocks.
        for frame in reversed(range(TOP, len(plan.frame_parents))):
            items, edges = tuple(map(self._item, self._members[frame])), tuple(self._edges[frame])
            self._levels[frame] = arrange_apart(items, edges) if frame == TOP else arrange_once(items, edges, True)
        self._origins = {TOP: (0.0, 0.0)}
        for frame in range(len(plan.frame_parents)):
            self._origins[frame] = self._place(*self._seats[~frame])

    def layout(self) -> GraphLayout:
        routes = [self._route(*edge, legs) for edge, legs in zip(self._plan.edges, self._legs, strict=True)]
        return GraphLayout(
            np.array([self._area(box) for box in range(len(self._plan.sizes))]).reshape(-1, 4),
            np.array([self._area(~frame) for frame in range(len(self._plan.frame_parents))]).reshape(-1, 4),
            np.array([point for route in routes for point in route]).reshape(-1, 2),
            np.cumsum([0, *map(len, routes)]),
        )

    def _seat(self, member: int, frame: int) -> None:
        if frame not in self._members:
            self._seat(~frame, self._plan.frame_parents[frame])
        self._seats[member] = frame, len(self._members[frame])
        self._members[frame].append(member)

    def _legs_of(self, source: int, target: int) -> list[tuple[int, Edge]]:
        """The frames that an edge runs in, each with the part of the edge that is there."""
        (a, start), (b, end), out, into = self._seats[source], self._seats[target], [], []
        while a != b:
            ports = self._ports[max(a, b)]
            port = ports.setdefault(source, ~len(ports))
            if a > b:
                out.append((a, (start, port)))
                a, start = self._seats[~a]
            else:
                into.append((b, (port, end)))
                b, end = self._seats[~b]
        legs = [*out, (a, (start, end)), *reversed(into)]
        for frame, edge in legs:
            self._edges[frame][edge] = None
        return legs

    def _item(self, member: int) -> Extent:
        if member < 0:
            return self._levels[~member].extent
        width, height = self._plan.sizes[member]
        return Extent(width / 2, width / 2, height)

    def _place(self, frame: int, vertex: int) -> Point:
        (left, top), (x, y) = self._origins[frame], self._levels[frame].places[vertex]
        return left + x, top + y

    def _area(self, member: int) -> tuple[float, float, float, float]:
        (x, y), item = self._place(*self._seats[member]), self._item(member)
        return x - item.left, y, x + item.right, y + item.height

    def _route(self, source: int, target: int, legs: list[tuple[int, Edge]]) -> list[Point]:
        x, y = self._place(*self._seats[source])
        route = [(x, y + self._plan.sizes[source][1])]
        for frame, (start, end) in legs:
            level, (left, top) = self._levels[frame], self._origins[frame]
            route.append((route[-1][0], top + level.floors[start]) if start >= 0 else self._place(frame, start))
            route += [(left + x, top + y) for x, y in level.bends[start, end]]
            if end < 0:
                route.append(self._place(frame, end))
        x, y = self._place(*self._seats[target])
        route.append((self._towards(target, x, route[-1][0]), y))
        x = self._towards(source, route[0][0], route[2][0])
        route[:2] = [(x, y) for _, y in route[:2]]
        return straightened(route)

    def _towards(self, box: int, axis: float, x: float) -> float:
        """An edge meets a box on the side that it comes from."""
        reach = max(0.0, self._plan.sizes[box][0] / 2 - 24)
        return axis + max(-reach, min(reach, (x - axis) * 0.6))


if __name__ == "__main__":
    gc.disable()
    pickle.dump(tuple(_Nest(Plan(*pickle.load(sys.stdin.buffer))).layout()), sys.stdout.buffer)
