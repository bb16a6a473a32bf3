"""What the formats of model folders share: they are saved as a copy in which PyTorch's files are patched."""

import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from netloupe.engine import ArrayTensor, Tensor
from netloupe.engine.model.fitting import converted
from netloupe.io.binary.archives import NestedFile
from netloupe.io.binary.files import CHUNK_BYTES, MappedFile
from netloupe.io.binary.stamps import status_of
from netloupe.io.errors import FormatError
from netloupe.io.format import Format, SaveJob
from netloupe.io.formats.pytorch.copying import add_record, copied
from netloupe.io.formats.pytorch.patching import patch


@dataclass(frozen=True)
class Weights:
    """One of PyTorch's files in the folder."""

    file: MappedFile
    stored: Mapping[str, Tensor]
    """By the file's own names."""
    listed_as: Mapping[str, str] = field(default_factory=dict)
    """The model's name for each of them. Several may have the same."""

    def changes(self, job: SaveJob) -> dict[str, Tensor]:
        """In the types that the file has."""
        changed = {}
        for key, name in self.listed_as.items():
            old, new = self.stored[key], job.tensors.get(name, self.stored[key])
            if new.dtype != old.dtype:
                try:
                    values = converted(new.read(), old.dtype)
                except ValueError as error:
                    raise FormatError(f"tensor '{name}': {error}. Save as .sqlite") from error
                if key.endswith(name) and not np.array_equal(values, new.read(), equal_nan=True):
                    job.warn(f"'{name}' is rounded to {old.dtype}, as the file stores it.")
                new = ArrayTensor.of(values)
            if new is not old:
                changed[key] = new
        return changed

    def write(self, job: SaveJob, path: Path) -> None:
        with copied(self.file, path, job.control) as copy:
            patch(copy, replace(job, tensors=self.changes(job)), self.stored)


Part = Weights | bytes | Callable[[], MappedFile]


class FolderFormat(Format):
    needs_original = fixed_tensors = has_folders = True


def write_parts(job: SaveJob, parts: Mapping[str, Part]) -> None:
    """To a zip, or else a folder. There, a file that is still as it should be is left alone."""
    held = {name for each in parts.values() if isinstance(each, Weights) for name in each.listed_as.values()}
    job.leave_out([name for name in job.tensors if name not in held])
    for name in parts:
        if (inside := PurePosixPath(name)).is_absolute() or ".." in inside.parts or "\\" in name or ":" in name:
            raise FormatError(f"the model's file '{name:.200}' would lie outside its folder")
    if is_zip(job.path):
        with zipfile.ZipFile(job.staging.file(job.path), "w") as archive:
            for done, (name, part) in enumerate(parts.items()):
                with job.control.part(done, len(parts)), _contents(job, part) as (size, chunks):
                    add_record(archive, name, size, chunks)
        return
    for done, (name, part) in enumerate(parts.items()):
        if not _is_in_place(job, part, path := job.path / name):
            job.staging.make_folder(path.parent)
            with job.control.part(done, len(parts)):
                _write(job, part, job.staging.file(path))


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def _is_in_place(job: SaveJob, part: Part, path: Path) -> bool:
    if isinstance(part, bytes) or isinstance(file := part.file if isinstance(part, Weights) else part(), NestedFile):
        return False
    is_same = path.resolve() == file.target and status_of(file.target) == file.opened
    return is_same and not (isinstance(part, Weights) and part.changes(job))


def _write(job: SaveJob, part: Part, path: Path) -> None:
    if isinstance(part, Weights):
        part.write(job, path)
        return
    with path.open("wb") as file, _contents(job, part) as (_, chunks):
        file.writelines(chunks)


@contextmanager
def _contents(job: SaveJob, part: Part) -> Iterator[tuple[int, Iterator[bytes | memoryview]]]:
    if isinstance(part, bytes):
        yield len(part), iter([part])
    elif isinstance(part, Weights):
        with tempfile.TemporaryDirectory(dir=job.path.parent, prefix=".") as folder:
            part.write(job, path := Path(folder, "weights"))
            with path.open("rb") as stream:
                yield path.stat().st_size, iter(partial(stream.read, CHUNK_BYTES), b"")
    else:
        yield (size := (file := part()).size), file.chunks(0, size, "a part")
