"""NumPy's `.npy` and `.npz`, as checkpoints. Pickled arrays are never read."""

import io
import math
import tokenize
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from netloupe.engine import Tensor
from netloupe.engine.arrays import Array, DType
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.archives import EMPTY, Member, members, new_array
from netloupe.io.binary.dtypes import nearest_in_numpy
from netloupe.io.binary.files import MappedFile, checked_shape
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed
from netloupe.io.format import Contents, Format, SaveJob

LONGEST_HEADER = 10_240


@dataclass(frozen=True, eq=False)
class NpyTensor(Tensor):
    member: Member
    start: int
    stored_dtype: DType
    fortran: bool

    def _decode(self) -> Array:
        elements = np.frombuffer(self.member.read(), self.stored_dtype, self.size, self.start)
        return np.require(elements, requirements="A").reshape(self.shape, order="F" if self.fortran else "C")

    @property
    def encoding(self) -> str:
        return "zip" if self.member.is_deflated else "plain"

    @property
    def stored_bytes(self) -> int:
        return self.member.stored_size if self.member.is_deflated else self.size * self.dtype.itemsize


def _tensor(name: str, member: Member) -> NpyTensor | None:
    """None for an array of Python objects, records, dates or text."""
    header = io.BytesIO(member.read(LONGEST_HEADER))
    try:
        with warnings.catch_warnings(action="ignore"):
            read = npy.read_array_header_1_0 if npy.read_magic(header)[0] == 1 else npy.read_array_header_2_0
            shape, fortran, dtype = read(header)
    except (ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError) as error:
        raise FormatError(f"the header of '{name}' cannot be read. {FETCH_AGAIN}") from error
    if dtype.kind not in "biufc":
        return None
    if header.tell() + math.prod(checked_shape(name, shape)) * dtype.itemsize > member.size:
        raise FormatError(f"'{name}' has fewer bytes than its shape needs. {FETCH_AGAIN}")
    return NpyTensor(shape, dtype.newbyteorder("="), member, header.tell(), dtype, fortran)


def _write(job: SaveJob, file: IO[bytes], name: str, tensor: Tensor) -> None:
    array = nearest_in_numpy(tensor.read())
    if array.dtype != tensor.dtype:
        job.warn(f"NumPy's files cannot hold {tensor.dtype}, so '{name}' is saved as {array.dtype}.")
    np.save(file, array, allow_pickle=False)


class Npy(Format):
    name = "npy"
    title = "NumPy array"
    suffixes = (".npy",)

    def recognises(self, probe: Probe) -> bool:
        return probe.head.startswith(npy.MAGIC_PREFIX)

    def read(self, path: Path) -> Contents:
        file = MappedFile(path)
        if not (tensor := _tensor(path.stem, Member(file, path.stem, 0, file.size, file.size))):
            raise FormatError("it holds Python objects or text, not numbers")
        return Contents({path.stem: tensor})

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is None

    def write(self, job: SaveJob) -> None:
        if len(job.tensors) != 1:
            raise FormatError(f"an .npy file holds one array, and there are {len(job.tensors)}. Save as .npz")
        with job.staging.file(job.path).open("wb") as file:
            _write(job, file, *next(job.each_tensor()))


class Npz(Format):
    name = "npz"
    title = "NumPy archive"
    suffixes = (".npz",)
    keeps_graph = False

    def recognises(self, probe: Probe) -> bool:
        return probe.first_member.endswith(".npy") or probe.head.startswith(EMPTY)

    def read(self, path: Path) -> Contents:
        found = members(path)
        arrays = {name[:-4]: _tensor(name[:-4], member) for name, member in found.items() if name.endswith(".npy")}
        tensors = {name: tensor for name, tensor in arrays.items() if tensor}
        others = {
            name: member for name, member in found.items() if not name.endswith(".npy") or name[:-4] not in tensors
        }
        notes = (f"Not listed, as they do not hold numbers: {listed(list(others))}.",) if others else ()
        original = others, any(each.is_deflated for each in found.values())
        return Contents(tensors, notes=notes, original=original, unlisted=tuple(others))

    def holds(self, graph: GraphSource | None) -> bool:
        return True

    def write(self, job: SaveJob) -> None:
        others, deflated = job.original if isinstance(job.original, tuple) else ({}, False)
        if job.graph:
            job.warn("An .npz file holds the tensors alone, without the graph.")
        with zipfile.ZipFile(
            job.staging.file(job.path), "w", zipfile.ZIP_DEFLATED if deflated else zipfile.ZIP_STORED
        ) as archive:
            for name, tensor in job.each_tensor():
                with new_array(archive, name) as file:
                    _write(job, file, name, tensor)
            for name, member in others.items():
                archive.writestr(name, member.read())
