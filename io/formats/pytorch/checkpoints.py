"""What `torch.save` writes: a zip since 1.6, a row of pickles before that, and at first a tar."""

import io
import struct
import tarfile
from collections.abc import Mapping
from itertools import islice
from operator import index
from typing import Any

from netloupe.io.binary.archives import ByteStream, Member
from netloupe.io.binary.files import Cursor, MappedFile
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.pytorch import pickles
from netloupe.io.formats.pytorch.archive import BIG_ENDIAN, MAX_PICKLE_BYTES, Archive
from netloupe.io.formats.pytorch.pickles import REFERENCE, Inert
from netloupe.io.formats.pytorch.tensors import element_type
from netloupe.io.formats.unsupported import TAR_MEMBERS, is_pytorch_tar

LEGACY_MAGIC = b"\x8a\x0a" + (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
Saved = tuple[Any, Mapping[str, Member]]
"""What was saved, inert, and its storages by their keys."""


def is_checkpoint(probe: Probe) -> bool:
    # All that a zipped one holds lies in one folder, and any of it may come first.
    is_legacy = probe.head.startswith(b"\x80") and LEGACY_MAGIC in probe.head[:32]
    return "/" in probe.first_member or is_legacy or is_pytorch_tar(probe)


def saved_in(file: MappedFile) -> Saved:
    start = bytes(file.view(0, 2, "the header"))
    return Archive(file).saved() if start == b"PK" else _legacy(file) if start[0] == 0x80 else _tar(file)


def _check_system(system: Any) -> None:
    if not isinstance(system, Inert):
        raise FormatError(f"its header is not PyTorch's. {FETCH_AGAIN}")
    if any(key == "little_endian" and value is False for key, value in system.entries):
        raise FormatError(BIG_ENDIAN)


def _legacy(file: MappedFile) -> Saved:
    """Five pickles, the fourth being what was saved and the fifth the order of the storages that follow."""
    stream, references = io.BytesIO(file.view(0, min(file.size, MAX_PICKLE_BYTES), "the header")), list[Any]()
    _, _, system, saved, keys = (pickles.read(stream, references) for _ in range(5))
    _check_system(system if isinstance(keys, Inert) else None)
    sizes = {}
    for reference in references:
        match reference:
            case ("storage", Inert(kind), str(key), *_) if dtype := element_type(kind):
                sizes[key] = dtype.itemsize
    cursor, storages = Cursor(file, stream.tell()), {}
    for key in keys.items:
        if not isinstance(key, str) or key not in sizes:
            raise FormatError(f"it lists a storage of an unknown type. {FETCH_AGAIN}")
        storages[key] = _storage(cursor, key, sizes[key])
    return saved, storages


def _storage(cursor: Cursor, key: object, item_size: int) -> Member:
    length = cursor.count("q", item_size, f"storage {key}") * item_size
    cursor.offset += length
    return Member(cursor.file, f"storage {key}", cursor.offset - length, length, length)


def _tar(file: MappedFile) -> Saved:
    """Its pickle refers to tensors by number. Each is restated as the call that a later file would hold."""
    stream, cursor = io.BufferedReader(ByteStream.of(file)), Cursor(file)

    def unpickled() -> Any:
        stream.seek(cursor.offset)
        value, cursor.offset = pickles.read(stream, []), stream.tell()
        return value

    storages: dict[str, Member] = {}
    starts: dict[int, tuple[Inert, int]] = {}
    """For a storage or a window onto one, the reference to it and its first element."""
    tensors: dict[str, Inert] = {}
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            places = {each.name: each.offset_data for each in islice(archive, 2 * len(TAR_MEMBERS))}
        if "sys_info" in places:
            cursor.offset = places["sys_info"]
            _check_system(unpickled())
        cursor.offset = places["storages"]
        for _ in range(unpickled()):
            key, _, kind = unpickled()
            if not (type(key) is int and (dtype := element_type(kind.name))):
                raise FormatError(f"it lists a storage of an unknown type. {FETCH_AGAIN}")
            storages[str(key)] = _storage(cursor, key, dtype.itemsize)
            starts[key] = Inert(REFERENCE, (("storage", kind, str(key), "cpu", 0),)), 0
        for key, root, offset, _ in unpickled().items:
            starts[index(key)] = starts[index(root)][0], starts[root][1] + offset
        cursor.offset = places["tensors"]
        for _ in range(unpickled()):
            key, storage, _ = unpickled()
            rank = cursor.count("i4x", 16, "a tensor")
            numbers, (reference, start) = cursor.unpack(f"{2 * rank + 1}q", "a tensor"), starts[index(storage)]
            arguments = reference, start + numbers[-1], numbers[:rank], numbers[rank:-1]
            tensors[str(index(key))] = Inert("torch._utils._rebuild_tensor", arguments)
        stream.seek(places["pickle"])
        return pickles.read(stream, [], tensors), storages
    except (tarfile.TarError, struct.error, KeyError, TypeError, ValueError, AttributeError) as error:
        raise FormatError(f"it is not laid out as PyTorch's tar files are. {FETCH_AGAIN}") from error
