"""A volume as its file holds it, and where in the world it lies."""

from dataclasses import dataclass, field, replace

import numpy as np

from netloupe.engine.arrays import Array

FLAT = 999.0
"""How thick nnU-Net takes a picture to be, in pixels."""


@dataclass(frozen=True, eq=False)
class Scan:
    """A label map is a scan of one channel. A picture is one slice: width × height × 1, 999 mm thick."""

    array: Array = field(repr=False)
    """Channels, then the file's three voxel axes (x, y, z). Any type, and any order in memory."""
    affine: Array = field(repr=False)
    """From voxel indices to RAS millimetres."""
    stated_spacing: tuple[float, ...] | None = None
    """In millimetres, if the file states it apart from the affine."""
    header: object = field(default=None, repr=False)
    """Whatever `io` keeps in order to write a label map on the same grid."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[1:]

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.stated_spacing or tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    def with_labels(self, labels: Array) -> "Scan":
        """A label map (x, y, z) on this grid."""
        return replace(self, array=labels[None])
