"""All that is kept between runs of one graph in one go: the executor, programs, schedules and constants."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from netloupe.engine.arrays import Array, is_dense
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import NodeError
from netloupe.engine.kernels import buffers
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Model, Revision
from netloupe.engine.operators import registry
from netloupe.engine.running.alterations import Alterations
from netloupe.engine.running.constants import REVISION, Constants
from netloupe.engine.running.executor import Executor, Scheduled, Unexpected
from netloupe.engine.running.program import Program, plan
from netloupe.engine.running.replay.runs import RECORDED_RUN, Recording
from netloupe.engine.running.schedule import Schedule

Kept = TypeVar("Kept")

PROGRAMS_KEPT = 16
SCHEDULES_KEPT = 64


class Runtime:
    def __init__(self, graph: Graph, threads: int, exact: bool = False, *, passes: bool = True) -> None:
        self._passes = passes
        self.graph, self.executor = graph, Executor(graph, threads, exact)
        self._operators = registry.version()
        self._programs: dict[Hashable, Program] = {}
        self._schedules: dict[Hashable, Schedule] = {}
        self._constants: Constants | None = None
        """Only the latest, so that it holds no old weights."""
        self._ready: Schedule | None = None
        """The schedule for which they are complete."""
        self._repeats, self._recording = 0, cast(Recording | None, None)
        self._forward: Program | None = None
        """The latest, which may be that of the graph before an edit."""

    def serves(self, graph: Graph | None) -> bool:
        """False after an edit to the graph, and after an operator is registered."""
        return graph is self.graph and self._operators == registry.version()

    def inherit(self, old: "Runtime") -> None:
        """After an edit of the graph, its other nodes need not be bound again, nor their weights read and packed."""
        if self._operators == old._operators:
            self.executor.memo, self._forward = old.executor.memo, old._forward
        self.executor.wanted |= old.executor.wanted

    def forward(self, model: Model, alterations: Alterations) -> Program:
        self._forward = self.program(None, partial(plan, model, alterations=alterations, earlier=self._forward))
        return self._forward

    def program(self, signature: Hashable, make: Callable[[], Program]) -> Program:
        return _cached(self._programs, PROGRAMS_KEPT, signature, make)

    def run(
        self, program: Program, revision: Revision, given: Mapping[Key, Any], wanted: Sequence[Key], control: Control
    ) -> dict[Key, Any]:
        signature = program, tuple(wanted), tuple((key, array.shape, array.dtype) for key, array in given.items())
        make = partial(Schedule.of, self.graph, program, revision, given, wanted)
        with self.executor.working(control):
            if (
                (known := self._schedules.get(signature))
                and not self._is_ready(known, revision)
                and not known.serves(self.graph, revision)
            ):
                del self._schedules[signature]
            schedule = _cached(self._schedules, SCHEDULES_KEPT, signature, partial(make, passes=self._passes))
            try:
                values = self._follow(schedule, revision, given, control)
            except (Unexpected, NodeError):
                if not schedule.expected:
                    raise
                values = None
            if values is None:
                # Shape inference can be wrong, and an error should name the file's own node and values.
                values = self._follow(schedule := make(passes=False), revision, given, control)
                self._schedules[signature] = schedule
        return {key: values[key] for key in wanted}

    def _is_ready(self, schedule: Schedule, revision: Revision) -> bool:
        return self._ready is schedule and self._constants is not None and self._constants.revision is revision

    def _follow(
        self, schedule: Schedule, revision: Revision, given: Mapping[Key, Any], control: Control
    ) -> dict[Key, Any]:
        constants = self._constants or Constants(schedule.folding, revision, {})
        if not self._is_ready(schedule, revision):
            self._recording, self._repeats = None, 0
            self._ready, self._constants = None, (constants := constants.carried_over(schedule.folding, revision))
            values = {**constants.values, REVISION: revision}
            self.executor.execute(constants.missing(), values, constants.values, control, expected=schedule.expected)
            constants.complete(values)
            self._ready = schedule
        self._repeats += 1
        if (
            self._repeats == RECORDED_RUN
            and schedule.is_worth_recording
            and all(map(_is_dense_numbers, given.values()))
        ):
            buffers.release()
            recording = Recording(self.executor, schedule.wanted)
            values = recording.record(schedule.calls, {**constants.values, REVISION: revision}, given, control)
            self._recording = recording if recording.is_sound else None
            return values
        if (replayed := self._replayed(given, control)) is not None:
            return replayed
        values = {**constants.values, **given, REVISION: revision}
        self.executor.execute(_reported(schedule.calls, control), values, given, control, expected=schedule.expected)
        return values

    def _replayed(self, given: Mapping[Key, Any], control: Control) -> dict[Key, Any] | None:
        if not ((recording := self._recording) and recording.takes(given) and recording.in_use.acquire(blocking=False)):
            return None
        try:
            return recording.replay(given, control)
        except Unexpected:
            self._recording = None
            return None
        finally:
            recording.in_use.release()


def _is_dense_numbers(array: Array) -> bool:
    return array.dtype.kind in "biuf" and is_dense(array)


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
