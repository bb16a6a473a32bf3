"""From a scan to its labels, against a twin that keeps every logit."""

import json
from dataclasses import replace

import numpy as np
import pytest
from building import assert_close, model_of, node, normal
from hypothesis import given, settings
from hypothesis import strategies as st
from naive_scans import blended, segmenting_model, smooth_scan, zoomed
from scipy import ndimage

from netloupe.engine import Control, InputError, NetloupeError, Session, Stopped
from netloupe.engine.pipeline import sums
from netloupe.engine.pipeline.blending import NotFinite
from netloupe.engine.pipeline.description import Fold, OutputClass, Pipeline
from netloupe.engine.pipeline.preparing import prepare
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.engine.pipeline.steps import Clip, Crop, MinMax, Normalize, Orient, Resample, Transpose, ZScore
from netloupe.engine.pipeline.windows import Windows

PATCH = (8, 10, 6)
quick = settings(max_examples=20, deadline=None, derandomize=True)


def segmented(model, pipeline, scan, previous=None, **options):
    segmenter = Segmenter(model, pipeline, 1)
    return segmenter.segment(segmenter.prepare(scan, previous), **options)


def prepared(scan, *steps):
    return prepare(scan, Pipeline(PATCH, steps), threads=1)


@quick
@given(st.tuples(*[st.integers(1, 30)] * 3), st.tuples(*[st.floats(0.6, 2.5)] * 3), st.sampled_from([0, 1, 3]))
def test_resampling_is_scipys(shape, spacing, order):
    scan = Scan(normal(2, *shape), np.eye(4))
    got = prepared(scan, Resample(spacing, order)).array
    assert got.shape[1:] == tuple(max(1, round(1 / new * size)) for size, new in zip(shape, spacing, strict=True))
    assert_close(got, [zoomed(each, got.shape[1:], order) for each in scan.array])


@pytest.mark.parametrize(
    ("old", "new", "thick"),
    [((1, 1, 5), (1.4, 0.8, 3), 2), ((1, 1.2, 2), (4.5, 1, 1), 0), ((0.3, 1.2, 1.2), (1, 1, 1), None)],
)
def test_thick_slices_are_resampled_apart(old, new, thick):
    scan = smooth_scan(spacing=old)
    got = prepared(scan, Resample(new, thick_slices="auto")).array[0]
    assert_close(got, zoomed(scan.array[0], got.shape, 3, thick))


@pytest.mark.parametrize("align", ["edges", "first"])
def test_the_affine_follows_the_steps(align):
    affine = np.array([[0, -1.2, 0, 9], [0, 0, 2, -4], [-1, 0, 0, 3], [0, 0, 0, 1]])
    world = np.tensordot(affine[:3], [*np.indices((21, 18, 11)), np.ones((21, 18, 11))], 1) + 100
    world[:, :3] = 0
    result = prepared(
        Scan(world, affine), Orient("LPS"), Crop(), Resample((1.5, 1.1, 0.8), 1, align), Transpose((1, 2, 0))
    )
    assert_close(result.array[:, 5, 6, 7] - 100, (result.affine @ [5, 6, 7, 1])[:3], 1e-4)
    assert np.sign(result.affine[:3, :3]).tolist() == [[0, 0, -1], [-1, 0, 0], [0, 1, 0]]


def test_intensities():
    array = np.zeros((2, 9, 9, 9), np.int16)
    array[:, 1:8, 2:8, 1:6] = np.random.default_rng(0).integers(1, 99, (2, 7, 6, 5))
    array[:, 4, 4, 3] = array[:, 1, 2, 1] = 0
    scan, mask, x = Scan(array, np.eye(4)), ndimage.binary_fill_holes(array.any(0)), array[1].astype(float)

    def standard(at):
        return np.where(at, (x - x[at].mean()) / x[at].std(), 0)

    for steps, want in [
        ([Normalize(3, 2, channels=(0,)), ZScore("mask", channels=(1,))], standard(mask)),
        ([ZScore("nonzero")], standard(x != 0)),
        ([ZScore(channel_wise=False)], (x - array.mean()) / array.std()),
        ([Clip(None, 90, percentiles=True)], np.minimum(x, np.percentile(x, 90))),
        ([Clip(5, 50), MinMax(-1, 1)], (x.clip(5, 50) - 5) / 22.5 - 1),
    ]:
        assert_close(prepared(scan, *steps).array[1], want)
    floats = replace(scan, array=array.astype(np.float32))
    prepared(floats, ZScore())
    np.testing.assert_array_equal(floats.array, array)


