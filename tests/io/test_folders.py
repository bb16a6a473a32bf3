"""A training folder is used whole, or refused with the files that were not understood."""

import re
from pathlib import Path

import nibabel
import numpy as np
import pytest
from file_system import link_or_skip
from onnx import helper
from onnx_building import save as save_onnx
from onnx_building import value
from PIL import Image

from netloupe.engine import NetloupeError
from netloupe.io import FormatError, load, load_examples
from netloupe.io.inputs import folder as folders

FLIPPED = np.array([[1, -1], [0, 1], [2, -1]])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model(*shape, op="Neg"):
    nodes, shape = [helper.make_node(op, ["x"], ["y"])], shape or ("N", 1, "H", "W")
    return load(save_onnx(Path("model.onnx"), nodes, [value("x", shape=shape)], [value("y", shape=None)]))


def classifier():
    return model("N", 3, 4, 5, op="GlobalAveragePool")


def write(name, content=100):
    (path := Path("data", name)).parent.mkdir(parents=True, exist_ok=True)
    array = np.broadcast_to(np.uint8(content), (4, 5)).copy()
    if ".nii" in name:
        nibabel.Nifti1Image(array, np.eye(4)).to_filename(path)
    else:
        Image.fromarray(array).save(path)


def write_all(names):
    for name in names.split():
        write(name)


@pytest.mark.parametrize(
    ("image", "target"),
    [
        ("images/{}.jpg", "masks/{}_mask.png"),
        ("{}.png", "{}_mask.png"),
        ("img_{}.png", "img_{}_gt.png"),
        ("img{}.png", "mask{}.png"),
        ("images/{}.png", "images/{}-seg.png"),
        ("images/image_{}.BMP", "Labels/label_{}.TIFF"),
        ("train/images/{}.tif", "train/masks/{}.bmp"),
        ("images/training/{}.png", "annotations/training/{}.png"),
        ("train/{}.png", "train_masks/{}_mask.png"),
        ("images/batch{}/a.png", "masks/batch{}/a.png"),
        ("batch{}/img/a.png", "batch{}/gt/a.png"),
        ("case{}/image.nii.gz", "case{}/label.nii.gz"),
        ("case_{}/imaging.nii.gz", "case_{}/segmentation.nii.gz"),
        ("scan_{}/t1.nii", "scan_{}/seg.nii"),
        ("case{}/images/photo17.png", "case{}/masks/outline.png"),
        ("imagesTr/la_{}.nii.gz", "labelsTr/la_{}.nii.gz"),
        ("imagesTr/la_000{}_0000.nii.gz", "labelsTr/la_000{}.nii.gz"),
        ("images/a_000{}.png", "masks/a_000{}.png"),
        ("VOC2012/JPEGImages/{}.jpg", "VOC2012/SegmentationClass/{}.png"),
        ("volume-{}.nii", "segmentation-{}.nii"),
    ],
)
def test_each_layout_gives_every_pair_in_order(image, target):
    for number in (2, 0, 1):
        write(image.format(number), 100 + number)
        write(target.format(number), number)
    files = {path for path in Path("data").rglob("*") if path.is_file()}
    write_all("__MACOSX/images/a.png imagesTs/z_0000.nii.gz")
    for name in (
        "README",
        "notes.md",
        "Thumbs.db",
        ".DS_Store",
        "._a.png",
        "dataset.json",
        "a.sqlite",
        "a.safetensors",
    ):
        Path("data", name).write_bytes(b"clutter")
    examples = load_examples("data", model())
    arrays = examples.take(range(len(examples)))
    assert np.rint(arrays["x"][:, 0, 0, 0] * (1 if ".nii" in image else 255)).tolist() == [100, 101, 102]
    assert arrays["y"][:, 0, 0, 0].tolist() == [0, 1, 2]
    assert set(examples.files) == files


@pytest.mark.parametrize(
    ("names", "complaint"),
    [
        ("images/b.png", "no partner for 'y': 'images/b.png'"),
        ("masks/b.png", "no partner for 'x': 'masks/b.png'"),
        ("images/b.gif masks/b.gif", "cannot be read: 'images/b.gif', 'masks/b.gif'"),
        ("images/c.png masks/c.png masks/c.bmp", "several files for 'y'.*'masks/c.bmp'"),
        ("extra/a.png", "'extra/a.png'"),
        ("images/more/b.png masks/more/c.png", "'images/more/b.png'"),
        ("val/images/b.png val/masks/b.png", "also holds 'val'"),
    ],
)
def test_what_is_not_understood_is_named(names, complaint):
    write_all(f"images/a.png masks/a.png {names}")
    with pytest.raises(FormatError, match=complaint):
        load_examples("data", model())


