"""OneHot and AffineGrid."""

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.operators.attributes import ints
from netloupe.engine.operators.registry import operator


@operator("OneHot", computes=False, grows=True, sized_by_floats=True)
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    if depth.size != 1 or depth.item() < 1 or values.size != 2:
        raise ValueError("it takes one positive depth and two values")
    count, places = int(depth.item()), indices.astype(np.int64)
    hot = np.where(places < 0, places + count, places)[..., None] == np.arange(count)
    off, on = values.reshape(2, 1)
    return np.where(np.moveaxis(hot, -1, axis), on, off)


def _points(size: Array, align_corners: int, like: Array) -> Array:
    """Each cell's x, y and perhaps z, from -1 to 1, and then a one."""
    axes = [np.linspace(-1, 1, length) * (1 if align_corners else (length - 1) / length) for length in ints(size)[2:]]
    cells = np.meshgrid(*axes, indexing="ij")[::-1]
    return np.stack([*cells, np.ones_like(cells[0])], -1).astype(like.dtype)


@operator("AffineGrid", grows=True)
def affine_grid(theta: Array, size: Array, *, align_corners: int = 0) -> Array:
    if size.size not in (4, 5) or theta.shape[1:] != (size.size - 2, size.size - 1):
        raise ValueError("it takes matrices of 2×3 for four sizes, or of 3×4 for five")
    if align_corners and 1 in size[2:]:
        raise ValueError("ONNX, ONNX Runtime and PyTorch disagree on where align_corners puts an axis of one cell")
    return np.asarray(np.einsum("...j,nij->n...i", _points(size, align_corners, theta), theta))


@affine_grid.gradient("theta")
def _(upstream: Array, size: Array, align_corners: int) -> Array:
    points = _points(size, align_corners, upstream).reshape(-1, size.size - 1)
    return np.asarray(upstream.reshape(len(upstream), len(points), -1).swapaxes(1, 2) @ points)