@pytest.mark.parametrize(
    ("patch", "spacing", "mirror"),
    [(PATCH, (0, 0, 0), ()), ((12, 24, 8), (1.3, 0.9, 1.5), (0, 2)), ((12, 8), (0, 1.4, 1.5), (1,))],
)
def test_labels_are_those_of_the_twin(patch, spacing, mirror):
    models, scan = [segmenting_model(2, 5, len(patch), seed) for seed in (0, 1)], smooth_scan(channels=2)
    model = segmenting_model(2, 5, len(patch), **{"1/w": models[1].tensors["w"].read()})
    pipeline = Pipeline(patch, (Resample(spacing),), mirror=mirror, folds=(Fold("0"), Fold("1", "1/")))
    logits = blended(models, prepared(scan, *pipeline.steps).array, patch, mirror)
    want = np.argmax([zoomed(each, scan.shape, 1) for each in logits], 0)
    np.testing.assert_array_equal(segmented(model, pipeline, scan), want)


def test_regions_are_painted_in_order_and_the_steps_undone():
    model, scan = segmenting_model(), smooth_scan()
    scan.array[:, :2] = scan.array[:, :, 15:] = 0
    classes = tuple(OutputClass(str(label), label) for label in (2, 300, 1))
    pipeline = Pipeline(PATCH, (Orient("LAS"), Transpose((2, 0, 1)), Crop()), threshold=0.0, classes=classes)
    logits = blended([model], scan.array[:, :1:-1, :15].transpose(0, 3, 1, 2), PATCH).transpose(0, 2, 3, 1)
    want = np.zeros(scan.shape)
    for each, channel in zip(classes, logits, strict=True):
        want[:1:-1, :15][channel > 0] = each.label
    np.testing.assert_array_equal(segmented(model, pipeline, scan), want)


def test_a_softmax_comes_before_the_way_back():
    model, scan = segmenting_model(), smooth_scan()
    pipeline = Pipeline(PATCH, (Resample((2.1, 2, 3)),), activation="softmax")
    shares = np.exp(blended([model], prepared(scan, *pipeline.steps).array, PATCH))
    want = np.argmax([zoomed(each, scan.shape, 1) for each in shares / shares.sum(0)], 0)
    np.testing.assert_array_equal(segmented(model, pipeline, scan), want)


@pytest.mark.parametrize("op", ["Identity", "Sigmoid"])
def test_a_lone_channel_is_a_mask(op):
    scan = smooth_scan()
    np.testing.assert_array_equal(segmented(model_of([node(op, "x", "y")]), Pipeline(PATCH), scan), scan.array[0] > 0)


def test_a_cascade_is_fed_the_earlier_labels():
    model, scan = segmenting_model(3), smooth_scan()
    pipeline = Pipeline(PATCH, classes=tuple(OutputClass(str(n), n) for n in range(3)), previous_stage="first")
    previous = np.digitize(scan.array[0], [-1, 1])
    want = blended([model], np.stack([scan.array[0], previous == 1, previous == 2]), PATCH).argmax(0)
    np.testing.assert_array_equal(segmented(model, pipeline, scan, previous), want)
    with pytest.raises(InputError, match="second stage"):
        segmented(model, pipeline, scan)


