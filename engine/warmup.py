"""Compiling the kernels. It happens once for each machine and version, and holds the GIL, so it is left to child
processes. `python -m netloupe.engine.warmup` does it ahead of time.
"""

import sys
import tempfile
import time
from contextlib import ExitStack

from netloupe.engine.cancellation import Control
from netloupe.engine.children import start
from netloupe.engine.errors import NetloupeError
from netloupe.engine.kernels.cache import is_sealed, seal

MARK = "complete"
HALVES = ("exercise_convolutions", "exercise_the_rest")
"""They take about as long as each other, and share little code."""


def is_warm() -> bool:
    """Whether a run will start without compiling."""
    return is_sealed(MARK)


def warm_up(control: Control | None = None) -> None:
    """Fill the cache, and wait for that without holding the GIL. Returns at once if it is full."""
    if is_warm():
        return
    control = control or Control()
    control.report(0, 1, "Compiling the kernels for this processor (once only)")
    with ExitStack() as stack:
        complaints, children = stack.enter_context(tempfile.TemporaryFile()), []
        for half in HALVES:
            children.append(start(__file__, half, stdout=complaints, stderr=complaints))
            stack.enter_context(children[-1])
            stack.callback(children[-1].kill)
        while any(child.poll() is None for child in children):
            control.check()
            time.sleep(0.05)
        if any(child.returncode for child in children):
            complaints.seek(0)
            last_line = complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise NetloupeError(f"The kernels could not be compiled: {last_line}")
    seal(MARK)


def load_kernels() -> None:
    """Read them all from the cache now, so that no step is charged for that."""
    from netloupe.engine.kernels import precompile

    precompile.exercise_convolutions()
    precompile.exercise_the_rest()


if __name__ == "__main__":
    if sys.argv[1:]:
        from netloupe.engine.kernels import precompile

        getattr(precompile, sys.argv[1])()
    else:
        warm_up()
