from itertools import combinations, pairwise

import numpy as np
import pytest

from netloupe.engine import Control, Stopped
from netloupe.gui.graph.display import display_of
from netloupe.gui.graph.layout import LARGE, lay_out
from netloupe.gui.inspector.slicing import LONGEST_SIDE, Axes, Place, coloured, shrunk
from netloupe.gui.panels.grouping import grouped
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


@pytest.mark.parametrize(
    ("shape", "layout", "planes", "sliders"),
    [
        ((1, 8, 4, 5, 6), None, ((3, 4), (2, 4), (2, 3)), (1, 2)),
        ((1, 4, 5, 6, 8), "NDHWC", ((2, 3), (1, 3), (1, 2)), (1, 4)),
        ((2, 3, 5, 6), None, ((2, 3),), (0, 1)),
        ((8, 4, 1, 1, 1), None, ((0, 1),), ()),
        ((1, 10), None, ((1,),), ()),
        ((), None, ((),), ()),
    ],
)
def test_the_axes_that_are_drawn(shape, layout, planes, sliders):
    axes = Axes.of(shape, layout)
    assert (axes.planes, axes.sliders) == (planes, sliders)


def test_a_place_survives_a_change_of_resolution():
    place, fine, coarse = Place(), Axes.of((1, 8, 16, 16, 16)), Axes.of((1, 2, 8, 8, 8))
    place.move(fine, {1: 5, 2: 13})
    assert place.position(coarse) == (0, 1, 6, 4, 4)
    assert place.position(fine) == (0, 5, 13, 8, 8)


def test_shrinking_loses_no_outlier():
    values = np.ones((3, 10 * LONGEST_SIDE), np.float32)
    values[0, 7], values[1, 4001], values[2, -1] = -50, np.nan, np.inf
    small = shrunk(values)
    assert small.shape == (3, LONGEST_SIDE)
    assert small[0].min() == -50 and np.isnan(small[1]).sum() == 1 and small[2, -1] == np.inf


def test_colours_span_the_levels():
    values = np.array([[0, 0.5, 1, np.nan, -np.inf]])
    assert coloured(values, (0, 1), [10, 11, 12, 98, 99]).tolist() == [[10, 11, 12, 98, 99]]


def test_names_are_grouped_without_idle_levels():
    net, head = grouped(["net.block.0.w", "net.block.0.b", "net.block.1.w", "/head/w"])
    assert (net.label, head.label) == ("net.block", "head/w")
    assert [child.label for child in net.children] == ["0.w", "0.b", "1.w"]


def test_ccv_names_are_grouped_by_key_and_layer():
    unet, vae = grouped(["__unet__[t-bn-0-0]", "__vae__[t-3-0]__up__", "__unet__[t-1-0]", "__unet__[r-bn-0-1(2)]"])
    assert (unet.label, [layer.label for layer in unet.children]) == ("unet", ["bn-0", "1"])
    assert [leaf.label for leaf in unet.children[0].children] == ["parameter 0", "internal 1 on device 2"]
    assert vae.children[0].children[0].label == "parameter 0 up"
