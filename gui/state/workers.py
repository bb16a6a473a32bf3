"""Nothing slow runs on the GUI thread: it goes to a queue, and its answer comes back as a call on the GUI thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QDialog

from netloupe.engine import Control, Stopped
from netloupe.engine.cancellation import right_of_way
from netloupe.engine.errors import GraphChanged

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Job:
    done: Callable[[Any], object]
    failed: Callable[[BaseException], object]
    activity: str
    control: Control = field(default_factory=Control)


class TaskQueue(QObject):
    """One thread that takes requests in order. A request must hold all that it needs, and touch no widget."""

    changed = Signal()
    abandoned = Signal()
    """A request was stopped and no other has taken its place, so what it was to replace may be out of date."""
    _finished = Signal(object, object)

    def __init__(self, name: str, workers: "Workers") -> None:
        super().__init__(workers)
        self._workers = workers
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=f"netloupe-{name}")
        self._jobs: list[Job] = []
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def current(self) -> Job | None:
        return self._jobs[0] if self._jobs else None

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def submit(
        self,
        work: Callable[[Control], Result],
        done: Callable[[Result], object] = lambda _: None,
        failed: Callable[[BaseException], object] | None = None,
        activity: str = "",
    ) -> Job:
        """Queue `work`. With an `activity`, the status bar tells of it. A stopped request gets no answer."""
        job = Job(done, failed or self._workers.failed.emit, activity)
        if self._workers.closed:
            return job

        def perform() -> Result:
            job.control.check()
            with job.control.governing():
                return work(job.control)

        self._jobs.append(job)
        self._thread.submit(perform).add_done_callback(lambda future: self._finished.emit(job, future))
        self.changed.emit()
        return job

    def replace(
        self,
        work: Callable[[Control], Result],
        done: Callable[[Result], object],
        failed: Callable[[BaseException], object] | None = None,
        activity: str = "",
    ) -> None:
        """Submit a request that supersedes all earlier ones."""
        self.stop()
        self.submit(work, done, failed, activity)

    def holds(self, job: Job | None) -> bool:
        return job in self._jobs

    def stop(self) -> None:
        for job in self._jobs:
            job.control.stop()

    def lend_to(self, dialog: QDialog) -> None:
        """No answer reaches it once it has closed, even to a request that it made while closing, as focus left it."""
        dialog.finished.connect(self.stop)
        dialog.destroyed.connect(self.stop)

    def join(self) -> None:
        self._thread.shutdown()

    @right_of_way()
    def _deliver(self, job: Job, future: Future[Any]) -> None:
        self._jobs.remove(job)
        error = future.exception()
        try:
            if job.control.stopped or isinstance(error, Stopped):
                if not (self._jobs or self._workers.closed):
                    self.abandoned.emit()
            elif isinstance(error, GraphChanged):
                pass  # An edit has overtaken it. The news of that follows, and the work is asked for again.
            elif error:
                job.failed(error)
            else:
                job.done(future.result())
        finally:
            if not self._workers.closed:
                self.changed.emit()


class Pacer(QObject):
    """Calls `request` when asked to, once the queue is free. With `replace`, many requests would starve."""

    def __init__(self, queue: TaskQueue, request: Callable[[], None], parent: QObject) -> None:
        super().__init__(parent)
        self._queue, self._request, self._wanted = queue, request, False
        queue.changed.connect(self._serve)

    @property
    def is_behind(self) -> bool:
        return self._wanted

    def ask(self) -> None:
        self._wanted = True
        self._serve()

    def _serve(self) -> None:
        if self._wanted and not self._queue.busy:
            self._wanted = False
            self._request()


class Workers(QObject):
    """All the queues of a window."""

    changed = Signal()
    failed = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.closed = False
        self._queues: list[TaskQueue] = []

    def queue(self, name: str) -> TaskQueue:
        self._queues.append(queue := TaskQueue(name, self))
        queue.changed.connect(self.changed)
        return queue

    @property
    def busy(self) -> bool:
        return any(queue.busy for queue in self._queues)

    @property
    def announced(self) -> Job | None:
        """The work that the user should know of, from the earliest queue that has some."""
        return next(
            (job for queue in self._queues if (job := queue.current) and job.activity and not job.control.stopped), None
        )

    def close(self) -> None:
        self.closed = True
        for queue in self._queues:
            queue.stop()
        for queue in self._queues:
            queue.join()
