"""safetensors: a JSON header, then the elements. Its own package cannot give NumPy bfloat16 or float8, or be lazy."""

import json
import struct
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from netloupe.engine import Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.binary.files import Cursor, MappedFile, MappedTensor, checked_shape, raw_bytes
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FETCH_AGAIN, FormatError, listed
from netloupe.io.format import Contents, Format, SaveJob
from netloupe.io.limits import parse_object

MAX_HEADER_BYTES = 100_000_000
METADATA = "__metadata__"
TYPES = {
    "BOOL": DTYPES["bool"],
    "BF16": DTYPES["bfloat16"],
    "C64": DTYPES["complex64"],
    "F8_E4M3": DTYPES["float8_e4m3fn"],
    "F8_E5M2": DTYPES["float8_e5m2"],
    "F8_E8M0": DTYPES["float8_e8m0fnu"],
    "F8_E4M3FNUZ": DTYPES["float8_e4m3fnuz"],
    "F8_E5M2FNUZ": DTYPES["float8_e5m2fnuz"],
    **{f"F{bits}": DTYPES[f"float{bits}"] for bits in (16, 32, 64)},
    **{f"I{bits}": DTYPES[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{f"U{bits}": DTYPES[f"uint{bits}"] for bits in (8, 16, 32, 64)},
}
CODES = {dtype: code for code, dtype in TYPES.items()}


def _check_overlaps(spans: Mapping[str, list[int]]) -> None:
    in_order = sorted((name for name, (start, end) in spans.items() if start < end), key=spans.__getitem__)
    for first, second in pairwise(in_order):
        if spans[second][0] < spans[first][1]:
            raise FormatError(f"the offsets of the tensors '{first}' and '{second}' overlap. {FETCH_AGAIN}")


class Safetensors(Format):
    name = "safetensors"
    title = "safetensors"
    suffixes = (".safetensors",)
    keeps_graph = False
    dtypes = CODES

    def recognises(self, probe: Probe) -> bool:
        return int.from_bytes(probe.head[:8], "little") <= MAX_HEADER_BYTES and probe.head[8:9] == b"{"

    def read(self, path: Path) -> Contents:
        cursor = Cursor(MappedFile(path))
        header = parse_object(bytes(cursor.take(cursor.count("Q", 1, "the header"), "the header")), "its header")
        metadata, tensors = header.pop(METADATA, None) or {}, dict[str, Tensor]()
        unknown: dict[str, Any] = {}
        for name, entry in header.items():
            match entry:
                case {"dtype": str(code), "shape": [*sizes], "data_offsets": [int(start), int(end)]} if (
                    start >= 0 and all(type(size) is int for size in sizes)
                ):
                    offset, length = cursor.offset + start, end - start
                    if code not in TYPES:
                        unknown[name] = code, sizes, cursor.file.view(offset, length, f"tensor '{name}'")
                        continue
                    tensors[name] = MappedTensor.at(cursor.file, offset, name, checked_shape(name, sizes), TYPES[code])
                    if tensors[name].stored_bytes == length:
                        continue
            raise FormatError(f"the header's entry for tensor '{name}' makes no sense. {FETCH_AGAIN}")
        codes = ", ".join(sorted({entry[0] for entry in unknown.values()}))
        notes = (f"Not listed, as their type ({codes}) is unknown: {listed(list(unknown))}.",) if unknown else ()
        if not isinstance(metadata, dict):
            raise FormatError(f"its metadata is not a JSON object. {FETCH_AGAIN}")
        _check_overlaps({name: entry["data_offsets"] for name, entry in header.items()})
        return Contents(tensors, notes=notes, original=unknown, unlisted=tuple(unknown), metadata=metadata)

    def holds(self, graph: GraphSource | None) -> bool:
        return True

    def write(self, job: SaveJob) -> None:
        if job.graph:
            job.warn("A safetensors file holds the tensors alone, without the graph.")
        self.write_file(job, job.staging.file(job.path))

    def write_file(self, job: SaveJob, path: Path) -> None:
        unknown = job.original if isinstance(job.original, dict) else {}
        for name, tensor in job.tensors.items():
            if tensor.dtype not in CODES or name == METADATA:
                raise FormatError(f"safetensors cannot hold the {tensor.dtype} tensor '{name}'. Save as .sqlite")
        entries = {
            name: (CODES[each.dtype], each.shape, each.size * each.dtype.itemsize) for name, each in job.tensors.items()
        }
        entries |= {name: (code, shape, len(data)) for name, (code, shape, data) in unknown.items()}
        header: dict[str, Any] = ({METADATA: job.metadata} if job.metadata else {}) | dict.fromkeys(entries)
        end = 0
        # The format allows no gaps, so the widest types go first, which keeps every tensor aligned.
        for name in sorted(entries, key=lambda name: -job.tensors[name].dtype.itemsize if name in job.tensors else 0):
            code, shape, length = entries[name]
            header[name] = {"dtype": code, "shape": shape, "data_offsets": (end, end := end + length)}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        with path.open("wb") as file:
            start = file.write(struct.pack("<Q", len(text)) + text)
            for name, tensor in job.each_tensor():
                file.seek(start + header[name]["data_offsets"][0])
                file.write(raw_bytes(tensor.read()))
            for name, (_, _, data) in unknown.items():
                file.seek(start + header[name]["data_offsets"][0])
                file.write(data)
