"""PyTorch's checkpoints, zipped or from before 1.6, read without PyTorch."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netloupe.io.binary.archives import Member
from netloupe.io.binary.files import Cursor, MappedFile
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.format import Contents, Format
from netloupe.io.formats.pytorch import pickles
from netloupe.io.formats.pytorch.archive import BIG_ENDIAN, MAX_PICKLE_BYTES, Archive
from netloupe.io.formats.pytorch.tensors import element_type
from netloupe.io.formats.pytorch.walking import contents_of

LEGACY_MAGIC = b"\x8a\x0a" + (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


class PyTorch(Format):
    name = "pytorch"
    title = "PyTorch checkpoint"
    suffixes = (".pt", ".pth", ".bin", ".ckpt")

    def recognises(self, probe: Probe) -> bool:
        # All that a zipped one holds lies in one folder, and any of it may come first.
        return "/" in probe.first_member or (probe.head.startswith(b"\x80") and LEGACY_MAGIC in probe.head[:32])

    def read(self, path: Path) -> Contents:
        file = MappedFile(path)
        return contents_of(*(Archive(file).saved() if bytes(file.view(0, 2, "the header")) == b"PK" else _legacy(file)))


def _legacy(file: MappedFile) -> tuple[Any, Mapping[str, Member]]:
    """Five pickles, the fourth being what was saved and the fifth the order of the storages that follow."""
    stream, references = io.BytesIO(file.view(0, min(file.size, MAX_PICKLE_BYTES), "the header")), list[Any]()
    _, _, system, saved, keys = (pickles.read(stream, references) for _ in range(5))
    if not isinstance(system, pickles.Inert) or not isinstance(keys, pickles.Inert):
        raise FormatError(f"its header is not PyTorch's. {FETCH_AGAIN}")
    if any(key == "little_endian" and value is False for key, value in system.entries):
        raise FormatError(BIG_ENDIAN)
    sizes = {}
    for reference in references:
        match reference:
            case ("storage", pickles.Inert(kind), str(key), *_) if dtype := element_type(kind):
                sizes[key] = dtype.itemsize
    cursor, storages = Cursor(file, stream.tell()), {}
    for key in keys.items:
        if not isinstance(key, str) or key not in sizes:
            raise FormatError(f"it lists a storage of an unknown type. {FETCH_AGAIN}")
        length = cursor.count("q", sizes[key], f"storage {key}") * sizes[key]
        storages[key] = Member(file, f"storage {key}", cursor.offset, length, length)
        cursor.offset += length
    return saved, storages
