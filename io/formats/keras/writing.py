"""Saving: a copy of the source in which the edited datasets have other values, and nothing else differs."""

import tempfile
import zipfile
from pathlib import Path

from netloupe.engine import Tensor
from netloupe.engine.arrays import shape_text
from netloupe.io.binary.files import MappedTensor, raw_bytes
from netloupe.io.binary.patching import CHUNK_BYTES, PatchedFile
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
        _write_hdf5(job, source.weights, edits, target)
        return
    with zipfile.ZipFile(target, "w") as archive, tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
        for name, member in source.members.items():
            entry = zipfile.ZipInfo(name)
            entry.compress_type = zipfile.ZIP_DEFLATED if member.is_deflated else zipfile.ZIP_STORED
            if name != WEIGHTS:
                archive.writestr(entry, member.read())
                continue
            _write_hdf5(job, source.weights, edits, weights := Path(folder, WEIGHTS))
            entry.file_size = weights.stat().st_size
            with weights.open("rb") as file, archive.open(entry, "w") as packed:
                while chunk := file.read(CHUNK_BYTES):
                    job.control.check()
                    packed.write(chunk)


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


def _write_hdf5(job: SaveJob, weights: Hdf5, edits: dict[str, Tensor], path: Path) -> None:
    """One tensor is in memory at a time."""
    PatchedFile(weights.file).write(path, job.control)
    packed = []
    with path.open("r+b") as file:
        for name, tensor in job.each_tensor():
            if name in edits and isinstance(old := weights.tensors[name], MappedTensor):
                file.seek(old.offset)
                file.write(raw_bytes(tensor.read()))
            elif name in edits and tensor.size:
                old.read()  # If it is damaged, the child process finds that out.
                packed.append(name)
    if packed:
        import h5py

        with h5py.File(path, "r+") as file:
            for name in packed:
                job.control.check()
                values, dataset = edits[name].read(), file[name]
                dataset[...] = values.view(dataset.dtype) if dataset.dtype.kind == "V" else values
