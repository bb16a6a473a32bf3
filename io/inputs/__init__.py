"""Inputs and targets for a model: from arrays, scans, pictures and recordings, or made up."""

from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from netloupe.engine import ValueType
from netloupe.io.binary.files import head_of
from netloupe.io.errors import FormatError, about
from netloupe.io.inputs import dicom, itk, nifti, pictures, readers, sound, torch_tensors
from netloupe.io.inputs.generators import random_input
from netloupe.io.inputs.preparation import AS_IT_IS, Preparation
from netloupe.io.inputs.sample import Sample, prepared

__all__ = ["INPUT_FORMATS", "Preparation", "Sample", "load_input", "random_input"]


@dataclass(frozen=True)
class InputFormat:
    title: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    read: readers.Reader


TORCH = InputFormat("PyTorch tensor", torch_tensors.SUFFIXES, (), torch_tensors.read_tensor)
META_IMAGE = InputFormat("MetaImage volume", itk.META_SUFFIXES, itk.META_STARTS, itk.read_meta_image)
DICOM = InputFormat("DICOM series", dicom.SUFFIXES, (), dicom.read_dicom)
INPUT_FORMATS = (
    InputFormat("NumPy array", (".npy",), (b"\x93NUMPY",), readers.read_npy),
    InputFormat("NumPy archive", (".npz",), (b"PK",), readers.read_npz),
    InputFormat("NIfTI volume", (".nii", ".nii.gz"), (nifti.GZIP, *nifti.STARTS), nifti.read_nifti),
    InputFormat("NRRD volume", itk.NRRD_SUFFIXES, (b"NRRD",), itk.read_nrrd),
    META_IMAGE,
    DICOM,
    InputFormat("PNG or JPEG image", (".png", ".jpg", ".jpeg"), (b"\x89PNG", b"\xff\xd8\xff"), pictures.read_picture),
    InputFormat("BMP image", (".bmp",), (b"BM",), pictures.read_picture),
    InputFormat("TIFF image", (".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), pictures.read_picture),
    InputFormat("WAV or FLAC recording", sound.SUFFIXES, sound.SIGNATURES, sound.read_sound),
    TORCH,
)
INPUT_SUFFIXES = tuple(suffix for format in INPUT_FORMATS for suffix in format.suffixes)


def load_input(
    path: str | PathLike[str],
    name: str,
    value_type: ValueType | None = None,
    preparation: Preparation = AS_IT_IS,
    like: Sample | None = None,
) -> Sample:
    """Read a file as the value `name`, prepare it, and add the batch and channel axes that its type calls for.

    A volume that has the voxels of the input `like`, but stores them in another order, is turned to match it.
    """
    path, wanted = Path(path), value_type or ValueType()
    return prepared(read_data(path, name, wanted), path, name, wanted, preparation, like)


def read_data(path: Path, name: str, wanted: ValueType) -> readers.Data:
    """A scan is float32 unless a type is asked for."""
    format = input_format_of(path)
    with about(path), readers.decoding(format.title):
        data = format.read(path, name, wanted)
        is_untyped = data.grid and wanted.dtype is None and data.array.dtype.kind != "c"
        return replace(data, array=data.array.astype("float32")) if is_untyped else data


def input_format_of(path: Path) -> InputFormat:
    """By the file's first bytes. A folder may be a DICOM series."""
    with about(path):
        if dicom.is_series(path):
            return DICOM
        head = head_of(path)
        if dicom.is_dicom(path):  # Before the others, since its preamble may be a TIFF's header.
            return DICOM
        if torch_tensors.is_saved(path):
            return TORCH
        format = next((format for format in INPUT_FORMATS if head.startswith(format.signatures)), None)
        if format is None and path.suffix.lower() in META_IMAGE.suffixes:  # Its fields may come in any order.
            return META_IMAGE
        if format is None:
            titles = ", ".join(format.title for format in INPUT_FORMATS)
            raise FormatError(f"this is not an input that Netloupe can read. It reads: {titles}")
        return format


def is_many(path: Path) -> bool:
    """Whether it is a folder of samples, and not the slices of one."""
    with about(path):
        return path.is_dir() and not dicom.is_series(path)


def is_sample(path: Path) -> bool:
    """By its suffix. DICOM's files and folders have none, and are looked into."""
    with suppress(OSError):
        return path.name.lower().endswith(INPUT_SUFFIXES) or dicom.is_dicom(path) or dicom.is_series(path)
    return False