@pytest.mark.parametrize("overlap", [0.0, 0.5, 0.7])
def test_the_budget_changes_no_label_and_slabs_cover_the_scan(overlap, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    model, scan = segmenting_model(classes=7), smooth_scan()
    pipeline = Pipeline((12, 12, 8), (Resample((0.9, 1.1, 1.5)),), overlap=(overlap,))
    seen, stored, store = np.full(scan.shape, 99), [], sums.Sums._store
    monkeypatch.setattr(sums.Sums, "_store", lambda self, tile: stored.append(store(self, tile)))
    want = segmented(model, pipeline, scan, on_slab=lambda labels, box: np.copyto(seen[box], labels[box]))
    assert not stored and (seen == want).all()
    np.testing.assert_array_equal(segmented(model, pipeline, scan, budget=5000), want)
    assert stored


def test_no_room_for_the_sums_is_told(monkeypatch, tmp_path):
    monkeypatch.setattr(sums, "_folder", lambda: str(tmp_path / "gone"))
    with pytest.raises(NetloupeError, match="Set TMPDIR"):
        segmented(segmenting_model(), Pipeline(PATCH), smooth_scan(), budget=0)


def test_monais_windows():
    windows = Windows.over((21, 10, 3), Pipeline(PATCH, overlap=(0.25,), windows="monai"))
    assert windows.starts == ((0, 6, 12, 13), (0,), (-1,))
    assert windows.weights.min() == np.float32(1e-3) and (windows.weights == np.flip(windows.weights)).all()


def test_the_window_at_a_voxel_gives_its_label():
    model, scan = segmenting_model(), smooth_scan()
    scan.array[:, 0] = 0
    segmenter = Segmenter(model, Pipeline(PATCH, (Orient("SLA"), Crop()), overlap=(0.0,)), 1)
    ready = segmenter.prepare(scan)
    window = segmenter.window_at(ready, voxel := (3, 2, 1))
    assert window.input[(0, 0, *window.voxel)] == scan.array[(0, *voxel)]
    assert_close(window.affine @ [*window.voxel, 1], scan.affine @ [*voxel, 1])
    logits = Session(model, 1).run({"x": window.input})["y"]
    assert logits[(0, slice(None), *window.voxel)].argmax() == segmenter.segment(ready)[voxel]
    with pytest.raises(InputError, match="cropped away"):
        segmenter.window_at(ready, (0, 2, 1))


def test_progress_rises_and_a_stop_is_obeyed():
    control, fractions = Control(), []

    def watch(labels, box):
        fractions.append(control.fraction)
        if len(fractions) == 5:
            control.stop()

    with pytest.raises(Stopped):
        segmented(segmenting_model(), Pipeline(PATCH), smooth_scan(), control=control, on_slab=watch)
    assert len(fractions) == 5 and fractions == sorted(set(fractions))


def test_nan_from_the_model_names_a_voxel():
    scan = Scan(np.ones((1, 12, 12, 12), np.float32), np.eye(4))
    scan.array[0, 9, 3, 7] = -1
    with pytest.raises(NotFinite, match=r"\(9, 3, 7\)"):
        segmented(model_of([node("Sqrt", "x", "y")]), Pipeline(PATCH, (Orient("SLA"),)), scan)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"channels": ("T1", "T2")}, "takes 2: T1, T2"),
        ({"classes": (OutputClass("a", 1),)}, "gives 3 classes"),
        ({"steps": (Resample((1e-4,) * 3),)}, "the limit is"),
        ({"steps": (Resample((0.1,) * 3, 0),), "patch": (2, 2, 2)}, "patches, and the limit"),
        ({"folds": (Fold("9", "9/"),)}, "fold '9'"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        segmented(segmenting_model(), replace(Pipeline(PATCH), **changes), smooth_scan())


def test_a_scan_with_nan_is_refused():
    (scan := smooth_scan()).array[0, 1, 1, :2] = np.nan
    with pytest.raises(InputError, match="2 of the scan's voxels"):
        prepared(scan)


def test_a_pipeline_goes_through_json():
    steps = Orient(), Crop("positive"), Clip(None, 2.5, channels=(1,)), Resample((1.0, 0.0, 2.0), 1, "first")
    pipeline = Pipeline(PATCH, steps, threshold=0.0, classes=(OutputClass("a", 1, (1, 2)),), folds=(Fold("0"),))
    assert Pipeline.from_json(json.loads(json.dumps(pipeline.to_json()))) == pipeline


@pytest.mark.parametrize(
    "data",
    [[], {}, {"patch": [8]}, {"patch": [8, "8"]}, {"patch": [8, 8], "new": 1}, {"patch": [8, 8], "mirror": [2]}]
    + [{"patch": [8, 8], "steps": [step]} for step in ({"kind": "Eval"}, {"kind": "Orient", "codes": "RLS"}, 3)],
)
def test_a_damaged_pipeline_is_refused(data):
    with pytest.raises(InputError, match="The pipeline cannot be"):
        Pipeline.from_json(data)
