import struct
import zlib

import ml_dtypes
import nibabel
import numpy as np
import pytest
from PIL import Image, ImageOps

from netloupe.engine import InputError, ValueType
from netloupe.io import FormatError, load_input, random_input
from netloupe.io.inputs.writing import save_arrays

VOLUME = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
AFFINE = np.diag([-2.0, 1.5, 3.0, 1.0])
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


def floats(*shape):
    return ValueType(np.dtype(np.float32), shape)


def read(path, *shape):
    array = load_input(path, "x", floats(*shape)).array
    assert array.dtype == np.float32
    return array


def nifti(path, data=VOLUME, kind=nibabel.Nifti1Image, order="<"):
    image = kind(data, AFFINE, kind.header_class(endianness=order), dtype=data.dtype)
    image.header.set_slope_inter(0.5, 10)
    image.to_filename(path)
    return path


@pytest.mark.parametrize(
    ("shape", "index"),
    [((1, 1, 2, 3, 4), np.s_[None, None]), (("N", "C", None, None, None), np.s_[None, None]),
     (("N", None, None, None, 1), np.s_[None, ..., None]), ((2, 3, 4), ...)],
)  # fmt: skip
def test_batch_and_channel_axes_are_added(tmp_path, shape, index):
    np.save(tmp_path / "x.npy", np.asfortranarray(VOLUME.astype(">f8")))
    assert read(tmp_path / "x.npy", *shape).tolist() == VOLUME[index].tolist()
    assert read(nifti(tmp_path / "x.nii"), *shape).tolist() == (VOLUME[index] * 0.5 + 10).tolist()


@pytest.mark.parametrize(
    ("name", "kind", "order"), [("x.nii.gz", nibabel.Nifti1Image, ">"), ("x.nii", nibabel.Nifti2Image, "<")]
)
def test_nifti_is_known_by_content_and_keeps_its_geometry(tmp_path, name, kind, order):
    sample = load_input(nifti(tmp_path / name, kind=kind, order=order).rename(tmp_path / "scan #1"), "x")
    assert sample.array.tolist() == (VOLUME[None, None] * 0.5 + 10).tolist()
    assert (sample.spacing, sample.affine.tolist()) == ((2, 1.5, 3), AFFINE.tolist())


def test_a_fourth_nifti_axis_is_the_channels(tmp_path):
    stack = np.stack([VOLUME, -VOLUME], axis=-1)
    path, scaled = nifti(tmp_path / "x.nii", stack), stack * 0.5 + 10
    assert read(path, 1, 2, None, None, None).tolist() == [np.moveaxis(scaled, -1, 0).tolist()]
    assert read(path, 1, None, None, None, 2).tolist() == [scaled.tolist()]


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.Nifti2Pair])
def test_the_header_of_a_pair_is_not_read_as_voxels(tmp_path, kind):
    with pytest.raises(FormatError, match="only the header"):
        load_input(nifti(tmp_path / "x.hdr", kind=kind), "x")


def test_a_gzipped_volume_is_held_against_its_checksum(tmp_path):
    path = nifti(tmp_path / "x.nii.gz", np.random.default_rng(0).integers(0, 256, (40, 40, 40), np.uint8))
    data = bytearray(path.read_bytes())
    data[40_000] ^= 1
    path.write_bytes(data)
    with pytest.raises(FormatError, match="CRC"):
        load_input(path, "x")


def test_an_archive_gives_the_array_of_that_name_or_its_only_one(tmp_path):
    np.savez(path := tmp_path / "data.npz", y=VOLUME, x=-VOLUME)
    assert read(path, 2, 3, 4).tolist() == (-VOLUME).tolist()
    with pytest.raises(FormatError, match="no array called 'z', only 'y', 'x'"):
        load_input(path, "z")
    np.savez(path, VOLUME)
    assert read(path, 2, 3, 4).tolist() == VOLUME.tolist()


def test_pictures_in_either_layout_and_as_bytes(tmp_path):
    Image.fromarray(np.dstack([PIXELS, np.full((4, 6), 9, np.uint8)])).save(path := tmp_path / "alpha.png")
    np.testing.assert_allclose(read(path, 1, 3, None, None)[0], PIXELS.transpose(2, 0, 1) / 255, rtol=1e-6)
    np.testing.assert_allclose(read(path, 1, None, None, 3)[0], PIXELS / 255, rtol=1e-6)
    np.testing.assert_allclose(read(path, 1, 1, 4, 6)[0, 0], PIXELS @ [0.299, 0.587, 0.114] / 255, atol=0.003)
    assert load_input(path, "x", ValueType(np.dtype(np.uint8), (4, 6, 3))).array.tolist() == PIXELS.tolist()


