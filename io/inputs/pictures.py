"""Reading PNG, JPEG, BMP and TIFF with Pillow, and undoing what it does to the stored values."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from struct import error as StructError
from typing import Any

import numpy as np

from netloupe.engine import ValueType
from netloupe.engine.arrays import Array, is_float
from netloupe.io.errors import FormatError
from netloupe.io.inputs.pixels import Pixels, channels_wanted
from netloupe.io.inputs.readers import MOST_LABELS, Data

KINDS = "PNG", "JPEG", "BMP", "TIFF"
PNG_KINDS = {0: "L", 2: "RGB", 4: "LA", 6: "RGBA"}
"""By the header's colour type."""
BITS_PER_SAMPLE, PHOTOMETRIC, DESCRIPTION, ORIENTATION = 258, 262, 270, 274
SAMPLES_PER_PIXEL, SAMPLE_FORMAT, IMAGE_DEPTH = 277, 339, 32997
"""Tags of TIFF and EXIF."""
STACK_IN_ONE_PAGE = re.compile(r'^images=(?!1$)|"truncated": true', re.MULTILINE)
"""How ImageJ and tifffile describe a large stack, of which they list only the first page."""
TIFF_KINDS = {1: "u", 2: "i", 3: "f"}
TURNS = {2: (0, True), 3: (2, False), 4: (2, True), 5: (3, True), 6: (3, False), 7: (1, True), 8: (1, False)}
"""By EXIF's orientation: the quarter turns to the left, and whether to mirror after them."""
AS_ARRAY = "Save it as .npy or NIfTI"


def read_picture(path: Path, name: str, wanted: ValueType) -> Data:
    """Floats run from 0 to 1; integers are the stored ones."""
    pixels = _decoded(path)
    is_whole = wanted.dtype is not None and not is_float(wanted.dtype)
    is_single = pixels.is_grey or (is_whole and pixels.is_indexed and wanted.dtype != np.uint8)
    channels = channels_wanted(wanted.shape) or (1 if is_single else 3)
    if not is_whole:
        array = pixels.shades(channels) / np.float32(pixels.white)
    elif channels > 1 or (wanted.dtype == pixels.colours.dtype and _is_photograph(pixels)):
        array = pixels.shades(channels)
    else:
        try:
            array = pixels.labels()
        except ValueError as error:
            raise FormatError(f"'{name}' takes whole numbers in one channel, but {error}") from error
    return Data(array, has_channels=True, pixels=pixels)


def filtered(picture: Array, sizes: tuple[int, ...], filter: str) -> Array:
    """Resized by Pillow, as most models' pictures were in training. It rounds those of 8 bits after each pass."""
    from PIL import Image

    white = 255 if is_float(picture.dtype) else 1
    levels = np.rint(picture * white)
    is_bytes = bool(((abs(levels - picture * white) < 1e-3) & (levels >= 0) & (levels <= 255)).all())
    planes = np.moveaxis(levels.astype(np.uint8) if is_bytes else picture.astype(np.float32), -1, 0)
    size, kind = (sizes[1], sizes[0]), Image.Resampling[filter.upper()]
    resized = np.dstack([np.asarray(Image.fromarray(each).resize(size, kind)) for each in planes])
    return np.asarray(resized / np.float32(white if is_bytes else 1))


def _is_photograph(pixels: Pixels) -> bool:
    return pixels.stored is None or (pixels.is_indexed and len(np.unique(pixels.stored)) > MOST_LABELS)


def _decoded(path: Path) -> Pixels:
    with path.open("rb") as file:
        head = file.read(32)
    with _opened(path) as image:
        if _is_stack(image):
            raise FormatError(f"it has several pages, which may be slices, channels or times. {AS_ARRAY}")
        if image.format == "TIFF":
            return _tiff(image)
        if image.format == "PNG" and head[24] == 16:
            return _deep_png(path, image, PNG_KINDS[head[25]])
        if image.format == "BMP":
            return _plain(_with_its_palette(path, image, head), 8)
        return _plain(image, head[24] if image.format == "PNG" else 8)


def _is_stack(image: Any) -> bool:
    tags = image.tag_v2 if image.format == "TIFF" else {}
    if tags.get(IMAGE_DEPTH, 1) > 1 or STACK_IN_ONE_PAGE.search(str(tags.get(DESCRIPTION, ""))):
        return True
    # A camera's JPEG may carry a preview or a depth map behind the photograph.
    return image.format != "MPO" and getattr(image, "is_animated", False)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from PIL import Image, UnidentifiedImageError

    try:
        # Given a path, Pillow would map an uncompressed TIFF, and scramble it if it is turned.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file, Image.open(file, "r", KINDS) as image:
            yield image
    except Image.DecompressionBombError as error:
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise FormatError(f"a picture may have {most:,} pixels. Crop it, or save it as .npy") from error
    except UnidentifiedImageError as error:
        raise FormatError(
            f"its header is damaged, or its pixels are of a rare kind, such as 64-bit or with many bands. {AS_ARRAY}"
        ) from error


