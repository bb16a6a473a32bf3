import numpy as np
import pytest
from building import model_of, node

from netloupe.engine import NodeError, Session


def drawn(logits, **attributes):
    return Session(model_of([node("Multinomial", "x", "y", **attributes)])).run({"x": np.float32([logits])})["y"][0]


def test_classes_are_drawn_by_the_softmax_of_their_scores():
    counts = np.bincount(drawn([500, -np.inf, 500 + np.log(3)], sample_size=20000, seed=0.5))
    assert counts / 20000 == pytest.approx([0.25, 0, 0.75], abs=0.01)


def test_only_a_seed_repeats_a_draw():
    first, again, *unseeded = (drawn([0] * 9, sample_size=40, **each) for each in ({"seed": -2.0},) * 2 + ({}, {}))
    assert np.array_equal(first, again)
    assert not np.array_equal(*unseeded)


def test_scores_that_hold_nan_are_refused():
    with pytest.raises(NodeError, match="holds NaN"):
        drawn([0, np.nan])
