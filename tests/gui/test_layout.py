from itertools import combinations, pairwise

import numpy as np
import pytest

from netloupe.engine import Control, Stopped
from netloupe.gui.graph.display import display_of
from netloupe.gui.graph.layout import LARGE, lay_out
from netloupe.io import load


def overlap(a, b):
    return all(min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]) > 0.01 for i in (0, 1))


@pytest.mark.parametrize("seed", range(25))
def test_boxes_are_apart_and_edges_go_round_them(seed):
    generator = np.random.default_rng(seed)
    sizes = generator.integers(30, 260, (30, 2)).tolist()
    edges = [tuple(sorted(pair)) for pair in generator.integers(0, 30, (10 + 2 * seed, 2)).tolist()]
    layout = lay_out(sizes, edges + edges[:3])
    assert set(layout.routes) == {(a, b) for a, b in edges if a != b}
    assert not any(overlap(a, b) for a, b in combinations(layout.rectangles, 2))
    for route in layout.routes.values():
        for (x0, y0), (x1, y1) in pairwise(route):
            assert y1 >= y0
            assert not any(overlap((min(x0, x1), y0, abs(x1 - x0) + 1, y1 - y0), box) for box in layout.rectangles)


def test_the_trunk_of_a_large_graph_is_straight():
    edges = [*pairwise(range(LARGE)), *((box, box + 4) for box in range(0, LARGE - 4, 5))]
    lefts = [left for left, *_ in lay_out([(200, 40)] * LARGE, edges).rectangles]
    assert len(lefts) == LARGE and np.ptp(lefts) < 1


def test_a_large_layout_can_be_stopped():
    (control := Control()).stop()
    with pytest.raises(Stopped):
        lay_out([(200, 40)] * 10 * LARGE, list(pairwise(range(10 * LARGE))), control)


def test_nodes_of_constants_become_rows_unless_expanded(make_model):
    graph = load(make_model()).graph
    display = display_of(graph)
    assert display.box_of_node["alias"] == display.box_of_node["conv2"]
    assert display.boxes[display.box_of_node["conv2"]].rows == ("w",)
    assert len(display_of(graph, expand=True).boxes) == len(display.boxes) + 1
