"""The zip archive that may end a file. It holds what the metadata refers to, such as labels."""

import struct

from netloupe.io.binary import archives
from netloupe.io.binary.files import MappedFile, MappedTensor
from netloupe.io.binary.flatbuffers import FlatBuffer
from netloupe.io.formats.tflite.schema import SCHEMA
from netloupe.io.processors.classes import MAX_BYTES, parse_labels

END, ENTRY = b"PK\5\6", b"PK\1\2"
END_BYTES, ENTRY_BYTES, LONGEST_COMMENT = 22, 46, 0xFFFF
LABELS = 2, 3
"""The types of a file that names the places along an axis, or the values of a tensor."""


def labels_of(file: MappedFile, metadata: MappedTensor | None) -> list[str]:
    """Those of the first output that has any, in their first language; or else of a file that is called so."""
    if _end_of(file) is None:
        return []
    members = archives.members(file)
    names = [*(_label_files(metadata) if metadata else ()), *(name for name in members if "label" in name.lower())]
    found = (members[name] for name in names if name in members and members[name].size <= MAX_BYTES)
    return next((parse_labels(str(each.read(), "utf-8-sig", "replace")) for each in found), [])


def _label_files(metadata: MappedTensor) -> list[str]:
    root = FlatBuffer(metadata.file.view(metadata.offset, metadata.size, "its metadata"), "its metadata").root
    subgraphs = SCHEMA.read(root, "ModelMetadata", metadata.file, metadata.offset).get("subgraphs", [])
    outputs = (each for subgraph in subgraphs[:1] for each in subgraph.get("outputs", ()))
    files = (each for output in outputs for each in output.get("associated_files", ()))
    return [each.get("name", "") for each in files if each["type"] in LABELS]


def _end_of(file: MappedFile) -> int | None:
    """Where the archive's last record lies. It ends the file, with its comment."""
    start = max(0, file.size - END_BYTES - LONGEST_COMMENT)
    tail = bytes(file.view(start, file.size - start, "its end"))
    end = tail.rfind(END)
    comment = int.from_bytes(tail[end + END_BYTES - 2 : end + END_BYTES], "little")
    return start + end if end >= 0 and end + END_BYTES + comment == len(tail) else None


def offset_places(file: MappedFile) -> list[int]:
    """Where the archive holds 32-bit offsets that count from the start of the file."""
    if (end := _end_of(file)) is None:
        return []
    size, place = struct.unpack("<II", file.view(end + 12, 8, "its archive"))
    if place + size != end:
        return []  # It counts from its own start.
    places = [end + 16]
    while place + ENTRY_BYTES <= end and (entry := file.view(place, ENTRY_BYTES, "its archive"))[:4] == ENTRY:
        places.append(place + 42)
        place += ENTRY_BYTES + sum(struct.unpack_from("<HHH", entry, 28))
    return places
