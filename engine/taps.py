"""Which cells of an axis an interpolation reads, and with what weights. It is plain NumPy, so it needs no compiling."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array

POLE = math.sqrt(3) - 2
"""Of the prefilter that makes a cubic B-spline pass through its samples."""


class Filter(NamedTuple):
    radius: int
    weight: Callable[[Array], Array]
    """Of a cell at some distance."""


def cubic_convolution(a: float) -> Filter:
    def weight(far: Array) -> Array:
        near, outer = ((a + 2) * far - (a + 3)) * far * far + 1, ((a * far - 5 * a) * far + 8 * a) * far - 4 * a
        return np.where(far <= 1, near, np.where(far < 2, outer, 0))

    return Filter(2, weight)


def _cardinal_spline(far: Array) -> Array:
    """The B-spline convolved with its prefilter, whose response at `k` cells is `√3 · POLE^|k|`."""
    knots = np.floor(far)[..., None] + np.arange(-1, 3)
    gap = np.abs(far[..., None] - knots)
    basis = (np.maximum(2 - gap, 0) ** 3 - 4 * np.maximum(1 - gap, 0) ** 3) / 6
    return np.asarray((math.sqrt(3) * POLE ** np.abs(knots) * basis).sum(-1))


LINEAR = Filter(1, lambda far: np.maximum(1 - far, 0))
CUBIC_SPLINE = Filter(13, _cardinal_spline)
"""As `scipy.ndimage` at order 3. Farther cells weigh less than float32 resolves."""


def centres(length: int, size: int) -> Array:
    """Where `size` cells lie among `length` that span the same stretch."""
    return (np.arange(size) + 0.5) * (length / size) - 0.5


def taps(at: Array, length: int, kind: Filter, *, squeeze: float = 1, inside: bool = False) -> tuple[Array, Array]:
    """Cells and weights, with a row for each coordinate in `at`.

    The edges are repeated, unless only cells `inside` count. A `squeeze` below 1 widens the filter, against aliasing.
    """
    radius = math.ceil(kind.radius / squeeze)
    cells = np.floor(at)[:, None] + np.arange(1 - radius, radius + 1)
    weights = kind.weight(np.abs(cells - at[:, None]) * squeeze)
    if inside:
        weights *= (cells >= 0) & (cells < length)
    return cells.clip(0, length - 1).astype(np.int64), weights / weights.sum(1, keepdims=True)
