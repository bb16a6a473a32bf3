"""NIfTI volumes. Flaws of a header that nifti1.h or ITK allow for are mended, and others refused."""

import gzip
import logging
import math
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array
from netloupe.io.binary.archives import DEFLATE_RATIO
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.inputs.grid import Grid
from netloupe.io.inputs.readers import Data
from netloupe.io.limits import check_unpacked

GZIP = b"\x1f\x8b"
HEADER_1, HEADER_2 = 348, 540
STARTS = {size.to_bytes(4, order): size for size in (HEADER_1, HEADER_2) for order in ("little", "big")}
"""A file starts with the size of its header, in either byte order."""
QUATERNION = "quatern_b", "quatern_c", "quatern_d"
LONGEST_ROUNDED = 1.01
"""A quaternion that is longer than this is no rounded rotation."""
LONGEST_NIFTI_1 = 32767
ALIGNED = 2
"""NIfTI's code for coordinates that are those of another file."""
UNHEARD = logging.Logger(__name__, logging.CRITICAL + 1)
"""nibabel reports each field that it mends on the standard error."""


def read_nifti(path: Path, name: str, wanted: ValueType) -> Data:
    with path.open("rb") as raw:
        compressed = raw.peek(2).startswith(GZIP)
        stream: Any = gzip.GzipFile(fileobj=raw) if compressed else raw
        header = _header(stream)
        array, step = _voxels(stream, header, path.stat().st_size * (DEFLATE_RATIO if compressed else 1))
    # Time points, vector components and colours, which follow the spatial axes, are the channels.
    grid = _grid(header)
    array = structured_to_unstructured(array) if array.dtype.names else array
    array = array.reshape(*grid.shape, math.prod(array.shape[len(grid.shape) :]))
    return Data(array, True, grid.affine, tuple(map(float, header.get_zooms()[:3])), grid, step)


def image_kind(array: Array) -> Any:
    import nibabel

    return nibabel.Nifti1Image if max(array.shape) <= LONGEST_NIFTI_1 else nibabel.Nifti2Image


def image_on(grid: Grid, array: Array) -> Any:
    """Some programs go by the qform and some by the sform, so each is kept with its code."""
    image = image_kind(array)(array, None, dtype=array.dtype)
    header = image.header
    header.set_qform(grid.qform, grid.qform_code)
    header.set_sform(grid.affine, grid.sform_code)
    header["xyzt_units"] = grid.units
    if not grid.is_oriented and not np.allclose(header.get_base_affine(), grid.affine, atol=1e-4):
        header["sform_code"] = ALIGNED  # The spacing alone cannot place a part, or a turned volume.
    return image


def _header(stream: IO[bytes]) -> Any:
    import nibabel

    block = stream.read(HEADER_2)
    if not (size := STARTS.get(block[:4])):
        raise FormatError("this gzip file does not hold a NIfTI volume. Unpack it")
    if not block.startswith(b"n+", 344 if size == HEADER_1 else 4):
        raise FormatError(
            "this is only the header of a volume in two files (.hdr and .img), or it is cut off. "
            "Save the volume as .nii or .nii.gz"
        )
    kind: Any = nibabel.Nifti1Header if size == HEADER_1 else nibabel.Nifti2Header
    header = kind(block[:size], "<" if block[0] else ">", check=False)
    if not 1 <= (rank := header["dim"][0]) <= 7:
        raise FormatError(f"its header gives it {rank} axes. {FETCH_AGAIN}")
    if header["vox_offset"] < header.single_vox_offset:
        header["vox_offset"] = 0
    header["scl_inter"] = np.nan_to_num(header["scl_inter"], nan=0, posinf=0, neginf=0)
    header["pixdim"] = np.nan_to_num(header["pixdim"], nan=1, posinf=1, neginf=1)
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header.check_fix(UNHEARD)
    return header


def _voxels(stream: Any, header: Any, most_bytes: int) -> tuple[Array, float]:
    """The scaled values, and the step between them if they were stored as scaled whole numbers."""
    from nibabel.arrayproxy import ArrayProxy

    shape, dtype, offset = header.get_data_shape(), header.get_data_dtype(), header.get_data_offset()
    if min(shape) < 1:
        raise FormatError(f"its header gives an axis the size {min(shape)}. {FETCH_AGAIN}")
    if (voxels := math.prod(shape)) * dtype.itemsize > most_bytes:
        raise FormatError(f"its header promises more voxels than it holds. {FETCH_AGAIN}")
    slope, intercept = header.get_slope_inter()
    if slope is None or dtype.names:  # Colours are never scaled.
        slope, intercept = 1.0, 0.0
    is_scaled = (slope, intercept) != (1, 0)
    check_unpacked("the volume", voxels * max(dtype.itemsize, 8 if is_scaled else 4 * len(dtype.names or [0])))
    layout = shape, dtype, offset or header.single_vox_offset, slope, intercept
    array = np.asarray(ArrayProxy(stream, layout, mmap=False))
    # Only at the end does gzip compare its checksum.
    if stream.read(1) and not offset:
        raise FormatError(
            "its header does not say where the voxels start (vox_offset), and more than they follow it. Export it again"
        )
    return array, abs(slope) if is_scaled and dtype.kind in "iu" else 0


def _grid(header: Any) -> Grid:
    """A form that places nothing is left out, as long as the other one is sound."""
    qform, sform = _qform(header), _sform(header)
    qform_code, sform_code = (
        0 if form is None else int(header[code]) for form, code in ((qform, "qform_code"), (sform, "sform_code"))
    )
    if not (qform_code or sform_code) and (header["qform_code"] or header["sform_code"]):
        flaw = "sform is flat or not finite" if header["sform_code"] else "qform is not a rotation and a shift"
        raise FormatError(f"its {flaw}, so its voxels have no place. Export it again")
    affine = sform if sform is not None else qform if qform is not None else header.get_base_affine()
    qform = np.diag([*header["pixdim"][1:4], 1.0]) if qform is None else qform
    return Grid(header.get_data_shape()[:3], affine, qform, qform_code, sform_code, int(header["xyzt_units"]))


def _qform(header: Any) -> Array | None:
    length = math.hypot(*(float(header[part]) for part in QUATERNION))
    if not (header["qform_code"] and length <= LONGEST_ROUNDED):
        return None
    for part in QUATERNION:
        header[part] = float(header[part]) / max(1, length)
    return _if_sound(header.get_qform())


def _sform(header: Any) -> Array | None:
    if not header["sform_code"]:
        return None
    sform = header.get_sform()
    if np.isfinite(sform).all() and not sform[:3, 2].any() and header.get_data_shape()[2:3] in ((), (1,)):
        normal = np.cross(sform[:3, 0], sform[:3, 1])  # A single slice need not say how thick it is.
        sform[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    return _if_sound(sform)


def _if_sound(form: Array) -> Array | None:
    return form if np.isfinite(form).all() and np.linalg.matrix_rank(form[:3, :3]) == 3 else None
