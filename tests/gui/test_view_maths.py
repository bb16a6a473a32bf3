import numpy as np
import pytest

from netloupe.gui.inspector.slicing import LONGEST_SIDE, Axes, Place, coloured, shrunk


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
