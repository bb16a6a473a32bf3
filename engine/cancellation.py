"""Progress and cancellation for long work, shared between the thread that works and the one that watches."""

import sys
import threading
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

from netloupe.engine.errors import Stopped

TAKEN, TOTAL, STOP = range(3)
LONGEST_WAIT, QUICK_SWITCH, ITEMS_BETWEEN_CHECKS = 0.1, 1e-4, 8
_WHOLE = (0.0, 1.0)
_way_is_clear = threading.Event()
_way_is_clear.set()

Item = TypeVar("Item")


class Control:
    """Progress and cancellation. Pass one as `control=`; any thread may then read its `fraction`, or `stop()` it."""

    def __init__(self) -> None:
        self.activity = ""
        self._done, self._parts = 0, 1
        self._span = _WHOLE
        # Kernels cannot see Python objects: they count their jobs in these cells, and watch STOP.
        self.jobs = array("q", (0, 0, 0))
        self.address = self.jobs.buffer_info()[0]

    def stop(self) -> None:
        self.jobs[STOP] = 1

    @property
    def stopped(self) -> bool:
        return bool(self.jobs[STOP])

    @property
    def fraction(self) -> float:
        """From 0 to 1: the parts that are done, and the running kernel's share of the next."""
        taken, total, _ = self.jobs.tolist()
        start, length = self._span
        return float(start + length * min(1.0, (self._done + min(taken, total) / max(total, 1)) / self._parts))

    def check(self) -> None:
        if not _way_is_clear.is_set() and threading.current_thread() is not threading.main_thread():
            _way_is_clear.wait(LONGEST_WAIT)
        if self.jobs[STOP]:
            raise Stopped

    def report(self, done: int, parts: int, activity: str = "") -> None:
        """Called by the work before each of its parts. Raises `Stopped` if it should not go on."""
        self.check()
        self.jobs[TAKEN] = 0
        self._done, self._parts = done, max(parts, 1)
        if self._span is _WHOLE:
            self.activity = activity

    @contextmanager
    def part(self, done: int, parts: int) -> Iterator[None]:
        """What is reported inside counts as one of several equal parts of the work, and leaves `activity` alone."""
        start, length = outer = self._span
        self.report(0, 1, self.activity)
        self._span = start + length * done / parts, length / parts
        try:
            yield
        finally:
            self._span, self._done, self._parts, self.jobs[TAKEN] = outer, done + 1, parts, 0

    def governing(self) -> "Assigned[Control | None]":
        """Put the kernels that this thread starts under this control."""
        return Assigned(_current, self)


class Assigned(Generic[Item]):
    """A context variable's value for a block. Every step enters a few, and a generator would take thrice as long."""

    def __init__(self, variable: ContextVar[Item], value: Item) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


_current: ContextVar[Control | None] = ContextVar("control", default=None)


def current_control() -> Control:
    return _current.get() or Control()


def cancellable(items: Iterable[Item]) -> Iterator[Item]:
    """For a long loop that is handed no control: it obeys the one that governs its thread."""
    control = _current.get()
    for count, item in enumerate(items):
        if control and not count % ITEMS_BETWEEN_CHECKS:
            control.check()
        yield item


@contextmanager
def right_of_way() -> Iterator[None]:
    """For the main thread: other work pauses at its next check until this block is done.

    Qt gives up the GIL at nearly every call, and beside a busy thread waits 5 ms each time to get it back.
    """
    if not _way_is_clear.is_set():
        yield
        return
    usual = sys.getswitchinterval()
    _way_is_clear.clear()
    sys.setswitchinterval(QUICK_SWITCH)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
        _way_is_clear.set()
