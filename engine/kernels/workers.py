"""The pool of worker threads. Work is cut into jobs by its shape alone, so results never depend on the thread count."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from queue import SimpleQueue

import numpy as np
from threadpoolctl import ThreadpoolController

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import TAKEN, TOTAL, current_control
from netloupe.engine.memory import affordable_threads


def core_count() -> int:
    return affordable_threads(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


@dataclass(frozen=True)
class Settings:
    """How the kernels that a thread starts are to run, and what they have to say about it."""

    threads: int = 1
    exact: bool = False
    methods: list[str] = field(default_factory=list)

    @contextmanager
    def applied(self) -> Iterator[None]:
        outermost, token = _settings.get() is None, _settings.set(self)
        try:
            # Idle BLAS threads spin, and would steal a core from the pool. Large products are cut into jobs instead.
            with _blas().limit(limits=1) if outermost else nullcontext(), np.errstate(all="ignore"):
                yield
        finally:
            _settings.reset(token)


_settings: ContextVar[Settings | None] = ContextVar("settings", default=None)
# Not concurrent.futures: its bookkeeping takes as long as a small layer.
_tasks: SimpleQueue["_Task"] = SimpleQueue()
_workers: list[threading.Thread] = []


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def settings() -> Settings:
    return _settings.get() or Settings()


def note_method(method: str) -> None:
    """Tell the user how the present node is being computed."""
    settings().methods.append(method)


class _Task:
    """One thread's part in some work. Whoever takes `unclaimed` first, a worker or the impatient caller, has it."""

    def __init__(self, work: Callable[[Array], object], counter: Array) -> None:
        self.call: Callable[[], object] | None = partial(work, counter)
        self.error: BaseException | None = None
        self.unclaimed, self.unfinished = threading.Lock(), threading.Lock()
        self.unfinished.acquire()


def _serve() -> None:
    while True:
        task = _tasks.get()
        if task.unclaimed.acquire(blocking=False) and task.call:
            try:
                task.call()
            except BaseException as error:
                task.error = error
            task.call = None  # It holds buffers, which should go back to their pool now.
            task.unfinished.release()


def share(work: Callable[[Array], object], jobs: int) -> None:
    """Have each thread call `work(counter)`, a kernel that takes jobs from the counter until there are none left."""
    control = current_control()
    control.jobs[TAKEN], control.jobs[TOTAL] = 0, jobs
    tasks = [_Task(work, control.jobs) for _ in range(min(settings().threads, jobs) - 1)]
    while len(_workers) < len(tasks):
        _workers.append(worker := threading.Thread(target=_serve, name="netloupe-kernel", daemon=True))
        worker.start()
    for task in tasks:
        _tasks.put(task)
    try:
        work(control.jobs)
    finally:
        for task in tasks:
            if not task.unclaimed.acquire(blocking=False):
                task.unfinished.acquire()
            task.call = None
    for task in tasks:
        if task.error:
            raise task.error
    control.check()


def for_each(job: Callable[[int], object], jobs: int) -> None:
    """Call `job(0)` to `job(jobs - 1)` on the pool. For NumPy calls, which release the GIL."""
    control, numbers = current_control(), itertools.count()

    def work(counter: Array) -> None:
        with np.errstate(all="ignore"):
            while (number := next(numbers)) < jobs and not control.stopped:
                counter[TAKEN] = number
                job(number)

    # In a context of its own, a job that starts a kernel runs it alone, and does not disturb this counter.
    share(lambda counter: Context().run(work, counter), jobs)
