"""A DICOM series as one volume. SimpleITK decodes each slice, and the slices' own positions order and space them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array
from netloupe.io.binary.databases import is_database
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed
from netloupe.io.inputs.dicom_lengths import check_lengths
from netloupe.io.inputs.itk import placed, reader_of, voxels_of
from netloupe.io.inputs.readers import Data
from netloupe.io.limits import check_unpacked

SUFFIXES = ".dcm", ".dicom", ".ima"
PREAMBLE, MAGIC = 128, b"DICM"
MAX_FILES = 20_000
SERIES, DESCRIPTION, NUMBER = "0020|000e", "0008|103e", "0020|0011"
POSITION, IMAGE_TYPE = "0020|0032", "0008|0008"
NO_IMAGE = tuple(
    b"1.2.840.10008." + each for each in (b"1.3.10", b"5.1.4.1.1.88.", b"5.1.4.1.1.11.", b"5.1.4.1.1.481.")
)
"""The classes of what lies beside slices: a DICOMDIR, reports, presentation states, and radiotherapy's files."""
SLACK = 0.1
"""How far a slice may lie from its even place, as a share of the spacing. Positions are stored rounded."""


@dataclass(frozen=True, eq=False)
class Slice:
    path: Path
    series: str
    title: str
    size: tuple[int, ...]
    axes: Array
    """Columns: the steps along a row and down a column, and the normal. In LPS."""
    position: Array | None
    is_localizer: bool


def is_dicom(path: Path) -> bool:
    """Old files lack the preamble, and have only their suffix to tell."""
    if not path.is_file() or is_database(path):  # Closing one would drop this process's locks on it.
        return False
    with path.open("rb") as file:
        return file.read(PREAMBLE + len(MAGIC))[PREAMBLE:] == MAGIC or path.suffix.lower() in SUFFIXES


def is_series(folder: Path) -> bool:
    """Whether this is a folder with DICOM images directly in it."""
    return folder.is_dir() and any(_image_files(folder))


def read_dicom(path: Path, name: str, wanted: ValueType) -> Data:
    """A folder holds one series. A file stands for the whole of its series, whatever else lies beside it."""
    slices = _series_in(path) if path.is_dir() else _series_of(path)
    first = slices[0]
    check_unpacked("the series", 4 * len(slices) * math.prod(first.size))
    if len(slices) == 1:
        return placed(*_decoded(first))
    slices, step = _in_order(slices)
    planes, affine = _decoded(slices[0])
    array = np.empty((len(slices), *planes.shape[1::-1], planes.shape[3]), planes.dtype)
    for number, each in enumerate(slices):
        plane = _decoded(each)[0][:, :, 0].swapaxes(0, 1)
        if not np.can_cast(plane.dtype, array.dtype):  # Each slice has its own slope and intercept.
            array = array.astype(np.result_type(plane, array))
        array[number] = plane
    affine[:3, 2] = step * (-1, -1, 1)
    return placed(array.transpose(2, 1, 0, 3), affine)


def _image_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and is_dicom(path):
            with path.open("rb") as file:
                head = file.read(256)  # The class comes first.
            if not any(kind in head for kind in NO_IMAGE):
                yield path


def _slices_in(folder: Path) -> list[Slice]:
    if len(files := list(_image_files(folder))) > MAX_FILES:
        raise FormatError(f"a folder may hold at most {MAX_FILES:,} DICOM files")
    return [_slice(path, path.stat().st_mtime_ns) for path in files]


def _series_in(folder: Path) -> list[Slice]:
    series = defaultdict(list)
    for each in _slices_in(folder):
        series[each.series].append(each)
    if not series:
        raise FormatError("this folder holds no DICOM images. Choose a file inside it, or the folder of a series")
    if len(series) > 1:
        titles = [f"{each[0].title}, {len(each)} like {each[0].path.name}" for each in series.values()]
        raise FormatError(
            f"it mixes {len(series)} series: {listed(titles)}. Name a file of the one that you mean, or part them"
        )
    [slices] = series.values()
    return [each for each in slices if not each.is_localizer] or slices