@pytest.mark.parametrize(
    ("pattern", "splits", "to_give"),
    [
        ("{split}/{kind}", ("train", "val"), "train"),
        ("{kind}/{split}", ("train", "test"), "images/train"),
        ("{split}_{kind}", ("train", "test"), "train_images"),
        ("{kind}{split}", ("Tr", "Ts"), "imagesTr"),
    ],
)
def test_a_held_out_split_is_refused_and_the_folder_that_is_named_works(pattern, splits, to_give):
    for kind in ("images", "labels"):
        for number, split in enumerate(splits, 1):
            write(f"{pattern.format(split=split, kind=kind)}/{number}.png", 100 * number)
    with pytest.raises(FormatError, match=re.escape(f"Give the folder {Path('data', to_give)}.")):
        load_examples("data", model())
    examples = load_examples(f"data/{to_give}", model())
    assert [file.name for file in examples.files] == ["1.png", "1.png"]


def test_a_folder_for_each_class_gives_indices_by_sorted_name():
    write_all("train/with_mask/b.png train/Zebra/a.png train/test_tube/deep/a.jpg train/test_tube/c.bmp")
    indices = load_examples("data", classifier(), "cross_entropy").take(range(4))["y"]
    assert indices.reshape(-1).tolist() == [0, 1, 1, 2]
    assert load_examples("data", classifier()).take([3, 0])["y"][..., 0, 0].tolist() == [[0, 0, 1], [1, 0, 0]]
    write("train/yak/a.png")
    with pytest.raises(FormatError, match=r"4 classes .* 'y' scores 3"):
        load_examples("data", classifier())
    write("train/loose.png")
    with pytest.raises(FormatError, match=r"in none: 'train/loose\.png'"):
        load_examples("data", classifier())


def test_channel_files_and_labels_are_turned_to_the_first_channel():
    volumes = np.random.default_rng(0).integers(0, 2, (3, 4, 5, 6), np.uint8)
    for name, array in zip(("imagesTr/a_0000", "imagesTr/a_0001", "labelsTr/a"), volumes, strict=True):
        (path := Path(f"data/{name}.nii.gz")).parent.mkdir(parents=True, exist_ok=True)
        image = nibabel.Nifti1Image(array, np.diag([1, 2, 3, 1]))
        (image if "0000" in name else image.as_reoriented(FLIPPED)).to_filename(path)
    arrays = load_examples("data", two := model(1, 2, None, None, None), "dice").take([0])
    np.testing.assert_array_equal(np.concatenate([arrays["x"], arrays["y"]], 1)[0], volumes)
    write_all("imagesTr/b_0001.nii.gz labelsTr/b.nii.gz")
    with pytest.raises(FormatError, match=r"only some of the channels.*b_0001"):
        load_examples("data", two)


@pytest.mark.parametrize("loss", ["mse", "binary_cross_entropy"])
@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ([[0, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 255, 0, 0, 0]], [0, 1, 1]),
        ([[0, 1, 0, 0, 0], [0, 3, 1, 2, 0], [9, 204, 90, 0, 0]], [1 / 255, 3 / 255, 0.8]),
    ],
    ids=["masks", "photographs"],
)
def test_the_pictures_of_a_folder_are_on_one_scale(loss, targets, expected):
    for number, row in enumerate(targets):
        write(f"images/{number}.png")
        write(f"targets/{number}.png", row)
    assert load_examples("data", model(), loss).take(range(3))["y"][:, 0, 0, 1] == pytest.approx(expected)


def test_a_damaged_or_misfitting_file_is_found_before_the_first_step(monkeypatch):
    write_all("images/a.png masks/a.png images/z.png masks/z.png")
    Image.new("L", (9, 9)).save("data/masks/z.png")
    with pytest.raises(NetloupeError, match=r"masks.z\.png: its data is 9×9"):
        load_examples("data", model())
    monkeypatch.setattr(folders, "TRIED_CASES", 1)
    Path("data/images/z.png").write_bytes(b"")
    with pytest.raises(FormatError, match=r"images.z\.png: the file is empty"):
        load_examples("data", model())


def test_links_are_followed_but_not_in_circles():
    write_all("images/a.png masks/a.png")
    Path("data/masks").rename("elsewhere")
    link_or_skip("data/masks", "../elsewhere")
    link_or_skip("data/images/up", "..")
    assert len(load_examples("data", model())) == 1
