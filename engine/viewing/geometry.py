"""Where in the world the voxels of a value lie, given those of the input that it comes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.model.boxes import Box, whole
from netloupe.engine.viewing.anatomy import directions
from netloupe.engine.viewing.axes import Axes, Position, box_at


class Interval(NamedTuple):
    """Where a value starts and stops along an axis of its input, which runs from 0 to 1."""

    start: float
    stop: float

    def part(self, start: float, stop: float) -> "Interval":
        length = self.stop - self.start
        return Interval(self.start + start * length, self.start + stop * length)


WHOLE = Interval(0, 1)


def covered(array: Array, axes: Axes, extents: Sequence[Interval]) -> Array:
    """The part of an input that lies under a value, to the nearest cell. Beyond its ends there are zeros."""
    for axis, (start, stop) in zip(axes.spatial, extents, strict=True):
        size = array.shape[axis]
        count = max(1, round(abs(stop - start) * size))
        cells = np.floor((start + (np.arange(count) + 0.5) / count * (stop - start)) * size).astype(np.intp)
        array = array.take(cells, axis, mode="clip")
        np.moveaxis(array, axis, 0)[(cells < 0) | (cells >= size)] = 0
    return array


@dataclass(frozen=True, eq=False)
class WorldGeometry:
    """Of an input volume, and the part of it that a value covers at any resolution."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    affine: Array
    extents: tuple[Interval, ...]
    millimetres: float = 1.0
    """In one of the world's units."""

    @classmethod
    def of(cls, axes: Axes, spacing: tuple[float, ...] | None, affine: Array | None) -> "WorldGeometry | None":
        shape = tuple(axes.shape[axis] for axis in axes.spatial)
        if affine is None or not spacing or not 2 <= len(shape) <= len(spacing):
            return None
        if len(shape) < len(spacing) and axes.spatial[-1] == len(axes.shape) - 1:
            spacing, affine = spacing[1:], affine[:, [1, 2, 0, 3]]  # A 2D model takes the first axis for channels.
        spacing = tuple(size if 0 < size < np.inf else 1.0 for size in spacing[: len(shape)])
        return cls(shape, spacing, affine, (WHOLE,) * len(shape))

    def lengths(self, axes: Axes) -> dict[int, float]:
        """How long each spatial axis is, in the world's units."""
        sides = zip(axes.spatial, self.shape, self.spacing, self.extents, strict=True)
        return {axis: count * size * abs(stop - start) for axis, count, size, (start, stop) in sides}

    def directions(self, axes: Axes) -> tuple[str, ...]:
        """The side of the patient that each spatial axis runs to."""
        return directions(self.affine_of(axes, whole(axes.shape)), len(axes.spatial))

    def point(self, axes: Axes, position: Position) -> tuple[float, ...]:
        """The centre of a cell, in millimetres."""
        return tuple((self.affine_of(axes, box_at(position, {}))[:3, 3] * self.millimetres).tolist())

    def affine_of(self, axes: Axes, box: Box) -> Array:
        """For a part of a value. An affine maps to voxels' centres, which shift with their size."""
        to_input = np.eye(4)
        for place, (axis, count, (start, stop)) in enumerate(zip(axes.spatial, self.shape, self.extents, strict=True)):
            scale = count * (stop - start) / axes.shape[axis]
            to_input[place, place], to_input[place, 3] = scale, count * start + (box[axis].start + 0.5) * scale - 0.5
        return np.asarray(self.affine @ to_input)
