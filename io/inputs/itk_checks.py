"""What ITK does not check. It would read 1,5 in a MetaImage's header as 1, and damaged voxels as any others."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from netloupe.io.binary.files import CHUNK_BYTES
from netloupe.io.errors import FETCH_AGAIN, FormatError

Fields = Mapping[str, str]
NUMBERS = {
    **dict.fromkeys(("NDims", "ElementNumberOfChannels", "HeaderSize"), 0),
    **dict.fromkeys(("DimSize", "ElementSpacing", "ElementSize", "Offset", "Position", "Origin"), 1),
    **dict.fromkeys(("TransformMatrix", "Rotation", "Orientation"), 2),
}
"""Each of these fields has NDims to this power of them."""
FLAGS = "BinaryData", "BinaryDataByteOrderMSB", "ElementByteOrderMSB", "CompressedData"
SPELLINGS = {key.lower(): key for key in (*NUMBERS, *FLAGS, "ElementType")}
ITEM_BYTES = {"CHAR": 1, "SHORT": 2, "INT": 4, "LONG": 4, "LONG_LONG": 8, "FLOAT": 4, "DOUBLE": 8}
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def checked_fields(header: bytes) -> Fields:
    fields = {}
    for line in header.decode("utf-8-sig", "replace").splitlines():
        key, value = (*map(str.strip, re.split("[=:]", line, maxsplit=1)), "")[:2]
        if (known := SPELLINGS.get((key.split() or [""])[0].lower(), key)) != key:
            raise FormatError(f"its header has '{line:.80}'. Write it as '{known} = …'")
        if key in FLAGS and value.lower() not in ("true", "false", "t", "f", "1", "0"):
            raise FormatError(f"its header has '{line:.80}'. Write True or False")
        fields[key] = value
    if lacking := [key for key in ("NDims", "DimSize", "ElementType") if key not in fields]:
        raise FormatError(f"its header lacks {lacking[0]}. {FETCH_AGAIN}")
    for key in (key for key in NUMBERS if key in fields):
        count, words = int(float(fields["NDims"])) ** NUMBERS[key] if NUMBERS[key] else 1, fields[key].split()
        if len(words) < count or not all(map(NUMBER.fullmatch, words)):
            wanted = f"{count} numbers, parted by spaces and with decimal points" if count > 1 else "a number"
            raise FormatError(f"its header has '{key} = {fields[key]:.80}'. Write {wanted}")
    return fields


def check_voxels(fields: Fields, count: int, path: Path, start: int) -> None:
    """That `path` holds so many values from `start` on."""
    kind = re.sub("^MET_U?|_ARRAY$", "", fields["ElementType"])
    if fields.get("BinaryData", "True")[0] in "Ff0" or kind not in ITEM_BYTES:
        return
    wanted, start = count * ITEM_BYTES[kind], max(start, int(float(fields.get("HeaderSize", "0").split()[0])))
    is_compressed = fields.get("CompressedData", "False")[0] in "Tt1"
    if (_unpacked_size(path, start, wanted) if is_compressed else path.stat().st_size - start) < wanted:
        raise FormatError(f"{path.name} does not hold the {count:,} values that the header promises. {FETCH_AGAIN}")


def check_gzip(path: Path, start: int, count: int) -> None:
    """NRRD's reader stops at the last value, before the checksum."""
    if not _unpacked_size(path, start, 8 * count + CHUNK_BYTES):
        raise FormatError(f"the compressed voxels in {path.name} do not match their checksum. {FETCH_AGAIN}")


def _unpacked_size(path: Path, start: int, most: int) -> int:
    """0 unless the stream ends with the right checksum. One that goes on past `most` is not followed."""
    stream, size = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with path.open("rb") as file:
        file.seek(start)
        try:
            while not stream.eof and size <= most and (packed := stream.unconsumed_tail or file.read(CHUNK_BYTES)):
                size += len(stream.decompress(packed, CHUNK_BYTES))
        except zlib.error:
            return 0
    return size if stream.eof else 0
