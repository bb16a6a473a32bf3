"""Flushing, locking, renaming and removing, in which Windows differs from POSIX.

On Windows a file that is open can be neither replaced nor, if it is mapped, removed. If all who have it open allow
it, as `MappedFile` does, it can still be renamed, and marked to go with its last reader.
"""

import errno
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from netloupe.io.binary import windows

LONGEST_WAIT = 5.0
LOCK = ".netloupe.lock"
NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\x00-\x1f]|[. ]$|^(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[1-9¹²³]) *(\.|$)', re.IGNORECASE
)


def check_name(path: Path) -> None:
    """Windows would write to a device, to a hidden stream of another file, or under another name."""
    if sys.platform == "win32" and path.name != ".." and (found := NOT_ON_WINDOWS.search(path.name)):
        raise OSError(errno.EINVAL, f"Windows does not allow {found[0]!r} there in a file's name. Choose another name")


def check_writable(folder: Path) -> None:
    """By trying. On Windows `os.access` passes every folder, and `tempfile` then tries two billion names."""
    (probe := folder / f".{secrets.token_hex(8)}").touch(exist_ok=False)
    remove(probe)


def flush(path: Path) -> None:
    if not path.is_dir():
        _flush(os.open(path, os.O_RDWR))
    elif sys.platform == "win32":
        with suppress(OSError):  # Not every file system can, and NTFS keeps renames in order without it.
            _flush(windows.create_file(path, windows.WRITE, flags=windows.FOLDER))
    else:
        _flush(os.open(path, os.O_RDONLY))


def _flush(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def create_like(target: Path, temporary: Path) -> None:
    """An empty file. Nobody may read the new contents who could not read the old."""
    temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    if sys.platform == "win32" and target.exists():
        windows.copy_access_list(target, temporary)


def copy_permissions(target: Path, temporary: Path) -> None:
    if sys.platform != "win32":
        status = target.stat()
        for owner in (-1, status.st_uid):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(temporary, owner, status.st_gid)
    shutil.copymode(target, temporary)


def replace_unless_open(source: Path, target: Path) -> bool:
    try:
        source.replace(target)
    except PermissionError:
        if sys.platform != "win32":
            raise
        return False
    return True


def move(source: Path, target: Path) -> None:
    """Waits a little: virus scanners and indexers open every new file for a moment."""
    deadline = time.monotonic() + LONGEST_WAIT
    while not replace_unless_open(source, target):
        if time.monotonic() > deadline:
            reason = "another program has the file open, or it is protected. Close that, or save under another name"
            raise OSError(errno.EACCES, reason)
        time.sleep(0.05)


def remove(path: Path) -> None:
    """If it is there. Whoever has it open goes on reading it."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        if sys.platform != "win32":
            raise
        with suppress(OSError):  # It is marked already, or else it is left for `sweep`.
            os.close(windows.create_file(path, windows.DELETE, flags=windows.DELETE_ON_CLOSE))


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Other saves to this folder wait, where the system can lock one. The lock ends with its process."""
    deadline = time.monotonic() + LONGEST_WAIT
    while True:
        try:
            descriptor = _lock(folder)
            break
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise OSError(errno.EBUSY, "another program has locked its folder. Try again") from None
            time.sleep(0.01)
    try:
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _lock(folder: Path) -> int | None:
    if sys.platform == "win32":
        flags = windows.HIDDEN | windows.DELETE_ON_CLOSE
        try:
            return windows.create_file(folder / LOCK, windows.WRITE, windows.SHARE_NOTHING, windows.OPEN_ALWAYS, flags)
        except PermissionError as error:  # It is open, or on its way out.
            raise BlockingIOError from error
    import fcntl

    if not os.access(folder, os.R_OK):
        return None
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise
    except OSError:
        pass  # NFS locks only files.
    return descriptor
