"""The kernels: compiled in the background, then used by the run and by training in turn."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from netloupe.engine import Control
from netloupe.engine.warmup import is_warm, load_kernels, warm_up


class Kernels:
    def __init__(self) -> None:
        self._compiled, self._in_use = threading.Event(), threading.Lock()

    def compile(self, control: Control) -> None:
        try:
            warm_up(control)
        finally:
            self._compiled.set()

    @contextmanager
    def turn(self, control: Control) -> Iterator[None]:
        """Both Minimize and training change the model, which only one thread may do at a time."""
        control.report(0, 1, "Waiting for the kernels")
        while not (self._compiled.wait(0.05) and self._in_use.acquire(timeout=0.05)):
            control.check()
        try:
            control.report(0, 1, "Preparing the run")
            _load()
            yield
        finally:
            self._in_use.release()

    def wait(self, control: Control) -> None:
        """For work that changes no model, and so need not hold up the debugger once the kernels are there."""
        with self.turn(control):
            pass


@cache
def _load() -> None:
    """Or else the first node to use each kernel would be charged for reading it from the cache."""
    if is_warm():
        load_kernels()
