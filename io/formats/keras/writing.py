"""Saving: a copy of the source in which the edited datasets have other values, and nothing else differs."""

import os
import tempfile
import zipfile
from pathlib import Path
from typing import IO

from netloupe.engine import Tensor
from netloupe.engine.arrays import shape_text
from netloupe.io.binary.archives import ByteStream
from netloupe.io.binary.files import CHUNK_BYTES, MappedTensor, raw_bytes
from netloupe.io.errors import FormatError
from netloupe.io.format import SaveJob
from netloupe.io.formats.keras import WEIGHTS
from netloupe.io.formats.keras.hdf5 import Hdf5
from netloupe.io.formats.keras.reading import KerasSource


def write(job: SaveJob) -> None:
    source = job.original
    assert isinstance(source, KerasSource)
    if not source.members:
        _check_suffix(job.path, source.weights.file.path)
    edits, target = _edits(job, source.weights), job.staging.file(job.path)
    if not source.members:
        with target.open("w+b") as file:
            _write_hdf5(job, source.weights, edits, file)
        return
    with zipfile.ZipFile(target, "w") as archive, tempfile.TemporaryFile(dir=target.parent) as weights:
        _write_hdf5(job, source.weights, edits, weights)
        for name, member in source.members.items():
            entry = zipfile.ZipInfo(name)
            entry.compress_type = zipfile.ZIP_DEFLATED if member.is_deflated else zipfile.ZIP_STORED
            if name == WEIGHTS:
                entry.file_size = weights.seek(0, os.SEEK_END)  # It decides on zip64.
                with archive.open(entry, "w") as packed:
                    _copy(job, weights, packed)
            else:
                archive.writestr(entry, member.read())


def _copy(job: SaveJob, source: IO[bytes] | ByteStream, target: IO[bytes]) -> None:
    source.seek(0)
    while chunk := source.read(CHUNK_BYTES):
        job.control.check()
        target.write(chunk)


def _check_suffix(path: Path, source: Path) -> None:
    """Keras tells its two layouts of HDF5 apart by the file's name."""
    suffix, was = (".weights.h5" if each.name.endswith(".weights.h5") else ".h5" for each in (path, source))
    if suffix != was and source.suffix in (".h5", ".hdf5"):
        raise FormatError(f"Keras would take a copy of {source.name} for another kind of file. Save it as NAME{was}")


def _edits(job: SaveJob, weights: Hdf5) -> dict[str, Tensor]:
    stored = weights.tensors
    job.leave_out([name for name in job.tensors if name not in stored])
    edits = {name: each for name, each in job.tensors.items() if name in stored and each is not stored[name]}
    for name, new in edits.items():
        if (new.shape, new.dtype) != ((old := stored[name]).shape, old.dtype):
            found, wanted = (f"{each.dtype} {shape_text(each.shape)}" for each in (new, old))
            raise FormatError(f"'{name}' is {found}, but Keras needs {wanted}. Save as .sqlite")
    return edits


def _write_hdf5(job: SaveJob, weights: Hdf5, edits: dict[str, Tensor], file: IO[bytes]) -> None:
    """One tensor is in memory at a time."""
    _copy(job, ByteStream.of(weights.file), file)
    packed = []
    for name, tensor in job.each_tensor():
        if name in edits and isinstance(old := weights.tensors[name], MappedTensor):
            file.seek(old.offset)
            file.write(raw_bytes(tensor.read()))
        elif name in edits and tensor.size:
            old.read()  # If it is damaged, the child process finds that out.
            packed.append(name)
    if packed:
        import h5py

        with h5py.File(file, "r+") as copy:
            for name in packed:
                job.control.check()
                values, dataset = edits[name].read(), copy[name]
                dataset[...] = values.view(dataset.dtype) if dataset.dtype.kind == "V" else values
