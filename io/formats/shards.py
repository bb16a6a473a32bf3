"""Hugging Face's index of a checkpoint that is split over several files, which may be PyTorch's too."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from netloupe.engine import Tensor
from netloupe.engine.memory import size_text
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.files import is_local, side_file
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FETCH_AGAIN, FormatError, about
from netloupe.io.format import Contents, Format, SaveJob
from netloupe.io.formats.safetensors import MAX_HEADER_BYTES
from netloupe.io.limits import parse_object
from netloupe.io.staging.recovery import recover

SUFFIX = ".safetensors.index.json"
Shards = Mapping[str, Mapping[str, Tensor]]
"""The tensors in each file, by its name."""


@dataclass(frozen=True)
class ShardSource:
    name: str
    index: Mapping[str, Any]
    shards: Mapping[str, Contents]
    format: Format


class ShardIndex(Format):
    name = "shard-index"
    title = "sharded checkpoint"
    suffixes = (SUFFIX, ".bin.index.json")
    keeps_graph = False
    needs_original = True

    def __init__(self, usual: Format, *others: Format) -> None:
        self._formats, self.dtypes = (usual, *others), usual.dtypes

    def recognises(self, probe: Probe) -> bool:
        # A long 'metadata' may push the 'weight_map' out of the head. No graph starts with that key.
        text = "".join(probe.text.split())
        has_map = text.startswith("{") and '"weight_map"' in text
        return has_map or (text.startswith('{"metadata":') and '"nodes":' not in text)

    def read(self, path: Path) -> Contents:
        if path.stat().st_size > MAX_HEADER_BYTES:
            raise FormatError(f"an index may have at most {size_text(MAX_HEADER_BYTES)}")
        places = (index := parse_object(path.read_bytes(), "the index")).get("weight_map")
        if not isinstance(places, dict) or not all(isinstance(place, str) for place in places.values()):
            raise FormatError("its 'weight_map' does not give a file for each tensor")
        found = {place: self._shard(path, place) for place in dict.fromkeys(places.values())}
        shards = {place: contents for place, (_, contents) in found.items()}
        unlisted = dict.fromkeys(name for shard in shards.values() for name in shard.unlisted)
        listed = {name: place for name, place in places.items() if name not in unlisted}
        if missing := [name for name, place in listed.items() if name not in shards[place].tensors]:
            raise FormatError(f"it says that {places[missing[0]]} holds '{missing[0]}', which is not so. {FETCH_AGAIN}")
        first, *others = [shard.metadata for shard in shards.values()] or [{}]
        formats = {format for format, _ in found.values()}
        return Contents(
            {name: shards[place].tensors[name] for name, place in listed.items()},
            notes=tuple(note for shard in shards.values() for note in shard.notes),
            original=ShardSource(path.name, index, shards, formats.pop()) if len(formats) == 1 else None,
            unlisted=tuple(unlisted),
            metadata={name: text for name, text in first.items() if all(each.get(name) == text for each in others)},
            receipt={place: shard.tensors for place, shard in shards.items()},
        )

    def _shard(self, index: Path, place: str) -> tuple[Format, Contents]:
        if is_local(place) and (index.parent / place).resolve().is_relative_to(index.parent.resolve()):
            recover(index.parent / place)  # A save that left the index as it was keeps its plan beside the shards.
        with about(path := side_file(index, place)):
            probe = Probe(path)
            if format := next((format for format in self._formats if format.recognises(probe)), None):
                return format, format.read(path)
            raise FormatError(f"this is not a shard of a checkpoint. {FETCH_AGAIN}")

    def holds(self, graph: GraphSource | None) -> bool:
        return True

    def write(self, job: SaveJob) -> Shards:
        """Only the shards that differ are written, and the index only if it does."""
        original = job.original
        assert isinstance(original, ShardSource)
        own = self.suffixes[self._formats.index(original.format)]
        if self.goes_by(job.path) and job.path.name != original.name and not job.path.name.lower().endswith(own):
            raise FormatError(f"shards keep their format. End the name in {own}, or save the tensors as one file")
        if job.graph:
            job.warn("A sharded checkpoint holds the tensors alone, without the graph.")
        names, places = _shard_names(original, job.path), _places(original, job.tensors)
        on_disk, shards = job.receipt if isinstance(job.receipt, dict) else {}, dict[str, dict[str, Tensor]]()
        for old, shard in original.shards.items():
            # What a shard holds though the index does not list it there stays too.
            weight_map = original.index["weight_map"]
            shards[names[old]] = {name: each for name, each in shard.tensors.items() if weight_map.get(name) != old}
        for name, tensor in job.tensors.items():
            shards[names[places[name]]][name] = tensor
        for number, (old, shard) in enumerate(original.shards.items()):
            path, tensors = job.path.parent / names[old], shards[names[old]]
            with about(path), job.control.part(number, len(shards)):
                job.staging.check(path)
                if on_disk.get(names[old]) != tensors or not job.staging.is_unchanged(path):
                    part = replace(job, path=path, graph=None, tensors=tensors)
                    original.format.write(replace(part, original=shard.original, metadata=shard.metadata))
        index = {**original.index, "weight_map": {name: names[place] for name, place in places.items()}}
        if isinstance(sums := index.get("metadata"), dict):
            index["metadata"] = sums | _totals(sums, original, job.tensors)
        if not job.staging.is_unchanged(job.path) or parse_object(job.path.read_bytes(), "the index") != index:
            job.staging.file(job.path).write_text(json.dumps(index, indent=2) + "\n", "ascii", newline="")
        return shards


def _shard_names(original: ShardSource, path: Path) -> dict[str, str]:
    """By their old names. An index of another name gets shards of its own."""
    if path.name == original.name or (path.exists() and path.resolve().name == original.name):
        return {name: name for name in original.shards}
    ending, count = Path(next(iter(original.shards))).suffix, len(original.shards)
    stem = path.name.removesuffix(".json").removesuffix(f"{ending}.index")
    return {old: f"{stem}-{n:05}-of-{count:05}{ending}" for n, old in enumerate(sorted(original.shards), 1)}


def _places(original: ShardSource, tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """A tensor stays in its shard, also under a new name. One that is new goes to the last."""
    unlisted = {name for shard in original.shards.values() for name in shard.unlisted}
    homes = {tensor: place for place, shard in original.shards.items() for tensor in shard.tensors.values()}
    places = {
        name: place for name, place in original.index["weight_map"].items() if name in tensors or name in unlisted
    }
    last = max(original.shards)
    return places | {name: homes.get(tensor, last) for name, tensor in tensors.items() if name not in places}


def _totals(sums: Mapping[str, Any], original: ShardSource, tensors: Mapping[str, Tensor]) -> dict[str, int]:
    """The index's counts, moved by as much as the tensors have changed."""
    places = original.index["weight_map"].items()
    before = [each for name, place in places if (each := original.shards[place].tensors.get(name))]
    signed = [*((1, each) for each in tensors.values()), *((-1, each) for each in before)]
    changes = {
        "total_size": sum(sign * each.size * each.dtype.itemsize for sign, each in signed),
        "total_parameters": sum(sign * each.size for sign, each in signed),
    }
    return {name: sums[name] + change for name, change in changes.items() if type(sums.get(name)) is int}
