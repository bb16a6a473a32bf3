"""Writing unsaved edits down, so that they outlive a crash.

A journal is a folder of arrays, each written once, and an index that is replaced when they are all on disk. The index
has an entry for each tensor that differs from the saved file: a `whole` array, or else the name and checksum of a
saved `base`; and `patches` to lay over that, each of flat positions and values. Version 2 is written only
if the `graph` was edited too: it lists the edits that the file was `saved` with, and those that there are `now`.
"""

import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import platformdirs

from netloupe.engine import Control, Tensor
from netloupe.engine.model.boxes import pieces, slices, whole
from netloupe.engine.model.deltas import BLOCK, delta
from netloupe.engine.model.model import Revision
from netloupe.engine.model.tensors import ArrayTensor, patches_of
from netloupe.engine.surgery.storing import to_json
from netloupe.io.binary.files import raw_bytes
from netloupe.io.errors import about
from netloupe.io.journal.basis import Basis
from netloupe.io.staging import Staging
from netloupe.io.staging.system import remove

FOLDER_VARIABLE, INDEX = "NETLOUPE_DATA_DIR", "index.json"
FIRST_VERSION, VERSION = 1, 2
RESUMED = ("training", "inputs")
"""The settings that a training needs in order to go on."""
Entry = dict[str, Any]


def journals_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_data_dir("netloupe"), "journals")


def remove_journal(folder: Path) -> None:
    """The index goes first, so that a crash meanwhile does not leave what looks like a damaged journal."""
    with suppress(OSError):
        (folder / INDEX).unlink()
    shutil.rmtree(folder, ignore_errors=True)


def checksum(tensor: Tensor, control: Control) -> int:
    total = zlib.crc32(f"{tensor.dtype.name}{list(tensor.shape)}".encode())
    for block in _blocks(tensor, control):
        total = zlib.crc32(block, total)
    return total


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.forget()

    def forget(self) -> None:
        """Nothing that has been written is relied on any more."""
        self._entries: WeakKeyDictionary[Tensor, Entry] = WeakKeyDictionary()
        self._checksums: WeakKeyDictionary[Tensor, int] = WeakKeyDictionary()
        self._basis: Basis | None = None

    def write(self, basis: Basis, revision: Revision, labels: list[str], control: Control) -> None:
        if basis is not self._basis:
            # Whole arrays do not depend on the saved file.
            self._entries = WeakKeyDictionary({key: each for key, each in self._entries.items() if "whole" in each})
            self._basis = basis
        saved = basis.revision.tensors
        kin = {tensor.root: name for name, tensor in saved.items()}
        entries: list[Entry] = []

        def entry(tensor: Tensor, name: str | None = None) -> Entry:
            if tensor not in self._entries:
                like = kin.get(tensor.root, name if name in saved else None) if basis.exact else None
                self._entries[tensor] = self._describe(tensor, (like, saved[like]) if like else None, control)
            entries.append(self._entries[tensor])
            return entries[-1]

        with about(self._folder):
            self._folder.mkdir(0o700, exist_ok=True)
            index = {
                "version": FIRST_VERSION,
                "written": datetime.now(UTC).isoformat(),
                "path": str(basis.path.absolute()),
                "weights": basis.weights and str(basis.weights.absolute()),
                "key": basis.key,
                "stamps": basis.stamps,
                "labels": labels,
                "tensors": {
                    name: entry(each, name) for name, each in revision.tensors.items() if each is not saved.get(name)
                },
                "deleted": [name for name in saved if name not in revision.tensors],
            }
            if revision.graph and basis.revision.graph and revision.graph.edits != basis.revision.graph.edits:
                lists = {"saved": basis.revision.graph.edits, "now": revision.graph.edits}
                index |= {"version": VERSION, "graph": {key: list(map(to_json, each)) for key, each in lists.items()}}
            if (training := revision.training) and training is not basis.revision.training:
                auxiliary = {
                    name: {slot: entry(each) for slot, each in slots.items()}
                    for name, slots in training.auxiliary.items()
                }
                index["training"] = {
                    "minimizer": {**training.minimizer},
                    "steps": training.steps,
                    "slots": auxiliary,
                    "losses": list(training.losses),
                    "settings": {topic: data for topic, data in basis.model.settings.items() if topic in RESUMED},
                }
            with Staging() as staging:
                staging.file(self._folder / INDEX).write_text(json.dumps(index), "ascii")
            self._keep_only({name for each in entries for name in _files(each)})

    def _describe(self, tensor: Tensor, like: tuple[str, Tensor] | None, control: Control) -> Entry:
        """As a patch of the nearest thing that is on disk already: in the journal, or else in the saved file."""
        older = next((each.base for each in patches_of(tensor) if each.base in self._entries), None)
        if older is None and tensor.depth and not (like and like[1].root is tensor.root):
            self._entries[older := tensor.root] = self._describe(tensor.root, like, control)
        against = older or (like[1] if like else None)
        if against is None or (cells := delta(tensor, against, control)) is None:
            return {"whole": self._store(tensor, control), "patches": []}
        if like and not older:
            if against not in self._checksums:
                self._checksums[against] = checksum(against, control)
            base: Entry = {"base": like[0], "checksum": self._checksums[against], "patches": []}
        else:
            base = self._entries[against]
        arrays = (cells.positions, cells.new)
        patch = [[self._store(ArrayTensor.of(array), control) for array in arrays]] if cells.positions.size else []
        return base | {"patches": base["patches"] + patch}

    def _store(self, tensor: Tensor, control: Control) -> Entry:
        name, total = secrets.token_hex(8), 0
        with Staging() as staging, staging.file(self._folder / name).open("wb") as file:
            for block in _blocks(tensor, control):
                file.write(block)
                total = zlib.crc32(block, total)
        return {"file": name, "dtype": tensor.dtype.name, "shape": list(map(int, tensor.shape)), "crc": total}

    def _keep_only(self, files: set[str]) -> None:
        self._entries = WeakKeyDictionary({key: each for key, each in self._entries.items() if _files(each) <= files})
        for path in self._folder.iterdir():
            if path.name != INDEX and path.name not in files:
                remove(path)


def _files(entry: Entry) -> set[str]:
    arrays = [entry.get("whole"), *(array for patch in entry["patches"] for array in patch)]
    return {array["file"] for array in arrays if array}


def _blocks(tensor: Tensor, control: Control) -> Iterator[memoryview]:
    """The bytes in row-major order, without holding all of a large tensor in memory."""
    tensor = tensor.sliceable()
    for box in pieces(whole(tensor.shape), BLOCK) if tensor.size else ():
        control.check()
        yield raw_bytes(tensor.read(slices(box)))
