"""Labels lie on their scan, and are the ones that the file stores."""

import struct
import zlib
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from PIL import Image

from netloupe.engine import InputError, NetloupeError, ValueType
from netloupe.io import Preparation, load_input, load_target
from netloupe.io.inputs.feeds import Goal, target_of

RANDOM = np.random.default_rng(0)
AFFINE = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.7, 0.2, -0.3) * [0.8, 1.5, 3], [10, -20, 5])
LABELS = RANDOM.integers(0, 3, (4, 5, 6)).astype(np.uint8)
FLAT = RANDOM.integers(0, 4, (8, 16)).astype(np.uint8)
COLOURED = np.uint8(np.eye(4, 3)[FLAT] * 200)
TURNS = [np.c_[order, flips] for order in permutations(range(3)) for flips in product((1, -1), repeat=3)]
LOSSES = "mse", "l1", "cross_entropy", "binary_cross_entropy", "dice", "dice_cross_entropy"


def floats(*shape):
    return ValueType(np.dtype(np.float32), shape)


SCORES = floats(1, 3, None, None, None)


def volume(path, array=LABELS, affine=AFFINE, unit="unknown", turn=TURNS[0]):
    image = nibabel.Nifti1Image(array, affine)
    image = image if affine is None else image.as_reoriented(turn)
    image.header.set_xyzt_units(unit)
    image.to_filename(path)
    return path


def on_scan(path, like, output=SCORES):
    return load_target(path, "y", output, "dice", like).array[0, 0]


@pytest.mark.parametrize("steps", [{}, {"axes": "2,0,1", "flip": "1", "crop": "1:,:,:4", "size": "6x6x3"}])
def test_labels_in_any_orientation_lie_on_the_scan(tmp_path, steps):
    scan = load_input(volume(tmp_path / "scan.nii"), "x", preparation=Preparation.parse(steps))
    for turn in TURNS:
        goal = Goal(volume(tmp_path / "labels.nii", turn=turn))
        _, target = target_of("y", goal, SCORES, {"ids": load_input(tmp_path / "scan.nii", "ids"), "x": scan})
        np.testing.assert_array_equal(target.array, scan.array)
        np.testing.assert_allclose(target.affine, scan.affine, atol=1e-4)
        assert target.spacing == pytest.approx(scan.spacing)


@pytest.mark.parametrize(("unit", "scale"), [("mm", 1e-3), ("meter", 1e-6), ("unknown", 1), ("unknown", 1e-3)])
def test_labels_may_have_another_unit(tmp_path, unit, scale):
    scan = load_input(volume(tmp_path / "scan.nii", unit="micron"), "x")
    path = volume(tmp_path / "labels.nii", LABELS, np.diag([scale] * 3 + [1]) @ AFFINE, unit, TURNS[21])
    np.testing.assert_array_equal(on_scan(path, scan), LABELS)


def test_labels_drawn_by_the_qform_of_a_registered_scan_lie_on_it(tmp_path):
    image = nibabel.Nifti1Image(LABELS, np.eye(4))
    image.set_qform(AFFINE, "scanner")
    image.set_sform(np.eye(4), "mni")
    image.to_filename(tmp_path / "scan.nii")
    path = volume(tmp_path / "labels.nii", turn=TURNS[13])
    np.testing.assert_array_equal(on_scan(path, load_input(tmp_path / "scan.nii", "x")), LABELS)


@pytest.mark.parametrize(("of_scan", "of_labels"), [(AFFINE, None), (None, np.eye(4)), (None, None)])
def test_without_an_orientation_voxels_pair_as_they_are_stored(tmp_path, of_scan, of_labels):
    scan = load_input(volume(tmp_path / "scan.nii", affine=of_scan), "x")
    np.testing.assert_array_equal(on_scan(volume(tmp_path / "labels.nii", affine=of_labels), scan), LABELS)


@pytest.mark.parametrize(
    ("array", "change", "cause"),
    [
        (LABELS, nibabel.affines.from_matvec(np.eye(3), [0, 1, 0]), "shifted by 1 voxels"),
        (LABELS, np.diag([2, 1, 1, 1]), "2 × 1 × 1 times as large"),
        (LABELS[1:], np.eye(4), "3×5×6 voxels, not 4×5×6"),
        (LABELS, nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(np.radians(20))), "tilted by 20°"),
    ],
)
def test_labels_on_another_grid_are_refused_with_the_cause(tmp_path, array, change, cause):
    scan = load_input(volume(tmp_path / "scan.nii"), "x")
    with pytest.raises(InputError, match=f"labels.nii.*another grid.*{cause}"):
        on_scan(volume(tmp_path / "labels.nii", array, AFFINE @ change), scan)


@pytest.mark.parametrize(("scale", "start"), [(2, 0.5), (1, np.array([2, 2.5, 3]))])
def test_an_output_of_another_size_takes_labels_of_that_size(tmp_path, scale, start):
    scan = load_input(volume(tmp_path / "scan.nii", np.zeros((8, 10, 12), np.uint8)), "x")
    affine = AFFINE @ nibabel.affines.from_matvec(np.eye(3) * scale, np.floor(start) if scale == 1 else [start] * 3)
    path = volume(tmp_path / "labels.nii", LABELS, affine, turn=TURNS[30])
    np.testing.assert_array_equal(on_scan(path, scan, floats(1, 3, 4, 5, 6)), LABELS)


