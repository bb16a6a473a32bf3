"""Child processes, for work that holds the GIL or may crash. They start alike from pip's Netloupe and the download."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netloupe.engine.installation import IS_BUNDLE

SCRIPT_FLAG = "--child-script"
"""The download has no `python`, so its own program runs the script that follows this."""


def start(
    script: str | Path, *arguments: str, variables: Mapping[str, str] | None = None, **options: Any
) -> "subprocess.Popen[bytes]":
    """Run one of Netloupe's files as `__main__`. The options are `Popen`'s, and a stream that they omit is null.

    The child imports from where this process does, but never from the working folder, which may be a model's.
    """
    places = [each for each in map(Path, sys.path) if each.is_absolute() and each.exists() and not each.samefile(".")]
    environment = {**os.environ, **(variables or {}), "PYTHONPATH": os.pathsep.join(map(str, places))}
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NO_WINDOW
    command = [sys.executable, SCRIPT_FLAG if IS_BUNDLE else "-P", str(script), *arguments]
    streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    return subprocess.Popen(command, env=environment, **(streams | options))
