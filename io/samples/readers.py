"""One reader for each kind of sample file. nibabel and Pillow are imported by the first file that needs them."""

import gzip
import math
import struct
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array, is_float
from netloupe.io.archives import DEFLATE_RATIO
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed
from netloupe.io.limits import check_unpacked

GZIP = b"\x1f\x8b"
# A NIfTI file starts with the size of its header, in either byte order.
NIFTI_1 = struct.pack("<i", 348), struct.pack(">i", 348)
NIFTI_2 = struct.pack("<i", 540), struct.pack(">i", 540)
IMAGE_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
DEEP_PNGS = {b"\x10\0": "L", b"\x10\2": "RGB", b"\x10\4": "LA", b"\x10\6": "RGBA"}
"""By the header's bit depth and colour type."""
LUMA = 0.299, 0.587, 0.114


@dataclass(frozen=True)
class Data:
    array: Array
    has_channels: bool = False
    """Whether the axes are known to be spatial ones, then channels."""
    affine: Array | None = None
    spacing: tuple[float, ...] | None = None

    @property
    def is_picture(self) -> bool:
        return self.has_channels and self.affine is None

    @property
    def shape(self) -> tuple[int, ...]:
        """As the user knows it: without an axis for a single channel."""
        return self.array.shape[:-1] if self.has_channels and self.array.shape[-1] == 1 else self.array.shape


Reader = Callable[[Path, str, ValueType], Data]


@contextmanager
def decoding(title: str) -> Iterator[None]:
    """The libraries behind the readers answer a damaged file with errors of a dozen unrelated types."""
    try:
        yield
    except FormatError:
        raise
    except Exception as error:
        reason = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
        raise FormatError(f"it cannot be read as a {title} ({reason}). Export or copy it again") from error


def read_npy(path: Path, name: str, wanted: ValueType) -> Data:
    # Mapping holds the header's shape against the file's size.
    return Data(np.load(path, mmap_mode="r", allow_pickle=False))


def read_npz(path: Path, name: str, wanted: ValueType) -> Data:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        if name not in archive.files and len(archive.files) != 1:
            raise FormatError(f"it has no array called '{name}', only {listed(archive.files) or 'nothing'}")
        [array] = unpacked(archive, [name] if name in archive.files else archive.files).values()
    return Data(array)


def unpacked(archive: Any, names: Collection[str]) -> dict[str, Array]:
    """These arrays of an open .npz file."""
    members = (each for each in archive.zip.infolist() if each.filename.removesuffix(".npy") in names)
    check_unpacked(listed(list(names)), sum(each.file_size for each in members if each.compress_type))
    arrays = {name: archive[name] for name in names}
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise FormatError("this zip file is not a NumPy archive")
    return arrays


def read_nifti(path: Path, name: str, wanted: ValueType) -> Data:
    import nibabel

    with path.open("rb") as raw:
        compressed = raw.peek(2).startswith(GZIP)
        stream: Any = gzip.GzipFile(fileobj=raw) if compressed else raw
        header = stream.read(348)
        stream.seek(0)
        if (start := header[:4]) not in (*NIFTI_1, *NIFTI_2):
            raise FormatError("this gzip file does not hold a NIfTI volume. Unpack it")
        if not header.startswith(b"n+", 344 if start in NIFTI_1 else 4):
            raise FormatError(
                "this is only the header of a volume in two files (.hdr and .img), or it is cut off. "
                "Save the volume as .nii or .nii.gz"
            )
        image: Any = (nibabel.Nifti1Image if start in NIFTI_1 else nibabel.Nifti2Image).from_stream(stream)
        voxels, width = math.prod(map(int, image.shape)), image.get_data_dtype().itemsize
        if voxels * width > path.stat().st_size * (DEFLATE_RATIO if compressed else 1):
            raise FormatError(f"its header promises more voxels than it holds. {FETCH_AGAIN}")
        is_scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
        check_unpacked("the volume", voxels * max(width, 8 if is_scaled else 4))
        array = np.asarray(image.dataobj)
        stream.read(1)  # Only at the end does gzip compare its checksum.
    if wanted.dtype is None:
        array = array.astype(np.float32)
    # Time points and vector components, which follow the spatial axes, are the channels.
    spatial = array.shape[:3]
    spacing = tuple(map(float, image.header.get_zooms()[:3]))
    return Data(array.reshape(*spatial, math.prod(array.shape[3:])), True, np.array(image.affine), spacing)


def read_image(path: Path, name: str, wanted: ValueType) -> Data:
    """Floats run from 0 to 1; integers are the stored ones."""
    from PIL import Image

    with path.open("rb") as file:
        deep_kind = DEEP_PNGS.get(head[24:26]) if (head := file.read(26)).startswith(b"\x89PNG") else None
    image = _upright(path)
    is_grey = deep_kind.startswith("L") if deep_kind else Image.getmodebase(image.mode) == "L"
    channels = _channels(wanted) or (1 if is_grey else 3)
    array: Array
    if deep_kind:
        array = _deep_rgba(path, image, deep_kind)
        array = array[..., :channels] if channels > 1 else np.rint(array[..., :3] @ LUMA).astype(np.uint16)[..., None]
    elif image.mode == "P" and channels == 1 and wanted.dtype == np.int64:
        array = np.atleast_3d(np.asarray(image))  # A label map: the palette only colours its class indices.
    else:
        array = np.atleast_3d(np.asarray(image.convert("RGBA").convert(IMAGE_MODES[channels])))
    if wanted.dtype is None or is_float(wanted.dtype):
        array = array / np.float32(np.iinfo(array.dtype).max)
    return Data(array, has_channels=True)


def _upright(path: Path, unpacker: str | None = None) -> Any:
    """`unpacker` is Pillow's name for how the bytes of a PNG's rows are to be taken."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=("PNG", "JPEG")) as stored:
            if unpacker:
                tiles: Any = [(*tile[:3], unpacker) for tile in stored.tile]
                stored.tile = tiles
            return ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError as error:
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise FormatError(f"a picture may have {most:,} pixels. Crop it, or save it as .npy") from error


def _deep_rgba(path: Path, image: Any, kind: str) -> Array:
    """Pillow clips 16-bit grey when it converts it, and keeps only the high bytes of any other kind."""
    if kind == "L":
        values = np.asarray(image).astype(np.uint16)[..., None]
    elif kind == "LA":
        values = np.asarray(_upright(path, "RGBA")).view(">u2").astype(np.uint16)
    else:
        values = np.asarray(image).astype(np.uint16) << 8 | np.asarray(_upright(path, f"{kind};16L"))
    colours = values[..., [0, 0, 0]] if kind.startswith("L") else values[..., :3]
    return np.dstack([colours, values[..., -1] if kind.endswith("A") else np.full_like(values[..., 0], 65535)])


def _channels(wanted: ValueType) -> int | None:
    """How many channels the model wants of a picture, if it says."""
    shape = wanted.shape or ()
    if len(shape) < 3:
        return 1 if shape else None
    # Of three axes the first may as well be the batch, so there the last one is asked first.
    sizes = (shape[-1], shape[-3]) if len(shape) == 3 else (shape[-3], shape[-1])
    return next((size for size in sizes if isinstance(size, int) and size in IMAGE_MODES), None)