def test_a_second_input_is_turned_to_the_first_unless_the_user_has_turned_it(tmp_path):
    first = load_input(volume(tmp_path / "t1.nii"), "t1")
    path = volume(tmp_path / "t2.nii", turn=np.array([[0, -1], [1, 1], [2, 1]]))
    for steps in (Preparation(), Preparation(flip=(0,))):
        np.testing.assert_array_equal(load_input(path, "t2", None, steps, like=first).array, first.array)
    moving = load_input(volume(tmp_path / "moving.nii", affine=np.eye(4)), "moving", like=first)
    np.testing.assert_array_equal(moving.array[0, 0], LABELS)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2"])
@pytest.mark.parametrize("classes", [3, 8, 118])
def test_scaled_labels_are_whole_again(tmp_path, dtype, classes):
    labels = np.arange(120).reshape(4, 5, 6) % classes
    nibabel.Nifti1Image(labels.astype(np.float32), AFFINE, dtype=dtype).to_filename(path := tmp_path / "labels.nii")
    np.testing.assert_array_equal(on_scan(path, None, floats(1, classes, 4, 5, 6)), labels)
    np.testing.assert_array_equal(load_input(path, "x", ValueType(np.dtype(np.int32))).array[0, 0], labels)


def test_scaled_probabilities_are_not_rounded(tmp_path):
    nibabel.Nifti1Image(RANDOM.random((4, 5, 6)), AFFINE, dtype="u1").to_filename(path := tmp_path / "soft.nii")
    np.testing.assert_allclose(on_scan(path, None, floats(1, 1, 4, 5, 6)), nibabel.load(path).get_fdata(), rtol=1e-6)


def grey_png(path, labels, bits):
    unpacked = np.unpackbits(labels.astype(">u2")[..., None].view(np.uint8), axis=-1)[..., -bits:]
    rows = b"".join(b"\0" + np.packbits(row).tobytes() for row in unpacked)
    chunks = b"IHDR" + struct.pack(">IIB4x", *labels.shape[::-1], bits), b"IDAT" + zlib.compress(rows), b"IEND"
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)


def label_picture(path, labels):
    if path.stem.isdigit():
        return grey_png(path, labels, int(path.stem))
    image = Image.fromarray(labels)
    if path.stem == "palette":
        image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
    return image.convert(image.mode if path.stem == "palette" else path.stem).save(path)


@pytest.mark.parametrize(
    "name", "1.png 2.png 4.png 8.png 16.png palette.png palette.bmp palette.tif L.bmp RGB.png RGBA.png I.tif".split()  # noqa: SIM905
)  # fmt: skip
def test_a_label_picture_gives_its_stored_labels(tmp_path, name):
    label_picture(path := tmp_path / name, labels := FLAT % 2 if name == "1.png" else FLAT)
    for dtype in ("u1", "i1", "i2", "u2", "i4", "i8"):
        wanted = ValueType(np.dtype(dtype), (1, 1, 16, 32))
        doubled = load_input(path, "x", wanted, Preparation(fit="resize")).array[0, 0]
        np.testing.assert_array_equal(doubled, labels.repeat(2, 0).repeat(2, 1))
    for output, loss in ((floats(1, 4, 8, 16), None), (floats(1, 1, 8, 16), "mse"), (ValueType(), "dice")):
        np.testing.assert_array_equal(target_of("y", Goal(path, loss), output, {})[1].array[0, 0], labels)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("name", "one"), [("a.png", 1), ("a.png", 255), ("a.png", 65535), ("a.jpg", 255)])
def test_a_mask_is_zero_and_one_under_every_loss(tmp_path, loss, name, one):
    mask = np.hypot(*np.indices((32, 32)) - 15) < 9
    Image.fromarray(mask * np.min_scalar_type(one).type(one)).save(tmp_path / name)
    for classes in (1, 2) if loss in ("cross_entropy", "dice") else (1,):
        np.testing.assert_array_equal(
            load_target(tmp_path / name, "y", floats(1, classes, 32, 32), loss).array[0, 0], mask
        )


@pytest.mark.parametrize(
    ("name", "pixels", "classes", "loss", "cause"),
    [
        ("a.png", COLOURED, 1, "mse", "in colour"),
        ("a.png", COLOURED, 1, "dice", "in colour"),
        ("a.png", COLOURED, 3, "dice", "in colour"),
        ("a.png", np.where(FLAT == 3, 255, FLAT), 3, "mse", "--loss cross_entropy"),
        ("a.jpg", FLAT, 4, "cross_entropy", "JPEG"),
        ("a.jpg", FLAT, 1, "mse", "JPEG"),
        ("a.png", FLAT, 1, "dice", "holds 3"),
        ("a.png", np.where(FLAT == 3, 255, FLAT), 3, "dice", "holds 255, but the classes are 0 to 2"),
        ("a.png", np.where(FLAT > 1, 255, FLAT), 1, "dice", "holds 255"),
        ("a.png", FLAT % 3, 3, "mse", "--loss cross_entropy"),
        ("a.png", np.dstack([FLAT * 0, FLAT]), 4, "dice", "transparency"),
    ],
)  # fmt: skip
def test_a_picture_that_gives_no_classes_is_refused(tmp_path, name, pixels, classes, loss, cause):
    Image.fromarray(pixels).save(tmp_path / name)
    with pytest.raises(NetloupeError, match=f"{name}.*{cause}"):
        load_target(tmp_path / name, "y", floats(1, classes, 8, 16), loss)


def test_a_bmp_of_bytes_with_a_palette_of_black_and_white(tmp_path):
    image = Image.fromarray(FLAT[:, :9] % 2)
    image.putpalette([0, 0, 0, 255, 255, 255])
    image.save(tmp_path / "a.bmp")
    for load in (load_input, load_target):
        np.testing.assert_array_equal(load(tmp_path / "a.bmp", "x", floats(8, 9)).array, FLAT[:, :9] % 2)
