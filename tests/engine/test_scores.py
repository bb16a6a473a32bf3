"""Dice, HD95, volumes and the largest error, against SciPy."""

import numpy as np
import pytest
from naive_scans import smooth_scan
from scipy import ndimage

from netloupe.engine import InputError
from netloupe.engine.pipeline.description import OutputClass
from netloupe.engine.pipeline.scores import largest_error, mean_dice, score

SPACING = (0.8, 1.1, 3.0)


def hd95(one, other, spacing):
    a, b = (mask & ~ndimage.binary_erosion(mask) for mask in (one, other))
    return max(np.percentile(ndimage.distance_transform_edt(~y, spacing)[x], 95) for x, y in ((a, b), (b, a)))


@pytest.mark.parametrize("shape", [(21, 18, 11), (30, 25, 1)])
def test_scores(shape):
    predicted, target = (np.digitize(smooth_scan(shape, seed=seed).array[0], [0, 1, 2]) for seed in (0, 1))
    classes = [OutputClass("background", 0), OutputClass("whole", 1, (1, 2)), OutputClass("core", 2)]
    scores = score(np.asfortranarray(predicted), target, SPACING, classes, threads=1)
    assert [each.name for each in scores] == ["whole", "core", "class 3"]
    for got, members in zip(scores, ([1, 2], [2], [3]), strict=True):
        a, b = (np.isin(each, members).squeeze() for each in (predicted, target))
        want = (
            2 * (a & b).sum() / (a.sum() + b.sum()),
            hd95(a, b, SPACING[: a.ndim]),
            a.sum() * 2.64e-3,
            b.sum() * 2.64e-3,
        )
        assert got[2:] == pytest.approx(want)


def test_absent_classes_and_unlabelled_voxels():
    predicted, target = np.array([[[1, 1, 2, 0]]]), np.array([[[1, 9, 0, 0]]])
    scores = score(predicted, target, SPACING, [OutputClass(str(n), n) for n in (1, 2, 3)], ignore=9, threads=1)
    assert [(each.dice, each.hd95) for each in scores] == [(1, 0), (0, None), (None, None)]
    assert mean_dice(scores) == 0.5
    with pytest.raises(InputError, match="whole numbers"):
        score(predicted, target + 0.5, SPACING)


def test_the_largest_error():
    predicted, target = np.zeros((9, 10, 11), np.uint8, order="F"), np.zeros((9, 10, 11), np.uint8)
    assert largest_error(predicted, target) is None
    predicted[1:4, 2:7, 6:9], target[7, 8, :3] = 1, 2
    assert largest_error(predicted, target) == (2, 4, 7)
    assert largest_error(predicted, target, [2]) == (7, 8, 1)


def test_errors_of_other_kinds_that_touch_are_apart():
    predicted, target = np.zeros((1, 1, 16), np.uint8), np.zeros((1, 1, 16), np.uint8)
    predicted[0, 0], target[0, 0] = (
        [1, 1, 1, 2, 2, 2, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1],
        [0] * 6 + [1] * 3 + [0] * 2 + [2] * 5,
    )
    assert largest_error(predicted, target) == (0, 0, 13)
