"""Where an archive keeps its program and its tensors. PyTorch has had three layouts."""

import re

from netloupe.engine import Tensor
from netloupe.engine.memory import MB, size_text
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError, listed
from netloupe.io.formats.pytorch.archive import Archive
from netloupe.io.formats.pytorch.exported.schema import Json, element_type
from netloupe.io.formats.pytorch.pickles import Inert
from netloupe.io.formats.pytorch.tensors import rebuilt
from netloupe.io.formats.pytorch.views import storage_view
from netloupe.io.limits import parse_object

MAX_PROGRAM_BYTES = 512 * MB
FLAT_PROGRAM = "serialized_exported_program.json"
FLAT_TENSORS = [f"serialized_{part}.{suffix}" for part in ("state_dict", "constants") for suffix in ("pt", "json")]
"""Up to PyTorch 2.7. The first versions gave `torch.save`'s files the wrong suffix."""


def is_exported(probe: Probe) -> bool:
    if probe.is_folder or not (first := probe.first_member):
        return False
    is_cut_off = len(probe.members) == 1 and first.partition("/")[2].startswith(("data/weights/", "models/"))
    return is_cut_off or any(
        name == FLAT_PROGRAM or name.partition("/")[2] == "archive_format" for name in probe.members
    )


def read_program(archive: Archive) -> tuple[Json, dict[str, Tensor], tuple[str, ...]]:
    """The program, its tensors by every name, and notes for the user."""
    if FLAT_PROGRAM in archive.records:
        found = (_saved(archive, record) for record in FLAT_TENSORS)
        return _json(archive, FLAT_PROGRAM), {name: tensor for each in found for name, tensor in each.items()}, ()
    names = [match[1] for record in archive.records if (match := re.fullmatch(r"models/([^/]+)\.json", record))]
    if not names and any(record.startswith("data/aotinductor/") for record in archive.records):
        raise FormatError("it holds only machine code from AOTInductor. Save the program with torch.export.save")
    name = names[0] if names and "model" not in names else "model"
    program, tensors = _json(archive, f"models/{name}.json"), dict[str, Tensor]()
    for part in ("weights", "constants"):
        if (config := f"data/{part}/{name}_{part}_config.json") not in archive.records:
            tensors |= _saved(archive, f"data/{part}/{name}.pt")
            continue
        for key, entry in _json(archive, config)["config"].items():
            if entry["tensor_meta"] and (tensor := _tensor(archive, key, f"data/{part}/{entry['path_name']}", entry)):
                tensors[key] = tensor
    others = [each for each in names if each != name]
    return program, tensors, (f"This is the program '{name}'. The file also has {listed(others)}.",) * bool(others)


def _json(archive: Archive, name: str) -> Json:
    if (record := archive.record(name)).size > MAX_PROGRAM_BYTES:
        raise FormatError(f"an exported program's JSON may have at most {size_text(MAX_PROGRAM_BYTES)}")
    return parse_object(bytes(record.read()), f"'{name}'")


def _tensor(archive: Archive, name: str, record: str, entry: Json) -> Tensor | None:
    if entry["use_pickle"]:
        return rebuilt(name, *archive.nested(record).saved())
    meta = entry["tensor_meta"]
    shape, strides = ([each["as_int"] for each in meta[key]] for key in ("sizes", "strides"))
    offset = meta["storage_offset"]["as_int"]
    return storage_view(name, archive.record(record), element_type(meta["dtype"]), offset, shape, strides)


def _saved(archive: Archive, record: str) -> dict[str, Tensor]:
    """The tensors of a dictionary that `torch.save` wrote into a record."""
    if record not in archive.records or not archive.records[record].size:
        return {}
    saved, storages = archive.nested(record).saved()
    entries = saved.entries if isinstance(saved, Inert) else ()
    return {
        name: tensor for name, call in entries if isinstance(name, str) and (tensor := rebuilt(name, call, storages))
    }
