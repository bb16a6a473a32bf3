"""All-or-nothing writing: files are written beside their destinations, and take their places only when whole."""

import errno
import filecmp
import os
import shutil
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from netloupe.io.errors import FileChanged
from netloupe.io.recovery import companion, flush, new_token, recover, replace_together, sweep
from netloupe.io.stamps import BY_HEADER, Stamp, header_stamp, stamp_of


class Staging:
    """On leaving the `with` block the files are put in place, or after an error thrown away."""

    def __init__(self, stamps: dict[Path, Stamp] | None = None, *, overwrite: bool = False) -> None:
        """`stamps` says how files were when last read or written, and is kept up to date."""
        self.destinations: list[Path] = []
        self._stamps, self._overwrite = {} if stamps is None else stamps, overwrite
        self._temporaries: dict[Path, Path] = {}
        self._token = new_token()

    def knows(self, destination: Path) -> bool:
        return destination.resolve() in self._stamps

    def is_unchanged(self, destination: Path) -> bool:
        known = self._stamps.get(target := destination.resolve())
        return known == (header_stamp if known and known[0] == BY_HEADER else stamp_of)(target)

    def check(self, destination: Path) -> None:
        """Refuse a destination that may not be written."""
        target = destination.resolve()
        if target.exists() and not target.is_file():
            raise OSError(errno.EISDIR, "this is not a file. Choose another name")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "the file is read-only. Save under another name")
        if not target.parent.is_dir():
            raise OSError(errno.ENOENT, "its folder does not exist. Create that first")
        if not os.access(target.parent, os.W_OK):
            raise OSError(errno.EACCES, "its folder is read-only. Save to another folder")
        if self.knows(target) and not self.is_unchanged(target) and not self._overwrite:
            deed = "changed" if target.exists() else "removed"
            reason = f"another program has {deed} the file since it was opened or saved. Save under another name"
            raise FileChanged(reason, destination)

    def prepare(self, destination: Path) -> None:
        """Clear up after killed saves, and `check`."""
        recover(destination)
        sweep(destination.resolve().parent)
        self.check(destination)

    def file(self, destination: Path) -> Path:
        """A new empty file to write. Ask last for the one that refers to the others."""
        target = destination.resolve()  # A symbolic link stays one.
        if target in self._temporaries:
            raise OSError(errno.EINVAL, "two parts of the model would go to this one file. Give each its own name")
        self.prepare(destination)
        temporary = companion(target, self._token, "tmp")
        # Nobody may read the new contents who could not read the old.
        temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        self._temporaries[target] = temporary
        self.destinations.append(destination)
        return temporary

    @property
    def is_pending(self) -> bool:
        return bool(self._temporaries)

    def restamp(self, destination: Path, stamp: Stamp = ()) -> None:
        """The file is as this save has left it."""
        self._stamps[destination.resolve()] = stamp or stamp_of(destination.resolve())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self._commit()
        finally:
            if not any(companion(target, self._token, "plan").exists() for target in self._temporaries):
                for temporary in self._temporaries.values():
                    temporary.unlink(missing_ok=True)

    def _commit(self) -> None:
        # Often only one file of a pair differs, and then one rename does it.
        targets = [each for each in self._temporaries if len(self._temporaries) == 1 or not self._is_same(each)]
        for target in targets:
            flush(temporary := self._temporaries[target])
            if target.exists():
                _copy_permissions(target, temporary)
        for destination in self.destinations:
            self.check(destination)
        if len(targets) > 1:
            replace_together(targets, self._token)
        elif targets:
            self._temporaries[targets[0]].replace(targets[0])
            with suppress(OSError):  # Not every file system can, and the file is in place by now.
                flush(targets[0].parent)
        for target in self._temporaries:
            self.restamp(target)

    def _is_same(self, target: Path) -> bool:
        return target.exists() and filecmp.cmp(target, self._temporaries[target], shallow=False)


def _copy_permissions(target: Path, temporary: Path) -> None:
    if os.name == "posix":
        status = target.stat()
        for owner in (-1, status.st_uid):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(temporary, owner, status.st_gid)
    shutil.copymode(target, temporary)
