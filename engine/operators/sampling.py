"""Reading an image at places that another input gives: GridSample and MaxRoiPool."""

import itertools
import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.cancellation import current_control
from netloupe.engine.operators.attributes import Sizes, one_of
from netloupe.engine.operators.registry import operator

CUBIC = np.array([[0, -3, 6, -3], [4, 0, -9, 5], [0, 3, 6, -5], [0, 0, -3, 3]]) / 4
"""Keys' kernel with a = -0.75: each tap's weight as a polynomial in the fraction, the constant first."""
POLYNOMIALS = {"nearest": [[1]], "linear": [[1, -1], [0, 1]], "cubic": CUBIC.tolist()}
OLD_NAMES = {"bilinear": "linear", "bicubic": "cubic"}
FARTHEST = 2.0**40


class _Tap(NamedTuple):
    cell: Array
    """-1 for the zeros outside."""
    weight: Array
    slope: Array
    """The weight's, for the grid's coordinate."""


def _padded(cell: Array, size: int, padding_mode: str, align_corners: int) -> Array:
    if padding_mode == "zeros":
        return np.where((cell < 0) | (cell >= size), -1, cell)
    if padding_mode == "border" or size == 1:
        return np.asarray(cell.clip(0, size - 1))
    folded = cell % (period := 2 * size - 2 * bool(align_corners))
    return np.where(folded < size, folded, period - folded - (not align_corners))


def _taps(coordinate: Array, size: int, mode: str, padding_mode: str, align_corners: int) -> list[_Tap]:
    stretch = (size - bool(align_corners)) / 2
    place = ((coordinate + 1) * stretch - (0 if align_corners else 0.5)).clip(-FARTHEST, FARTHEST)
    whole = np.rint(place) if mode == "nearest" else np.floor(place)
    fraction, first, taps = place - whole, np.nan_to_num(whole).astype(np.int64) - (mode == "cubic"), []
    for number, factors in enumerate(POLYNOMIALS[mode]):
        # Starting from the fraction keeps a NaN in the grid.
        weight = slope = 0 * fraction
        for factor in reversed(factors):
            weight, slope = weight * fraction + factor, slope * fraction + weight
        taps.append(_Tap(_padded(first + number, size, padding_mode, align_corners), weight, slope * stretch))
    return taps


def _rows(x: Array) -> Array:
    """A row of channels for each cell, and a last one of zeros."""
    rows = np.zeros((len(x) * math.prod(x.shape[2:]) + 1, x.shape[1]), x.dtype)
    rows[:-1].reshape(len(x), *x.shape[2:], x.shape[1])[...] = np.moveaxis(x, 1, -1)
    return rows


