import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import nibabel
import numpy as np
import onnxruntime
import pytest
from file_system import QUESTION_MARK
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnx_building import save as save_onnx
from onnx_building import value
from PIL import Image

from netloupe.engine import InputError, ValueType
from netloupe.io import Preparation, load, load_input, load_target, random_input, save
from netloupe.io.inputs.choices import feeds_of
from netloupe.io.inputs.preparation import STEPS
from netloupe.io.inputs.remembering import recalled, remember
from netloupe.io.inputs.sample import InputShapeError

AFFINE = np.array([[0, -0.5, 0, 10], [0.8, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return ValueType(np.dtype(np.float32), shape)


def volume(path, array):
    nibabel.save(nibabel.Nifti1Image(array, AFFINE), path)
    return path


def world(affine, shape):
    return nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


@pytest.mark.parametrize(
    "texts",
    [
        {"axes": "2,0,1", "flip": "0,2"},
        {"axes": "1,2,0", "flip": "1", "crop": "2:-3,1:,:15"},
        {"size": "9x31x12", "flip": "1"},
        {"multiple": "16"},
        {"fit": "resize", "size": "10x48x8", "axes": "0,1,2", "flip": "0"},
        {"fit": "cover", "size": "40x40x40", "axes": "2,1,0"},
        {"fit": "contain", "size": "48x48x48", "flip": "2"},
    ],
)
def test_each_voxel_keeps_its_place_in_the_world(tmp_path, texts):
    """The file's three channels hold each voxel's own world coordinates."""
    path = volume(tmp_path / f"Größe #1{QUESTION_MARK}%=.NII", world(AFFINE, (20, 24, 16)).astype(np.float32))
    sample = load_input(path, "x", floats(1, 3, None, None, None), Preparation.parse(texts | {"fill": "999"}))
    found, want = np.moveaxis(sample.array[0], 0, -1), world(sample.affine, sample.array.shape[2:])
    source = nibabel.affines.apply_affine(np.linalg.inv(AFFINE), want)
    inside = ((source > 1.6) & (source < np.array([19, 23, 15]) - 1.6)).all(-1)
    assert inside.sum() > 100
    np.testing.assert_allclose(found[inside], want[inside], atol=1e-3)
    assert (found[((source < -1) | (source > (20, 24, 16))).any(-1)] == 999).all()
    np.testing.assert_allclose(sample.spacing, nibabel.affines.voxel_sizes(sample.affine), rtol=1e-6)


@pytest.mark.parametrize(("crop", "spacing"), [(":,:,2:3", (0.8, 0.5)), ("2:3,:,:", (0.5, 3))])
def test_one_slice_for_a_2d_model_has_the_spacing_of_its_two_axes(tmp_path, crop, spacing):
    path = volume(tmp_path / "v.nii", world(AFFINE, (5, 6, 7)).astype(np.float32)[..., 2])
    sample = load_input(path, "x", floats(1, 1, None, None), Preparation.parse({"crop": crop}))
    assert sample.spacing == pytest.approx(spacing)
    np.testing.assert_allclose(sample.array[0, 0], world(sample.affine, (*sample.array.shape[2:], 1))[..., 0, 2])


@pytest.mark.parametrize("size", [(7, 50), (64, 9), (1, 1), (23, 31)])
@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
def test_resizing_agrees_with_pillow(tmp_path, size, dtype):
    array = RANDOM.random((23, 37), np.float32)
    np.save(tmp_path / "a.npy", np.asfortranarray(array.astype(dtype)))
    found = load_input(tmp_path / "a.npy", "x", floats(1, 1, *size), Preparation(fit="resize")).array
    np.testing.assert_allclose(found[0, 0], Image.fromarray(array).resize(size[::-1], Image.BILINEAR), atol=1e-5)


def test_enlarging_a_volume_agrees_with_onnxruntime(tmp_path):
    array, shape = RANDOM.random((4, 5, 6), np.float32), (1, 1, 9, 7, 16)
    nodes = [
        helper.make_node("Constant", [], ["sizes"], value=numpy_helper.from_array(np.array(shape))),
        helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], mode="linear"),
    ]
    graph = helper.make_graph(nodes, "g", [value("x", shape=None)], [value("y", shape=None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    [want] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": array[None, None]})
    found = load_input(volume(tmp_path / "v.nii", array), "x", floats(*shape), Preparation(fit="resize"))
    np.testing.assert_allclose(found.array, want, atol=1e-5)


def test_a_picture_is_normalised_in_rgb_and_then_swapped(tmp_path):
    pixels = RANDOM.integers(0, 256, (4, 6, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "p.PNG")
    steps = Preparation(normalise="imagenet", channels="bgr", fit="pad")
    want = np.pad(((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])[..., ::-1], [(1, 1), (0, 0), (0, 0)])
    np.testing.assert_allclose(load_input(tmp_path / "p.PNG", "x", floats(1, 6, 6, 3), steps).array[0], want, atol=1e-5)


@pytest.mark.parametrize("kind", ["deep", "palette", "alpha", "turned"])
def test_any_picture_is_prepared_as_it_is_seen(tmp_path, kind):
    grey = RANDOM.integers(0, 256, (6, 8), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6 if kind == "turned" else 1
    stored = {"deep": grey.astype(np.uint16) * 257, "turned": np.rot90(grey)}.get(kind, grey)
    image = Image.fromarray(stored)
    image.convert({"palette": "P", "alpha": "RGBA"}.get(kind, image.mode)).save(tmp_path / "p.png", exif=exif)
    found = load_input(tmp_path / "p.png", "x", floats(1, 3, 4, 4), Preparation(fit="crop", normalise="bytes")).array
    np.testing.assert_allclose(found[0], [grey[1:5, 2:6]] * 3, atol=1e-3)


def test_a_ct_window_and_a_z_score(tmp_path):
    array = RANDOM.integers(-2000, 2000, (4, 5, 6, 2)).astype(np.int16)
    path, channels = volume(tmp_path / "ct.nii.gz", array), np.moveaxis(array, -1, 0)
    found = load_input(path, "x", None, Preparation(clip=(-1000, 400), normalise="range")).array[0]
    np.testing.assert_allclose(found, (channels.clip(-1000, 400) + 1000) / 1400, atol=1e-6)
    found = load_input(path, "x", None, Preparation(normalise="zscore")).array[0]
    np.testing.assert_allclose(found, [(each - each.mean()) / each.std() for each in channels], atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "wanted"),
    [((9, 7, 3), (1, 3, 9, 7)), ((9, 7, 3), (1, 3, 4, 4)), ((5, 6, 7), (2, 1, 4, 8, 4)), ((20,), (1, 12))],
)
def test_every_offer_fits(tmp_path, shape, wanted):
    np.save(tmp_path / "a.npy", np.ones(shape))
    with pytest.raises(InputShapeError) as caught:
        load_input(tmp_path / "a.npy", "x", floats(*wanted))
    samples = [load_input(tmp_path / "a.npy", "x", floats(*wanted), each) for each in caught.value.offers.values()]
    assert {sample.array.shape for sample in samples} == {wanted}


def test_a_target_follows_its_input_but_keeps_its_labels(tmp_path):
    labels = RANDOM.integers(0, 3, (6, 8)).astype(np.uint8) * 2
    np.save(tmp_path / "x.npy", RANDOM.random((6, 8)))
    np.save(tmp_path / "y.npy", labels)
    steps = Preparation(axes=(1, 0), flip=(0,), fit="resize", normalise="zscore", repeat=2)
    like = load_input(tmp_path / "x.npy", "x", floats(2, 1, 24, 10), steps)
    target = load_target(tmp_path / "y.npy", "y", floats(2, 5, 24, 10), "cross_entropy", like)
    want = Image.fromarray(labels.T[::-1]).resize((10, 24), Image.NEAREST)
    np.testing.assert_array_equal(target.array[:, 0], [want, want])
    np.save(tmp_path / "y.npy", np.zeros((24, 10)))
    with pytest.raises(InputError, match="cannot be prepared alike"):
        load_target(tmp_path / "y.npy", "y", floats(2, 1, 24, 10), "mse", like)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(list(STEPS)), st.text("012-,:x. e", max_size=6), max_size=2))
def test_any_text_is_refused_or_read_back_the_same(texts):
    try:
        steps = Preparation.parse(texts)
    except InputError:
        return
    assert Preparation.parse(steps.texts()) == steps


def test_generators():
    ids = ValueType(np.dtype(np.int64), (2, 200))
    assert set(random_input(ids, 0, "integers:5").array.flat) == set(range(5))
    assert (random_input(ids, 0, "ramp").array == np.arange(200)).all()
    assert np.argwhere(random_input(floats(1, 1, 5, 7), 0, "impulse").array).tolist() == [[0, 0, 2, 3]]
    with pytest.raises(InputError, match="does not fit int64"):
        random_input(ids, 0, "uniform")


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "study").mkdir()
    np.save(folder / "a.npy", np.ones((2, 5)))
    model = load(save_onnx(folder / "m.onnx", [helper.make_node("Neg", ["x"], ["y"])], [value("x")], [value("y")]))
    remember(model, feeds_of(model.graph, {"input": {"": str(folder / "a.npy")}, "fit": {"": "crop"}}))
    model.settings["later"] = {"kept": [1, None]}
    return save(model, folder / "p.sqlite")[0]


def test_a_moved_project_finds_its_files_and_keeps_unknown_topics(project, tmp_path):
    moved = Path(shutil.move(project.parent, tmp_path / "moved"))
    save(load(moved / "p.sqlite"), tmp_path / "elsewhere.sqlite")
    for model in (load(moved / "p.sqlite"), load(tmp_path / "elsewhere.sqlite")):
        assert recalled(model.graph, model.settings)[0].samples(model)["x"].path == moved / "a.npy"
        assert model.settings["later"] == {"kept": [1, None]} and not model.notes
    (moved / "a.npy").unlink()
    assert "'x' is missing" in load(moved / "p.sqlite").notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "{",
        pytest.param("[" * 100_000, id="nested"),
        b"\xff",
        *(
            json.dumps({"inputs": inputs})
            for inputs in (3, {"input": {"x": 1}}, {"input": {"x": "\0"}}, {"dim": {"n": "9"}}, {"seed": {"x": "-1"}})
        ),
    ],
)
def test_damaged_settings_give_a_notice(project, text):
    with closing(sqlite3.connect(project)) as database, database:
        database.execute("UPDATE netloupe_meta SET value = ? WHERE key = 'settings'", (text,))
    model = load(project)
    assert "not used" in model.notes[0] or "is missing" in model.notes[0]
    assert not any(each.path for each in recalled(model.graph, model.settings)[0].sources.values())


def test_a_huge_size_is_refused_before_anything_is_allocated(project):
    with pytest.raises(InputError, match="too large"):
        load_input(project.parent / "a.npy", "x", None, Preparation(fit="resize", size=(1 << 28,)))
