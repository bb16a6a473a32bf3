"""All that is kept between runs of one graph in one go: the executor, programs, schedules and constants."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from netloupe.engine.cancellation import Control
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.operators import registry
from netloupe.engine.running.executor import Executor, Scheduled
from netloupe.engine.running.memory_check import check_memory
from netloupe.engine.running.program import Program
from netloupe.engine.running.schedule import Schedule

Kept = TypeVar("Kept")

PROGRAMS_KEPT = 16
SCHEDULES_KEPT = 64


class Runtime:
    def __init__(self, graph: Graph, threads: int, exact: bool = False) -> None:
        self.graph, self.executor = graph, Executor(graph, threads, exact)
        self._operators = registry.version()
        self._programs: dict[Hashable, Program] = {}
        self._schedules: dict[Hashable, Schedule] = {}
        self._folded: tuple[Schedule, Revision, dict[Key, Any], list[Scheduled]] | None = None
        """Only the latest, so that it holds no old weights."""

    def serves(self, graph: Graph | None) -> bool:
        """False after an edit to the graph, and after an operator is registered."""
        return graph is self.graph and self._operators == registry.version()

    def program(self, signature: Hashable, plan: Callable[[], Program]) -> Program:
        return _cached(self._programs, PROGRAMS_KEPT, signature, plan)

    def run(
        self, program: Program, revision: Revision, given: Mapping[Key, Any], wanted: Sequence[Key], control: Control
    ) -> dict[Key, Any]:
        def checked_schedule() -> Schedule:
            schedule = Schedule.of(program.calls, given, wanted)
            check_memory(self.graph, revision, given, schedule.calls)
            return schedule

        signature = program, tuple(wanted), tuple((key, np.shape(array)) for key, array in given.items())
        schedule = _cached(self._schedules, SCHEDULES_KEPT, signature, checked_schedule)
        with self.executor.working(control):
            if not ((folded := self._folded) and folded[0] is schedule and folded[1] is revision):
                folded = self._folded = None
                folded = self._folded = schedule, revision, *schedule.folded(self.executor, revision, given, control)
            values = {**folded[2], **given}
            self.executor.execute(_reported(folded[3], control), values, given, control)
        return {key: values[key] for key in wanted}


def _reported(calls: Sequence[Scheduled], control: Control) -> Iterator[Scheduled]:
    for number, each in enumerate(calls):
        control.report(number, len(calls), each[0].name)
        yield each


def _cached(cache: dict[Hashable, Kept], limit: int, key: Hashable, make: Callable[[], Kept]) -> Kept:
    if (found := cache.get(key)) is None:
        found = cache[key] = make()
        if len(cache) > limit:
            del cache[next(iter(cache))]
    return found
