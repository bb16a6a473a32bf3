"""An HDF5 file's datasets as lazy tensors.

The HDF5 library crashes or hangs on some damaged files, so it runs in a child process. That only finds where the
elements lie, and they are then mapped like those of any other format.
"""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import Tensor, children
from netloupe.engine.arrays import Array
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import MappedFile, MappedTensor, checked_shape
from netloupe.io.errors import FETCH_AGAIN, FormatError, about
from netloupe.io.limits import check_unpacked

MAX_ENTRIES = 200_000
PATIENCE, SLOWEST_RATE = 2.0, 5e6
"""The processor seconds that the library may take without progress, and the bytes to unpack that earn one more."""

# A file may name a filter, for which the library would otherwise load plug-ins.
_worker = children.Worker(Path(__file__).with_name("hdf5_child.py"), HDF5_PLUGIN_PRELOAD="::", OPENBLAS_NUM_THREADS="1")


def _ask(file: MappedFile, job: str, argument: object, patience: float) -> Any:
    with _worker.turn() as ask:
        answer = ask(pickle.dumps((job, argument, file.size, patience)))
        while answer and answer[0] == "wanted":
            offset, length = answer[1]
            answer = ask(file.view(offset, length, "a part of it"))
    kind, content = answer or ("damaged", "the HDF5 library crashed or hung")
    if kind == "damaged":
        raise FormatError(f"its HDF5 structure cannot be read ({content:.200}). {FETCH_AGAIN}")
    if kind == "refused":
        raise FormatError(content)
    return content


@dataclass(frozen=True, eq=False)
class PackedDataset(Tensor):
    """One that only the library can read, such as a compressed one."""

    file: MappedFile
    name: str
    packed_bytes: int

    def _decode(self) -> Array:
        with about(self.file.path):
            check_unpacked(f"'{self.name}'", size := self.size * self.dtype.itemsize)
            data = _ask(self.file, "values", self.name, PATIENCE + size / SLOWEST_RATE)
        return np.frombuffer(data, self.dtype).reshape(self.shape)

    @property
    def stored_bytes(self) -> int:
        return self.packed_bytes


@dataclass(frozen=True)
class Hdf5:
    file: MappedFile
    tensors: Mapping[str, Tensor]
    unlisted: tuple[str, ...]
    """Datasets that do not hold numbers, and further names of what is listed already."""
    attributes: Mapping[str, Mapping[str, list[str]]]
    """Those that Keras describes a model with, by group."""

    def texts(self, group: str, name: str) -> list[str]:
        found = self.attributes.get(group, {})
        parts = [name] if name in found else takewhile(found.__contains__, (f"{name}{n}" for n in count()))
        return [text for part in parts for text in found[part]]


def opened(structure: MappedFile, file: MappedFile) -> Hdf5:
    """The two hold the same bytes. Values are read from `file`, which may take time to check them first."""
    if not find_spec("h5py"):
        raise FormatError("Keras and HDF5 files need h5py. Install it with: pip install h5py")
    index = _ask(structure, "index", MAX_ENTRIES, PATIENCE)
    tensors: dict[str, Tensor] = {}
    for name, described in index["datasets"].items():
        if described and described[1] in DTYPES:
            sizes, dtype, offset, size = described
            shape = checked_shape(name, sizes)
            if offset is None:
                tensors[name] = PackedDataset(shape, DTYPES[dtype], file, name, size)
            elif (tensor := MappedTensor.at(file, offset, name, shape, DTYPES[dtype])).stored_bytes > size:
                raise FormatError(f"'{name}' has fewer bytes than its shape needs. {FETCH_AGAIN}")
            else:
                tensors[name] = tensor
    unlisted = (*(name for name in index["datasets"] if name not in tensors), *index["aliases"])
    return Hdf5(file, tensors, unlisted, index["texts"])
