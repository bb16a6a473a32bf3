"""Choosing the file for a model's external tensors, so that no other graph loses its own."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import TensorProto

from netloupe.engine import NetloupeError
from netloupe.io.binary.probe import Probe
from netloupe.io.errors import FormatError
from netloupe.io.formats.onnx import Onnx, wire
from netloupe.io.formats.onnx.reading import unlisted_tensors
from netloupe.io.formats.onnx.scopes import all_slots


def data_file_for(path: Path) -> tuple[Path, str]:
    """A folder, and the name in it: that of the graph's data file if it alone uses that, or else an unused one."""
    target = path.resolve()
    own = _locations(target)
    # A link and the file that it leads to each look in their own folder.
    folders = list(dict.fromkeys((path.parent.resolve(), target.parent)))
    folders = [each for each in folders if all((each / name).is_file() for name in own)] or folders
    if len(own) == 1 and len(files := {(folder / own[0]).resolve() for folder in folders}) == 1:
        graphs = (each for folder in folders for each in folder.iterdir() if each.resolve() != target)
        used = ((graph.parent / name).resolve() for graph in graphs for name in _locations(graph))
        if files.isdisjoint(used) and not Path(own[0]).is_absolute() and ".." not in Path(own[0]).parts:
            return folders[0], own[0]
    if len(folders) > 1:
        raise FormatError(f"it is a link to {target}, and a new data file cannot lie beside both. Save to that path")
    names = (f"{path.name}.data{f'_{number}' if number else ''}" for number in count())
    return folders[0], next(name for name in names if not os.path.lexists(folders[0] / name))


def _locations(path: Path) -> list[str]:
    """The data files that a file names, if it is an ONNX model."""
    with suppress(OSError, NetloupeError, DecodeError):
        if Onnx().recognises(Probe(path)):
            with path.open("rb") as file:
                model, _ = wire.parse(file)
            listed = (each for each in all_slots(model.graph).values() if isinstance(each, TensorProto))
            entries = (entry for each in (*listed, *unlisted_tensors(model)) for entry in each.external_data)
            names = {entry.value for entry in entries if entry.key == "location"}
            return [name for name in names if isinstance(name, str) and "\0" not in name]
    return []
