"""Where compiled kernels are kept, and the checksums that keep damaged machine code from being run."""

import atexit
import hashlib
import os
import platform
import secrets
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs

from netloupe.engine import cancellation

FOLDER_VARIABLE = "NETLOUPE_CACHE_DIR"
CODE_VARIABLES = ("NETLOUPE_SIMD", "NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")


@cache
def cache_folder() -> Path:
    """Named after everything that the machine code depends on: Numba misses a change in another file's function.

    The sources count by their text alone, so an installation that is moved or made again keeps its kernels.
    """
    facts = [sys.version, platform.node(), *map(version, ("numba", "llvmlite"))]
    facts += [os.environ.get(name, "") for name in CODE_VARIABLES]
    # The kernels inline the constants of `cancellation`.
    for source in (*sorted(Path(__file__).parent.rglob("*.py")), Path(cancellation.__file__)):
        facts += [source.name, source.read_text(encoding="utf-8")]
    name = f"kernels-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"
    folder = Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("netloupe"), name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for each in (folder, *folder.glob("*/")):
            # Not `TemporaryFile`: refused by an access list on Windows, it goes on trying other names.
            (probe := each / secrets.token_hex(8)).touch()
            probe.unlink()
    except OSError:
        # A read-only home. The variable lets a child process compile into the same place.
        os.environ[FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="netloupe-")
        atexit.register(shutil.rmtree, os.environ[FOLDER_VARIABLE], ignore_errors=True)
        (folder := Path(os.environ[FOLDER_VARIABLE], name)).mkdir()
    return folder


def is_sealed(name: str, prefix: str = "") -> bool:
    """Whether the files whose names start with `prefix` are just those that were sealed under `name`."""
    try:
        return (cache_folder() / name).read_bytes() == _checksums(prefix)
    except OSError:
        return False


def seal(name: str, prefix: str = "") -> None:
    """A seal that cannot be written, or is read half-written, costs no more than compiling again."""
    with suppress(OSError):
        (cache_folder() / name).write_bytes(_checksums(prefix))


@contextmanager
def checked_files(kernel: Callable[..., Any]) -> Iterator[None]:
    """Around loading a kernel. Its files are deleted if they are damaged, so that Numba compiles it again."""
    prefix = f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}-"
    if not is_sealed(name := f"{prefix}seal", prefix):
        for file in _files(prefix):
            with suppress(OSError):
                file.unlink()
    yield
    if not is_sealed(name, prefix):
        seal(name, prefix)


def _files(prefix: str) -> list[Path]:
    return sorted(cache_folder().glob(f"*/{prefix}*.nb[ic]"))


def _checksums(prefix: str) -> bytes:
    return repr({file.name: zlib.crc32(file.read_bytes()) for file in _files(prefix)}).encode()
