"""Where compiled kernels are kept."""

import hashlib
import os
import platform
import sys
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs

FOLDER_VARIABLE = "NETLOUPE_CACHE_DIR"
CODE_VARIABLES = ("NETLOUPE_SIMD", "NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")


@cache
def cache_folder() -> Path:
    """Named after everything that the machine code depends on: Numba misses a change in another file's function."""
    facts = [sys.version, version("numba"), platform.node(), *(os.environ.get(name, "") for name in CODE_VARIABLES)]
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        facts += [str(source), str(source.stat().st_mtime), source.read_text(encoding="utf-8")]
    name = f"kernels-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"
    folder = Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("netloupe"), name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        # A read-only home. The variable lets a child process compile into the same place.
        os.environ[FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="netloupe-")
        (folder := Path(os.environ[FOLDER_VARIABLE], name)).mkdir()
    return folder
