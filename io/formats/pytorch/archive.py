"""The zip that `torch.save`, `torch.jit.save` and `torch.export.save` all write."""

import io
from typing import Any

from netloupe.engine.memory import MB, size_text
from netloupe.io.binary.archives import Member, NestedFile, members
from netloupe.io.binary.files import MappedFile
from netloupe.io.errors import FETCH_AGAIN, FormatError
from netloupe.io.formats.pytorch import pickles

MAX_PICKLE_BYTES = 64 * MB
BIG_ENDIAN = "it was written on a big-endian machine. Load it and save it again with PyTorch"
MARKS = ("data.pkl", "archive_format")
"""One of these lies in the root folder."""


class Archive:
    def __init__(self, file: MappedFile) -> None:
        found = members(file)
        root = next((name.partition("/")[0] + "/" for name in found if name.partition("/")[2] in MARKS), "")
        self.file = file
        self.records = {name.removeprefix(root): member for name, member in found.items() if name.startswith(root)}
        """By their names below the root folder, if there is one."""
        if (order := self.records.get("byteorder")) and order.read(8) != b"little":
            raise FormatError(BIG_ENDIAN)

    def record(self, name: str) -> Member:
        if name not in self.records:
            raise FormatError(f"it lacks the record '{name}'. {FETCH_AGAIN}")
        return self.records[name]

    def saved(self, stem: str = "data") -> tuple[Any, dict[str, Member]]:
        """What `<stem>.pkl` holds, inert, and the storages in `<stem>/` that `tensors.rebuilt` needs with it."""
        if f"{stem}.pkl" not in self.records:
            raise FormatError("this zip file is not a PyTorch checkpoint. If there is a model in it, unpack that")
        if (pickle := self.records[f"{stem}.pkl"]).size > MAX_PICKLE_BYTES:
            raise FormatError(f"a checkpoint may have at most {size_text(MAX_PICKLE_BYTES)} besides its tensors")
        folder = f"{stem}/"
        storages = {name.removeprefix(folder): each for name, each in self.records.items() if name.startswith(folder)}
        return pickles.read(io.BytesIO(pickle.read()), []), storages

    def nested(self, name: str) -> "Archive":
        """A record that is itself what `torch.save` wrote. Its tensors are saved back like any other."""
        return Archive(NestedFile(self.record(name)))
