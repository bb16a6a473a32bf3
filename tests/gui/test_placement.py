"""What is exported lies on its scan. The scans hold each voxel's own indices, so a value says where it belongs."""

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from onnx import helper, numpy_helper
from onnx_building import save, value

from netloupe.engine import ArrayTensor, Control
from netloupe.engine.model.boxes import whole
from netloupe.engine.viewing.axes import Axes
from netloupe.engine.viewing.geometry import WorldGeometry
from netloupe.io import Preparation, load, load_input
from netloupe.io.inputs.exporting import Excerpt, export
from netloupe.io.inputs.feeds import Feeds, Source
from netloupe.io.inputs.preview import Previewer

SHAPE = 8, 10, 12
QFORM = from_matvec(nibabel.eulerangles.euler2mat(0.4, 0.1) * [25, -30, 50], [100, 200, 300])
SFORM = from_matvec(np.array([[20, 3, 0], [0, 35, 0], [0, 0, 45]]), [-50, 0, 9])


def indices(shape):
    return np.moveaxis(np.indices(shape, np.float32), 0, -1)


def scan(path, qform_code=1, sform_code=4):
    image = nibabel.Nifti1Image(indices(SHAPE), None)
    image.header.set_qform(QFORM, qform_code)
    image.header.set_sform(SFORM, sform_code)
    image.header.set_xyzt_units("micron", "sec")
    image.to_filename(path)
    return path


def assert_lies_on(path, scan):
    ours, theirs = nibabel.load(path), nibabel.load(scan)
    assert ours.header.get_xyzt_units() == ("micron", "sec")
    forms = [(ours.affine, theirs.affine)]
    if theirs.header["qform_code"] or theirs.header["sform_code"]:
        assert all(ours.header[code] == theirs.header[code] for code in ("qform_code", "sform_code"))
        forms += [(ours.get_qform(), theirs.get_qform())] if theirs.header["qform_code"] else []
    for own, scans in forms:
        np.testing.assert_allclose(
            apply_affine(own, indices(ours.shape[:3])), apply_affine(scans, ours.get_fdata()), atol=0.01
        )


def constant(name, array):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(array)))


def model(path, nodes):
    return save(path, nodes, [value("x", shape=(1, 3, *SHAPE))], [value("y", shape=None)])


def mean_of_3(source, result, **attributes):
    weights = constant("w", np.full((3, 1, 3, 3, 3), 1 / 27, np.float32))
    return [weights, helper.make_node("Conv", [source, "w"], [result], group=3, **attributes)]


def sliced(source, result, *operands):
    names = ["starts", "ends", "axes", "steps"]
    return [*map(constant, names, operands), helper.make_node("Slice", [source, *names], [result])]


LAYERS = {
    "half": [helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=[2] * 3, strides=[2] * 3)],
    "unpadded": mean_of_3("x", "y", strides=[1, 2, 3], dilations=[2, 1, 1]),
    "cropped": [*sliced("x", "a", [1, -2], [6, 2], [2, -1], [1, -1]), *mean_of_3("a", "y")],
    "padded": [
        constant("pads", [0, 0, 2, 0, -3, 0, 0, 1, 0, 0]),
        helper.make_node("Pad", ["x", "pads"], ["a"]),
        *sliced("a", "y", [3], [9], [2], [2]),
    ],
    "transposed": [
        constant("w", np.full((3, 1, 3, 1, 1), 1 / 3, np.float32)),
        helper.make_node("ConvTranspose", ["x", "w"], ["a"], group=3),
        *sliced("a", "y", [2], [7], [2], [1]),
    ],
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_of_another_size_is_exported_and_overlaid_in_its_place(newcomer, tmp_path, layer):
    user = newcomer
    user.drop(model(tmp_path / "model.onnx", LAYERS[layer]))
    user.drop(scan(tmp_path / "scan.nii"))
    user.press("F5")
    user.press("Ctrl+Shift+X")
    user.choose_file(tmp_path / "y.nii.gz")
    assert nibabel.load(tmp_path / "y.nii.gz").shape[:3] == user.run.value("y").shape[2:]
    assert_lies_on(tmp_path / "y.nii.gz", tmp_path / "scan.nii")
    user.command("export-labels")
    user.choose_file(tmp_path / "labels.nii")
    values, labels = (nibabel.load(tmp_path / name).header for name in ("y.nii.gz", "labels.nii"))
    assert all(labels[field] == values[field] for field in ("qform_code", "qoffset_x", "sform_code", "xyzt_units"))
    under, over = (each.array.mean((0, 2, 3, 4)) for each in (user.reading.backdrop, user.reading))
    np.testing.assert_allclose(under, over, atol=0.51)


@pytest.mark.parametrize("codes", [(1, 4), (1, 0), (0, 2), (0, 0)])
@pytest.mark.parametrize("steps", [{}, {"axes": "2,0,1", "flip": "1", "crop": "2:9,1:,:7"}])
def test_a_prepared_input_is_exported_with_both_forms(tmp_path, codes, steps):
    sample = load_input(scan(tmp_path / "scan.nii", *codes), "x", None, Preparation.parse(steps))
    excerpt = Excerpt(
        ArrayTensor.of(sample.array), whole(sample.array.shape), (), (2, 3, 4), sample.affine, sample.grid
    )
    export(excerpt, tmp_path / "x.nii", Control())
    assert_lies_on(tmp_path / "x.nii", tmp_path / "scan.nii")


def test_the_spacing_is_shown_in_the_scans_unit(tmp_path):
    previewer = Previewer(load(model(tmp_path / "model.onnx", LAYERS["half"])))
    preview = previewer.of_input(Feeds({"x": Source(scan(tmp_path / "scan.nii"))}), "x")
    assert preview.figures["Spacing"] == "25 × 30 × 50 µm"


def test_a_volume_whose_first_axis_is_fed_as_channels_keeps_the_other_two():
    axes = Axes.of((1, *SHAPE))
    geometry = WorldGeometry.of(axes, (25, 30, 50), QFORM)
    assert geometry.lengths(axes) == {2: 300, 3: 600}
    affine = geometry.affine_of(axes, whole(axes.shape))
    np.testing.assert_allclose(apply_affine(affine, [4, 7, 0]), apply_affine(QFORM, [0, 4, 7]))
