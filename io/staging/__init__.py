"""All-or-nothing writing: files are written beside their destinations, and take their places only when whole."""

import errno
import filecmp
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from netloupe.io.binary.databases import is_database, locked_for_replacing, roll_back
from netloupe.io.binary.stamps import Stamp, Status, let_go_of, stamps_of, status_of
from netloupe.io.errors import DataLoss, FileChanged
from netloupe.io.staging.recovery import companion, new_token, recover, replace_together, sweep
from netloupe.io.staging.system import (
    check_name,
    copy_permissions,
    create_like,
    flush,
    locked_folder,
    remove,
    replace_unless_open,
)


class Staging:
    """Every write goes through one. On leaving the `with` block the files are put in place, or else thrown away."""

    def __init__(
        self, stamps: dict[Path, Stamp] | None = None, *, inputs: Iterable[Path] = (), overwrite: bool = False
    ) -> None:
        """`stamps` says how files were when last read or written, and is kept up to date.

        `inputs` are the files that the work reads, and must not replace. `overwrite` allows every loss.
        """
        self.destinations: list[Path] = []
        self.overwrite = overwrite
        self.named: set[Path] = set()
        self._stamps, self._inputs = stamps, list(inputs)
        self._found: dict[Path, Stamp] = {}
        """The other destinations, as they were when they were first checked."""
        self._temporaries: dict[Path, Path] = {}
        self._made: list[Path] = []
        self._token = new_token()

    def name(self, files: Iterable[Path]) -> None:
        """These are what the user asked for. Once any is named, no other file that exists may be replaced."""
        self.named |= {file.resolve() for file in files}

    def is_unchanged(self, destination: Path) -> bool:
        """Since it was last read or written."""
        stamp = (self._stamps or {}).get(target := destination.resolve())
        return stamp is not None and stamp.matches(target)

    def refuse_loss(self, reason: str, path: Path) -> None:
        if not self.overwrite:
            raise DataLoss(reason, path)

    def check(self, destination: Path) -> None:
        """Refuse a destination that may not be written."""
        check_name(destination)
        target = destination.resolve()
        if target.exists() and not target.is_file():
            raise OSError(errno.EISDIR, "this is not a file. Choose another name")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "the file is read-only. Save under another name")
        if not target.parent.is_dir():
            raise OSError(errno.ENOENT, "its folder does not exist. Create that first")
        if not os.access(target.parent, os.W_OK):
            raise OSError(errno.EACCES, "its folder is read-only. Save to another folder")
        if target.exists() and any(os.path.exists(each) and target.samefile(each) for each in self._inputs):  # noqa: PTH110
            self.refuse_loss("this is one of the files that are being read. Save under another name", destination)
        if self.named and target not in self.named and target.exists():
            reason = "this file was not named, but the save would replace it. Name it, or save under another name"
            self.refuse_loss(reason, destination)
        stamp = (self._stamps or {}).get(target) or self._found.setdefault(target, Stamp(status_of(target)))
        if not self.overwrite and not stamp.matches(target):
            deed = "changed" if target.exists() else "removed"
            when = "since it was opened or saved" if target in (self._stamps or ()) else "during this save"
            raise FileChanged(f"another program has {deed} the file {when}. Save under another name", destination)

    def prepare(self, destination: Path) -> None:
        """Clear up after killed saves, and `check`."""
        check_name(destination)
        recover(destination)
        roll_back(destination)
        sweep(destination.resolve().parent)
        self.check(destination)

    def make_folder(self, folder: Path) -> None:
        """With those above it. They go again if they are left empty."""
        for each in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
            check_name(each)
            each.mkdir()
            self._made.append(each)

    def file(self, destination: Path) -> Path:
        """A new empty file to write. Ask last for the one that refers to the others."""
        target = destination.resolve()  # A symbolic link stays one.
        if target in self._temporaries:
            raise OSError(errno.EINVAL, "two parts of the model would go to this one file. Give each its own name")
        self.prepare(destination)
        temporary = companion(target, self._token, "tmp")
        create_like(target, temporary)
        self._temporaries[target] = temporary
        self.destinations.append(destination)
        return temporary

    @property
    def is_pending(self) -> bool:
        return bool(self._temporaries)

    def restamp(self, destination: Path, status: Status, *, written: bool) -> None:
        """A change in place has ended. If it was rolled back, only the file's time is another."""
        if self._stamps is not None and written:
            self._stamps |= stamps_of({destination.resolve(): status})
        elif self._stamps and not self.overwrite and (stamp := self._stamps.get(destination.resolve())):
            stamp.status = status

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self._commit()
        finally:
            if not any(companion(target, self._token, "plan").exists() for target in self._temporaries):
                for temporary in self._temporaries.values():
                    remove(temporary)
            for folder in reversed(self._made):
                with suppress(OSError):
                    folder.rmdir()

    def _commit(self) -> None:
        # Often only one file of a pair differs, and then one rename does it.
        staged = list(self._temporaries)
        targets = [each for each in staged if len(staged) == 1 or not self._is_same(each)] or staged[-1:]
        for target in targets:
            flush(temporary := self._temporaries[target])
            if target.exists():
                copy_permissions(target, temporary)
                if sys.platform == "win32":
                    let_go_of(target)
        if not targets:
            return
        # Without the locks, another save could land between the last check and the rename, and be lost.
        with locked_folder(targets[-1].parent), ExitStack() as locks:
            retirements = [locks.enter_context(locked_for_replacing(target)) for target in targets]
            for destination in self.destinations:
                self.check(destination)
            for retire_journals in retirements:
                retire_journals()
            statuses = {target: status_of(self._temporaries[target]) for target in targets}
            if len(targets) > 1 or not replace_unless_open(self._temporaries[targets[0]], targets[0]):
                replace_together(targets, self._token)
        with suppress(OSError):  # Not every file system can, and the files are in place by now.
            flush(targets[-1].parent)
        if self._stamps is not None:
            self._stamps |= stamps_of({target: status_of(target) for target in self._temporaries} | statuses)

    def _is_same(self, target: Path) -> bool:
        is_plain = target.exists() and not is_database(target)
        return is_plain and filecmp.cmp(target, self._temporaries[target], shallow=False)
