"""One reader for each kind of sample file. nibabel and Pillow are imported by the first file that needs them."""

import gzip
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array, is_float
from netloupe.io.archives import DEFLATE_RATIO
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed

GZIP = b"\x1f\x8b"
# A NIfTI file starts with the size of its header, in either byte order.
NIFTI_1 = struct.pack("<i", 348), struct.pack(">i", 348)
NIFTI_2 = struct.pack("<i", 540), struct.pack(">i", 540)
IMAGE_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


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
        array = archive[name if name in archive.files else archive.files[0]]
    if not isinstance(array, np.ndarray):
        raise FormatError("this zip file is not a NumPy archive")
    return Data(array)


def read_nifti(path: Path, name: str, wanted: ValueType) -> Data:
    import nibabel

    with path.open("rb") as raw:
        compressed = raw.peek(2).startswith(GZIP)
        stream: Any = gzip.GzipFile(fileobj=raw) if compressed else raw
        start = stream.read(4)
        stream.seek(0)
        if start not in (*NIFTI_1, *NIFTI_2):
            raise FormatError("this gzip file does not hold a NIfTI volume. Unpack it")
        image: Any = (nibabel.Nifti1Image if start in NIFTI_1 else nibabel.Nifti2Image).from_stream(stream)
        claimed = math.prod(map(int, image.shape)) * image.get_data_dtype().itemsize
        if claimed > path.stat().st_size * (DEFLATE_RATIO if compressed else 1):
            raise FormatError(f"its header promises more voxels than it holds. {FETCH_AGAIN}")
        array = np.asarray(image.dataobj)
    if wanted.dtype is None:
        array = array.astype(np.float32)
    # Time points and vector components, which follow the spatial axes, are the channels.
    spatial = array.shape[:3]
    spacing = tuple(map(float, image.header.get_zooms()[:3]))
    return Data(array.reshape(*spatial, math.prod(array.shape[3:])), True, np.array(image.affine), spacing)


def read_image(path: Path, name: str, wanted: ValueType) -> Data:
    """Floats run from 0 to 1; integers are the stored ones."""
    from PIL import Image, ImageOps

    with Image.open(path, formats=("PNG", "JPEG")) as stored:
        image = ImageOps.exif_transpose(stored)
    deep = image.mode.startswith("I")
    channels = _channels(wanted) or (1 if deep or Image.getmodebase(image.mode) == "L" else 3)
    array: Array
    if deep:
        # Pillow's conversions would clip 16-bit values to 255.
        grey = np.asarray(image).astype(np.uint16)
        array = np.stack([grey, grey, grey, np.full_like(grey, 65535)][:channels], axis=-1)
    elif image.mode == "P" and channels == 1 and wanted.dtype == np.int64:
        array = np.atleast_3d(np.asarray(image))  # A label map: the palette only colours its class indices.
    else:
        array = np.atleast_3d(np.asarray(image.convert("RGBA").convert(IMAGE_MODES[channels])))
    if wanted.dtype is None or is_float(wanted.dtype):
        array = array / np.float32(np.iinfo(array.dtype).max)
    return Data(array, has_channels=True)


def _channels(wanted: ValueType) -> int | None:
    """How many channels the model wants of a picture, if it says."""
    shape = wanted.shape or ()
    if len(shape) < 3:
        return 1 if shape else None
    # Of three axes the first may as well be the batch, so there the last one is asked first.
    sizes = (shape[-1], shape[-3]) if len(shape) == 3 else (shape[-3], shape[-1])
    return next((size for size in sizes if isinstance(size, int) and size in IMAGE_MODES), None)
