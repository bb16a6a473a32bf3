"""Reading a journal back, and applying it only to the values that it was made for."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from netloupe.engine import Control, Graph, Model, NetloupeError, Tensor
from netloupe.engine.arrays import Array
from netloupe.engine.model.deltas import patched
from netloupe.engine.model.loss_curve import LossCurve
from netloupe.engine.model.model import TrainingState
from netloupe.engine.model.tensors import ArrayTensor
from netloupe.engine.surgery.storing import from_json
from netloupe.io.binary.dtypes import DTYPES
from netloupe.io.errors import FormatError, about
from netloupe.io.journal.basis import sizes_and_times
from netloupe.io.journal.writing import FIRST_VERSION, INDEX, VERSION, Entry, checksum
from netloupe.io.loading import load
from netloupe.io.loading.keys import NoSuchKey
from netloupe.io.staging.recovery import recover


class Recovered:
    """A journal's index. Its arrays are read when they are needed."""

    def __init__(self, folder: Path, index: Entry) -> None:
        if index["version"] not in (FIRST_VERSION, VERSION):
            raise FormatError("this journal is of another version of Netloupe. Recover it with that one")
        self._folder, self._index = folder, index
        self.path, self.weights = Path(index["path"]), Path(index["weights"]) if index["weights"] else None
        self.written, self.labels = datetime.fromisoformat(index["written"]), list(map(str, index["labels"]))
        self.whole = [name for name, entry in index["tensors"].items() if "whole" in entry]
        """The tensors that need nothing from the saved file."""
        for each in index["stamps"]:
            recover(Path(each))  # The crash may have come in the middle of a save.
        now = dict(zip(index["stamps"], sizes_and_times(map(Path, index["stamps"])).values(), strict=True))
        self.missing = [Path(path) for path, stamp in now.items() if stamp is None]
        self.changed = [Path(path) for path, stamp in now.items() if stamp and stamp != index["stamps"][path]]

    def usable_key(self) -> str | None:
        """A model that was opened with a key loses it when it is saved in some formats."""
        if not (key := self._index.get("key")):
            return None
        try:
            load(self.path, self.weights, str(key), partial=True)
        except NoSuchKey:
            return None
        return str(key)

    def whole_tensors(self) -> dict[str, Tensor]:
        with _reading(self._folder):
            return {name: self._tensor(self._index["tensors"][name]) for name in self.whole}

    def restore(self, model: Model, control: Control) -> list[str]:
        """Make the edits again, as one entry of the history. Gives the tensors whose edits no longer apply."""

        def fits(entry: Entry) -> bool:
            base = model.tensors.get(entry.get("base", ""))
            return "whole" in entry or (base is not None and checksum(base, control) == entry["checksum"])

        with _reading(self._folder):
            entries, training = self._index["tensors"], None
            tensors = {name: self._tensor(entry, model) for name, entry in entries.items() if fits(entry)}
            left_out = [name for name in entries if name not in tensors]
            # A tensor that could not be renamed stays under its old name.
            needed = {entries[name]["base"] for name in left_out}
            deleted = dict.fromkeys(name for name in self._index["deleted"] if name not in needed)
            if (state := self._index.get("training")) and not left_out:
                slots = {
                    name: {slot: self._tensor(entry, model) for slot, entry in each.items()}
                    for name, each in state["slots"].items()
                }
                training = TrainingState(state["minimizer"], state["steps"], slots, LossCurve(state.get("losses", ())))
                model.settings = {**model.settings, **state.get("settings", {})}
            graph = self._graph(model) if "graph" in self._index else model.graph
        if tensors or deleted or training or graph not in (None, model.graph):
            label = self.labels[0] if len(self.labels) == 1 else f"{len(self.labels)} edits"
            model.commit(f"Restored: {label.removeprefix('Restored: ')}", {**deleted, **tensors}, training, graph=graph)
        return left_out + ["the graph"] * ("graph" in self._index and graph is None)

    def _graph(self, model: Model) -> Graph | None:
        """None if the edits no longer apply. A project lists those that it was saved with; ONNX has them built in."""
        saved, now = (tuple(map(from_json, self._index["graph"][key])) for key in ("saved", "now"))
        if model.graph and (model.graph.edits == saved or (not model.graph.edits and now[: len(saved)] == saved)):
            with suppress(NetloupeError):
                return model.graph.with_edits(now[len(saved) - len(model.graph.edits) :])
        return None

    def _tensor(self, entry: Entry, model: Model | None = None) -> Tensor:
        tensor = (
            model.tensors[entry["base"]] if model and "base" in entry else ArrayTensor.of(self._array(entry["whole"]))
        )
        for positions, values in entry["patches"]:
            tensor = patched(tensor, self._array(positions), self._array(values))
        return tensor

    def _array(self, stored: Entry) -> Array:
        data = (self._folder / Path(stored["file"]).name).read_bytes()
        if zlib.crc32(data) != stored["crc"]:
            raise ValueError("an array does not match its checksum")
        return np.frombuffer(data, DTYPES[stored["dtype"]]).reshape(stored["shape"])


def read_journal(folder: Path) -> Recovered | None:
    """None if its window ended before anything was written."""
    with _reading(folder):
        return Recovered(folder, json.loads((folder / INDEX).read_bytes())) if (folder / INDEX).exists() else None


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    with about(folder):
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError, FileNotFoundError) as error:
            raise FormatError("the journal is damaged") from error
