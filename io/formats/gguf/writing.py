"""A changed copy of a file. The metadata and the unedited tensors keep their bytes."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from netloupe.engine import Tensor
from netloupe.io.errors import FormatError, about
from netloupe.io.format import SaveJob
from netloupe.io.formats.gguf import splits
from netloupe.io.formats.gguf.encoding import Encoded, encode_edits
from netloupe.io.formats.gguf.header import SIGNATURE, Header


@dataclass(frozen=True)
class GgufSource:
    parts: Sequence[Header]
    tensors: Mapping[str, Tensor]


def write(job: SaveJob) -> None:
    source = job.original
    assert isinstance(source, GgufSource)
    files = _files(source.parts, job.path)
    job.leave_out([name for name in job.tensors if name not in source.tensors])
    entries = [entry for part in source.parts for entry in part.entries]
    edited = {name for name, tensor in job.tensors.items() if tensor is not source.tensors.get(name)}
    with job.control.part(0, 2):
        encoded = encode_edits(job, [(each, job.tensors[each.name]) for each in entries if each.name in edited])
    for number, (path, header) in enumerate(files.items()):
        with about(path), job.control.part(len(files) + number, 2 * len(files)):
            _write_file(job, path, header, encoded)


def _files(parts: Sequence[Header], path: Path) -> dict[Path, Header]:
    """A split model stays so under the name of a part, and becomes one file under any other."""
    if len(parts) == 1:
        return {path: parts[0]}
    if not (names := splits.part_names(path)):
        records = {key: record for key, record in parts[0].records.items() if key not in splits.KEYS}
        return {path: replace(parts[0], records=records, entries=[each for part in parts for each in part.entries])}
    if len(names) != len(parts):
        raise FormatError(f"the model has {len(parts)} parts. Name it so, or without numbers to save it as one file")
    return {path.with_name(name): part for name, part in zip(names, parts, strict=True)}


def _write_file(job: SaveJob, path: Path, header: Header, encoded: Mapping[str, Encoded]) -> None:
    """llama.cpp wants the tensors in the header's order, with no gaps but the padding."""
    with job.staging.file(path).open("wb") as file:
        file.write(struct.pack("<4sIQQ", SIGNATURE, header.version, len(header.entries), len(header.records)))
        file.writelines(header.records.values())
        offset = 0
        for entry in header.entries:
            new = encoded.get(entry.name)
            file.write(entry.record + struct.pack("<IQ", new.type.id if new else entry.type, offset))
            offset += (nbytes := (new or entry).nbytes) + -nbytes % header.alignment
        file.write(bytes(-file.tell() % header.alignment))
        for done, entry in enumerate(header.entries):
            job.control.report(done, len(header.entries), f"Saving {entry.name}")
            new = encoded.get(entry.name)
            old = entry.file.chunks(entry.offset, entry.offset + entry.nbytes, f"tensor '{entry.name}'")
            for chunk in (each.data for each in new.payload(job.control)) if new else old:
                job.control.check()
                file.write(chunk)
            file.write(bytes(-file.tell() % header.alignment))
