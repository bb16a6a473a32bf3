"""Garbage collection that does not stall the window.

A full collection walks every object while it holds the GIL: 0.4 s with a graph of 20,000 nodes. So whatever survives
a slow one is left out of the next, and looked at again only when a model has been closed and the window is at rest.
"""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from PySide6.QtCore import QTimer

from netloupe.gui.state.workers import Workers

SLOW = 0.015
REST_MILLISECONDS = 8000
MANY_OBJECTS = 50_000


class Collector(QTimer):
    """`start` it when much has become garbage."""

    def __init__(self, workers: Workers) -> None:
        super().__init__(workers, singleShot=True, interval=REST_MILLISECONDS)
        self._workers = workers
        self.timeout.connect(self._collect)
        _watch_collections()

    def _collect(self) -> None:
        if self._workers.busy:
            self.start()
        else:
            gc.unfreeze()
            gc.collect()


@contextmanager
def collection_paused() -> Iterator[None]:
    """For work on a graph. Nearly all that it makes lives on, so collecting meanwhile would only slow it."""
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > MANY_OBJECTS:
            gc.freeze()
        gc.enable()


@cache
def _watch_collections() -> None:
    started = [0.0]

    def watch(phase: str, _: object) -> None:
        if phase == "start":
            started[0] = time.thread_time()
        elif time.thread_time() - started[0] > SLOW:
            gc.freeze()

    gc.callbacks.append(watch)
