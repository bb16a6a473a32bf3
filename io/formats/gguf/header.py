"""The start of a GGUF file: its metadata, and where its tensors lie."""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netloupe.engine.memory import MB, size_text
from netloupe.io.binary.files import Cursor, MappedFile, checked_shape
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.gguf.blocks import TYPES

SIGNATURE = b"GGUF"
MAX_AXES, MAX_ENTRIES, MAX_ITEMS, MAX_HEADER_BYTES = 4, 100_000, 4_000_000, 256 * MB
STRING, ARRAY = 8, 9
NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Strings:
    """An array of texts. A vocabulary has some hundred thousand, which are decoded only when they are wanted."""

    data: bytes
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[str]:
        end = 0
        for _ in range(self.count):
            start = end + LENGTH.size
            end = start + LENGTH.unpack_from(self.data, end)[0]
            yield self.data[start:end].decode(errors="replace")


@dataclass(frozen=True)
class Entry:
    """One tensor."""

    name: str
    shape: tuple[int, ...]
    type: int
    file: MappedFile
    offset: int
    nbytes: int
    record: bytes
    """Its name and dimensions, as the header has them."""

    def payload(self) -> memoryview:
        return self.file.view(self.offset, self.nbytes, f"tensor '{self.name}'")


@dataclass(frozen=True)
class Header:
    version: int
    metadata: Mapping[str, Any]
    """Numbers, texts, and for arrays NumPy's, `Strings` or lists."""
    records: Mapping[str, bytes]
    """Each key with its type and value, as stored."""
    alignment: int
    entries: Sequence[Entry]


def read_header(file: MappedFile) -> Header:
    reader = _Reader(file)
    signature, version = reader.unpack("4sI", "the header")
    if signature != SIGNATURE:
        raise FormatError(f"this is not a GGUF file. {FETCH_AGAIN}")
    if version and not version & 0xFFFF:
        raise FormatError("this GGUF file is big-endian. Convert it with gguf-convert-endian")
    if version not in (2, 3):
        raise FormatError(f"it is of GGUF version {version}, and Netloupe reads 2 and 3. Convert the model again")
    tensors, keys = reader.limited("tensors", 24), reader.limited("metadata keys", 13)
    metadata, records = dict[str, Any](), dict[str, bytes]()
    for _ in range(keys):
        start, key = reader.offset, reader.text("a metadata key")
        if key in metadata:
            raise FormatError(f"its metadata has the key '{key:.80}' twice")
        what = f"the value of '{key:.80}'"
        metadata[key] = reader.value(reader.unpack("I", what)[0], what)
        records[key] = reader.since(start)
    listed = [reader.tensor() for _ in range(tensors)]
    alignment = metadata.get("general.alignment", 32)
    if type(alignment) is not int or not 0 < alignment <= MB or alignment & (alignment - 1):
        raise FormatError(f"its alignment must be a power of two up to {size_text(MB)}, not {alignment!s:.40}")
    return Header(
        version, metadata, records, alignment, _entries(file, reader.offset + -reader.offset % alignment, listed)
    )


Listed = tuple[str, tuple[int, ...], int, int, bytes]
"""A tensor's name, shape, type, offset and record."""


def _entries(file: MappedFile, base: int, listed: Sequence[Listed]) -> list[Entry]:
    offsets = sorted({base + offset for _, shape, _, offset, _ in listed if math.prod(shape)})
    following, entries = dict(zip(offsets, [*offsets[1:], file.size], strict=False)), []
    for name, shape, type, offset, record in listed:
        start, nbytes = base + offset, 0
        if (known := TYPES.get(type)) and (shape or (1,))[-1] % known.values:
            raise FormatError(f"the rows of tensor '{name}' are not whole blocks of {known.name}. {FETCH_AGAIN}")
        if size := math.prod(shape):
            end = following.pop(start, start)
            nbytes = size // known.values * known.nbytes if known else end - start
            file.check(start, nbytes, f"tensor '{name}'")
            if not 0 < nbytes <= end - start:
                raise FormatError(f"tensor '{name}' shares its bytes with another. {FETCH_AGAIN}")
        entries.append(Entry(name, shape, type, file, start if size else 0, nbytes, record))
    return entries


class _Reader(Cursor):
    _items = 0

    def take(self, length: int, what: str) -> memoryview:
        self.file.check(self.offset, length, what)
        if self.offset + length > MAX_HEADER_BYTES:
            raise FormatError(f"its header is larger than {size_text(MAX_HEADER_BYTES)}, which is the limit")
        return super().take(length, what)

    def since(self, start: int) -> bytes:
        return bytes(self.file.view(start, self.offset - start, "the header"))

    def limited(self, things: str, item_size: int) -> int:
        if (count := self.count("Q", item_size, f"the list of {things}")) > MAX_ENTRIES:
            raise FormatError(f"it has more than {MAX_ENTRIES:,} {things}, which is the limit")
        return count

    def text(self, what: str) -> str:
        return str(self.take(self.count("Q", 1, what), what), errors="replace")

    def tensor(self) -> Listed:
        start, name = self.offset, self.text("a tensor's name")
        what = f"tensor '{name:.80}'"
        if (rank := self.count("I", 8, what)) > MAX_AXES:
            raise FormatError(f"{what} has {rank:,} axes, and GGUF allows {MAX_AXES}. {FETCH_AGAIN}")
        shape, record = checked_shape(name, self.unpack(f"{rank}Q", what)[::-1]), self.since(start)
        type, offset = self.unpack("IQ", what)
        return name, shape, type, offset, record

    def value(self, type: int, what: str) -> Any:
        if type == STRING:
            return self.text(what)
        if type == ARRAY:
            return self._array(what)
        return self.unpack(_layout(type, what), what)[0]

    def _array(self, what: str) -> Any:
        (type,), count = self.unpack("I", what), self.count("Q", 1, what)
        if type not in (STRING, ARRAY):
            dtype = np.dtype(f"<{_layout(type, what)}")
            return np.frombuffer(bytes(self.take(count * dtype.itemsize, what)), dtype)
        self.file.check(self.offset, count * LENGTH.size, what)
        self._items += count * (1 if type == STRING else MAX_ITEMS // MAX_ENTRIES)  # An array takes that much longer.
        if self._items > MAX_ITEMS:
            raise FormatError(f"its metadata has more than {MAX_ITEMS:,} texts or {MAX_ENTRIES:,} arrays, the limit")
        return self._strings(count, what) if type == STRING else [self._array(what) for _ in range(count)]

    def _strings(self, count: int, what: str) -> Strings:
        rest, end, length_at = self.file.view(self.offset, self.file.size - self.offset, what), 0, LENGTH.unpack_from
        try:
            for _ in range(count):
                end += 8 + length_at(rest, end)[0]
        except (struct.error, OverflowError):
            end = len(rest) + 1
        return Strings(bytes(self.take(end, what)), count)


def _layout(type: int, what: str) -> str:
    if type not in NUMBERS:
        raise FormatError(f"{what} is of the unknown type {type}. {FETCH_AGAIN}")
    return NUMBERS[type]
