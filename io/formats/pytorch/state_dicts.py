"""Writing tensors as a new state dict, which `torch.load(weights_only=True)` takes."""

import math
import zipfile
from collections.abc import Container, Mapping
from itertools import count

from netloupe.engine import Control, Tensor
from netloupe.engine.model.boxes import pieces, slices, whole
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import CHUNK_BYTES, raw_bytes
from netloupe.io.errors import FormatError
from netloupe.io.format import SaveJob
from netloupe.io.formats.pytorch.copying import add_record
from netloupe.io.formats.pytorch.pickles import Inert
from netloupe.io.formats.pytorch.pickling import call, named, pickled, reference
from netloupe.io.formats.pytorch.tensors import STORAGES
from netloupe.io.formats.pytorch.views import StorageView

TYPED = {DTYPES[name]: kind for kind, name in STORAGES.items() if not kind.startswith(("Q", "Untyped"))}
UNTYPED = "uint16 uint32 uint64 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"
TYPES = (*TYPED, *(DTYPES[name] for name in UNTYPED.split() if name in DTYPES))
ROOT = "archive/"


def write_state_dict(job: SaveJob, tensors: Mapping[str, Tensor]) -> None:
    saved, storages = call("collections.OrderedDict"), NewStorages()
    saved.entries = [(name, storages.call_for(name, tensor)) for name, tensor in tensors.items()]
    with zipfile.ZipFile(job.staging.file(job.path), "w") as archive:
        for name, data in {"data.pkl": pickled(saved)[0], "byteorder": b"little", "version": b"3\n"}.items():
            add_record(archive, ROOT + name, len(data), [data])
        storages.write(archive, ROOT, job.control)


class NewStorages:
    """The names of one tensor share a storage, so tied weights stay tied."""

    def __init__(self, taken: Container[str] = ()) -> None:
        self._keys = (key for key in map(str, count()) if key not in taken)
        self._storages: dict[object, tuple[str, Tensor]] = {}
        self.calls: dict[Inert, Tensor | None] = {}
        """What each call that it has made stands for."""

    def call_for(self, name: str, tensor: Tensor) -> Inert:
        if tensor.dtype not in TYPES:
            raise FormatError(f"PyTorch cannot hold the {tensor.dtype} tensor '{name}'. Save as .sqlite")
        if (identity := tensor.identity if isinstance(tensor, StorageView) else tensor) not in self._storages:
            self._storages[identity] = next(self._keys), tensor
        self.calls[made := _rebuilding(tensor, self._storages[identity][0])] = tensor
        return made

    def write(self, archive: zipfile.ZipFile, root: str, control: Control) -> None:
        for done, (key, tensor) in enumerate(self._storages.values()):
            control.report(done, len(self._storages), "Saving the tensors")
            source, size = tensor.sliceable(), tensor.dtype.itemsize
            boxes = pieces(whole(tensor.shape), CHUNK_BYTES // size) if tensor.size else []
            chunks = (raw_bytes(source.read(slices(box))) for box in boxes)
            add_record(archive, f"{root}data/{key}", tensor.size * size, chunks)


def _rebuilding(tensor: Tensor, key: str) -> Inert:
    shape, is_typed = tuple(map(int, tensor.shape)), tensor.dtype in TYPED
    kind = f"torch.{TYPED[tensor.dtype]}Storage" if is_typed else "torch.storage.UntypedStorage"
    storage = reference(
        "storage", named(kind), key, "cpu", math.prod(shape) * (1 if is_typed else tensor.dtype.itemsize)
    )
    strides = tuple(math.prod(filter(None, shape[axis + 1 :])) for axis in range(len(shape)))
    arguments = storage, 0, shape, strides, False, call("collections.OrderedDict")
    if is_typed:
        return call("torch._utils._rebuild_tensor_v2", *arguments)
    return call("torch._utils._rebuild_tensor_v3", *arguments, named(f"torch.{tensor.dtype.name}"))
