"""A look at a DICOM file's lengths. GDCM sets aside what each claims, up to 4 GB, before it finds the file's end."""

import struct
from pathlib import Path

from netloupe.io.errors import FETCH_AGAIN, FormatError

START, MOST_READ = 132, 1 << 18
HEAD = struct.Struct("<HH2sH")
LONG_KINDS = {b"OB", b"OD", b"OF", b"OL", b"OV", b"OW", b"SQ", b"SV", b"UC", b"UN", b"UR", b"UT", b"UV"}
SYNTAX, PIXELS, ITEMS, UNDEFINED = (0x0002, 0x0010), (0x7FE0, 0x0010), 0xFFFE, 0xFFFFFFFF
IMPLICIT, NOT_FOLLOWED = b"1.2.840.10008.1.2", (b"1.2.840.10008.1.2.1.99", b"1.2.840.10008.1.2.2")
"""Transfer syntaxes: without the kinds of values; deflated, and big-endian."""


def check_lengths(path: Path) -> None:
    """Up to the pixels. It gives up on what it cannot follow, since the library copes with many flawed files."""
    with path.open("rb") as file:
        data, size = file.read(MOST_READ), file.seek(0, 2)
    at, syntax = START, b""
    while data.startswith(b"DICM", START - 4) and at + HEAD.size + 4 <= len(data):
        group, number, kind, length = HEAD.unpack_from(data, at)
        if group != SYNTAX[0] and syntax in (b"", *NOT_FOLLOWED):
            return
        at += HEAD.size
        if group == ITEMS or (group != SYNTAX[0] and syntax == IMPLICIT) or not (kind.isalpha() and kind.isupper()):
            kind, [length] = b"", struct.unpack_from("<I", data, at - 4)
        elif kind in LONG_KINDS:
            at, [length] = at + 4, struct.unpack_from("<I", data, at)
        if length != UNDEFINED and length > size - at:
            raise FormatError(f"a part of '{path.name}' is longer than that file. {FETCH_AGAIN}")
        if (group, number) == PIXELS or (kind == b"UN" and length == UNDEFINED):
            return
        syntax = data[at : at + length].rstrip(b"\0 ") if (group, number) == SYNTAX else syntax
        at += 0 if group == ITEMS or kind == b"SQ" or length == UNDEFINED else length
