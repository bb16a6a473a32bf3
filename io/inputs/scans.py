"""Whole scans with their place in the world, and label maps on a scan's own grid."""

import gzip
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.pipeline.description import MAX_LABEL
from netloupe.engine.pipeline.scan import FLAT, Scan
from netloupe.io.errors import FormatError, about
from netloupe.io.inputs import itk, read_data
from netloupe.io.inputs.alignment import aligned
from netloupe.io.inputs.dicom import is_series
from netloupe.io.inputs.grid import Grid
from netloupe.io.inputs.nifti import image_on
from netloupe.io.inputs.readers import Data
from netloupe.io.staging import Staging

__all__ = ["LABEL_ENDINGS", "SCAN_ENDINGS", "is_series", "read_labels", "read_scan", "write_labels"]

NIFTI_ENDINGS, ITK_ENDINGS = (".nii.gz", ".nii"), (*itk.NRRD_SUFFIXES, *itk.META_SUFFIXES)
PICTURE_KINDS = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP"}
LABEL_ENDINGS = (*NIFTI_ENDINGS, *ITK_ENDINGS, *PICTURE_KINDS)
SCAN_ENDINGS = (*LABEL_ENDINGS, ".jpg", ".jpeg")
"""Of the files that are a scan each. A DICOM series is a folder."""
AS_STORED = ValueType(np.dtype(np.float32))
"""Readers leave a volume's type alone when one is asked for."""


def read_scan(paths: Path | Sequence[Path]) -> Scan:
    """The channels of these files, in order and in their stored type. Each is turned to lie on the first."""
    first, *others = [paths] if isinstance(paths, Path) else paths
    scan = _scan_of(_read(first))
    arrays = [_on_grid(_read(path), scan, path, first.name) for path in others]
    return replace(scan, array=np.concatenate([scan.array, *arrays])) if others else scan


def read_labels(path: Path, like: Scan) -> Array:
    """A label map (x, y, z), turned to the scan's order of voxels."""
    data = _read(path).with_whole_labels()
    with about(path):
        try:
            data = replace(data, array=data.pixels.labels()) if data.pixels else data
        except ValueError as error:
            raise FormatError(f"it is no label map: {error}") from error
        if len(array := _on_grid(data, like, path, "its scan")) != 1:
            raise FormatError(f"a label map has one channel, and this has {len(array)}")
        most = array.max()
        if not 0 <= array.min() <= most <= MAX_LABEL or (array.dtype.kind == "f" and (array != np.rint(array)).any()):
            raise FormatError(f"it is no label map: labels are whole numbers from 0 to {MAX_LABEL:,}")
    return np.asarray(array[0], np.min_scalar_type(int(most)))


def write_labels(path: Path, labels: Scan, inputs: Iterable[Path] = ()) -> None:
    """All or nothing, in the format that the ending names. None of the `inputs` is replaced."""
    name = path.name.lower()
    grid = labels.header if isinstance(labels.header, Grid) else Grid.in_scanner(labels.shape, labels.affine)
    array = labels.array[0]
    with about(path), Staging(inputs=inputs) as staging:
        if name.endswith(NIFTI_ENDINGS):
            image = image_on(grid, array.reshape(grid.shape))
            with (
                staging.file(path).open("wb") as file,
                gzip.GzipFile("", "wb", 1, file, mtime=0) if name.endswith(".gz") else file as stream,
            ):
                image.to_stream(stream)
        elif name.endswith(ITK_ENDINGS):
            itk.write_image(array.reshape(grid.shape), grid, path, staging)
        elif (kind := PICTURE_KINDS.get(path.suffix.lower())) and array.shape[2] == 1:
            from PIL import Image

            Image.fromarray(np.ascontiguousarray(array[..., 0].T)).save(staging.file(path), kind)
        else:
            endings = LABEL_ENDINGS if array.shape[2] == 1 else (*NIFTI_ENDINGS, *ITK_ENDINGS)
            raise FormatError(f"these labels can be written as {', '.join(endings)}. Use one of those")


def _read(path: Path) -> Data:
    """A picture has its stored values, not those from 0 to 1."""
    data = read_data(path, "scan", AS_STORED)
    if pixels := data.pixels:
        return replace(data, array=pixels.shades(1 if pixels.is_grey else 3))
    if not data.grid:
        raise FormatError(f"a bare array has no spacing. A scan is a DICOM series, or {', '.join(SCAN_ENDINGS)}", path)
    if data.array.dtype.kind == "c":
        raise FormatError("its voxels are complex numbers. Save their magnitude", path)
    return data


def _scan_of(data: Data) -> Scan:
    if not (grid := data.grid):
        return Scan(_channels_first(data), np.diag([-1.0, -1.0, FLAT, 1.0]))
    spacing = [grid.millimetres * each for each in data.spacing or ()]
    spacing += [FLAT * max(spacing)] * (3 - len(spacing))
    return Scan(_channels_first(data), np.diag([*[grid.millimetres] * 3, 1]) @ grid.affine, tuple(spacing), grid)


def _channels_first(data: Data) -> Array:
    return np.moveaxis(data.array.reshape(*data.grid.sizes, -1), 3, 0) if data.grid else data.array.T[..., None]


def _on_grid(data: Data, scan: Scan, path: Path, title: str) -> Array:
    try:
        array = _channels_first(aligned(data, scan.header) if isinstance(scan.header, Grid) else data)
    except ValueError as error:
        raise FormatError(str(error), path) from error
    if array.shape[1:] != scan.shape:
        raise FormatError(f"it is {shape_text(array.shape[1:])}, but {title} is {shape_text(scan.shape)}", path)
    return array