def test_a_palette_picture_gives_its_colours(tmp_path):
    image = Image.frombytes("P", (6, 4), bytes(range(24)))
    image.putpalette(PIXELS.tobytes())
    image.save(tmp_path / "x.png")
    np.testing.assert_allclose(read(tmp_path / "x.png", 4, 6, 3), PIXELS / 255, rtol=1e-6)


def test_a_16_bit_picture_keeps_its_depth(tmp_path):
    Image.fromarray(deep := np.uint16([[0, 1, 300], [40000, 65534, 65535]])).save(tmp_path / "x.png")
    np.testing.assert_allclose(read(tmp_path / "x.png", 1, 3, 2, 3)[0], np.stack([deep / 65535] * 3), rtol=1e-6)


@pytest.mark.parametrize(("colour_type", "bands"), [(2, [0, 1, 2]), (4, [0, 0, 0, 1]), (6, [0, 1, 2, 3])])
def test_16_bit_colour_and_alpha_keep_their_depth(tmp_path, colour_type, bands):
    deep = np.random.default_rng(0).integers(0, 65536, (2, 5, max(bands) + 1)).astype(">u2")
    rows = deep.view(np.uint8).reshape(2, -1)
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", 5, 2, 16, colour_type),
        b"IDAT" + zlib.compress(b"\0" + rows[0].tobytes() + b"\2" + (rows[1] - rows[0]).tobytes()),
        b"IEND",
    )
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    (path := tmp_path / "x.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    np.testing.assert_allclose(read(path, 2, 5, len(bands)), deep[..., bands] / 65535, rtol=1e-6)
    np.testing.assert_allclose(read(path, 2, 5) * 65535, deep[..., bands[:3]] @ [0.299, 0.587, 0.114], atol=0.51)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(path := tmp_path / "x.JPG", exif=exif)
    with Image.open(path) as stored:
        np.testing.assert_allclose(read(path, 6, 4, 3), np.rot90(np.asarray(stored), -1) / 255, rtol=1e-6)


def test_what_does_not_fit_names_the_file_and_the_input(tmp_path):
    with pytest.raises(InputError, match=r"x\.nii: its data is 2×3×4, but 'x' takes 1×1×8×8×8"):
        read(nifti(tmp_path / "x.nii"), 1, 1, 8, 8, 8)
    np.save(tmp_path / "x.npy", [0.5])
    with pytest.raises(InputError, match=r"0\.5 does not fit int64"):
        load_input(tmp_path / "x.npy", "x", ValueType(np.dtype(np.int64)))


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}]))
    np.savez(tmp_path / "x.npz", np.array([{}]))
    for name in ("x.npy", "x.npz"):
        with pytest.raises(FormatError, match=name):
            load_input(tmp_path / name, "x")


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.nii", "x.nii.gz", "x.png", "x.jpg", "x.bmp", "x.tif"])
def test_a_cut_off_sample_is_refused(tmp_path, name):
    path, noise = tmp_path / name, np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    if ".np" in name:
        save_arrays({"x": noise}, path)
    elif ".nii" in name:
        nifti(path, noise)
    else:
        Image.fromarray(noise).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(FormatError, match=name):
        load_input(path, "x")


def test_random_inputs_follow_their_seed_and_type():
    first, again, other = (random_input(floats("N", 2, None), seed).array for seed in (1, 1, 2))
    assert (first.shape, first.dtype) == ((1, 2, 32), np.float32)
    assert first.tolist() == again.tolist() != other.tolist()
    assert set(random_input(ValueType(np.dtype(np.int64), (50,)), 0).array) == {0, 1}
    with pytest.raises(InputError, match="Give a file"):
        random_input(ValueType(), 0)


