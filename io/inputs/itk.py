"""NRRD and MetaImage volumes, by way of SimpleITK. A header is checked first: it may name any file for its data."""

import math
import mmap
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array
from netloupe.io.binary.archives import DEFLATE_RATIO
from netloupe.io.binary.files import side_file
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.inputs.grid import Grid
from netloupe.io.inputs.itk_checks import check_gzip, check_voxels, checked_fields
from netloupe.io.inputs.readers import Data
from netloupe.io.limits import check_unpacked
from netloupe.io.staging import Staging

NRRD_SUFFIXES, META_SUFFIXES = (".nrrd", ".nhdr"), (".mha", ".mhd")
META_STARTS = b"ObjectType", b"NDims"
FLIP_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From ITK's and DICOM's world to NIfTI's, and back."""
MAX_HEADER_BYTES = 4 << 20
NOT_ONE_FILE = re.compile(r"LIST.*|[-~].*|.*%.*|.:.*")
"""Names that the libraries take for a list, a pattern, the standard input, or a path from elsewhere."""


def simple_itk() -> Any:
    try:
        import SimpleITK
    except ImportError as error:
        raise FormatError("NRRD, MetaImage and DICOM need SimpleITK. Install it with: pip install SimpleITK") from error
    itk: Any = SimpleITK
    itk.ProcessObject.SetGlobalWarningDisplay(False)
    return itk


def reader_of(path: Path, kind: str) -> Any:
    """Has read the header. `kind` is ITK's name for the format, so that it tries no other."""
    reader = simple_itk().ImageFileReader()
    reader.SetImageIO(kind)
    reader.SetFileName(str(path.absolute()))
    reader.ReadImageInformation()
    return reader


def read_nrrd(path: Path, name: str, wanted: ValueType) -> Data:
    with path.open("rb") as file:
        lines = (head := file.read(MAX_HEADER_BYTES)).splitlines()
    if b"" in lines:
        lines = lines[: lines.index(b"")]
    elif len(head) == MAX_HEADER_BYTES:
        raise FormatError(f"a header may have at most {MAX_HEADER_BYTES >> 20} MB")
    names = [found[1] for line in lines if (found := re.match(rb"\s*data\s*file\s*:(?!=)[ \t]*(.*)", line, re.I))]
    data_files = [_data_file(path, each) for each in names]
    if data_files and not head.endswith((b"\n", b"\r")) and b"" not in head.splitlines():
        raise FormatError("the last line of its header has no line break. Add one")
    count, header = _count_values(reader := reader_of(path, "NrrdImageIO"), [path, *data_files]), b"\n".join(lines)
    if re.search(rb"^encoding: *gz", header, re.I | re.M) and not re.search(rb"^line ?skip", header, re.I | re.M):
        start = sum(map(len, head.splitlines(keepends=True)[: len(lines) + 1]))
        check_gzip(data_files[-1] if data_files else path, 0 if data_files else start, count)
    return placed(*voxels_of(reader.Execute()))


def read_meta_image(path: Path, name: str, wanted: ValueType) -> Data:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
        found = re.search(rb"^ElementDataFile *= *(\S[^\r\n]*)\r?\n?", whole[:MAX_HEADER_BYTES], re.M)
        # The library's parser runs over the ends of lines, so it must have no other mention to find.
        if not found or whole.find(b"ElementDataFile") != whole.rfind(b"ElementDataFile"):
            raise FormatError(f"its header must name one ElementDataFile. {FETCH_AGAIN}")
    is_local = (named := found[1].rstrip()) in (b"LOCAL", b"Local", b"local")
    data, start = (path, found.end()) if is_local else (_data_file(path, named), 0)
    fields, reader = checked_fields(found.string[: found.start()]), reader_of(path, "MetaImageIO")
    check_voxels(fields, _count_values(reader, [data]), data, start)
    return placed(*voxels_of(reader.Execute()))


def is_detached_data(path: Path) -> bool:
    """Whether it is named as the voxels of a header that lies beside it."""
    stem = re.fullmatch(r"(.+)\.(z?raw|raw\.gz)", path.name, re.IGNORECASE)
    suffixes = ".mhd", ".nhdr", ".MHD", ".NHDR"
    return any(path.with_name(stem[1] + suffix).is_file() for suffix in suffixes) if stem else False


def _data_file(header: Path, name: bytes) -> Path:
    if NOT_ONE_FILE.fullmatch(text := name.decode()):
        raise FormatError(f"its voxels must be in one file beside it, not in '{text:.80}'. Save it as .nrrd or .mha")
    return side_file(header, text)


def _count_values(reader: Any, files: list[Path]) -> int:
    values: int = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
    if values > DEFLATE_RATIO * sum(each.stat().st_size for each in files):
        raise FormatError(f"its header promises more voxels than it holds. {FETCH_AGAIN}")
    check_unpacked("the volume", values * 4)
    return values


def voxels_of(image: Any) -> tuple[Array, Array]:
    """The array, by the spatial axes and then the channels, and its affine to RAS."""
    rank, sizes = image.GetDimension(), image.GetSize()
    space = min(rank, 3)
    array = simple_itk().GetArrayFromImage(image).reshape(*sizes[::-1], -1)
    array = array.transpose(*range(rank)[::-1], rank).reshape(*sizes[:space], -1)
    affine = np.eye(4)
    affine[:space, :space] = (np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing())[:space, :space]
    affine[:space, 3] = image.GetOrigin()[:space]
    return array, FLIP_LPS @ affine


def placed(array: Array, affine: Array) -> Data:
    """As if it were a NIfTI volume in the scanner's millimetres."""
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise FormatError("its axes are flat or not finite, so its voxels have no place. Export it again")
    spacing = tuple(map(float, np.linalg.norm(affine[:3, :3], axis=0)[: array.ndim - 1]))
    return Data(array, True, affine, spacing, Grid.in_scanner(array.shape[:-1], affine))


def write_image(array: Array, grid: Grid, path: Path, staging: Staging) -> None:
    """`array` has the grid's shape. The suffix chooses the format."""
    itk, rank = simple_itk(), array.ndim
    affine = (FLIP_LPS @ grid.affine)[:rank] * grid.millimetres
    spacing = np.linalg.norm(affine[:, :rank], axis=0)
    image = itk.GetImageFromArray(array.T, isVector=False)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:, :rank] / spacing).ravel().tolist())
    image.SetOrigin(affine[:, 3].tolist())
    with tempfile.TemporaryDirectory() as folder:  # ITK goes by the name, and may add a file for the data.
        header = Path(folder, path.stem + path.suffix.lower())
        try:
            itk.WriteImage(image, str(header), useCompression=True)
        except RuntimeError as error:
            raise FormatError(f"it could not be written ({str(error).strip().splitlines()[-1]})") from error
        for each in set(Path(folder).iterdir()) - {header}:
            shutil.copyfile(each, staging.file(path.with_name(each.name)))
        shutil.copyfile(header, staging.file(path))
