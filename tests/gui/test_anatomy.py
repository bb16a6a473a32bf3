"""Scans stand upright, whichever way their files store them. nibabel is the oracle."""

from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from nibabel.orientations import aff2axcodes, axcodes2ornt, io_orientation, ornt_transform
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from tiny import node, write_onnx

from netloupe.engine.viewing.anatomy import directions

AFFINE = nibabel.affines.from_matvec(np.diag([2.0, 3, 4]), (-10, -20, 8))
HEAD = np.zeros((12, 10, 8), np.float32)
HEAD[9, 7, 6] = 900
"""In RAS order: one bright voxel to the right, in front and high up, at R 8, A 1, S 32."""


def stored_as(codes, array=HEAD):
    image = nibabel.Nifti1Image(array, AFFINE)
    return image.as_reoriented(ornt_transform(io_orientation(AFFINE), axcodes2ornt(codes)))


@pytest.fixture
def scanned(newcomer, tmp_path):
    def opened(codes):
        (image := stored_as(codes)).to_filename(tmp_path / "head.nii")
        nodes = [node("MaxPool", ["x"], ["y"], "pool", kernel_shape=[2] * 3, strides=[2] * 3)]
        path = write_onnx(tmp_path / "net.onnx", nodes, {"x": np.zeros((1, 1, *image.shape), "f")}, {}, ["y"])
        newcomer.drop(path, tmp_path / "head.nii")
        return newcomer

    return opened


def brightest(pane):
    """Where the top layer is brightest on the screen, as fractions of the picture: down and across."""
    image, frame = pane.grab().toImage(), pane.frame()
    cells = list(product(*(np.arange(0.5, n) / n for n in pane.layers[-1][1].pixels.shape)))

    def light(cell):
        return image.pixelColor(
            int(frame.left() + cell[1] * frame.width() + 3), int(frame.top() + cell[0] * frame.height() + 3)
        ).green()

    return max((cell for cell in cells if min(cell) > 0.1 and max(cell) < 0.9), key=light)


def test_directions_are_nibabels_for_every_orientation_and_a_tilt():
    tilt = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.3, -0.2, 0.4))
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        affine = tilt @ AFFINE[:, [*order, 3]] * (*signs, 1)
        assert directions(affine, 3) == aff2axcodes(affine)
    assert directions(np.zeros((4, 4)), 3) == ()


@pytest.mark.parametrize("codes", ["RAS", "PIL"])
def test_a_scan_and_its_activations_are_drawn_as_a_radiologist_sees_them(scanned, codes):
    user = scanned(codes)
    user.press("Ctrl+M")
    axial, coronal, sagittal = panes = user.inspector.slices.images
    assert [pane.accessibleName() for pane in panes] == ["Axial slice", "Coronal slice", "Sagittal slice"]
    right, front, top = 2.5 / 12, 2.5 / 10, 1.5 / 8
    np.testing.assert_allclose(list(map(brightest, panes)), [(front, right), (top, right), (top, front)])
    assert [pane.coordinate for pane in panes] == ["S 32.0", "A 1.0", "R 8.0"]
    assert user.inspector.readout.text().endswith("900.0 · R 8.0, A 1.0, S 32.0 mm")
    assert axial.layers[0][1].pixels.max() == 0xFFFFFFFF  # Grey, where viridis would end in yellow.

    QTest.keyClick(axial, Qt.Key.Key_Left)
    QTest.keyClick(coronal, Qt.Key.Key_Up)
    assert [pane.coordinate for pane in panes] == ["S 36.0", "A 1.0", "R 10.0"]
    user.click(sagittal, sagittal.frame().bottomRight().toPoint() - QPoint(2, 2))
    assert [pane.coordinate for pane in panes] == ["S 8.0", "P 20.0", "R 10.0"]

    user.press("F5")
    user.press("Ctrl+M")
    assert [pane.coordinate for pane in panes] == ["S 34.0", "P 0.5", "R 7.0"]
    np.testing.assert_allclose(brightest(axial), (1.5 / 5, 1.5 / 6))


def test_a_pane_is_enlarged_windowed_and_exported_as_a_figure(scanned, tmp_path):
    user = scanned("LPS")
    user.press("Ctrl+M")
    user.command("window-lung")
    panes = user.inspector.slices.images
    assert panes[0].layers[0][1].scale.levels == (-1350, 150)
    user.command("export-figure")
    user.choose_file(tmp_path / "three.png")
    small = panes[2].width()
    QTest.mouseDClick(panes[2], Qt.MouseButton.LeftButton, pos=panes[2].cells_rect({}).center().toPoint())
    user.wait()
    assert [pane.isVisible() for pane in panes] == [False, False, True] and panes[2].width() > 2 * small
    user.command("export-figure")
    user.choose_file(tmp_path / "one.png")
    with Image.open(tmp_path / "three.png") as three, Image.open(tmp_path / "one.png") as one:
        assert round(three.width / three.info["dpi"][0] * 25.4) == 180
        cell = one.width / 10
        assert (
            one.getpixel((2.5 * cell, 1.5 * cell * 4 / 3))[:3]
            == (255, 255, 255)
            != one.getpixel((7.5 * cell, 2 * cell))[:3]
        )
    QTest.keyClick(panes[2], Qt.Key.Key_Return)
    assert all(pane.isVisible() for pane in panes)
