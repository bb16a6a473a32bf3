"""GGUF, the files of llama.cpp: metadata, and tensors that are mostly quantised in blocks."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from netloupe.engine import Graph, Tensor
from netloupe.engine.model.graph import GraphSource
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError, listed
from netloupe.io.format import Contents, Format
from netloupe.io.formats.gguf import writing
from netloupe.io.formats.gguf.blocks import FLOAT, INSTALL, has_library
from netloupe.io.formats.gguf.encoding import CODECS
from netloupe.io.formats.gguf.header import SIGNATURE
from netloupe.io.formats.gguf.llama import CannotRun, build_graph
from netloupe.io.formats.gguf.metadata import details_of, whole
from netloupe.io.formats.gguf.splits import read_parts
from netloupe.io.formats.gguf.tensors import UnknownTensor, tensor_of
from netloupe.io.formats.gguf.vocabulary import UnknownTokenizer, tokenizer_settings


class Gguf(Format):
    name = "gguf"
    title = "GGUF"
    suffixes = (".gguf",)
    fixed_tensors = True
    needs_original = True
    codecs = CODECS
    write = staticmethod(writing.write)

    def recognises(self, probe: Probe) -> bool:
        return probe.head.startswith(SIGNATURE)

    def read(self, path: Path) -> Contents:
        parts = read_parts(path)
        entries, metadata = [each for part in parts for each in part.entries], parts[0].metadata
        if twice := [name for name, count in Counter(each.name for each in entries).items() if count > 1]:
            raise FormatError(f"it has two tensors called {listed(twice)}")
        tensors = {each.name: tensor_of(each) for each in entries}
        graph, settings, notes = None, {}, list(_notes(tensors))
        try:
            if "general.architecture" in metadata and tensors:
                graph = self._graph(metadata, tensors)
                settings = tokenizer_settings(metadata)
        except CannotRun as error:
            notes.append(f"It opens without a graph: {error}")
        except UnknownTokenizer as error:
            notes.append(f"It takes token ids, but no text: {error}")
        source, details = writing.GgufSource(parts, tensors), details_of(metadata)
        return Contents(tensors, graph, notes=tuple(notes), original=source, settings=settings, details=details)

    def _graph(self, metadata: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Graph:
        if others := [name for name, tensor in tensors.items() if tensor.dtype != FLOAT]:
            raise CannotRun(f"it has tensors of integers or F64, such as {listed(others[:1])}")
        needed = {
            key: whole(each) for key, each in metadata.items() if key.startswith(("general.architecture", "llama."))
        }
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        return build_graph(
            needed, shapes, GraphSource(self.name, cache(lambda: {"metadata": needed, "shapes": shapes}))
        )

    def lower(self, source: GraphSource, tensors: Mapping[str, Tensor]) -> Graph:
        match source.document():
            case {"metadata": dict(metadata), "shapes": dict(shapes)} if all(map(_is_shape, shapes.values())):
                return build_graph(metadata, {name: tuple(shape) for name, shape in shapes.items()}, source)
        raise FormatError("its GGUF graph is damaged")

    def holds(self, graph: GraphSource | None) -> bool:
        return graph is None or graph.format == self.name


def _is_shape(shape: object) -> bool:
    return isinstance(shape, list | tuple) and all(type(size) is int for size in shape)


def _notes(tensors: Mapping[str, Tensor]) -> Iterator[str]:
    if unknown := [name for name, tensor in tensors.items() if isinstance(tensor, UnknownTensor)]:
        yield f"Of a type that this version cannot decode, and so without values: {listed(unknown)}."
    if any(tensor.rounding for tensor in tensors.values()) and not has_library():
        yield INSTALL
