"""What a format may look at to recognise a file."""

import json
import zipfile
from functools import cached_property
from pathlib import Path

from netloupe.io.binary.archives import LOCAL_HEADER, SIGNATURE
from netloupe.io.binary.files import head_of
from netloupe.io.binary.trees import Tree, zip_around


class Probe:
    """What a format may look at to recognise a file or a folder: `path`, `is_folder`, `head` and `members`."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_folder = path, path.is_dir() or zip_around(path) is not None
        self.head = b"" if self.is_folder else head_of(path)
        """The first 4,096 bytes of a file."""

    @property
    def text(self) -> str:
        """The head in whichever encoding of JSON it has."""
        return self.head.decode(json.detect_encoding(self.head), "ignore")

    @property
    def first_member(self) -> str:
        """Of a zip file. Its name is in the head, so it is known even if the file is cut off."""
        if not self.head.startswith(SIGNATURE) or len(self.head) < LOCAL_HEADER.size:
            return ""
        return self.head[LOCAL_HEADER.size :][: LOCAL_HEADER.unpack_from(self.head)[0]].decode(errors="replace")

    @cached_property
    def members(self) -> frozenset[str]:
        """The files in a zip, or in a folder and its own subfolders, as `name` or `subfolder/name`."""
        if self.is_folder:
            return frozenset(Tree(self.path).names(depth=2))
        if not self.first_member:
            return frozenset()
        try:
            with zipfile.ZipFile(self.path) as archive:
                return frozenset(name for name in archive.namelist() if not name.endswith("/"))
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            return frozenset([self.first_member])  # The format that claims it says what is wrong.
