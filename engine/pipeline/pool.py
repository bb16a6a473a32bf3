"""Running the pipeline's own kernels, outside any session."""

from collections.abc import Iterator
from contextlib import contextmanager

from netloupe.engine.cancellation import Control
from netloupe.engine.kernels.settings import Settings
from netloupe.engine.running.executor import thread_count


@contextmanager
def on_pool(control: Control, threads: int | None) -> Iterator[None]:
    with control.governing(), Settings(thread_count(threads)).applied():
        yield