def test_results_of_any_name_and_type_are_readable_by_numpy(tmp_path):
    arrays = {"file": VOLUME, "/a/b:1": np.array([1.5], ml_dtypes.bfloat16), "words": np.array(["é"], object)}
    save_arrays(arrays, tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as archive:
        assert {name: archive[name].tolist() for name in archive} == {name: a.tolist() for name, a in arrays.items()}


def patched_nifti(path, at, field, tail=b""):
    raw = bytearray(nibabel.Nifti1Image(VOLUME, np.eye(4)).to_bytes())
    raw[at : at + len(field)] = field
    path.write_bytes(raw + tail)
    return path


@pytest.mark.parametrize(
    ("at", "field"),
    [
        *((108, struct.pack("<f", offset)) for offset in (0, 348)),
        *((112, struct.pack("<2f", *scaling)) for scaling in ((0, 5), (np.nan, np.nan), (1, np.nan))),
        (76, struct.pack("<4f", 0, -1, 0, np.nan)),
        (252, struct.pack("<2h3f", 77, 2, 9, 9, 9)),
        (348, b"\1"),
    ],
)
def test_a_flawed_nifti_header_is_read_quietly(tmp_path, caplog, at, field):
    assert read(patched_nifti(tmp_path / "x.nii", at, field), 2, 3, 4).tolist() == VOLUME.tolist()
    assert not caplog.records


def test_a_rounded_quaternion_gives_its_rotation(tmp_path):
    sample = load_input(patched_nifti(tmp_path / "x.nii", 252, struct.pack("<2h3f", 1, 0, 0.7072, 0.7072, 0)), "x")
    np.testing.assert_allclose(sample.affine[:3, :3], [[0, 1, 0], [1, 0, 0], [0, 0, -1]], atol=1e-6)


@pytest.mark.parametrize(
    ("at", "field", "cause"),
    [
        (108, bytes(4), "vox_offset"),
        (252, struct.pack("<2h3f", 1, 0, 1, 1, 1), "qform is not a rotation"),
        (280, bytes(48), "sform is flat"),
        (42, struct.pack("<h", -2), "the size -2"),
    ],
)
def test_an_ambiguous_nifti_header_names_the_cause(tmp_path, at, field, cause):
    with pytest.raises(FormatError, match=cause):
        load_input(patched_nifti(tmp_path / "x.nii", at, field, bytes(16)), "x")


@pytest.mark.parametrize("bands", ["RGB", "RGBA"])
def test_the_colours_of_a_nifti_are_its_channels(tmp_path, bands):
    colours = np.random.default_rng(0).integers(0, 256, (2, 3, 5, len(bands)), np.uint8)
    nibabel.Nifti1Image(colours.view([(band, "u1") for band in bands])[..., 0], AFFINE).to_filename(tmp_path / "x.nii")
    assert read(tmp_path / "x.nii", 1, len(bands), 2, 3, 5)[0].tolist() == np.moveaxis(colours, -1, 0).tolist()


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_agrees_with_pillow(tmp_path, suffix, orientation):
    image = Image.fromarray(PIXELS[..., 0])
    image.getexif()[0x0112] = orientation
    image.save(path := tmp_path / f"x.{suffix}", exif=image.getexif())
    np.testing.assert_allclose(read(path, None, None) * 255, ImageOps.exif_transpose(image), atol=1e-4)


@pytest.mark.parametrize(
    ("exif", "turns"),
    [(b"II*\0" + struct.pack("<IHHHIIHHI4s4x", 8, 2, 274, 3, 1, 6, 282, 2, 3, b"72"), -1), (b"rubbish!", 0)],
)
def test_odd_exif_does_not_keep_a_photograph_out(tmp_path, exif, turns):
    Image.fromarray(PIXELS).save(path := tmp_path / "x.png", exif=b"Exif\0\0" + exif)
    np.testing.assert_allclose(read(path, None, None, 3), np.rot90(PIXELS, turns) / 255, rtol=1e-6)


def test_a_cmyk_photograph_gives_its_colours(tmp_path):
    Image.new("CMYK", (8, 8), (255, 0, 51, 0)).save(tmp_path / "x.jpg")
    assert read(tmp_path / "x.jpg", 8, 8, 3)[0, 0] == pytest.approx([0, 1, 0.8], abs=0.01)


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i2", ">i2", "<f4", ">f4", ">i4", "<u4", "<i1"])
def test_a_tiff_keeps_its_values(tmp_path, dtype, is_packed):
    array, order = ((VOLUME[1] - 15) * 7.5).astype(np.int64 if "f" not in dtype else float).astype(dtype), dtype[0]
    body = zlib.compress(array.tobytes()) if is_packed else array.tobytes()
    tags = {256: 4, 257: 3, 258: array.itemsize * 8, 259: 8 if is_packed else 1, 262: 1, 273: 110, 279: len(body)}
    tags[339] = "uif".index(dtype[1]) + 1
    entries = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, number) for tag, number in tags.items())
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    (tmp_path / "x.tif").write_bytes(head + entries + bytes(4) + body)
    np.testing.assert_allclose(read(tmp_path / "x.tif", 3, 4), array / (65535 if "u2" in dtype else 1), rtol=1e-6)


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_several_pages_are_not_taken_for_the_first(tmp_path, suffix):
    first, *rest = (Image.fromarray(PIXELS[..., band]) for band in range(3))
    first.save(tmp_path / f"x.{suffix}", save_all=True, append_images=rest)
    with pytest.raises(FormatError, match="several pages"):
        load_input(tmp_path / f"x.{suffix}", "x")