def _corners(
    x: Array, grid: Array, *, mode: str, padding_mode: str, align_corners: int
) -> Iterator[tuple[Array, Array, tuple[_Tap, ...]]]:
    """For each combination of taps, the row that each point reads, its weight, and those taps."""
    rank, mode = x.ndim - 2, one_of("mode", OLD_NAMES.get(mode, mode), POLYNOMIALS)
    one_of("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    if rank < 1 or grid.ndim != x.ndim or (len(grid), grid.shape[-1]) != (len(x), rank) or not all(x.shape[2:]):
        raise ValueError(f"a grid of {shape_text(grid.shape)} does not fit an input of {shape_text(x.shape)}")
    axes = [
        _taps(grid[..., -1 - axis], size, mode, padding_mode, align_corners) for axis, size in enumerate(x.shape[2:])
    ]
    for taps in itertools.product(*axes):
        current_control().check()
        row: Any = np.arange(len(x)).reshape(-1, *[1] * rank)
        for tap, size in zip(taps, x.shape[2:], strict=True):
            row = np.where((row < 0) | (tap.cell < 0), -1, row * size + tap.cell)
        yield row, np.prod([tap.weight for tap in taps], 0)[..., None], taps


@operator("GridSample", since=16)
def grid_sample(
    x: Array, grid: Array, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Array:
    corners = _corners(x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)
    rows, y = _rows(x), np.zeros((*grid.shape[:-1], x.shape[1]), np.result_type(x, grid))
    for row, weight, _ in corners:
        y += rows.take(row, 0) * weight
    return np.moveaxis(y.astype(x.dtype, copy=False), -1, 1)


@grid_sample.gradient("x", "grid")
def _(upstream: Array, x: Array, grid: Array, wanted: Collection[str], **attributes: Any) -> list[Array]:
    rows, slopes, channels = _rows(x), np.ascontiguousarray(np.moveaxis(upstream, 1, -1)), np.arange(x.shape[1])
    for_rows, for_grid = np.zeros(rows.shape, upstream.dtype), np.zeros_like(grid)
    for row, weight, taps in _corners(x, grid, **attributes):
        if "x" in wanted:
            # NumPy adds at flat places many times faster than at rows.
            np.add.at(for_rows.ravel(), (row[..., None] * len(channels) + channels).ravel(), (slopes * weight).ravel())
        if "grid" in wanted:
            for_weight = np.einsum("...c,...c", rows.take(row, 0), slopes)
            for axis in range(len(taps)):
                factors = [tap.slope if number == axis else tap.weight for number, tap in enumerate(taps)]
                for_grid[..., -1 - axis] += for_weight * np.prod(factors, 0)
    return [np.moveaxis(for_rows[:-1].reshape(len(x), *x.shape[2:], x.shape[1]), -1, 1), for_grid]


def _stretches(start: float, end: float, bins: int, size: int) -> list[slice]:
    """In float32, as Caffe and ONNX Runtime find them."""
    edges = np.arange(bins + 1, dtype=np.float32) * (np.float32(max(end - start + 1, 1)) / np.float32(bins))
    firsts, ends = ((each + start).clip(0, size).astype(int) for each in (np.floor(edges[:-1]), np.ceil(edges[1:])))
    return [*map(slice, firsts, ends)]


def _bins(
    x: Array, rois: Array, pooled_shape: Sizes, spatial_scale: float
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """For each bin that is not empty, its index into the result and into the input."""
    if x.ndim != 4 or rois.shape[1:] != (5,) or len(pooled_shape) != 2:
        raise ValueError("it takes images, regions of five numbers, and a pooled_shape of two")
    if not (np.isfinite(rois).all() and ((rois[:, 0] >= 0) & (rois[:, 0] < len(x))).all()):
        raise ValueError(f"its regions must be finite, and lie in one of {len(x)} images")
    scaled = (rois[:, 1:] * spatial_scale).astype(np.float64)
    for number, (left, top, right, bottom) in enumerate(np.trunc(scaled + np.copysign(0.5, scaled))):
        current_control().check()
        axes = map(_stretches, (top, left), (bottom, right), pooled_shape, x.shape[2:])
        for (i, rows), (j, columns) in itertools.product(*map(enumerate, axes)):
            if rows.start < rows.stop and columns.start < columns.stop:
                yield (number, ..., i, j), (int(rois[number, 0]), ..., rows, columns)


@operator("MaxRoiPool", picks=True)
def max_roi_pool(x: Array, rois: Array, *, pooled_shape: Sizes, spatial_scale: float = 1.0) -> Array:
    y = np.zeros((len(rois), x.shape[1], *pooled_shape), x.dtype)
    for target, source in _bins(x, rois, pooled_shape, spatial_scale):
        y[target] = x[source].max((1, 2))
    return y


@max_roi_pool.gradient("x")
def _(upstream: Array, x: Array, rois: Array, pooled_shape: Sizes, spatial_scale: float) -> Array:
    gradient, channels = np.zeros_like(x), np.arange(x.shape[1])
    for target, source in _bins(x, rois, pooled_shape, spatial_scale):
        window = x[source]
        row, column = np.divmod(window.reshape(len(window), -1).argmax(1), window.shape[2])
        gradient[source][channels, row, column] += upstream[target]
    return gradient
