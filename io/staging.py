"""All-or-nothing writing: files are written beside their destinations, and take their places only when whole."""

import errno
import os
import secrets
import shutil
from pathlib import Path
from types import TracebackType
from typing import Self


class Staging:
    """On leaving the `with` block the files are put in place, or after an error thrown away."""

    def __init__(self) -> None:
        self.destinations: list[Path] = []
        self._temporaries: dict[Path, Path] = {}

    def file(self, destination: Path) -> Path:
        """A new empty file to write. Files take their places in the order in which they were asked for."""
        target = destination.resolve()  # A symbolic link stays one.
        if target in self._temporaries:
            raise OSError(errno.EINVAL, "two parts of the model would go to this one file. Give each its own name")
        if target.exists() and not target.is_file():
            raise OSError(errno.EISDIR, "this is not a file. Choose another name")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "the file is read-only. Save under another name")
        if not target.parent.is_dir():
            raise OSError(errno.ENOENT, "its folder does not exist. Create that first")
        temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
        # Nobody may read the new contents who could not read the old.
        temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        self._temporaries[target] = temporary
        self.destinations.append(destination)
        return temporary

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self._commit()
        finally:
            for temporary in self._temporaries.values():
                temporary.unlink(missing_ok=True)

    def _commit(self) -> None:
        for target, temporary in self._temporaries.items():
            _flush(temporary, os.O_RDWR)
            if target.exists():
                shutil.copymode(target, temporary)
        for target, temporary in self._temporaries.items():
            temporary.replace(target)
        if os.name == "posix":
            for folder in {target.parent for target in self._temporaries}:
                _flush(folder, os.O_RDONLY)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
