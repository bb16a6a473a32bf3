"""How the kernels that a thread starts are to run, and what they note down for it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Assigned
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.commands import Command
from netloupe.engine.kernels.process import Computing

Result = TypeVar("Result")


@dataclass
class Settings:
    threads: int = 1
    exact: bool = False
    methods: list[str] = field(default_factory=list)
    work: list[Command | None] | None = None
    """If there is a list, all work is noted in it. None is work that cannot be repeated without Python."""
    tallies: list[tuple[Array, Array]] | None = None
    """If there is a list, kernels that can measure their results as they go put them in it, each with its figures."""

    def applied(self) -> AbstractContextManager[None]:
        return Assigned(_settings, self) if _settings.get() else self._outermost()

    @contextmanager
    def _outermost(self) -> Iterator[None]:
        with Computing(), Assigned(_settings, self), np.errstate(all="ignore"):
            yield


_settings: ContextVar[Settings | None] = ContextVar("settings", default=None)


def settings() -> Settings:
    return _settings.get() or Settings()


def note_method(method: str) -> None:
    """Tell the user how the present node is being computed."""
    settings().methods.append(method)


def is_noting() -> bool:
    return settings().work is not None


def note_python() -> None:
    """Work is being done that commands could not repeat."""
    if (work := settings().work) is not None:
        work.append(None)


def unnoted(make: Callable[[], Result]) -> Result:
    """For work that is done once and for all, such as packing weights."""
    if not is_noting():
        return make()
    with Assigned(buffers.lender, None), replace(settings(), work=None, tallies=None).applied():
        return make()
