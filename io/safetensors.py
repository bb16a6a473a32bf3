"""safetensors: a JSON header, then the elements. Its own package cannot give NumPy bfloat16 or float8, or be lazy."""

import json
import struct
from pathlib import Path
from typing import Any

from netloupe.engine import Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.dtypes import DTYPES
from netloupe.io.errors import FETCH_AGAIN, FormatError, about, listed
from netloupe.io.files import Cursor, MappedFile, MappedTensor, checked_shape, head_of, raw_bytes, side_file
from netloupe.io.format import Contents, Format, SaveJob
from netloupe.io.limits import parse_json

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


def _json_object(text: bytes) -> dict[str, Any]:
    try:
        found = parse_json(text)
    except ValueError:
        found = None
    if not isinstance(found, dict):
        raise FormatError(f"its list of tensors is not a valid JSON object. {FETCH_AGAIN}")
    return found


class Safetensors(Format):
    name = "safetensors"
    title = "safetensors"
    suffixes = (".safetensors",)
    keeps_graph = False

    def recognises(self, head: bytes) -> bool:
        return int.from_bytes(head[:8], "little") <= MAX_HEADER_BYTES and head[8:9] == b"{"

    def read(self, path: Path) -> Contents:
        cursor = Cursor(MappedFile(path))
        header = _json_object(bytes(cursor.take(cursor.count("Q", 1, "the header"), "the header")))
        metadata, tensors = header.pop(METADATA, None), dict[str, Tensor]()
        unknown: dict[str, Any] = {}
        for name, entry in header.items():
            match entry:
                case {"dtype": str(code), "shape": [*sizes], "data_offsets": [int(start), int(end)]} if (
                    start >= 0 and all(type(size) is int for size in sizes)
                ):
                    if code not in TYPES:
                        unknown[name] = (
                            code,
                            sizes,
                            cursor.file.view(cursor.offset + start, end - start, f"tensor '{name}'"),
                        )
                        continue
                    tensor = MappedTensor.at(
                        cursor.file, cursor.offset + start, name, checked_shape(name, sizes), TYPES[code]
                    )
                    if tensor.stored_bytes == end - start:
                        tensors[name] = tensor
                        continue
            raise FormatError(f"the header's entry for tensor '{name}' makes no sense. {FETCH_AGAIN}")
        codes = ", ".join(sorted({entry[0] for entry in unknown.values()}))
        notes = (f"Not listed, as their type ({codes}) is unknown: {listed(list(unknown))}.",) if unknown else ()
        return Contents(tensors, notes=notes, original=(metadata, unknown))

    def holds(self, graph: GraphSource | None) -> bool:
        return True

    def write(self, job: SaveJob) -> None:
        metadata, unknown = job.original if isinstance(job.original, tuple) else (None, {})
        if job.graph:
            job.warn("A safetensors file holds the tensors alone, without the graph.")
        for name, tensor in job.tensors.items():
            if tensor.dtype not in CODES or name == METADATA:
                raise FormatError(f"safetensors cannot hold the {tensor.dtype} tensor '{name}'. Save as .sqlite")
        entries = {
            name: (CODES[each.dtype], each.shape, each.size * each.dtype.itemsize) for name, each in job.tensors.items()
        }
        entries |= {name: (code, shape, len(data)) for name, (code, shape, data) in unknown.items()}
        header: dict[str, Any] = ({} if metadata is None else {METADATA: metadata}) | dict.fromkeys(entries)
        end = 0
        # The format allows no gaps, so the widest types go first, which keeps every tensor aligned.
        for name in sorted(entries, key=lambda name: -job.tensors[name].dtype.itemsize if name in job.tensors else 0):
            code, shape, length = entries[name]
            header[name] = {"dtype": code, "shape": shape, "data_offsets": (end, end := end + length)}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        with job.staging.file(job.path).open("wb") as file:
            start = file.write(struct.pack("<Q", len(text)) + text)
            for name, tensor in job.each_tensor():
                file.seek(start + header[name]["data_offsets"][0])
                file.write(raw_bytes(tensor.read()))
            for name, (_, _, data) in unknown.items():
                file.seek(start + header[name]["data_offsets"][0])
                file.write(data)


class ShardIndex(Format):
    """Hugging Face's index of a checkpoint that is split over several files, which may be PyTorch's too."""

    name = "shard-index"
    title = "index of shards"
    suffixes = (".json",)

    def __init__(self, *shard_formats: Format) -> None:
        self._shard_formats = shard_formats

    def recognises(self, head: bytes) -> bool:
        text = head.decode(json.detect_encoding(head), "ignore")
        return text.lstrip().startswith("{") and '"weight_map"' in text

    def read(self, path: Path) -> Contents:
        if path.stat().st_size > MAX_HEADER_BYTES:
            raise FormatError(f"an index may have at most {MAX_HEADER_BYTES // 10**6} MB")
        places = _json_object(path.read_bytes()).get("weight_map")
        if not isinstance(places, dict) or not all(isinstance(place, str) for place in places.values()):
            raise FormatError("its 'weight_map' does not give a file for each tensor")
        shards = {place: self._shard(side_file(path, place)) for place in dict.fromkeys(places.values())}
        if missing := [name for name, place in places.items() if name not in shards[place].tensors]:
            raise FormatError(f"it says that {places[missing[0]]} holds '{missing[0]}', which is not so. {FETCH_AGAIN}")
        notes = tuple(note for shard in shards.values() for note in shard.notes)
        return Contents({name: shards[place].tensors[name] for name, place in places.items()}, notes=notes)

    def _shard(self, path: Path) -> Contents:
        with about(path):
            head = head_of(path)
            if format := next((format for format in self._shard_formats if format.recognises(head)), None):
                return format.read(path)
            raise FormatError(f"this is not a shard of a checkpoint. {FETCH_AGAIN}")
