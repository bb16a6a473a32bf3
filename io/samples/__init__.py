"""Inputs and targets for a model: from arrays, volumes and pictures, or made up."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from netloupe.engine import InputError, ValueType
from netloupe.engine.arrays import Array, is_float, is_number, shape_text
from netloupe.engine.model.fitting import converted
from netloupe.io.errors import FormatError, about
from netloupe.io.files import head_of
from netloupe.io.samples import readers
from netloupe.io.samples.axes import arranged

__all__ = ["INPUT_FORMATS", "Sample", "load_input", "random_input"]

FREE_SIZE = 32
MAX_RANDOM_ELEMENTS = 1 << 30


@dataclass(frozen=True)
class InputFormat:
    title: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    read: readers.Reader


INPUT_FORMATS = (
    InputFormat("NumPy array", (".npy",), (b"\x93NUMPY",), readers.read_npy),
    InputFormat("NumPy archive", (".npz",), (b"PK",), readers.read_npz),
    InputFormat(
        "NIfTI volume", (".nii", ".nii.gz"), (readers.GZIP, *readers.NIFTI_1, *readers.NIFTI_2), readers.read_nifti
    ),
    InputFormat("PNG or JPEG image", (".png", ".jpg", ".jpeg"), (b"\x89PNG", b"\xff\xd8\xff"), readers.read_image),
)


@dataclass(frozen=True, eq=False)
class Sample:
    """An array that fits a model's input, and where in the world it lies."""

    array: Array
    path: Path | None = None
    affine: Array | None = None
    """Of a NIfTI volume: from voxel indices to world coordinates."""
    spacing: tuple[float, ...] | None = None
    """Of a NIfTI volume: a voxel's size along each spatial axis."""


def load_input(path: str | PathLike[str], name: str, value_type: ValueType | None = None) -> Sample:
    """Read a file as the value `name`, adding the batch and channel axes that its type calls for."""
    path, wanted = Path(path), value_type or ValueType()
    with about(path):
        head = head_of(path)
        format = next((format for format in INPUT_FORMATS if head.startswith(format.signatures)), None)
        if format is None:
            titles = ", ".join(format.title for format in INPUT_FORMATS)
            raise FormatError(f"this is not an input that Netloupe can read. It reads: {titles}")
        with readers.decoding(format.title):
            data = format.read(path, name, wanted)
    if (array := arranged(data.array, wanted, data.has_channels)) is None:
        found = data.array.shape[:-1] if data.has_channels and data.array.shape[-1] == 1 else data.array.shape
        raise InputError(
            f"{path}: its data is {shape_text(found)}, but '{name}' takes {shape_text(wanted.shape)}. "
            "Crop or resample it to that size."
        )
    try:
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        array = converted(native, native.dtype if wanted.dtype is None else wanted.dtype)
    except ValueError as error:
        raise InputError(f"{path}: it cannot be used as '{name}': {error}.") from error
    return Sample(np.array(array, order="C"), path, data.affine, data.spacing)


def random_input(value_type: ValueType, seed: int = 0) -> Sample:
    """Standard normal floats; other types get 0 and 1, which are valid as indices and as masks."""
    dtype = np.dtype(np.float32) if value_type.dtype is None else value_type.dtype
    if value_type.shape is None or not is_number(dtype):
        raise InputError(f"No random values can be made for an input of type {value_type}. Give a file for it.")
    shape = [size if isinstance(size, int) else FREE_SIZE if axis else 1 for axis, size in enumerate(value_type.shape)]
    if math.prod(shape) > MAX_RANDOM_ELEMENTS:
        raise InputError(f"An input of {shape_text(shape)} is too large to be made up. Give a file for it.")
    generator = np.random.default_rng(seed)
    values = generator.standard_normal(shape, np.float32) if is_float(dtype) else generator.integers(0, 2, shape)
    return Sample(np.asarray(values).astype(dtype, copy=False))
