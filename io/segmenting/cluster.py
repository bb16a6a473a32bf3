"""Sharing cases out among the workers of a Dask cluster. They see the same files, so only paths are sent."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from netloupe.engine import Control, InputError, Model, NetloupeError
from netloupe.engine.pipeline.description import Pipeline
from netloupe.engine.warmup import warm_up
from netloupe.io.loading import load
from netloupe.io.loading.origin import origin_of
from netloupe.io.segmenting.cohort import Job, Outcome, run_job
from netloupe.io.segmenting.predictor import Predictor

CONNECTING, BETWEEN_CHECKS = 10, 0.1
"""In seconds."""
_worker = threading.local()
_compiling = threading.Lock()


@dataclass(frozen=True)
class ModelFiles:
    """What a worker needs in order to make the same predictor. The paths are absolute."""

    path: Path
    weights: Path | None
    key: str | None
    partial: bool
    pipeline: Pipeline
    fingerprint: str
    threads: int

    @classmethod
    def of(cls, model: Model, predictor: Predictor) -> "ModelFiles":
        """Dask counts a task as one thread, so by default a case gets one."""
        if not (origin := origin_of(model)):
            raise InputError("Workers open the model from its file. Save it first.")
        files = origin.model.path.absolute(), origin.weights.path.absolute() if origin.weights else None
        return cls(
            *files, origin.key, origin.partial, predictor.pipeline, predictor.fingerprint, predictor.threads or 1
        )

    def predictor(self) -> Predictor:
        model = load(self.path, self.weights, self.key, partial=self.partial)
        if (predictor := Predictor(model, self.pipeline, self.threads)).fingerprint != self.fingerprint:
            raise InputError(f"A worker finds another model at {self.path}, or has another version of Netloupe.")
        return predictor


@contextmanager
def connected(address: str) -> Iterator[tuple[Executor, int]]:
    """The cluster as an executor, and how many workers it has now."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A cluster needs Dask. Install it with: pip install 'netloupe[cluster]'") from error
    if not address.strip():  # Dask would start a cluster of its own.
        raise InputError("The scheduler's address is empty. Give one like tcp://127.0.0.1:8786.")
    try:
        client = Client(address, timeout=CONNECTING, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {str(error).rstrip('.')}.") from error
    with _quietly(), client:
        yield client.get_executor(pure=False), len(client.nthreads())


@contextmanager
def _quietly() -> Iterator[None]:
    """Dask logs a traceback for each thing that the outcomes report anyway."""
    usual = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(usual)


def run_jobs_on(executor: Executor, files: ModelFiles, jobs: Sequence[Job], control: Control) -> Iterator[Outcome]:
    """In the order in which they finish. The scheduler gives a lost worker's cases to another."""
    waiting = {executor.submit(segment_case, files, job): job for job in jobs}
    try:
        while waiting:
            done = len(jobs) - len(waiting)
            control.report(done, len(jobs), f"{done:,} of {len(jobs):,} cases")
            for future in wait(waiting, BETWEEN_CHECKS, FIRST_COMPLETED).done:
                yield _outcome(future, waiting.pop(future))
    finally:
        executor.shutdown(wait=False)


def segment_case(files: ModelFiles, job: Job) -> Outcome:
    """On a worker. Each of its threads keeps the last model, since packing the weights takes as long as a window."""
    try:
        with _compiling:
            warm_up()
        if getattr(_worker, "files", None) != files:
            _worker.predictor, _worker.files = files.predictor(), files
    except NetloupeError as error:
        return Outcome(job, "failed", problem=str(error))
    return run_job(_worker.predictor, job, Control())


def _outcome(future: "Future[Outcome]", job: Job) -> Outcome:
    try:
        return future.result()
    except CancelledError:
        problem = "The cluster gave the case up, or its scheduler is gone."
    except Exception as error:
        is_killed = type(error).__name__ == "KilledWorker"
        reason = "each worker that tried it died, perhaps for lack of memory" if is_killed else repr(error)
        problem = f"The cluster could not do the case: {reason}."
    return Outcome(job, "failed", problem=problem)
