"""Which inputs an .npz file or a saved dict feeds: those whose names it holds, and never one array to several."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.engine import Graph, ValueType
from netloupe.io.binary.files import head_of
from netloupe.io.errors import FormatError, about, listed
from netloupe.io.inputs import torch_tensors
from netloupe.io.inputs.readers import Data, Reader, decoding, unpacked

TITLE = "NumPy archive"


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz" or bool(torch_tensors.names_in(path))


def names_in(path: Path) -> list[str]:
    """Of the arrays in an archive of either kind."""
    if names := torch_tensors.names_in(path):
        return names
    with about(path), _opened(path) as archive:
        return list(archive.files)


def inputs_in(path: Path, graph: Graph) -> list[str]:
    """A model's only input takes an archive's only array, whatever that is called."""
    if len(graph.inputs) == 1:
        return list(graph.inputs)
    held = names_in(path)
    if not (names := [name for name in held if name in graph.inputs]):
        raise FormatError(
            f"it holds {listed(held) or 'nothing'}, but the model's inputs are "
            f"{listed(list(graph.inputs))}. Name the arrays after them",
            path,
        )
    return names


class Archives(ExitStack):
    """Reads the files of one set of inputs. Each archive is opened once, however many it feeds."""

    def __init__(self, graph: Graph, uses: Mapping[Path, int], read: Reader) -> None:
        super().__init__()
        self._graph, self._uses, self._read = graph, uses, read
        self._open: dict[Path, tuple[Any, set[str]]] = {}

    def read(self, path: Path, name: str, wanted: ValueType) -> Data:
        with about(path):
            if self._graph.optional_inputs and is_archive(path):
                _check_declared(path, self._graph)
            if path not in self._open:
                if len(self._graph.inputs) > 1 and torch_tensors.is_saved(path):
                    self._check_feeds(path, name, list(torch_tensors.tensors_in(path)))
                    return self._read(path, name, wanted)
                if len(self._graph.inputs) == 1 or not head_of(path).startswith(b"PK"):
                    return self._read(path, name, wanted)
                archive = self.enter_context(_opened(path))
                self._open[path] = archive, set(archive.files)
            archive, names = self._open[path]
            if name in names:
                with decoding(TITLE):
                    return Data(unpacked(archive, [name])[name])
            self._check_feeds(path, name, archive.files)
        return self._read(path, name, wanted)

    def _check_feeds(self, path: Path, name: str, held: list[str]) -> None:
        if name not in held and (self._uses[path] > 1 or any(each in self._graph.inputs for each in held)):
            raise FormatError(f"it has no array called '{name}', only {listed(held) or 'nothing'}")


def _check_declared(path: Path, graph: Graph) -> None:
    """To run with an input's default, though the archive has its values, would give a result that looks right."""
    if name := next(filter(names_in(path).__contains__, graph.optional_inputs), None):
        raise FormatError(f"it holds the optional input '{name}'. Declare that first, with Run > Declare an input")


def _opened(path: Path) -> Any:
    if not head_of(path).startswith(b"PK"):
        raise FormatError(f"this is not a {TITLE}. Give it the suffix of what it is")
    with decoding(TITLE):
        return np.load(path, allow_pickle=False)
