import csv
import io

import ml_dtypes
import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices

from netloupe.engine import ArrayTensor, Control, Model, Stopped, statistics
from netloupe.engine.model import boxes
from netloupe.engine.model.boxes import whole
from netloupe.engine.viewing import planes
from netloupe.engine.viewing.axes import Axes
from netloupe.engine.viewing.colouring import Colouring, ColourScale
from netloupe.engine.viewing.geometry import WorldGeometry
from netloupe.engine.viewing.labels import label_map
from netloupe.engine.viewing.place import Place
from netloupe.engine.viewing.planes import read_plane
from netloupe.engine.viewing.survey import Survey
from netloupe.io import load, save
from netloupe.io.inputs.exporting import Excerpt, as_tsv, export
from netloupe.io.project import tables

VALUES = np.random.default_rng(0).normal(size=(3, 5, 7, 9)).astype(np.float32)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that small arrays are worked through in many parts, as large ones are."""
    monkeypatch.setattr(planes, "BLOCK", 50)
    monkeypatch.setattr(boxes, "SHORT_SPAN", 24)


@pytest.mark.parametrize(
    ("shape", "layout", "planes", "sliders"),
    [
        ((1, 8, 4, 5, 6), None, ((3, 4), (2, 4), (2, 3)), (1, 2)),
        ((1, 4, 5, 6, 8), "NDHWC", ((2, 3), (1, 3), (1, 2)), (1, 4)),
        ((2, 3, 5, 6), None, ((2, 3),), (0, 1)),
        ((2, 3, 5, 6), ("N", "C", "W", "H"), ((3, 2),), (0, 1)),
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
    assert place.position(coarse) == fine.position_in(coarse, place.position(fine)) == (0, 1, 6, 4, 4)
    assert place.position(fine) == (0, 5, 13, 8, 8)


@pytest.mark.parametrize(("down", "across"), [(3, 7), (11, 12), (2, 60)])
def test_shrinking_keeps_the_extremes_of_each_block(down, across):
    values = np.random.default_rng(1).normal(size=(4 * down, 10 * across))
    values[5, 41] = np.nan
    cells = read_plane(ArrayTensor.of(values), whole(values.shape), (1, 0), Control(), (10, 4))
    np.testing.assert_array_equal(cells.low, values.reshape(4, down, 10, across).min((1, 3)).T)
    np.testing.assert_array_equal(cells.high, values.reshape(4, down, 10, across).max((1, 3)).T)


def test_a_draft_that_runs_out_of_time_says_what_it_has_not_read(monkeypatch):
    monkeypatch.setattr(planes, "QUICK", 0)
    values = np.arange(1.0, 4097).reshape(64, 64)
    cells = read_plane(ArrayTensor.of(values), whole(values.shape), (0, 1), Control(), (32, 32), deadline=0)
    assert not cells.exact and cells.unread[1:].all()
    np.testing.assert_array_equal(cells.values[0], values[0, ::2])


def test_colours_span_the_levels_and_zero_keeps_the_middle_of_a_diverging_map():
    values = np.array([[0, 0.5, 1, np.nan, -np.inf]])
    assert ColourScale((0, 1), np.array([10, 11, 12]), (98, 99)).coloured(values).tolist() == [[10, 11, 12, 98, 99]]
    for window in (None, (-0.5, 3.0)):
        scale = Colouring(None, np.arange(1001), (0, 0), window=window).scale(statistics(VALUES))
        assert abs(scale.coloured(np.zeros(1))[0] - 500) <= 1


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_a_survey_agrees_with_numpy(order):
    values = VALUES.transpose(order).copy().transpose(np.argsort(order))
    values[:, 3], values[1, 4, 0, 0], values[1, 2, 6, 1] = 0, np.nan, -np.inf
    survey, finite = Survey.of(ArrayTensor.of(values), 1, Control()), np.where(np.isfinite(values), values, np.nan)
    assert survey.landmarks == {
        "fault": (1, 2, 6, 1),
        "min": np.unravel_index(np.nanargmin(finite), values.shape),
        "max": np.unravel_index(np.nanargmax(finite), values.shape),
    }
    columns = [each(finite, (0, 2, 3)) for each in (np.nanmin, np.nanmax, np.nanmean, np.nanstd)]
    columns += [(values == 0).mean((0, 2, 3)), np.isnan(values).sum((0, 2, 3)), np.isinf(values).sum((0, 2, 3))]
    np.testing.assert_allclose(survey.channels.table(), np.stack(columns, 1), atol=1e-6)
    assert survey.channels.dead == [3] and round(np.expm1(survey.histogram[0]).sum()) == values.size - 2


def test_labels_are_the_winning_channel_or_a_threshold():
    def labels(values):
        tensor = ArrayTensor.of(values)
        return label_map(tensor, Axes.of(values.shape), Survey.of(tensor, 1, Control()))[0].read()

    one, scores = VALUES[:, :1], VALUES.copy()
    scores[0, 2, 0, 0] = np.nan
    np.testing.assert_array_equal(labels(scores).flat, [np.nan, *VALUES.argmax(1).flat[1:]])
    np.testing.assert_array_equal(labels(one), one > 0)
    np.testing.assert_array_equal(labels(1 / (1 + np.exp(-one))), one > 0)
    np.testing.assert_array_equal(labels(abs(one).round()), abs(one).round())


def test_parts_of_rows_chunks_and_patches_are_read_without_decoding_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_BYTES", 101)
    arrays = {"row": VALUES.copy(), "chunks": (VALUES * 100).astype(np.int16), "patched": VALUES.copy()}
    save(Model(None, {name: ArrayTensor.of(array) for name, array in arrays.items()}), tmp_path / "a.sqlite")
    model = load(tmp_path / "a.sqlite")
    for number, index in enumerate([np.s_[1, ::2, 2:], np.s_[..., ::-3], ([0, 2], slice(None), [1, 1]), VALUES > 1]):
        values = np.random.default_rng(number).random(VALUES[index].shape, np.float32)
        model.edit("patched", values, index)
        arrays["patched"][index] = values

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(basic_indices(VALUES.shape, allow_newaxis=True))
    def check(index):
        for name, array in arrays.items():
            np.testing.assert_array_equal(model.tensors[name].read(index), array[index], strict=True)

    check()
    for tensor in model.tensors.values():
        monkeypatch.setattr(type(tensor), "_decode", None)
    for name, array in arrays.items():
        np.testing.assert_array_equal(model.tensors[name].sliceable().read(np.s_[1, :, 2]), array[1, :, 2])


def test_an_exported_part_of_a_coarser_volume_lies_where_it_did_in_the_world(tmp_path):
    affine = np.array([[0, 2, 0, 5], [-1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1.0]])
    geometry, values = WorldGeometry.of(Axes.of((1, 1, 10, 14, 18)), (1, 2, 3), affine), VALUES[None]
    axes, box = Axes.of(values.shape), (range(1), range(3), range(1, 4), range(2, 7), range(9))
    excerpt = Excerpt(ArrayTensor.of(values), box, spatial=axes.spatial, affine=geometry.affine_of(axes, box))
    export(excerpt, tmp_path / "a.nii.gz", Control())
    image = nibabel.load(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(image.dataobj, np.moveaxis(VALUES[:, 1:4, 2:], 0, -1))
    # The first voxel covers the input's voxels 2 and 3, 4 and 5, and 0 and 1.
    np.testing.assert_allclose(image.affine @ [0, 0, 0, 1], affine @ [2.5, 4.5, 0.5, 1])
    assert image.header.get_zooms()[:3] == (2, 4, 6)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int64, np.complex64])
def test_exported_numbers_read_back_the_same(tmp_path, dtype):
    values = (VALUES * 9).astype(dtype)
    for name in ("a.npy", "a.CSV"):
        export(Excerpt(ArrayTensor.of(values), whole(values.shape), (2, 3)), tmp_path / name, Control())
    np.testing.assert_array_equal(stored := np.load(tmp_path / "a.npy"), values.astype(stored.dtype))
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "a.CSV", stored.dtype, delimiter=","), stored.reshape(-1, 9))


def test_text_stays_text_in_a_spreadsheet():
    texts = np.array([["=1+1", "a\tb"], ['say "x"\n', "@home"]], object)
    rows = csv.reader(
        io.StringIO(as_tsv(Excerpt(ArrayTensor.of(texts), whole((2, 2)), (0, 1)), Control())), "excel-tab"
    )
    assert list(rows) == [["'=1+1", "a\tb"], ['say "x"\n', "'@home"]]


def test_a_stopped_export_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.npy").write_text("old")
    (control := Control()).stop()
    with pytest.raises(Stopped):
        export(Excerpt(ArrayTensor.of(VALUES), whole(VALUES.shape)), path, control)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
