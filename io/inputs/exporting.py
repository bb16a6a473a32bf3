"""Writing a tensor, or part of one, for other programs. Nothing is left behind by a failure or a stop."""

import csv
import gzip
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from netloupe.engine import Control, Tensor
from netloupe.engine.arrays import Array, is_number, widened
from netloupe.engine.model.boxes import Box, pieces, sides, slices
from netloupe.io.binary.dtypes import nearest_in_numpy
from netloupe.io.binary.files import raw_bytes
from netloupe.io.errors import FormatError, about
from netloupe.io.inputs.grid import Grid
from netloupe.io.inputs.nifti import image_kind, image_on
from netloupe.io.staging import Staging

BINARY_BLOCK, TEXT_BLOCK = 1 << 20, 1 << 13
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True, eq=False)
class Excerpt:
    tensor: Tensor
    box: Box
    plane: tuple[int, ...] = ()
    """The axes that run down and across in text."""
    spatial: tuple[int, ...] = ()
    """The axes that a NIfTI volume has first."""
    affine: Array | None = None
    """Of the box."""
    scan: Grid | None = None
    """The volume in whose world `affine` is."""

    @property
    def size(self) -> int:
        return math.prod(sides(self.box))

    def blocks(self, most: int, order: Sequence[int], control: Control) -> Iterator[Array]:
        parts = pieces(self.box, most, order)
        with self.tensor.held_open():
            for number, part in enumerate(parts):
                control.report(number, len(parts))
                yield self.tensor.read(slices(part)).transpose(order)


def export(excerpt: Excerpt, path: Path, control: Control, inputs: Iterable[Path] = ()) -> None:
    """The suffix chooses the format. None of the `inputs` is replaced."""
    name = path.name.lower()
    with _replacing(path, inputs) as file:
        if name.endswith(".npy"):
            _write_npy(excerpt, file, control)
        elif name.endswith((".csv", ".tsv")):
            for text in _lines(excerpt, "," if name.endswith(".csv") else "\t", control):
                file.write(text.encode(errors="replace"))
        elif name.endswith(".nii"):
            _volume(excerpt, control).to_stream(file)
        elif name.endswith(".nii.gz"):
            with gzip.GzipFile("", "wb", 1, file) as stream:
                _volume(excerpt, control).to_stream(stream)
        else:
            raise FormatError("a tensor is exported as .npy, .csv, .tsv, .nii, .nii.gz or .png. Use one of those")
        control.check()


def export_picture(colours: Array, path: Path, inputs: Iterable[Path] = ()) -> None:
    """Rows of RGBA bytes as a PNG."""
    from PIL import Image

    with _replacing(path, inputs) as file:
        Image.fromarray(colours).convert("RGB").save(file, "PNG")


def as_tsv(excerpt: Excerpt, control: Control) -> str:
    return "".join(_lines(excerpt, "\t", control))


@contextmanager
def _replacing(path: Path, inputs: Iterable[Path]) -> Iterator[IO[bytes]]:
    with about(path), Staging(inputs=inputs) as staging, staging.file(path).open("wb") as file:
        yield file


def _write_npy(excerpt: Excerpt, file: IO[bytes], control: Control) -> None:
    if excerpt.tensor.dtype.kind == "O":  # The longest text decides the type.
        np.save(file, excerpt.tensor.read(slices(excerpt.box)).astype(str), allow_pickle=False)
        return
    dtype = nearest_in_numpy(np.empty(0, excerpt.tensor.dtype)).dtype
    np.lib.format.write_array_header_1_0(
        file, {"descr": dtype.str, "fortran_order": False, "shape": sides(excerpt.box)}
    )
    for block in excerpt.blocks(BINARY_BLOCK, range(len(excerpt.box)), control):
        file.write(raw_bytes(block.astype(dtype, copy=False)))


def _lines(excerpt: Excerpt, separator: str, control: Control) -> Iterator[str]:
    """The plane's last axis runs across, and all the others down. A vector is a column."""
    box, plane, written = excerpt.box, excerpt.plane, 0
    width = len(box[plane[1]]) if len(plane) == 2 else 1
    for block in excerpt.blocks(
        TEXT_BLOCK, [*(axis for axis in range(len(box)) if axis not in plane), *plane], control
    ):
        cells = _texts(block.reshape(-1), separator)
        yield "".join(cell + (separator if (written + n) % width else "\n") for n, cell in enumerate(cells, 1))
        written += len(cells)


def _texts(values: Array, separator: str) -> Sequence[str]:
    if values.dtype.kind not in "OUS":
        return list(widened(nearest_in_numpy(values)).astype(str).tolist())
    return [
        csv_cell(each.decode(errors="replace") if isinstance(each, bytes) else str(each), separator) for each in values
    ]


def csv_cell(text: str, separator: str) -> str:
    """A spreadsheet would run text that looks like a formula, unless an apostrophe comes first."""
    line = io.StringIO()
    risky = text.startswith(FORMULA_STARTS) or text.lstrip().startswith(FORMULA_STARTS)
    csv.writer(line, delimiter=separator).writerow([f"'{text}" if risky else text])
    return line.getvalue().removesuffix("\r\n")


def _volume(excerpt: Excerpt, control: Control) -> Any:
    """Whatever is not spatial, such as the channels, becomes the fourth axis."""
    dtype, shape = excerpt.tensor.dtype, sides(excerpt.box)
    if not (excerpt.size and (is_number(dtype) or dtype.kind == "c")):
        raise FormatError("a NIfTI volume holds numbers, and this tensor has none. Export it as .npy or .csv")
    spatial = excerpt.spatial or tuple(axis for axis, size in enumerate(shape) if size > 1)[-3:]
    array = widened(nearest_in_numpy(excerpt.tensor.read(slices(excerpt.box))))
    control.check()
    array = np.moveaxis(array.view(np.uint8) if dtype.kind == "b" else array, spatial, range(len(spatial)))
    array = array.reshape(*array.shape[: len(spatial)], *[1] * (3 - len(spatial)), -1)
    array = array[..., 0] if array.shape[-1] == 1 else array
    if excerpt.affine is None or excerpt.scan is None:
        return image_kind(array)(array, np.eye(4) if excerpt.affine is None else excerpt.affine, dtype=array.dtype)
    return image_on(excerpt.scan.moved(array.shape[:3], excerpt.affine), array)
