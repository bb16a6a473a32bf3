"""A model that is split over `<stem>-00001-of-00003.gguf` and so on."""

import re
from pathlib import Path

from netloupe.io.binary.files import MappedFile, side_file
from netloupe.io.errors import FETCH_AGAIN, FormatError, about
from netloupe.io.formats.gguf.header import Header, read_header
from netloupe.io.staging.recovery import recover

NAME = re.compile(r"(.*)-(\d{5})-of-(\d{5})(\.gguf)", re.IGNORECASE | re.DOTALL)
COUNT, TENSORS = "split.count", "split.tensors.count"
KEYS = "split.no", COUNT, TENSORS


def part_names(path: Path) -> list[str]:
    """Those of all the parts, if the path is named as one."""
    if not (match := NAME.fullmatch(path.name)) or not 0 < int(match[2]) <= int(match[3]):
        return []
    return [f"{match[1]}-{number:05}-of-{match[3]}{match[4]}" for number in range(1, int(match[3]) + 1)]


def read_parts(path: Path) -> list[Header]:
    """From any one of them. A file that is not split is its only part."""
    own = read_header(MappedFile(path))
    if (count := _number(own, COUNT, 1)) <= 1:
        return [own]
    if len(names := part_names(path)) != count:
        raise FormatError(f"it is one of {count} parts, which must be named like model-00001-of-{count:05}.gguf")
    parts = []
    for number, name in enumerate(names):
        if name != path.name:
            recover(path.with_name(name))  # A killed save keeps its plan beside the parts that it changes.
            if not path.with_name(name).exists():
                raise FormatError(f"part {number + 1} of {count} is missing. Put '{name}' beside it")
        with about(file := side_file(path, name)):
            parts.append(part := own if name == path.name else read_header(MappedFile(file)))
            if [_number(part, key, -1) for key in KEYS] != [number, count, _number(own, TENSORS, -1)]:
                raise FormatError(f"this is not part {number + 1} of {count} of the model in {path.name}")
    if (found := sum(len(part.entries) for part in parts)) != (wanted := _number(own, TENSORS, found)):
        raise FormatError(f"its parts hold {found:,} tensors, but should hold {wanted:,}. {FETCH_AGAIN}")
    return parts


def _number(header: Header, key: str, default: int) -> int:
    if type(number := header.metadata.get(key, default)) is not int:
        raise FormatError(f"its '{key}' is not a whole number. {FETCH_AGAIN}")
    return number
