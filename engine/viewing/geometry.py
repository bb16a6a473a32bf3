"""Where in the world the voxels of a value lie, given those of the input that it comes from."""

from dataclasses import dataclass

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import Box
from netloupe.engine.viewing.axes import Axes


@dataclass(frozen=True, eq=False)
class Geometry:
    """Of an input volume. A value of another resolution is taken to cover the same field of view."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    affine: Array

    @classmethod
    def of(cls, axes: Axes, spacing: tuple[float, ...] | None, affine: Array | None) -> "Geometry | None":
        shape = tuple(axes.shape[axis] for axis in axes.spatial)
        if affine is None or not spacing or not 2 <= len(shape) <= len(spacing):
            return None
        return cls(shape, tuple(size if 0 < size < np.inf else 1.0 for size in spacing[: len(shape)]), affine)

    def lengths(self, axes: Axes) -> dict[int, float]:
        """How long each spatial axis is, in the world's units."""
        return {axis: n * size for axis, n, size in zip(axes.spatial, self.shape, self.spacing, strict=True)}

    def affine_of(self, axes: Axes, box: Box) -> Array:
        """For a part of a value. An affine maps to voxels' centres, which shift with their size."""
        to_input = np.eye(4)
        for place, (axis, count) in enumerate(zip(axes.spatial, self.shape, strict=True)):
            scale = count / axes.shape[axis]
            to_input[place, place], to_input[place, 3] = scale, (box[axis].start + 0.5) * scale - 0.5
        return np.asarray(self.affine @ to_input)
