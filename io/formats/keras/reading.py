"""From either container to tensors, and to the document that the graph is built from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netloupe.engine.memory import MB, size_text
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.archives import Member, NestedFile, members
from netloupe.io.binary.files import SMALLEST_MAPPED, MappedFile
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import Contents
from netloupe.io.formats.keras import CONFIG, METADATA, WEIGHTS
from netloupe.io.formats.keras.config import has_graph
from netloupe.io.formats.keras.hdf5 import Hdf5, opened
from netloupe.io.limits import parse_object

MAX_CONFIG_BYTES = 256 * MB
LEGACY_GROUP = "model_weights"


@dataclass(frozen=True)
class KerasSource:
    weights: Hdf5
    members: Mapping[str, Member]
    """Empty unless it is a zip."""


class _CheckedFile(NestedFile):
    """A stored member that is held against its CRC at the first read."""

    def view(self, offset: int, length: int, what: str) -> memoryview:
        self.check(offset, length, what)
        return memoryview(self.member.part(offset, length))


def read_archive(path: Path, format: str) -> Contents:
    found = members(path)
    if "model.weights.npz" in found:
        raise FormatError(
            "its weights are pickled in an .npz, which will not be read. Save it with weights_format='h5'"
        )
    if missing := [name for name in (CONFIG, METADATA, WEIGHTS) if name not in found]:
        raise FormatError(f"it is a zip like a Keras model, but lacks {listed(missing)}. Save the model again")
    for name in (CONFIG, METADATA):
        _check_size(name, found[name].size)
    config, metadata = (_parsed(name, bytes(found[name].read())) for name in (CONFIG, METADATA))
    file = NestedFile(member := found[WEIGHTS])
    checked = file if member.is_deflated else _CheckedFile(member)
    source = KerasSource(opened(checked if member.size < SMALLEST_MAPPED else file, checked), found)
    return _contents(source, format, config, str(metadata.get("keras_version", "3")), None)


def read_hdf5(path: Path, format: str) -> Contents:
    source = KerasSource(weights := opened(file := MappedFile(path), file), {})
    version = "".join(weights.texts("", "keras_version") or weights.texts(LEGACY_GROUP, "keras_version"))
    if not (text := "".join(weights.texts("", "model_config")).encode(errors="replace")):
        return _contents(source, format, None, version, None)
    _check_size("model_config", len(text))
    groups = {layer: f"{LEGACY_GROUP}/{layer}" for layer in weights.texts(LEGACY_GROUP, "layer_names")}
    lists = {
        layer: [f"{group}/{name}" for name in weights.texts(group, "weight_names")] for layer, group in groups.items()
    }
    return _contents(source, format, _parsed("model_config", text), version or "2", lists)


def _check_size(name: str, size: int) -> None:
    if size > MAX_CONFIG_BYTES:
        raise FormatError(f"its '{name}' has {size_text(size)}, and the limit is {size_text(MAX_CONFIG_BYTES)}")


def _parsed(name: str, text: bytes) -> dict[str, Any]:
    return parse_object(text, f"its '{name}'")


def _contents(
    source: KerasSource, format: str, config: dict[str, Any] | None, version: str, lists: dict[str, list[str]] | None
) -> Contents:
    stored, unlisted = source.weights.tensors, source.weights.unlisted
    tensors = {name: stored[name] for name in sorted(stored, key=_numbers_by_value)}
    notes = [f"Not listed, as they are links or do not hold numbers: {listed(list(unlisted))}."] if unlisted else []
    graph = None
    if config and has_graph(config):
        types = {name: [each.dtype.name, list(each.shape)] for name, each in tensors.items()}
        document = {"keras_version": version, "model": config, "weight_names": lists, "datasets": types}
        graph = GraphSource(format, lambda: document)
    elif config:
        kind = config.get("class_name")
        notes.append(f"'{kind!s:.80}' is a subclassed model. Its graph is Python code, so only its weights are shown.")
    details = {"keras_version": version} if version else {}
    return Contents(tensors, graph, notes=tuple(notes), original=source, unlisted=unlisted, details=details)


def _numbers_by_value(name: str) -> list[str]:
    """So that `vars/10` follows `vars/9`, and `dense_1` follows `dense`."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(12), part) for part in name.split("/")]
