"""A copy of a file in which some bytes are replaced."""

import struct
from pathlib import Path

from netloupe.engine import Control
from netloupe.io.binary.files import MappedFile
from netloupe.io.binary.flatbuffers import ALIGNMENT, offset_to
from netloupe.io.errors import FormatError


class PatchedFile:
    def __init__(self, source: MappedFile) -> None:
        self._source, self._tail = source, bytearray()
        self.splices: dict[int, tuple[int, bytes | memoryview]] = {}
        """At a place in the source: how many bytes go, and what comes instead."""

    def overwrite(self, place: int, data: bytes | memoryview) -> None:
        self.splices[place] = len(data), data

    def replace_table(self, place: int, buffer: bytearray, base: int = 0) -> None:
        """In the FlatBuffer from `base` to the file's end, the offset at `place` comes to lead to this one's root."""
        end = self._source.size + len(self._tail) - base
        padding = -end % ALIGNMENT
        self.overwrite(place, struct.pack("<I", offset_to(buffer, end + padding, place - base)))
        self._tail += bytes(padding) + buffer

    def write(self, path: Path, control: Control) -> None:
        source, done = self._source, 0
        with path.open("wb") as file:
            for place, (length, data) in [*sorted(self.splices.items()), (source.size, (0, self._tail))]:
                if place < done:
                    raise FormatError(f"parts of {source.path.name} share bytes, so it cannot be patched")
                for chunk in source.chunks(done, place, "the source"):
                    control.check()
                    file.write(chunk)
                file.write(data)
                done = place + length
