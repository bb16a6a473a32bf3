"""Where the voxels of a scan lie in the world, in the terms of a NIfTI header."""

from dataclasses import dataclass, replace

import numpy as np

from netloupe.engine.arrays import Array

LENGTH_UNITS = {1: ("m", 1e3), 2: ("mm", 1.0), 3: ("µm", 1e-3)}
"""By NIfTI's code: the symbol, and the length in millimetres."""


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    """Of the spatial axes, of which there are up to three."""
    affine: Array
    """The sform, or else the qform, or else nibabel's guess from the spacing."""
    qform: Array
    """With a code of 0 it holds only the spacing."""
    qform_code: int
    sform_code: int
    units: int
    """The header's `xyzt_units`."""

    @classmethod
    def in_scanner(cls, shape: tuple[int, ...], affine: Array) -> "Grid":
        """For an affine to RAS, in millimetres."""
        return cls(shape, affine, affine, qform_code=1, sform_code=1, units=2)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Always three."""
        return (*self.shape, 1, 1)[:3]

    @property
    def is_oriented(self) -> bool:
        return bool(self.qform_code or self.sform_code)

    @property
    def unit(self) -> str:
        """Empty if the file names none."""
        return LENGTH_UNITS.get(self.units % 8, ("", 1))[0]

    @property
    def millimetres(self) -> float:
        """In one unit. Where the file names none, programs take it for a millimetre."""
        return LENGTH_UNITS.get(self.units % 8, ("", 1))[1]

    def moved(self, shape: tuple[int, ...], affine: Array) -> "Grid":
        """Other voxels in the same world. The qform may be of another world than the sform, and moves along."""
        return replace(self, shape=shape, affine=affine, qform=self.qform @ np.linalg.solve(self.affine, affine))
