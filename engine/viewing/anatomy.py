"""Which way the axes of a scan run in the patient. The world is NIfTI's: towards right, anterior and superior."""

from collections.abc import Iterable
from itertools import permutations

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.pipeline.description import SIDES

PLANES = ("Sagittal", "Coronal", "Axial")
"""Across each axis of the world."""


def directions(affine: Array, count: int) -> tuple[str, ...]:
    """The letter that each of the first `count` axes runs towards. An oblique scan gets the nearest."""
    steps = affine[:3, :count]
    if not (np.isfinite(steps).all() and np.linalg.matrix_rank(steps) == count):
        return ()
    cosines = steps / np.linalg.norm(steps, axis=0)
    nearest = max(permutations(range(3), count), key=lambda rows: abs(cosines[rows, range(count)]).sum())
    return tuple(SIDES[row][int(cosines[row, axis] > 0)] for axis, row in enumerate(nearest))


def world_axis(letter: str) -> int:
    return next(axis for axis, ends in enumerate(SIDES) if letter in ends)


def plane_name(letters: Iterable[str]) -> str:
    """Of the plane whose two axes run towards these."""
    return PLANES[3 - sum(map(world_axis, letters))]


def coordinate_text(axis: int, millimetres: float) -> str:
    """With a letter in place of a sign, which differs between NIfTI and DICOM: L 12.5."""
    return f"{SIDES[axis][int(round(millimetres, 1) >= 0)]} {abs(millimetres):.1f}"


def point_text(point: Iterable[float]) -> str:
    return f"{', '.join(coordinate_text(*each) for each in enumerate(point))} mm"
