"""The kernels of whole scans, against NumPy and SciPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

from netloupe.engine.kernels import blending, label_maps
from netloupe.engine.taps import LINEAR, centres, taps

quick = settings(max_examples=25, deadline=None, derandomize=True)
shapes = st.tuples(*[st.integers(1, 9)] * 3)
classes = st.sampled_from([1, 2, 5, 16, 17, 37])
generators = st.integers(0, 99).map(np.random.default_rng)


def pairs(old, new):
    return [blending.Pairs(*taps(centres(a, b), a, LINEAR)) for a, b in zip(old, new, strict=True)]


def zoomed(volume, shape):
    return ndimage.zoom(volume, np.divide(shape, volume.shape), float, order=1, mode="nearest", grid_mode=True)


@quick
@given(shapes, classes, st.sets(st.integers(0, 2)), generators)
def test_accumulating_a_mirrored_box(box, classes, flipped, random):
    output, sums = (random.random((*np.add(box, more), classes), np.float32) for more in (3, 2))
    weights, totals = (random.random(each.shape[:3], np.float32) for each in (output, sums))
    to, at = (0, 1, 2), (3, 0, 1)
    target, source = (tuple(map(slice, corner, np.add(corner, box))) for corner in (to, at))
    want, want_totals = sums.copy(), totals.copy()
    want[target] += (np.flip(output, tuple(flipped)) * weights[..., None])[source]
    want_totals[target] += weights[source]
    blending.accumulate(sums, totals, to, output, weights, at, box, flipped)
    assert blending.divide(sums, totals)
    np.testing.assert_allclose(sums, want / want_totals[..., None], rtol=1e-5)
    sums[-1, -1, -1, -1] = np.inf
    assert not blending.divide(sums, totals)


@quick
@given(shapes, shapes, classes, st.sampled_from([None, 0.3]), generators)
def test_labelling_interpolated_scores(old, new, classes, threshold, random):
    scores = random.normal(size=(*old, classes)).astype(np.float32)
    smooth, table = np.stack([zoomed(scores[..., each], new) for each in range(classes)]), np.arange(classes) * 9 + 1
    want = table[smooth.argmax(0)] * (threshold is None)
    for label, channel in zip(table, smooth, strict=True) if threshold else ():
        want[channel > threshold] = label
    np.testing.assert_array_equal(blending.labelled(scores, pairs(old, new), table, threshold), want)


def test_the_first_of_equal_scores_wins():
    scores = np.zeros((1, 1, 1, 40), np.float32)
    scores[..., [7, 18, 23, 39]] = 1
    assert blending.labelled(scores, pairs((1, 1, 1), (1, 1, 1)), range(40), None).item() == 7


@quick
@given(shapes, shapes, generators)
def test_resampled_labels_weigh_most(old, new, random):
    labels = random.integers(0, 4, old)
    shares = np.stack([zoomed((labels == label).astype(float), new) for label in range(4)])
    got = label_maps.resampled(labels, pairs(old, new))
    np.testing.assert_allclose(np.take_along_axis(shares, got[None], 0)[0], shares.max(0), atol=1e-9)


@quick
@given(shapes, st.sampled_from([0, 0.3, 0.8, 1]), generators)
def test_holes_and_components(shape, share, random):
    mask = np.asfortranarray(random.random(shape) < share)
    np.testing.assert_array_equal(label_maps.filled(mask), ndimage.binary_fill_holes(mask))
    numbers, largest = ndimage.label(mask)[0], label_maps.largest_component(mask)
    assert len(largest) == np.bincount(numbers[mask], minlength=1).max()
    assert len(set(numbers[tuple(largest.T)]) - {0}) == mask.any()


@quick
@given(st.sampled_from([1, 16, 17, 100, 3000]), generators)
def test_nearest_distances(count, random):
    queries, voxels, spacing = random.integers(0, 60, (1500, 3)), random.integers(9, 40, (count, 3)), (0.7, 1, 4.0)
    want = KDTree(voxels * spacing).query(queries * spacing)[0]
    np.testing.assert_allclose(label_maps.nearest_distances(queries, voxels, spacing), want)
