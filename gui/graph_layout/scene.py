"""A displayed graph with its geometry: what is in an area, at a point, or next to a box. No Qt."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from netloupe.engine import Control
from netloupe.engine.arrays import Array
from netloupe.engine.model.outline import Group
from netloupe.gui.graph_layout.display import Box, Display
from netloupe.gui.graph_layout.kinds import KIND_ORDER
from netloupe.gui.graph_layout.placement.nesting import LARGE, TOP, GraphLayout, Plan, lay_out
from netloupe.gui.graph_layout.placement.patching import NEW, patched

WIDTH, HEADER, ROW, PILL = 248, 46, 18, 28
STUB, FRAME_TITLE, HANDLE = 24, 26, 34
"""The room above a box for its stubs, the height of a frame's title, and the width of the arrow that folds."""
CHART, CHART_INSET, MOST_BARS = 70, 14, 64
"""The height of a stack's chart, and the room at its sides. Beyond that many bars, blocks share one."""
Area = tuple[float, float, float, float]
"""Left, top, right and bottom."""


class Hit(NamedTuple):
    box: Box | None = None
    value: str | None = None
    """Of a row or a stub."""
    group: Group | None = None
    on_handle: bool = False


class Scene:
    def __init__(self, display: Display, control: Control | None = None, before: "Scene | None" = None) -> None:
        """A large one keeps the layout that it had `before` an edit."""
        self.display, boxes = display, display.boxes
        self.edges, stubs = display.edges_and_stubs()
        self.stubs_into: dict[int, list[str]] = {}
        for link in stubs:
            self.stubs_into.setdefault(link.target, []).append(link.value)
        self.stubs_from = Counter(link.source for link in stubs)
        self._frames: dict[Group | None, int] = {None: TOP} | {group: n for n, group in enumerate(display.frames)}
        self._plan = plan = Plan(
            [_size(box, number in self.stubs_into) for number, box in enumerate(boxes)],
            [(link.source, link.target) for link in self.edges],
            [self._frames[box.frame] for box in boxes],
            [self._frames[group.parent] for group in display.frames],
        )
        kept = self._patched(before) if before and len(boxes) >= LARGE else None
        self._placed = kept or lay_out(plan, control)
        self.layout = layout = self._placed._replace(boxes=self._placed.boxes.copy())
        layout.boxes[list(self.stubs_into), 1] += STUB
        self.kinds = np.array([KIND_ORDER.index(box.kind) for box in boxes])
        self.broken = {number for number, box in enumerate(boxes) if box.problems}

        within = np.ones(len(layout.points), bool)
        within[layout.starts[1:] - 1] = False
        self.segments = np.hstack([layout.points[within], layout.points[np.flatnonzero(within) + 1]])
        """The two ends of each straight piece of a route."""
        self.segment_areas = np.sort(self.segments.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        self._segment_edges = np.repeat(np.arange(len(self.edges)), np.diff(layout.starts) - 1)
        corners = np.concatenate([layout.boxes, layout.frames, self.segment_areas, [(0, 0, 1, 1)]])
        self.width, self.height = float(corners[:, 2].max()), float(corners[:, 3].max())

    @cached_property
    def _ends(self) -> Array:
        return np.array([link[:2] for link in self.display.links], int).reshape(-1, 2)

    @cached_property
    def _identities(self) -> list[object]:
        return [box.identity for box in self.display.boxes]

    def _patched(self, before: "Scene") -> GraphLayout | None:
        places = dict(zip(before._identities, count()))
        frames = defaultdict[object, list[int]](list)
        for number, group in reversed(list(enumerate(before.display.frames))):
            frames[group.path].append(number)
        return patched(
            self._plan,
            before._plan,
            before._placed,
            [places.pop(each, NEW) for each in self._identities],
            [frames[group.path].pop() if frames[group.path] else NEW for group in self.display.frames],
        )

    def carried(self, source: int, target: int) -> list[str]:
        """All the values that pass from one box to another. One edge stands for them."""
        links = self.display.links
        start, end = (bisect_left(links, each, key=lambda link: link.target) for each in (target, target + 1))
        return [link.value for link in links[start:end] if link.source == source]

    def area_of(self, part: int | Group) -> Area | None:
        """Of a box, or of a group's frame or box. None for a group that is not in this scene."""
        if isinstance(part, Group):
            if part in self._frames:
                return tuple(self.layout.frames[self._frames[part]].tolist())
            box = self.display.box_of_node.get(part.nodes[0].name)
            return None if box is None else self.area_of(box)
        return tuple(self.layout.boxes[part].tolist())

    def edges_in(self, area: Area) -> Array:
        return np.unique(self._segment_edges[touching(self.segment_areas, area)])

    def hit(self, x: float, y: float) -> Hit | None:
        for number in touching(self.layout.boxes, (x, y, x, y + STUB)).tolist():
            box, (left, top, right, _) = self.display.boxes[number], self.layout.boxes[number]
            if y >= top:
                if box.blocks and y >= top + HEADER + ROW:
                    bars, share = bars_of(box.blocks), (x - left - CHART_INSET) / (right - left - 2 * CHART_INSET)
                    return Hit(box, None, bars[min(max(0, int(share * len(bars))), len(bars) - 1)][0])
                row = int((y - top - HEADER) // ROW)
                value = box.rows[row] if 0 <= row < len(box.rows) else None
                return Hit(box, value, box.group, bool(box.group and x < left + HANDLE))
            if number in self.stubs_into and x > (left + right) / 2:
                return Hit(value=self.stubs_into[number][0])
        for number in touching(self.layout.frames, (x, y, x, y))[-1:]:
            left, top, *_ = self.layout.frames[number]
            if y < top + FRAME_TITLE:
                return Hit(group=self.display.frames[number], on_handle=bool(x < left + HANDLE))
        return None

    def nearest(self, x: float, y: float) -> int:
        boxes = self.layout.boxes
        return int(np.hypot((boxes[:, 0] + boxes[:, 2]) / 2 - x, boxes[:, 1] - y).argmin())

    def beside(self, box: int, across: int, down: int) -> int | None:
        """The nearest producer (`down` is -1) or consumer (1); or the nearest sibling or neighbour to one side."""
        boxes, (sources, targets) = self.layout.boxes, self._ends.T
        producers, consumers = sources[targets == box], targets[sources == box]
        dx, dy = (boxes[:, 0] + boxes[:, 2] - boxes[box, 0] - boxes[box, 2]) / 2, boxes[:, 1] - boxes[box, 1]
        found = consumers if down > 0 else producers
        if across:
            level = np.flatnonzero((boxes[:, 1] < boxes[box, 3]) & (boxes[:, 3] > boxes[box, 1]))
            found = np.concatenate([level, targets[np.isin(sources, producers)], sources[np.isin(targets, consumers)]])
            found = found[dx[found] * across > 1]
        return int(found[np.hypot(dx[found], dy[found]).argmin()]) if len(found) else None


def touching(areas: Array, area: Area) -> Array:
    left, top, right, bottom = area
    found = np.flatnonzero((areas[:, 1] <= bottom) & (areas[:, 3] >= top))
    return np.compress((areas[found, 0] <= right) & (areas[found, 2] >= left), found)


def bars_of(blocks: Sequence[Group]) -> list[Sequence[Group]]:
    each = -(-len(blocks) // MOST_BARS)
    return [blocks[start : start + each] for start in range(0, len(blocks), each)]


def _size(box: Box, has_stubs: bool) -> tuple[float, float]:
    if box.value:
        return min(WIDTH, 96 + 7.5 * len(box.title)), PILL + STUB * has_stubs
    rows = len(box.rows) + bool(box.more_rows)
    return WIDTH, HEADER + (rows * ROW + 5 if rows else 0) + CHART * bool(box.blocks) + STUB * has_stubs
