"""The files that a save keeps beside its destinations, and what becomes of them if it is killed."""

import json
import os
import re
import secrets
import socket
import time
import zlib
from contextlib import suppress
from pathlib import Path

import psutil

from netloupe.io.staging.system import LONGEST_WAIT, flush, move, remove, replace_unless_open

LEFTOVER = re.compile(r"\.(?P<name>.*)\.(?P<token>(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{8})\.(tmp|old|plan)")
ABANDONED_SECONDS = 24 * 3600
"""For files from another machine, whose processes cannot be seen."""
MOST_PLAN_BYTES = 1 << 20


def new_token() -> str:
    return f"{_host()}-{os.getpid()}-{secrets.token_hex(4)}"


def companion(target: Path, token: str, kind: str) -> Path:
    """`tmp` holds the new contents, `old` the former, and `plan` lists the files that change together."""
    return target.with_name(f"{_prefix(target)}{token}.{kind}")


def replace_together(targets: list[Path], token: str) -> None:
    """Put several files in place. The last one decides: before it is replaced all is undone, after that finished.

    The others are out of the way at that moment, so that no program ever finds a new file beside an old one.
    So is the last one for a moment, if Windows will not replace it because it is open.
    """
    *others, main = targets
    try:
        for target in (main, *others):  # Opening looks for a plan beside the main file, so that one is never missing.
            plan = companion(target, token, "plan")
            plan.write_text(json.dumps([_from(target.parent, each) for each in targets]), "ascii")
            flush(plan)
        _flush_folders(targets)
        for target in filter(Path.exists, others):
            move(target, companion(target, token, "old"))
        _flush_folders(targets)
        if not replace_unless_open(new := companion(main, token, "tmp"), main):
            if main.exists():
                move(main, companion(main, token, "old"))
            move(new, main)
    except BaseException:
        _settle(targets, token)
        raise
    try:
        _settle(targets, token)
    except OSError:
        _settle(targets, token)  # If this fails too, the plan stays, and the next opening finishes the save.


def recover(path: Path) -> None:
    """Finish or undo a save of this file, with any others, that was killed."""
    target = Path(os.path.realpath(path))
    for plan, found in _leftovers(target.parent):
        if plan == companion(target, found["token"], "plan"):
            deadline = time.monotonic() + LONGEST_WAIT
            while plan.exists() and _is_at_work(found) and time.monotonic() < deadline:
                time.sleep(0.01)
            if targets := _planned(plan):
                _settle(targets, found["token"])


def recover_missing(folder: Path) -> None:
    """Bring back the files that killed saves have moved out of the way. A folder's format goes by which are there."""
    for plan, found in _leftovers(folder):
        if plan.suffix == ".plan" and found["host"] == _host() and not psutil.pid_exists(int(found["pid"])):
            targets = _planned(plan)
            if not all(target.exists() for target in targets):
                with suppress(OSError):  # It may have nothing to do with what is being opened.
                    _settle(targets, found["token"])


def sweep(folder: Path) -> None:
    """Remove what killed saves have left, unless one of its files still needs it."""
    leftovers = _leftovers(folder)
    needed = {found["token"] for path, found in leftovers if path.suffix == ".plan" and _planned(path)}
    for path, found in leftovers:
        with suppress(OSError):
            old = time.time() - path.stat().st_mtime > ABANDONED_SECONDS
            dead = not psutil.pid_exists(int(found["pid"])) if found["host"] == _host() else old
            if dead and found["token"] not in needed:
                path.unlink()


def _settle(targets: list[Path], token: str) -> None:
    """May be killed and repeated at any point."""
    *others, main = targets
    decided = not companion(main, token, "tmp").exists()
    with suppress(OSError):
        _flush_folders(targets)
    for target in others:
        if (source := companion(target, token, "tmp" if decided else "old")).exists():
            move(source, target)
    if not decided and not main.exists() and (old := companion(main, token, "old")).exists():
        move(old, main)
    with suppress(OSError):
        _flush_folders(targets)
    for kind in ("old", "plan", "tmp"):
        for target in targets:
            remove(companion(target, token, kind))


def _from(folder: Path, target: Path) -> str:
    """No relative path leads to another drive."""
    return os.path.relpath(target, folder) if target.drive == folder.drive else str(target)


def _planned(plan: Path) -> list[Path]:
    """Nothing if the plan is cut off: then no file has been moved yet."""
    with suppress(OSError, TypeError, ValueError, RecursionError):
        if plan.is_file() and plan.stat().st_size <= MOST_PLAN_BYTES:
            targets = [Path(os.path.realpath(plan.parent / name)) for name in json.loads(plan.read_bytes())]
            return targets if all(target.name for target in targets) else []
    return []


def _leftovers(folder: Path) -> list[tuple[Path, re.Match[str]]]:
    with suppress(OSError):
        return [(folder / found[0], found) for found in map(LEFTOVER.fullmatch, os.listdir(folder)) if found]  # noqa: PTH208
    return []


def _is_at_work(found: re.Match[str]) -> bool:
    pid = int(found["pid"])
    return found["host"] != _host() or (pid != os.getpid() and psutil.pid_exists(pid))


def _flush_folders(targets: list[Path]) -> None:
    for folder in {target.parent for target in targets}:
        flush(folder)


def _prefix(target: Path) -> str:
    """Short enough for any file system, yet different for each name."""
    return f".{target.name[:40]}.{zlib.crc32(os.fsencode(target.name)):08x}."


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