def _upright(array: Array, image: Any) -> Array:
    """Pillow's own turning also rewrites the other EXIF tags, and fails on odd ones. It has turned a TIFF already."""
    turns, mirrored = 0, False
    if image.format != "TIFF":
        with suppress(SyntaxError, StructError, ValueError, TypeError):  # Viewers too pass over a damaged EXIF.
            orientation = image.getexif().get(ORIENTATION, 1)
            number = ord(orientation) if isinstance(orientation, bytes) else int(orientation)
            turns, mirrored = TURNS.get(number, (0, False))
    array = np.rot90(array, turns)
    return array[:, ::-1] if mirrored else array


def _plain(image: Any, bits: int, *, is_negative: bool = False) -> Pixels:
    """Of up to 8 bits. Pillow stretches a grey of fewer to 255."""
    colours = _upright(np.asarray(image.convert("RGBA")), image)
    if image.mode in ("P", "PA"):
        return Pixels(colours, 255, _upright(np.atleast_3d(np.asarray(image))[..., 0], image), is_indexed=True)
    if (stored := _grey_of(colours)) is not None:
        stored = (255 - stored if is_negative else stored) // (255 if image.mode == "1" else 255 // (2**bits - 1))
    is_lossy = image.format in ("JPEG", "MPO") or image.info.get("compression") in ("jpeg", "tiff_jpeg")
    return Pixels(colours, 255, stored, is_grey=image.mode in ("1", "L", "LA"), is_lossy=is_lossy)


def _grey_of(colours: Array) -> Array | None:
    return colours[..., 0] if (colours[..., 1:3] == colours[..., :1]).all() else None


def _deep_png(path: Path, image: Any, kind: str) -> Pixels:
    """Pillow clips 16-bit grey when it converts it, and keeps only the high bytes of any other kind."""

    def unpacked(raw_mode: str) -> Array:
        with _opened(path) as again:
            again.tile = [(*tile[:3], raw_mode) for tile in again.tile]
            return np.asarray(again)

    if kind == "L":
        values = np.asarray(image).astype(np.uint16)[..., None]
    elif kind == "LA":
        values = unpacked("RGBA").view(">u2").astype(np.uint16)
    else:
        values = np.asarray(image).astype(np.uint16) << 8 | unpacked(f"{kind};16L")
    alpha = values[..., -1] if kind.endswith("A") else np.full_like(values[..., 0], 65535)
    colours = _upright(np.dstack([values[..., [0, 0, 0] if kind.startswith("L") else [0, 1, 2]], alpha]), image)
    return Pixels(colours, 65535, _grey_of(colours), is_grey=kind.startswith("L"))


def _tiff(image: Any) -> Pixels:
    tags, bands = image.tag_v2, len(image.getbands())
    bits, kind = tags.get(BITS_PER_SAMPLE, (1,))[0], TIFF_KINDS[tags.get(SAMPLE_FORMAT, (1,))[0]]
    is_negative, samples = tags.get(PHOTOMETRIC) == 0, tags.get(SAMPLES_PER_PIXEL, 1)
    if samples > bands or (bands > 1 and bits > 8):  # Pillow would drop bands, or the low bytes.
        raise FormatError(f"a TIFF of {samples} bands of {bits} bits cannot be read in full. {AS_ARRAY}")
    if kind == "u" and bits <= 8:
        return _plain(image, bits, is_negative=is_negative)
    # libtiff hands over the machine's byte order, which Pillow allows for only with unsigned 16 bits.
    codec, _, _, (raw_mode, *_) = image.tile[0]
    stored = np.asarray(image).astype(f"{kind}{-(-bits // 8)}")
    if codec == "libtiff" and raw_mode in ("I;16BS", "I;32BS", "F;32BF"):
        stored = stored.byteswap()
    white = 2**bits - 1 if kind == "u" and bits <= 16 else 1
    grey = white - stored if is_negative and white > 1 else stored
    return Pixels(np.dstack([grey, grey, grey, np.full_like(grey, white)]), white, stored, is_grey=True)


def _with_its_palette(path: Path, bmp: Any, head: bytes) -> Any:
    """Pillow drops a palette of greys, and then takes the rows to be of 1 or 8 bits whatever they are."""
    from PIL import Image

    bits = head[24 if head[14] == 12 else 28]  # The oldest header is of 12 bytes.
    if {"1": 1, "L": 8}.get(bmp.mode, bits) == bits:
        return bmp
    codec, _, offset, (_, *rows) = bmp.tile[0]
    if codec != "raw":
        raise FormatError("a compressed BMP with so short a palette of greys cannot be read. Save it as PNG")
    image = Image.frombytes("P", bmp.size, path.read_bytes()[offset:], codec, "P" if bits == 8 else f"P;{bits}", *rows)
    image.putpalette([grey for grey in ((0, 255) if bmp.mode == "1" else range(256)) for _ in "RGB"])
    return image
