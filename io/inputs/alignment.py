"""Turning a volume to the axis order and directions of a scan, by the affines of the two."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.io.inputs.grid import Grid
from netloupe.io.inputs.readers import Data

NEAR = 0.49
"""In voxels. Up to here, each voxel is still its partner's nearest neighbour."""
CORNERS = np.array(list(product((0, 1), repeat=3)))


class OtherGrid(ValueError):
    """Two volumes whose voxels are not the same."""


def aligned(data: Data, scan: Grid, sizes: tuple[int, ...] | None = None) -> Data:
    """`data` with its voxels in the order of the scan's. A file with no orientation can only be taken as it is stored.

    An output may have other `sizes` than the scan. Then `data` has those, and covers the scan or its middle.
    """
    if not (data.grid and data.grid.is_oriented and scan.is_oriented):
        return data
    wanted = (*(sizes or scan.shape), 1, 1)[:3]
    for affine in _readings(scan, data.grid):
        turned = _turned(data, data.grid, affine)
        assert turned.grid
        to_scan = np.linalg.solve(affine, turned.grid.affine)
        if turned.grid.sizes == wanted and _lies_on(to_scan, np.array(wanted), np.array(scan.sizes)):
            rank = len(scan.shape)
            array, spacing = turned.array.reshape(*wanted[:rank], -1), turned.spacing and turned.spacing[:rank]
            return replace(turned, array=array, spacing=spacing, grid=replace(turned.grid, shape=wanted[:rank]))
    raise OtherGrid(_difference(data, data.grid, scan, wanted))


def _readings(scan: Grid, other: Grid) -> Iterator[Array]:
    """The affines that the program which wrote `other` may have given the scan, in the unit of `other`."""
    # ITK goes by the qform where nibabel goes by the sform, and nibabel copies an affine without its unit.
    for affine in (scan.affine, scan.qform) if scan.qform_code else (scan.affine,):
        if not (scan.unit and other.unit):
            yield affine
        yield np.diag([*[scan.millimetres / other.millimetres] * 3, 1]) @ affine


def _turned(data: Data, grid: Grid, affine: Array) -> Data:
    """With three spatial axes, each of which runs most nearly as that of `affine` does."""
    from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

    turn = io_orientation(np.linalg.solve(affine, grid.affine))
    array = apply_orientation(data.array.reshape(*grid.sizes, -1), turn)
    grid = grid.moved(array.shape[:3], grid.affine @ inv_ornt_aff(turn, grid.sizes))
    spacing = tuple((*(data.spacing or ()), 1.0, 1.0)[axis] for axis in np.argsort(turn[:, 0]))
    return replace(data, array=array, affine=grid.affine, spacing=spacing, grid=grid)


def _lies_on(to_scan: Array, sizes: Array, scan_sizes: Array) -> bool:
    """Whether the corners are where they would be if it were stretched over the scan, or cut from its middle."""
    corners = CORNERS * (sizes - 1)
    found = corners @ to_scan[:3, :3].T + to_scan[:3, 3]
    scales = scan_sizes / sizes
    stretched = np.abs(found - ((corners + 0.5) * scales - 0.5)) <= NEAR * np.maximum(scales, 1)
    cut = np.abs(found - (corners + (scan_sizes - sizes) / 2)) <= NEAR + (scan_sizes - sizes) % 2 / 2
    return bool(stretched.all() or cut.all())


def _difference(data: Data, grid: Grid, scan: Grid, wanted: tuple[int, ...]) -> str:
    affine = next(_readings(scan, grid))
    turned = _turned(data, grid, affine).grid
    assert turned
    to_scan = np.linalg.solve(affine, turned.affine)
    scales = np.linalg.norm(to_scan[:3, :3], axis=0)
    tilt = np.degrees(np.arccos(np.clip(np.diag(to_scan)[:3] / scales, -1, 1))).max()
    shift = np.linalg.norm(to_scan[:3, 3])
    causes = {
        f"it has {shape_text(turned.sizes)} voxels, not {shape_text(wanted)}": turned.sizes != wanted,
        f"its voxels are {' × '.join(f'{each:.4g}' for each in scales)} times as large": np.abs(scales - 1).max()
        > 1e-4,
        f"its orientation is tilted by {tilt:.2g}°": tilt > 0.01,
        f"its origin is shifted by {shift:.3g} voxels": shift > 0.05,
    }
    cause = ", and ".join(text for text, holds in causes.items() if holds) or "it covers another region"
    return (
        f"by the affines it lies on another grid than its scan: {cause}. "
        "Resample it to the scan, or give it the scan's affine if its own is wrong"
    )
