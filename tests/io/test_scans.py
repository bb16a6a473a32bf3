"""Reading scans in every format, and writing labels on their grids."""

import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_writing import write_slice
from file_system import link_or_skip
from PIL import Image

from netloupe.engine import ValueType
from netloupe.io import FormatError, load_input
from netloupe.io.inputs.scans import read_labels, read_scan, write_labels

VOXELS = np.arange(4 * 5 * 6, dtype=np.int16).reshape(4, 5, 6) - 7
AFFINE = np.array([[0, -0.6, 2.4, 10], [1.5, 0, 0, -20], [0, 0.8, 1.8, 30], [0, 0, 0, 1]])


def volume(path, array=VOXELS, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(array, affine), nifti := path.parent / f"{path.name.partition('.')[0]}.nii.gz")
    if path != nifti:
        sitk.WriteImage(sitk.ReadImage(nifti), path)
    return path


def series(folder, heights=(0, 2, 4, 6, 8, 10), prefix="IM", **options):
    folder.mkdir(exist_ok=True)
    for number, height in enumerate(heights):
        write_slice(folder / f"{prefix}{number * 5 % 7}", VOXELS[..., number].T, (1, 2, height), **options)
    (folder / "README.TXT").write_text("notes")
    return folder


@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_a_volume_is_read_in_place_and_its_labels_lie_on_it(tmp_path, ending):
    scan = read_scan(path := volume(tmp_path / f"scan{ending}"))
    assert scan.array.dtype == np.int16 and np.array_equal(scan.array[0], VOXELS)
    assert np.allclose(scan.affine, AFFINE, atol=1e-5) and np.allclose(scan.spacing, (1.5, 1, 3))
    assert np.array_equal(load_input(path, "x", ValueType(np.dtype("f4"), (1, 1, 4, 5, 6))).array[0, 0], VOXELS)
    write_labels(out := tmp_path / f"labels{ending}", scan.with_labels(labels := (VOXELS % 3).astype(np.uint8)))
    ours, theirs = sitk.ReadImage(out), sitk.ReadImage(path)
    assert np.array_equal(sitk.GetArrayFromImage(ours).T, labels)
    for part in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert np.allclose(getattr(ours, part)(), getattr(theirs, part)(), atol=1e-5)
    assert np.array_equal(read_labels(out, scan), labels)


