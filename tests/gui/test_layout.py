from itertools import combinations, pairwise

import numpy as np
import pytest

from netloupe.engine import Control, Stopped
from netloupe.gui.graph_layout.placement.nesting import LARGE, TOP, Plan, lay_out


def overlap(a, b):
    return all(min(a[i + 2], b[i + 2]) - max(a[i], b[i]) > 0.01 for i in (0, 1))


def inside(a, b):
    return all(b[i] < a[i] and a[i + 2] < b[i + 2] for i in (0, 1))


def random_frames(generator, boxes):
    frames, parents, frame = [], [], TOP
    for _ in range(boxes):
        while frame != TOP and generator.random() < 0.25:
            frame = parents[frame]
        while generator.random() < 0.25:
            parents.append(frame)
            frame = len(parents) - 1
        frames.append(frame)
    return frames, parents


@pytest.mark.parametrize("seed", range(40))
def test_boxes_are_apart_within_their_frames_and_edges_go_round_them(seed):
    generator = np.random.default_rng(seed)
    sizes = generator.integers(30, 260, (30, 2)).tolist()
    edges = sorted({(a, b) for a, b in generator.integers(0, 30, (10 + 3 * seed, 2)).tolist() if a < b})
    frames, parents = random_frames(generator, 30) if seed % 4 else ([TOP] * 30, [])
    layout = lay_out(Plan(sizes, edges, frames, parents))
    boxes = layout.boxes.tolist()
    np.testing.assert_allclose(layout.boxes[:, 2:] - layout.boxes[:, :2], sizes)
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    for box, frame in zip(boxes, frames, strict=True):
        around = set()
        while frame != TOP:
            around.add(frame)
            frame = parents[frame]
        for number, area in enumerate(layout.frames.tolist()):
            assert inside(box, area) if number in around else not overlap(box, area)
    for number, (source, target) in enumerate(edges):
        route = layout.route(number)
        for (x, y), box, side in ((route[0], boxes[source], 3), (route[-1], boxes[target], 1)):
            assert box[0] < x < box[2] and y == pytest.approx(box[side])
        for (x0, y0), (x1, y1) in pairwise(route):
            assert y1 >= y0
            assert not any(overlap((min(x0, x1), y0, max(x0, x1) + 1, y1), box) for box in boxes)


def chain(count, skips=()):
    return Plan([(200, 40)] * count, [*pairwise(range(count)), *skips], [TOP] * count)


def test_the_trunk_of_a_large_graph_is_straight():
    lefts = lay_out(chain(LARGE, ((box, box + 4) for box in range(0, LARGE - 4, 5)))).boxes[:, 0]
    assert len(lefts) == LARGE and np.ptp(lefts) < 1


def test_a_large_layout_can_be_stopped():
    (control := Control()).stop()
    with pytest.raises(Stopped):
        lay_out(chain(10 * LARGE), control)
