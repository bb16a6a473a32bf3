"""The pool of worker threads. Work is cut into jobs by its shape alone, so results never depend on the thread count."""

import itertools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from netloupe.engine.arrays import Array
from netloupe.engine.control import TAKEN, TOTAL, current_control


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    """How the kernels that a thread starts are to run, and what they have to say about it."""

    threads: int = 1
    exact: bool = False
    methods: list[str] = field(default_factory=list)

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _settings.set(self)
        try:
            # Idle BLAS threads spin, and would steal a core from the pool. Large products are cut into jobs instead.
            with _blas().limit(limits=1), np.errstate(all="ignore"):
                yield
        finally:
            _settings.reset(token)


_settings: ContextVar[Settings | None] = ContextVar("settings", default=None)
_pool = ThreadPoolExecutor(max_workers=256, thread_name_prefix="netloupe-kernel")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def settings() -> Settings:
    return _settings.get() or Settings()


def note_method(method: str) -> None:
    """Tell the user how the present node is being computed."""
    settings().methods.append(method)


def share(work: Callable[[Array], object], jobs: int) -> None:
    """Have each thread call `work(counter)`, a kernel that takes jobs from the counter until there are none left."""
    control = current_control()
    control.jobs[TAKEN], control.jobs[TOTAL] = 0, jobs
    helpers = [_pool.submit(work, control.jobs) for _ in range(min(settings().threads, jobs) - 1)]
    try:
        work(control.jobs)
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    control.check()


def for_each(job: Callable[[int], object], jobs: int) -> None:
    """Call `job(0)` to `job(jobs - 1)` on the pool. For NumPy calls, which release the GIL."""
    control, numbers = current_control(), itertools.count()

    def work(counter: Array) -> None:
        with np.errstate(all="ignore"):
            while (number := next(numbers)) < jobs and not control.stopped:
                counter[TAKEN] = number
                job(number)

    share(work, jobs)
