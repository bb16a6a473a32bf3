"""Where each voxel of a scan has gone after the steps so far, and so the way back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.pipeline.description import SIDES
from netloupe.engine.pipeline.scan import Scan
from netloupe.engine.pipeline.steps import Resample
from netloupe.engine.taps import CUBIC_SPLINE, LINEAR, centres, taps

THICK = 3
"""Slices are thick if their spacing is more than so many times the finest."""


class Axis(NamedTuple):
    source: int
    """The scan's axis that it was."""
    size: int
    spacing: float
    cells: Array
    """For each of the scan's indices along that axis, the two cells here that it reads."""
    weights: Array
    """Theirs. Both are 0 for an index that was cropped away."""


class Zoom(NamedTuple):
    """How one axis is resampled."""

    length: int
    size: int
    scale: float
    """The new spacing over the old."""
    order: int
    align: str

    @property
    def coordinates(self) -> Array:
        return centres(self.length, self.size) if self.align == "edges" else np.arange(self.size) * self.scale

    @property
    def is_identity(self) -> bool:
        return self.size == self.length and abs(self.scale - 1) < 1e-6

    def taps(self) -> tuple[Array, Array]:
        """Below order 3, there are two for each new cell."""
        at = self.coordinates
        if self.order == 0 or self.is_identity:
            # SciPy rounds a tie up, and PyTorch to the even cell.
            nearest = (np.floor(at + 0.5) if self.align == "edges" else np.rint(at)).clip(0, self.length - 1)
            return nearest.astype(np.int64)[:, None].repeat(2, 1), np.tile([1.0, 0.0], (self.size, 1))
        return taps(at, self.length, LINEAR if self.order == 1 else CUBIC_SPLINE)

    def inverse(self, order: int) -> "Zoom":
        return Zoom(self.size, self.length, 1 / self.scale, order, self.align)


@dataclass(frozen=True, eq=False)
class Geometry:
    axes: tuple[Axis, ...]
    affine: Array
    """From the present indices to RAS millimetres."""

    @classmethod
    def of(cls, scan: Scan) -> "Geometry":
        unmoved = (Zoom(size, size, 1, 0, "edges").taps() for size in scan.shape)
        sides = enumerate(zip(scan.shape, scan.spacing, unmoved, strict=True))
        return cls(tuple(Axis(axis, size, spacing, *pairs) for axis, (size, spacing, pairs) in sides), scan.affine)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(axis.spacing for axis in self.axes)

    def turn_to(self, codes: str) -> tuple[list[int], list[int]]:
        """The order of the axes, and those in it to flip, that give this orientation."""
        from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

        turn = ornt_transform(io_orientation(self.affine), axcodes2ornt(codes, SIDES))
        order = np.argsort(turn[:, 0]).tolist()
        return order, [new for new, old in enumerate(order) if turn[old, 1] < 0]

    def turned(self, order: Sequence[int], flips: Sequence[int] = ()) -> "Geometry":
        axes, affine = [self.axes[old] for old in order], self.affine[:, [*order, 3]]
        for new in flips:
            axes[new] = axes[new]._replace(cells=axes[new].size - 1 - axes[new].cells)
            affine = affine @ _along(new, -1, axes[new].size - 1)
        return Geometry(tuple(axes), affine)

    def cropped(self, box: Sequence[range]) -> "Geometry":
        """The box may reach beyond the edges."""
        axes, affine = [], self.affine
        for number, (axis, span) in enumerate(zip(self.axes, box, strict=True)):
            weights = axis.weights * ((axis.cells >= span.start) & (axis.cells < span.stop))
            cells = (axis.cells - span.start).clip(0, len(span) - 1)
            axes.append(axis._replace(size=len(span), cells=cells, weights=weights))
            affine = affine @ _along(number, 1, span.start)
        return Geometry(tuple(axes), affine)

    def zooms(self, step: Resample) -> list[Zoom]:
        old, new = self._spacings(step)
        thick, zooms = self.thick_axis(step), []
        for axis, length in enumerate(self.shape):
            if step.align == "edges":
                scale = length / (size := max(1, round(old[axis] / new[axis] * length)))
            else:
                size, scale = round((length - 1) * old[axis] / new[axis] + 1), new[axis] / old[axis]
            zooms.append(Zoom(length, size, scale, step.thick_order if axis == thick else step.order, step.align))
        return zooms

    def thick_axis(self, step: Resample, *, back: bool = False) -> int | None:
        """The spacing that is left decides before the one that is reached."""
        for spacing in self._spacings(step)[:: -1 if back else 1] if step.thick_slices != "never" else ():
            if step.thick_slices == "always" or max(spacing) / min(spacing) > THICK:
                return spacing.index(max(spacing)) if spacing.count(max(spacing)) == 1 else None
        return None

    def resampled(self, step: Resample, order_back: int) -> "Geometry":
        """Only once: until then each index of the scan has one cell."""
        axes, affine, thick = [], self.affine, self.thick_axis(step, back=True)
        for number, (axis, zoom) in enumerate(zip(self.axes, self.zooms(step), strict=True)):
            cells, weights = zoom.inverse(min(order_back, step.thick_order) if number == thick else order_back).taps()
            before, spacing = axis.cells[:, 0], axis.spacing * zoom.scale
            axes.append(Axis(axis.source, zoom.size, spacing, cells[before], weights[before] * axis.weights[:, :1]))
            affine = affine @ _along(number, zoom.scale, zoom.coordinates[0])
        return replace(self, axes=tuple(axes), affine=affine)

    def _spacings(self, step: Resample) -> tuple[list[float], list[float]]:
        """MONAI goes by the affine, and nnU-Net by the spacing that the file states."""
        old = list(self.spacing) if step.align == "edges" else np.linalg.norm(self.affine[:3, :3], axis=0).tolist()
        return old, [wanted or size for wanted, size in zip(step.spacing, old, strict=True)]

    def place_of(self, voxel: Sequence[int]) -> tuple[int, ...] | None:
        """The cell that a voxel of the scan reads most, unless it was cropped away."""
        rows = [(axis.cells[voxel[axis.source]], axis.weights[voxel[axis.source]]) for axis in self.axes]
        is_kept = all(weights.any() for _, weights in rows)
        return tuple(int(cells[weights.argmax()]) for cells, weights in rows) if is_kept else None


def _along(axis: int, scale: float, start: float) -> Array:
    matrix = np.eye(4)
    matrix[axis, [axis, 3]] = scale, start
    return matrix
