"""A large layout after a small edit: boxes stay where they are, and those below a new one move down."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.gui.graph_layout.placement.level import LAYER_GAP
from netloupe.gui.graph_layout.placement.nesting import GraphLayout, Plan

NEW = -1
MOST_NEW = 8


def patched(
    plan: Plan, old_plan: Plan, old: GraphLayout, places: Sequence[int], frames: Sequence[int]
) -> GraphLayout | None:
    """`places` and `frames` give the old number of each box and frame, or NEW. None if it has to be laid out anew."""
    were, sizes = np.array(places), _table(plan.sizes, float)
    boxes = np.where((were != NEW)[:, None], old.boxes[were], -np.inf)
    growing = np.flatnonzero((were == NEW) | (sizes[:, 1] > _table(old_plan.sizes, float)[were, 1]))
    if len(growing) > MOST_NEW or NEW in frames:
        return None
    layout = GraphLayout(boxes, old.frames[list(frames)], old.points.copy(), old.starts)
    for box in growing.tolist():
        _make_room(plan, layout, box, is_new=places[box] == NEW)
    middles = (boxes[:, 0] + boxes[:, 2]) / 2
    boxes[:, 0], boxes[:, 2], boxes[:, 3] = (
        middles - sizes[:, 0] / 2,
        middles + sizes[:, 0] / 2,
        boxes[:, 1] + sizes[:, 1],
    )

    numbers = {edge: number for number, edge in enumerate(old_plan.edges)}
    routes = np.array([numbers.get((places[a], places[b]), NEW) for a, b in plan.edges], int)
    sources, targets = _table(plan.edges, int).T
    fresh = np.flatnonzero(routes == NEW)
    tops, bottoms = boxes[targets[fresh], 1], boxes[sources[fresh], 3]
    if (tops <= bottoms).any():
        return None
    # A new edge goes straight down, and across just above its reader.
    xs = middles[np.stack([sources[fresh], sources[fresh], targets[fresh]], 1)]
    added = np.stack([xs, np.stack([bottoms, np.maximum(bottoms, tops - LAYER_GAP), tops], 1)], -1).reshape(-1, 2)
    firsts, lengths = old.starts[routes], np.diff(old.starts)[routes] if len(old.starts) > 1 else routes.copy()
    firsts[fresh], lengths[fresh] = len(old.points) + 3 * np.arange(len(fresh)), 3
    starts = np.concatenate([[0], np.cumsum(lengths)])
    points = np.concatenate([layout.points, added])[np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])]
    points[starts[:-1], 1] = boxes[sources, 3]
    return GraphLayout(boxes, layout.frames, points, starts)


def _table(pairs: Sequence[tuple[float, float]], dtype: type) -> Array:
    """Several times as fast as `np.array`."""
    return np.fromiter(chain.from_iterable(pairs), dtype).reshape(-1, 2)


def _make_room(plan: Plan, layout: GraphLayout, box: int, *, is_new: bool) -> None:
    """A new box goes below what it reads or else above what reads it, whichever is in its frame; or else last."""
    boxes, height = layout.boxes, plan.sizes[box][1]
    if not is_new:
        _shift(layout, _floor(boxes, box), height - (boxes[box, 3] - boxes[box, 1]))
        return
    above, below = [a for a, b in plan.edges if b == box], [b for a, b in plan.edges if a == box]
    above, below = ([each for each in side if np.isfinite(boxes[each, 1])] for side in (above, below))
    lowest, highest = (
        max(above, key=lambda each: boxes[each, 3], default=None),
        min(below, key=lambda each: boxes[each, 1], default=None),
    )
    if lowest is not None and (plan.box_frames[lowest] == plan.box_frames[box] or highest is None):
        anchor, level = lowest, _floor(boxes, lowest)
        top = level + LAYER_GAP
    elif highest is not None:
        anchor, top = highest, float(boxes[highest, 1])
        level = top - 1
    else:
        anchor = int(boxes[:, 3].argmax())
        top = (level := max(boxes[anchor, 3], layout.frames[:, 3].max(initial=0))) + LAYER_GAP
    _shift(layout, level, height + LAYER_GAP)
    boxes[box] = boxes[anchor, 0], top, boxes[anchor, 2], top + height


def _floor(boxes: Array, box: int) -> float:
    """The bottom of its layer."""
    return float(boxes[boxes[:, 1] < boxes[box, 3], 3].max())


def _shift(layout: GraphLayout, level: float, by: float) -> None:
    layout.boxes[layout.boxes[:, 1] > level, 1::2] += by
    for ys in (layout.frames[:, 1::2], layout.points[:, 1]):
        ys[ys > level] += by
