"""A copy of a PyTorch file whose records can be changed where they lie."""

import struct
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from netloupe.engine import Control
from netloupe.io.binary.archives import LOCAL_HEADER, SIGNATURE, ByteStream, Member, NestedFile, members
from netloupe.io.binary.files import CHUNK_BYTES, MappedFile
from netloupe.io.errors import FormatError

ALIGNMENT = 64
LAYOUT_MARK = ".format_version"
"""It tells PyTorch that it may work out where the storages lie, which holds only for a zip that it wrote."""
DESCRIPTOR = b"PK\7\x08"
DIRECTORY_ENTRY = struct.Struct("<28xHHH12x")
LOCAL_CRC, DIRECTORY_CRC, HAS_DESCRIPTOR, ZIP64_FIELD = 14, 16, 8, 20


def add_record(archive: zipfile.ZipFile, name: str, size: int, chunks: Iterable[bytes | memoryview]) -> None:
    """Uncompressed and aligned, as `torch.load(mmap=True)` needs it."""
    assert archive.fp
    entry, is_large = zipfile.ZipInfo(name), size > zipfile.ZIP64_LIMIT // 2
    padding = -(archive.fp.tell() + LOCAL_HEADER.size + len(name.encode()) + 4 + ZIP64_FIELD * is_large) % ALIGNMENT
    entry.extra = b"FB" + struct.pack("<H", padding) + b"Z" * padding
    with archive.open(entry, "w", force_zip64=is_large) as record:
        for chunk in chunks:
            record.write(chunk)


def add_member(archive: zipfile.ZipFile, member: Member) -> None:
    step = member.size + 1 if member.is_deflated else CHUNK_BYTES
    parts = (member.part(done, min(step, member.size - done)) for done in range(0, member.size, step))
    add_record(archive, member.name, member.size, parts)


@contextmanager
def copied(source: MappedFile, path: Path, control: Control) -> Iterator["Copy"]:
    """Byte for byte, unless it has deflated storages, which PyTorch misreads when it maps them."""

    is_zip = source.view(0, len(SIGNATURE), "the header") == SIGNATURE
    records = members(source) if is_zip else {}
    with path.open("w+b") as file:
        # PyTorch itself deflates TorchScript's code, and nothing else.
        if any(each.is_deflated and name.split("/")[1:2] != ["code"] for name, each in records.items()):
            with zipfile.ZipFile(file, "w") as archive:
                for name, each in records.items():
                    control.check()
                    if not name.endswith(f"/{LAYOUT_MARK}"):
                        add_member(archive, each)
        else:
            for done in range(0, source.size, CHUNK_BYTES):
                control.report(done, source.size, f"Copying {source.path.name}")
                file.write(source.view(done, min(CHUNK_BYTES, source.size - done), "the source"))
        yield Copy(file, source)


class Copy:
    def __init__(self, file: IO[bytes], source: MappedFile | None = None) -> None:
        """The `source` may itself lie in a zip, which is no part of the copy."""
        self._file, self._size, self._source = file, file.seek(0, 2), source
        self._directories: dict[int, dict[str, tuple[zipfile.ZipInfo, int]]] = {}

    def read(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(length)

    def write(self, offset: int, data: bytes | bytearray) -> None:
        self._file.seek(offset)
        self._file.write(data)

    @contextmanager
    def changing(self, member: Member) -> Iterator[int]:
        """Gives where a member of the source starts in the copy, and then mends its CRC, and those around it."""
        if member.file is self._source or not isinstance(member.file, NestedFile):
            yield from self._changing(member, ByteStream(self.read, 0, self._size))
            return
        with self.changing(member.file.member) as start:
            yield from self._changing(member, ByteStream(self.read, start, member.file.size))

    def _changing(self, member: Member, around: ByteStream) -> Iterator[int]:
        if member.checksum is None:  # It is in no zip.
            yield around.start + member.offset
            return
        entry, listed_at = self._directory(around)[member.name]
        if entry.compress_type != zipfile.ZIP_STORED:
            raise FormatError(f"'{member.name}' is compressed, and cannot be changed. Save as .sqlite")
        header = around.start + entry.header_offset
        start = header + LOCAL_HEADER.size + sum(LOCAL_HEADER.unpack(self.read(header, LOCAL_HEADER.size)))
        yield start
        checksum, end = struct.pack("<I", ByteStream(self.read, start, member.size).checksum()), start + member.size
        after = end + len(DESCRIPTOR) * (self.read(end, len(DESCRIPTOR)) == DESCRIPTOR)
        self.write(after if entry.flag_bits & HAS_DESCRIPTOR else header + LOCAL_CRC, checksum)
        self.write(listed_at + DIRECTORY_CRC, checksum)

    def _directory(self, zipped: ByteStream) -> dict[str, tuple[zipfile.ZipInfo, int]]:
        """Each entry, and where the zip's directory lists it."""
        if zipped.start not in self._directories:
            found = self._directories[zipped.start] = {}
            with zipfile.ZipFile(zipped) as archive:
                place = zipped.start + archive.start_dir
                for entry in archive.infolist():
                    found[entry.filename] = entry, place
                    place += DIRECTORY_ENTRY.size + sum(DIRECTORY_ENTRY.unpack(self.read(place, DIRECTORY_ENTRY.size)))
        return self._directories[zipped.start]
