"""Writing tensors as a new state dict, which `torch.load(weights_only=True)` takes."""

import math
import pickle
import zipfile
from collections.abc import Mapping

from netloupe.engine import Tensor
from netloupe.engine.model.boxes import pieces, slices, whole
from netloupe.io.binary.archives import CHUNK_BYTES
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import raw_bytes
from netloupe.io.errors import FormatError
from netloupe.io.format import SaveJob
from netloupe.io.formats.pytorch.copying import add_record
from netloupe.io.formats.pytorch.tensors import STORAGES
from netloupe.io.formats.pytorch.views import StorageView

TYPED = {DTYPES[name]: kind for kind, name in STORAGES.items() if not kind.startswith(("Q", "Untyped"))}
UNTYPED = "uint16 uint32 uint64 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"
TYPES = (*TYPED, *(DTYPES[name] for name in UNTYPED.split()))
ROOT = "archive"


def write_state_dict(job: SaveJob, tensors: Mapping[str, Tensor]) -> None:
    """The names of one tensor share a storage, so tied weights stay tied."""
    storages, entries = dict[object, tuple[str, Tensor]](), []
    for name, tensor in tensors.items():
        if tensor.dtype not in TYPES:
            raise FormatError(f"PyTorch cannot hold the {tensor.dtype} tensor '{name}'. Save as .sqlite")
        identity = tensor.identity if isinstance(tensor, StorageView) else tensor
        key, _ = storages.setdefault(identity, (str(len(storages)), tensor))
        entries.append(_literal(name) + _rebuilding(tensor, key) + pickle.SETITEM)
    saved = pickle.PROTO + b"\2" + _call("collections.OrderedDict") + b"".join(entries) + pickle.STOP
    with zipfile.ZipFile(job.staging.file(job.path), "w") as archive:
        for name, data in {"data.pkl": saved, "byteorder": b"little", "version": b"3\n"}.items():
            add_record(archive, f"{ROOT}/{name}", len(data), [data])
        for done, (key, tensor) in enumerate(storages.values()):
            job.control.report(done, len(storages), "Saving the tensors")
            source, size = tensor.sliceable(), tensor.dtype.itemsize
            boxes = pieces(whole(tensor.shape), CHUNK_BYTES // size) if tensor.size else []
            chunks = (raw_bytes(source.read(slices(box))) for box in boxes)
            add_record(archive, f"{ROOT}/data/{key}", tensor.size * size, chunks)


def _rebuilding(tensor: Tensor, key: str) -> bytes:
    is_typed = tensor.dtype in TYPED
    kind = f"torch.{TYPED[tensor.dtype]}Storage" if is_typed else "torch.storage.UntypedStorage"
    count = tensor.size * (1 if is_typed else tensor.dtype.itemsize)
    storage = _tuple(_literal("storage"), _global(kind), *map(_literal, (key, "cpu", count))) + pickle.BINPERSID
    sizes = [max(1, size) for size in tensor.shape]
    strides = tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))
    arguments = (
        storage,
        *map(_literal, (0, tuple(map(int, tensor.shape)), tuple(map(int, strides)), False)),
        _call("collections.OrderedDict"),
    )
    if is_typed:
        return _call("torch._utils._rebuild_tensor_v2", *arguments)
    return _call("torch._utils._rebuild_tensor_v3", *arguments, _global(f"torch.{tensor.dtype.name}"))


def _literal(value: object) -> bytes:
    """Without the protocol before it and the stop after it."""
    return pickle.dumps(value, 2)[2:-1]


def _global(name: str) -> bytes:
    return pickle.GLOBAL + "{0}\n{2}\n".format(*name.rpartition(".")).encode()


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _call(name: str, *arguments: bytes) -> bytes:
    return _global(name) + _tuple(*arguments) + pickle.REDUCE
