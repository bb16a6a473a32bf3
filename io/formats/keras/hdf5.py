"""An HDF5 file's datasets as lazy tensors.

The HDF5 library crashes or hangs on some damaged files, so it runs in a child process. That only finds where the
elements lie, and they are then mapped like those of any other format.
"""

import atexit
import os
import pickle
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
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


class _Child:
    """Started at the first need, and again after a file has ended it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._turn, self._parent = threading.Lock(), 0
        atexit.register(self._stop)

    def ask(self, file: MappedFile, job: str, argument: object, patience: float) -> Any:
        with self._turn:
            try:
                kind, content = self._converse(file, (job, argument, file.size, patience))
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                self._stop()
                kind, content = "damaged", "the HDF5 library crashed or hung"
            except BaseException:
                self._stop()
                raise
        if kind == "damaged":
            raise FormatError(f"its HDF5 structure cannot be read ({content:.200}). {FETCH_AGAIN}")
        if kind == "refused":
            raise FormatError(content)
        return content

    def _converse(self, file: MappedFile, request: object) -> tuple[str, Any]:
        if not self._process or self._parent != os.getpid() or self._process.poll() is not None:
            self._start()
        assert self._process and self._process.stdin and self._process.stdout
        data: bytes | memoryview = pickle.dumps(request)
        while True:
            self._process.stdin.write(data)
            self._process.stdin.flush()
            if self._process.stdout.read(1) != b"\0":  # A child that dies may print anything.
                raise EOFError
            kind, content = pickle.load(self._process.stdout)
            if kind != "wanted":
                return kind, content
            data = file.view(content[0], content[1], "a part of it")

    def _start(self) -> None:
        self._stop()
        script, pipe = Path(__file__).with_name("hdf5_child.py"), subprocess.PIPE
        # A file may name a filter, for which the library would otherwise load plug-ins.
        variables = {"HDF5_PLUGIN_PRELOAD": "::", "OPENBLAS_NUM_THREADS": "1"}
        self._process = children.start(script, variables=variables, stdin=pipe, stdout=pipe)
        self._parent = os.getpid()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process and self._parent == os.getpid():
            with suppress(BrokenPipeError), process:
                process.kill()


_child = _Child()


@dataclass(frozen=True, eq=False)
class PackedDataset(Tensor):
    """One that only the library can read, such as a compressed one."""

    file: MappedFile
    name: str
    packed_bytes: int

    def _decode(self) -> Array:
        with about(self.file.path):
            check_unpacked(f"'{self.name}'", size := self.size * self.dtype.itemsize)
            data = _child.ask(self.file, "values", self.name, PATIENCE + size / SLOWEST_RATE)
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
    index = _child.ask(structure, "index", MAX_ENTRIES, PATIENCE)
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
