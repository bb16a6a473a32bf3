"""These tests need nnU-Net and MONAI themselves: `make test-scans`."""

import nibabel
import numpy as np
import pytest

from netloupe.engine.pipeline.segmenter import Segmenter
from netloupe.io import load
from netloupe.io.inputs.scans import read_scan


@pytest.fixture
def phantom():
    """Writes smooth blobs inside a border of zeros, on a grid that is turned and flipped."""

    def write(path, shape=(30, 26, 22), spacing=(1.1, 1.3, 1.7), seed=0, radius=0.87):
        axes, generator = (
            np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"),
            np.random.default_rng(seed),
        )
        waves = sum(np.sin(generator.uniform(2, 6) * axis + generator.uniform(0, 6)) for axis in axes)
        inside = sum((axis - 0.05) ** 2 for axis in axes) < radius**2
        turn = np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]])
        affine = nibabel.affines.from_matvec(turn * spacing, (5, -7, 9))
        nibabel.save(nibabel.Nifti1Image(((waves * 50 + 60) * inside).astype(np.float32), affine), path)
        return path

    return write


@pytest.fixture
def segment():
    def labels(model, files, previous=None):
        segmenter = Segmenter(load(model), threads=1)
        return segmenter.segment(segmenter.prepare(read_scan(files), previous))

    return labels


@pytest.fixture
def agree():
    """Rounding flips a few voxels. A map of one label would prove nothing."""

    def check(ours, theirs):
        assert ours.shape == theirs.shape and np.unique(theirs, return_counts=True)[1].max() < 0.99 * theirs.size
        assert np.count_nonzero(ours != theirs) <= 0.001 * np.count_nonzero((ours != 0) | (theirs != 0))

    return check
