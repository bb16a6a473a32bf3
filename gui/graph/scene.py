"""A displayed graph with its geometry, and the marks that a run and the selection put on it. No Qt."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from netloupe.engine import Control, ExtendedGraph, Graph, Model, Phase, Run, ValueType
from netloupe.engine.arrays import Array
from netloupe.gui.graph.display import Box, Display, display_of
from netloupe.gui.graph.layout import Layout, Size, lay_out
from netloupe.gui.graph.sugiyama import Edge

WIDTH, HEADER, ROW, PILL = 264, 46, 18, 28
Area = tuple[float, float, float, float]
"""Left, top, right and bottom."""


class Scene:
    def __init__(self, display: Display, layout: Layout) -> None:
        self.display, self.layout = display, layout
        self.carried: dict[Edge, str] = {(link.source, link.target): link.value for link in reversed(display.links)}
        """The value whose shape an edge is labelled with."""
        self._edges = list(layout.routes)
        self._box_areas = np.array([(x, y, x + w, y + h) for x, y, w, h in layout.rectangles]).reshape(-1, 4)
        self._edge_areas = np.array([_area_of(route) for route in layout.routes.values()]).reshape(-1, 4)
        corners = np.concatenate([self._box_areas, self._edge_areas, [(0, 0, 1, 1)]])
        self.width, self.height = float(corners[:, 2].max()), float(corners[:, 3].max())

    @classmethod
    def of(cls, graph: Graph, *, expand: bool = False) -> "Scene":
        return cls.laid_out(display_of(graph, expand=expand))

    @classmethod
    def laid_out(cls, display: Display, control: Control | None = None) -> "Scene":
        edges = [(link.source, link.target) for link in display.links]
        return cls(display, lay_out([_size(box) for box in display.boxes], edges, control))

    def boxes_in(self, area: Area) -> list[int]:
        return _touching(self._box_areas, area)

    def edges_in(self, area: Area) -> list[Edge]:
        return [self._edges[number] for number in _touching(self._edge_areas, area)]

    def hit(self, x: float, y: float) -> tuple[Box, str | None] | None:
        """The box at a point, and the row of it."""
        for number in self.boxes_in((x, y, x, y)):
            box, row = self.display.boxes[number], int((y - self.layout.rectangles[number][1] - HEADER) // ROW)
            return box, box.rows[row] if 0 <= row < len(box.rows) else None
        return None


@dataclass
class Cost:
    """What the steps of one box took and gave."""

    forward: float = 0.0
    backward: float = 0.0
    method: str = ""
    non_finite: bool = False


@dataclass(frozen=True)
class Marks:
    types: Mapping[str, ValueType] = field(default_factory=dict)
    edited: Collection[str] = ()
    missing: Collection[str] = ()
    supplied: Collection[str] = ()
    costs: Mapping[int, Cost] = field(default_factory=dict)
    slowest: float = 0.0
    selected_box: int | None = None
    selected_value: str | None = None
    next_box: int | None = None
    next_row: str | None = None
    next_label: str = ""


def known_types(model: Model, inferred: Mapping[str, ValueType]) -> dict[str, ValueType]:
    stored = {name: ValueType(tensor.dtype, tensor.shape) for name, tensor in model.tensors.items()}
    return {**(model.graph.types if model.graph else {}), **inferred, **stored}


def boxes_of_steps(display: Display, extended: ExtendedGraph | None) -> dict[int, int]:
    """By step number, for the steps after the forward pass, if they have boxes of their own."""
    nodes = (node for node in extended.graph.nodes if not node.lowering and not node.problem) if extended else ()
    return {extended.steps[node.name]: display.box_of_node[node.name] for node in nodes if extended}


def costs_of(run: Run, display: Display, own_boxes: Mapping[int, int]) -> dict[int, Cost]:
    costs: dict[int, Cost] = {}
    for number, step in enumerate(run.steps[: run.cursor]):
        box = own_boxes.get(number)
        if box is None and step.node and display.boxes[display.box_of_node[step.node.name]].node is step.node:
            box = display.box_of_node[step.node.name]
        if box is not None and (record := run.records.get(number)):
            cost = costs.setdefault(box, Cost())
            if step.phase is Phase.FORWARD:
                cost.forward, cost.method = record.seconds, record.method
            else:
                cost.backward = record.seconds
            cost.non_finite |= any(each.nans or each.infinities for each in record.statistics.values())
    return costs


def _size(box: Box) -> Size:
    if box.role != "node":
        return min(WIDTH, 96 + 7.5 * len(box.title)), PILL
    rows = len(box.rows) + bool(box.more_rows)
    return WIDTH, HEADER + (rows * ROW + 5 if rows else 0)


def _area_of(route: list[tuple[float, float]]) -> Area:
    across = [x for x, _ in route]
    return min(across), route[0][1], max(across), route[-1][1]


def _touching(areas: Array, area: Area) -> list[int]:
    found: list[int] = np.flatnonzero((areas[:, :2] <= area[2:]).all(1) & (areas[:, 2:] >= area[:2]).all(1)).tolist()
    return found