def test_channels_and_labels_are_turned_to_the_first_file(tmp_path):
    flip = np.array([[-1, 0, 0, 3], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    turned = volume(tmp_path / "b.nrrd", VOXELS[::-1] + 7, AFFINE @ flip)
    scan = read_scan([volume(tmp_path / "a.nii.gz"), turned])
    assert np.array_equal(scan.array, [VOXELS, VOXELS + 7])
    assert np.array_equal(read_labels(turned, scan), VOXELS + 7)
    with pytest.raises(FormatError, match=r"c\.nii\.gz.*another grid"):
        read_scan([turned, volume(tmp_path / "c.nii.gz", VOXELS[1:])])
    with pytest.raises(FormatError, match="whole numbers"):
        read_labels(volume(tmp_path / "d.nii.gz", VOXELS * np.float32(0.5) + 9), scan)


@pytest.mark.parametrize("ending", [".png", ".tif"])
def test_a_picture_is_one_slice_of_its_stored_values(tmp_path, ending):
    rows = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    Image.fromarray(rows).save(path := tmp_path / f"a{ending}")
    scan = read_scan(path)
    assert np.array_equal(scan.array, rows.T[..., None]) and scan.spacing == (1, 1, 999)
    write_labels(out := tmp_path / f"b{ending}", scan.with_labels(scan.array[0]))
    assert np.array_equal(Image.open(out), rows[..., 0]) and np.array_equal(read_labels(out, scan), scan.array[0])


def test_a_series_goes_by_its_positions_and_rescales_each_slice(tmp_path):
    folder = series(tmp_path / "ct", intercept=-1024)
    write_slice(folder / "IM5", VOXELS[..., 1].T, (1, 2, 2), slope=0.5)
    expected = VOXELS - 1024.0
    expected[..., 1] = VOXELS[..., 1] / 2
    for path in (folder, folder / "IM3"):
        scan = read_scan(path)
        assert np.array_equal(scan.array[0], expected)
        assert np.allclose(scan.affine, [[-0.75, 0, 0, -1], [0, -0.5, 0, -2], [0, 0, 2, 0], [0, 0, 0, 1]])
    assert load_input(folder, "x", ValueType(np.dtype("f4"), (1, 1, 4, 5, 6))).spacing == (0.75, 0.5, 2)


def test_a_tilted_series_keeps_each_slice_in_its_place(tmp_path):
    scan = read_scan(series(tmp_path / "ct", axes=(1, 0, 0, 0, 0.8, 0.6)))
    assert np.allclose(scan.affine @ (0, 2, 5, 1), (-1, -2.8, 10.6, 1))


@pytest.mark.parametrize(
    ("heights", "message"),
    [
        ((0, 2, 4, 8, 10), "has a gap: 'IM3' and 'IM1' are 4 mm apart, and others 2 mm"),
        ((0, 2, 4, 5, 7), "unevenly spaced"),
        ((0, 2, 2, 4), "'IM3' and 'IM5' lie at the same position"),
    ],
)
def test_a_broken_series_is_named(tmp_path, heights, message):
    with pytest.raises(FormatError, match=message):
        read_scan(series(tmp_path / "ct", heights))


def test_mixed_series_are_named_and_a_file_picks_one(tmp_path):
    folder = series(series(tmp_path / "ct"), (0, 3, 6), "OTHER", series=2)
    with pytest.raises(FormatError, match=r"mixes 2 series: '1 phase 1, 6 like IM0', '2 phase 2, 3 like OTHER0"):
        read_scan(folder)
    assert read_scan(folder / "OTHER0").shape == (4, 5, 3)


NRRD = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: {sizes}\nencoding: raw\n{field}: {name}\n"
META = "ObjectType = Image\nNDims = 3\nDimSize = {sizes}\nElementType = MET_UCHAR\n{field} = {name}\n"


@pytest.mark.parametrize("name", ["../other.raw", "{outside}", "link.raw", "LIST\n../other.raw", "%d.raw 0 1 1", "-"])
@pytest.mark.parametrize(("text", "field"), [(NRRD, "data file"), (NRRD, "DataFile"), (META, "ElementDataFile")])
def test_a_header_reads_nothing_outside_its_folder(tmp_path, text, field, name):
    (outside := tmp_path / "other.raw").write_bytes(bytes(8))
    (folder := tmp_path / "scans").mkdir()
    if name == "link.raw":
        link_or_skip(folder / name, outside)
    (path := folder / "a").write_text(text.format(sizes="2 2 2", field=field, name=name.format(outside=outside)))
    with pytest.raises(FormatError, match=r"outside its folder|one file beside it"):
        read_scan(path)


@pytest.mark.parametrize(("text", "field"), [(NRRD, "data file"), (META, "ElementDataFile")])
def test_a_header_cannot_ask_for_more_than_its_file_holds(tmp_path, text, field):
    (tmp_path / "a.raw").write_bytes(bytes(8))
    (path := tmp_path / "a").write_text(text.format(sizes="3000 3000 3000", field=field, name="a.raw"))
    with pytest.raises(FormatError, match="promises more voxels"):
        read_scan(path)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
def test_a_cut_off_volume_is_refused(tmp_path, ending, compressed):
    noise = np.random.default_rng(0).integers(0, 999, (9, 9, 9), np.int16)
    sitk.WriteImage(sitk.GetImageFromArray(noise), path := tmp_path / f"a{ending}", compressed)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(FormatError, match=path.name):
        read_scan(path)


def test_a_cut_off_slice_is_refused(tmp_path):
    path = series(tmp_path / "ct") / "IM3"
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(FormatError, match="IM3"):
        read_scan(path.parent)


def test_a_length_beyond_its_file_is_refused_before_the_library_allots_it(tmp_path):
    path = series(tmp_path / "ct") / "IM3"
    path.write_bytes(path.read_bytes().replace(b"CS\2\0CT", b"OB\0\0\0\0\0\xf0"))
    with pytest.raises(FormatError, match="a part of 'IM3' is longer"):
        read_scan(path.parent)


def test_without_the_library_the_message_says_how_to_get_it(tmp_path, monkeypatch):
    path = volume(tmp_path / "a.nrrd")
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    with pytest.raises(FormatError, match="pip install SimpleITK"):
        read_scan(path)
