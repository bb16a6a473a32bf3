"""Child processes, for work that holds the GIL or may crash. They start alike from pip's Netloupe and the download."""

import atexit
import math
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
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


def finish(child: "subprocess.Popen[bytes]", check: Callable[[], None], seconds: float = math.inf) -> None:
    """Wait for its end. It is killed if `check` raises, or with `TimeoutError` if it takes longer than `seconds`."""
    deadline = time.monotonic() + seconds
    with child:
        try:
            while child.poll() is None:
                if time.monotonic() > deadline:
                    raise TimeoutError
                check()
                time.sleep(0.02)
        finally:
            child.kill()


class Worker:
    """A child that serves one caller at a time. It is started at the first need, and again after it has ended.

    Its answer is a null byte, with which no text starts, and a pickle. Anything else, such as what a crash or a
    watchdog prints, has it killed.
    """

    def __init__(self, script: Path, **variables: str) -> None:
        self._script, self._variables = script, variables
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._parent = threading.Lock(), 0
        atexit.register(self._stop)

    @contextmanager
    def turn(self) -> Iterator[Callable[[bytes | memoryview], Any]]:
        """Gives a function that sends bytes and returns the answer, or None. An exception ends the child too."""
        with self._lock:
            if not self._process or self._parent != os.getpid() or self._process.poll() is not None:
                self._stop()
                pipe, self._parent = subprocess.PIPE, os.getpid()
                self._process = start(self._script, variables=self._variables, stdin=pipe, stdout=pipe)
            try:
                yield self._ask
            except BaseException:
                self._stop()
                raise

    def _ask(self, data: bytes | memoryview) -> Any:
        assert self._process and self._process.stdin and self._process.stdout
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # On Windows, a broken pipe may be EINVAL.
            self._process.stdin.write(data)
            self._process.stdin.flush()
            if self._process.stdout.read(1) == b"\0":
                return pickle.load(self._process.stdout)
        self._stop()
        return None

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process and self._parent == os.getpid():
            with suppress(OSError), process:
                process.kill()
