"""Zip files, whose members are read where they lie."""

import io
import struct
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from netloupe.io.binary.files import CHUNK_BYTES, MappedFile
from netloupe.io.errors import FETCH_AGAIN, FormatError, about
from netloupe.io.limits import check_unpacked

SIGNATURE, EMPTY = b"PK\3\4", b"PK\5\6"
LOCAL_HEADER = struct.Struct("<26xHH")
DEFLATE_RATIO = 1032
"""The most that deflate can compress."""


@dataclass(frozen=True)
class Member:
    """Some bytes of a file, which may be deflated."""

    file: MappedFile
    name: str
    offset: int
    stored_size: int
    size: int
    checksum: int | None = None
    is_deflated: bool = False

    def read(self, most: int | None = None) -> bytes | memoryview:
        """All of it, or its start."""
        stored = self.file.view(self.offset, self.stored_size, f"'{self.name}'")
        size = min(most or self.size, self.size)
        if not (self.is_deflated and size):
            if size == self.size and not self._is_whole:
                raise FormatError(f"'{self.name}' fails its CRC check. {FETCH_AGAIN}", self.file.path)
            return stored[:size]
        with about(self.file.path):
            check_unpacked(f"'{self.name}'", size)
        try:
            # Inflating copies the input that it has not used, so it is not given much more than it needs.
            data = zlib.decompressobj(-15).decompress(stored[: 2 * size + 4096], size)
        except zlib.error:
            data = b""
        if len(data) != size or (size == self.size and zlib.crc32(data) != self.checksum):
            raise FormatError(f"'{self.name}' cannot be unpacked, or fails its CRC. {FETCH_AGAIN}", self.file.path)
        return data

    @cached_property
    def _is_whole(self) -> bool:
        """PyTorch writes a CRC of 0 if it is told not to compute one."""
        return not self.checksum or self.checksum == ByteStream(self.file_bytes, self.offset, self.size).checksum()

    def file_bytes(self, offset: int, length: int) -> memoryview:
        return self.file.view(offset, length, f"'{self.name}'")

    def part(self, start: int, length: int) -> bytes | memoryview:
        """Some of it. The whole is checked against its CRC, without being held in memory unless it is deflated."""
        if self.is_deflated or not self._is_whole:
            return memoryview(self.read())[start : start + length]
        return self.file_bytes(self.offset + start, length)


class NestedFile(MappedFile):
    """A member as a file of its own, such as a zip in a zip."""

    def __init__(self, member: Member) -> None:
        self.member, self.path, self.size = member, member.file.path, member.size
        self._inflated = member.read() if member.is_deflated else None

    def view(self, offset: int, length: int, what: str) -> memoryview:
        self.check(offset, length, what)
        if self._inflated is None:
            return self.member.file_bytes(self.member.offset + offset, length)
        return memoryview(self._inflated)[offset : offset + length]


class ByteStream(io.RawIOBase):
    """A stream of `size` bytes from `start` on. `source` gives the bytes at an offset, of a length."""

    def __init__(self, source: Callable[[int, int], bytes | memoryview], start: int, size: int) -> None:
        self._source, self.start, self.size, self._place = source, start, size, 0

    @classmethod
    def of(cls, file: MappedFile) -> "ByteStream":
        return cls(lambda offset, length: file.view(offset, length, "a part"), 0, file.size)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        if (place := offset + (0, self._place, self.size)[whence]) < 0:
            raise OSError("a part of it lies before its start")
        self._place = place
        return place

    def readinto(self, buffer: Any) -> int:
        if length := max(0, min(len(buffer), self.size - self._place)):
            buffer[:length] = self._source(self.start + self._place, length)
            self._place += length
        return length

    def checksum(self) -> int:
        checksum = 0
        for done in range(0, self.size, CHUNK_BYTES):
            checksum = zlib.crc32(self._source(self.start + done, min(CHUNK_BYTES, self.size - done)), checksum)
        return checksum


def new_array(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """The member of an .npz file to which the array of this name is to be written."""
    if "\0" in name:  # zipfile would end the name there.
        raise FormatError(f"an .npz file cannot hold the name {name!r}, which has a NUL in it. Save as .sqlite")
    return archive.open(f"{name}.npy", "w", force_zip64=True)


def members(source: Path | MappedFile) -> dict[str, Member]:
    file, found = MappedFile(source) if isinstance(source, Path) else source, {}
    try:
        with zipfile.ZipFile(ByteStream.of(file)) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise FormatError(f"its zip directory cannot be read. {FETCH_AGAIN}") from error
    for entry in entries:
        what, deflated = f"'{entry.filename}'", entry.compress_type == zipfile.ZIP_DEFLATED
        if entry.flag_bits & 1 or not (deflated or entry.compress_type == zipfile.ZIP_STORED):
            raise FormatError(f"{what} is encrypted, or packed by another method than deflate. Save the file again")
        header = LOCAL_HEADER.unpack(file.view(entry.header_offset, LOCAL_HEADER.size, what))
        offset = entry.header_offset + LOCAL_HEADER.size + sum(header)
        file.check(offset, entry.compress_size, what)
        if entry.file_size > entry.compress_size * (DEFLATE_RATIO if deflated else 1):
            raise FormatError(f"{what} claims more bytes than it can hold. {FETCH_AGAIN}")
        if entry.filename in found:
            raise FormatError(f"it holds {what} twice, and either may be meant. Save the file again")
        sizes = entry.compress_size, entry.file_size
        found[entry.filename] = Member(file, entry.filename, offset, *sizes, entry.CRC, deflated)
    return found