def _series_of(path: Path) -> list[Slice]:
    own = _slice(path, path.stat().st_mtime_ns)
    if own.position is None or own.size[2] > 1 or own.is_localizer:
        return [own]
    return [each for each in _slices_in(path.parent) if each.series == own.series and not each.is_localizer] or [own]


@lru_cache(MAX_FILES)
def _slice(path: Path, modified: int) -> Slice:
    check_lengths(path)
    try:
        reader = reader_of(path, "GDCMImageIO")
    except RuntimeError as error:
        raise FormatError(f"'{path.name}' cannot be read as a DICOM image. {FETCH_AGAIN}") from error

    def text(tag: str) -> str:
        found = reader.GetMetaData(tag) if reader.HasMetaDataKey(tag) else ""
        return found.encode(errors="replace").decode().strip(" \0")

    return Slice(
        path,
        text(SERIES),
        " ".join(filter(None, (text(NUMBER), text(DESCRIPTION)))) or text(SERIES),
        (*reader.GetSize(), reader.GetNumberOfComponents()),
        np.reshape(reader.GetDirection(), (3, 3)) * (*reader.GetSpacing()[:2], 1),
        np.array(reader.GetOrigin()) if text(POSITION) else None,
        "LOCALIZER" in text(IMAGE_TYPE),
    )


def _decoded(each: Slice) -> tuple[Array, Array]:
    try:
        array, affine = voxels_of(reader_of(each.path, "GDCMImageIO").Execute())
    except RuntimeError as error:
        raise FormatError(f"the pixels of '{each.path.name}' cannot be decoded. {FETCH_AGAIN}") from error
    # Rescaling widens the type to what any stored value might need.
    if array.dtype == np.int32 and np.array_equal(narrow := array.astype(np.int16), array):
        return narrow, affine
    return array.astype(np.float32) if array.dtype == np.float64 else array, affine


def _in_order(slices: list[Slice]) -> tuple[list[Slice], Array]:
    """Along the normal, and the step from each to the next. With a tilted gantry that is not along the normal."""
    first = slices[0]
    for each in slices:
        if each.position is None or each.size[2] > 1:
            raise FormatError(f"'{each.path.name}' is no single slice with a position. Name one file, not the folder")
        if each.size != first.size or not np.allclose(each.axes, first.axes, atol=1e-3):
            raise FormatError(f"'{each.path.name}' and '{first.path.name}' differ in size, spacing or orientation")
    positions = np.array([each.position for each in slices])
    order = np.argsort(heights := positions @ first.axes[:, 2], kind="stable")
    slices, positions, gaps = [slices[number] for number in order], positions[order], np.diff(heights[order])

    def pair(number: np.intp) -> str:
        return f"'{slices[number].path.name}' and '{slices[number + 1].path.name}'"

    if gaps.min() < 1e-3:
        raise FormatError(
            f"{pair(gaps.argmin())} lie at the same position: they are copies, or several echoes or times. "
            "Keep one volume in the folder"
        )
    usual = float(np.quantile(gaps, 0.5, method="lower"))
    step = (positions[-1] - positions[0]) / len(gaps)
    strays = np.linalg.norm(positions - positions[0] - np.outer(np.arange(len(slices)), step), axis=1)
    if (odd := np.abs(gaps - usual)).max() > SLACK * usual:
        gap = gaps[worst := odd.argmax()]
        what = "the series has a gap" if gap > 1.5 * usual else "its slices are unevenly spaced"
        raise FormatError(
            f"{what}: {pair(worst)} are {gap:.4g} mm apart, and others {usual:.4g} mm. Copy or export the series again"
        )
    if strays.max() > 2 * SLACK * usual:
        name = slices[strays.argmax()].path.name
        raise FormatError(f"its slices form no even stack: '{name}' is {strays.max():.3g} mm out of place")
    return slices, step
