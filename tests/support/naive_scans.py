"""Small segmentation models and scans, and a twin of the pipeline that keeps every logit, with SciPy's resampling."""

from itertools import combinations, product
from pathlib import Path

import nibabel
import numpy as np
import onnx
from building import model_of, node, normal
from onnx import helper, numpy_helper
from onnx_building import value
from scipy import ndimage

from netloupe.engine import Session
from netloupe.engine.pipeline.scan import Scan


def segmenting_model(channels=1, classes=3, rank=3, seed=0, **more):
    weights = normal(classes, channels, *[3] * rank, seed=seed)
    return model_of([node("Conv", "x w", "y", pads=(1,) * 2 * rank)], w=weights, **more)


def smooth_scan(shape=(21, 18, 11), spacing=(1.0, 1.2, 2.0), channels=1, seed=0):
    array = ndimage.gaussian_filter(normal(channels, *shape, seed=seed), (0, 1, 1, 1))
    return Scan(array * 10, np.diag([*spacing, 1.0]))


def zoomed(volume, shape, order, thick=None):
    def zoom(array, sizes, order):
        result = ndimage.zoom(array, np.divide(sizes, array.shape), float, order, mode="nearest", grid_mode=True)
        return result.clip(array.min(), array.max())

    if thick is None:
        return zoom(volume, shape, order)
    slices = [zoom(each, np.delete(shape, thick), order) for each in np.moveaxis(volume, thick, 0)]
    return zoom(np.stack(slices, thick), shape, 0)


def blended(models, array, patch, mirror=()):
    """nnU-Net's sliding window at a step of 0.5."""
    rank, patch, shape = len(patch), np.array((1, *patch)[-3:]), np.array(array.shape[1:])
    missing = np.maximum(patch - shape, 0)
    array = np.pad(array, [(0, 0), *zip(missing // 2, missing - missing // 2, strict=True)]).astype(np.float32)
    bell = np.zeros(patch)
    bell[tuple(patch // 2)] = 1
    bell = ndimage.gaussian_filter(bell, patch / 8, mode="constant", truncate=8)
    room = np.array(array.shape[1:]) - patch
    counts = np.ceil(room / np.maximum(patch / 2, 1)).astype(int) + 1
    flips = [tuple(2 + axis for axis in axes) for count in range(4) for axes in combinations(mirror, count)]
    sums, totals, sessions = 0, np.zeros(array.shape[1:]), [Session(model, 1) for model in models]
    for corner in product(*(np.linspace(0, *each).round().astype(int) for each in zip(room, counts, strict=True))):
        box = (..., *map(slice, corner, corner + patch))
        x = array[box].reshape(1, -1, *patch[-rank:])
        y = np.mean([np.flip(each.run({"x": np.flip(x, axes)})["y"], axes) for each in sessions for axes in flips], 0)
        whole = np.zeros((y.shape[1], *totals.shape))
        whole[box] = y.reshape(-1, *patch) * bell
        sums = sums + whole
        totals[box] += bell
    return (sums / totals)[(..., *map(slice, missing // 2, missing // 2 + shape))]


def write_banding_model(path, weights=((0,), (1,), (-1,))):
    """Its labels are those of `banded`."""
    weights = np.float32(weights)[..., None, None, None]
    stored = [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(np.float32([0, -100.5, -100.5]), "b")]
    x, y = value("x", shape=(1, weights.shape[1], 8, 8, 8)), value("y", shape=(1, 3, 8, 8, 8))
    graph = helper.make_graph([helper.make_node("Conv", ["x", "w", "b"], ["y"])], "bands", [x], [y], stored)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def banded(array):
    return np.uint8((array > 100) + 2 * (array < -100))


def write_volume(path, array=None, seed=0):
    array = np.int16(100 * smooth_scan((13, 10, 9), seed=seed).array[0]) if array is None else array
    Path(path).parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(array, np.diag([-1, 1.5, 2, 1])), path)
    return array
