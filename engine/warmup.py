"""Compiling the kernels. It happens once for each machine and version, and holds the GIL, so a window leaves it to a
child process: `python -m netloupe.engine.warmup`.
"""

import subprocess
import sys

from netloupe.engine.control import Control
from netloupe.engine.errors import NetloupeError
from netloupe.engine.kernels.cache import cache_folder

MARK = "complete"


def is_warm() -> bool:
    """Whether a run will start without compiling."""
    return (cache_folder() / MARK).exists()


def warm_up(control: Control | None = None) -> None:
    """Fill the cache in a child process, and wait for it without holding the GIL. Returns at once if it is full."""
    if is_warm():
        return
    control = control or Control()
    control.report(0, 1, "Compiling the kernels for this processor (once only)")
    # -P keeps the working folder, which may hold anything, off the child's import path.
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        try:
            while True:
                try:
                    complaint = child.communicate(timeout=0.05)[1]
                    break
                except subprocess.TimeoutExpired:
                    control.check()
        finally:
            child.kill()
    if child.returncode:
        last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise NetloupeError(f"The kernels could not be compiled: {last_line}")


def compile_kernels() -> None:
    from netloupe.engine.kernels.exercise import exercise

    exercise()
    (cache_folder() / MARK).touch()


if __name__ == "__main__":
    compile_kernels()
