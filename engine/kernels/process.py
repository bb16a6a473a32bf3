"""What is set for the whole process while any thread computes, and set back when the last one has finished."""

import gc
import threading
from functools import cache
from typing import ClassVar

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

RARER_COLLECTIONS = 10
"""Nearly all that a graph's first run makes lives on. At 10,000 nodes a full collection takes 0.2 s to find that."""
Limits = list[tuple[LibController, int]]

_lock = threading.Lock()


class Computing:
    """Idle BLAS threads spin, and would steal a core from the pool. Large products are cut into jobs instead."""

    _threads: ClassVar = 0
    _usual: ClassVar[tuple[Limits, tuple[int, int, int]]]

    def __enter__(self) -> None:
        shared, own = _blas()
        self._own = _limit(own) if own else own
        with _lock:
            if not Computing._threads:
                young, middle, old = thresholds = gc.get_threshold()
                Computing._usual = _limit(shared), thresholds
                gc.set_threshold(young, middle, min(old * RARER_COLLECTIONS, 2**31 - 1))
            Computing._threads += 1

    def __exit__(self, *_: object) -> None:
        with _lock:
            Computing._threads -= 1
            if not Computing._threads:
                _limit(Computing._usual[0])
                gc.set_threshold(*Computing._usual[1])
        if self._own:
            _limit(self._own)


def _limit(limits: Limits) -> Limits:
    """Gives what they were."""
    before = [(library, library.get_num_threads()) for library, _ in limits]
    # Or else it would ignore every thread but the first that has set a limit.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, threads in limits:
        library.set_num_threads(threads)
    OpenBLASController.clear_controlling_thread(force=True)
    return before


@cache
def _blas() -> tuple[Limits, Limits]:
    """A limit of one for each library: those that hold for the process, and those that hold for a thread."""
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    by_openmp = [each for each in found if each.internal_api == "openblas" and each.threading_layer == "openmp"]
    own = [each for each in found if each.internal_api == "mkl" or each in by_openmp]
    return [(each, 1) for each in found if each not in own], [(each, 1) for each in own]
