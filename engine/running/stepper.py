"""Taking the steps of a run and reading their results, while the model may be edited."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import compress, count
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, read_only
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import GraphChanged, InputError
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.keys import LOSS, STEP_NUMBER, Key, Phase
from netloupe.engine.model.model import Model, Revision
from netloupe.engine.model.records import Record, Records
from netloupe.engine.model.sequences import SequenceGradient, TensorSequence
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.running.eviction import keep_for_backward
from netloupe.engine.running.program import Program, known_value
from netloupe.engine.running.steps import Step
from netloupe.engine.running.taking import take
from netloupe.engine.running.updates import commit
from netloupe.engine.running.values import Values


class Stepper:
    """The cursor, and the values before it. `Run` adds what changes the steps."""

    def __init__(self, model: Model, values: Values) -> None:
        self.model, self._values = model, values
        self.cursor = 0
        self._records = Records()
        self._ahead: tuple[int, Sequence[Record]] = (0, ())
        """The number of the first of the steps that were last replayed together, and their records. The cursor may
        have yet to reach some of them."""
        self._going_backward: Program | None = None
        """The latest program whose loss it has set out for."""
        self._committed: Revision | None = None
        self._lock = threading.RLock()

    @property
    def graph(self) -> Graph:
        self._check_graph()
        return self._values.executor.graph

    @property
    def records(self) -> Mapping[int, Record]:
        """Each taken step's time, kernel and statistics, by step number. An edit removes those that it outdates."""
        return self._records.snapshot

    def record_of(self, key: Key) -> Record | None:
        """That of the step which computes `key`."""
        number = self.step_of(key)
        return None if number is None else self._records.current.get(number)

    @property
    def budget(self) -> int:
        return self._values.computed.budget

    @budget.setter
    def budget(self, nbytes: int) -> None:
        with self._lock:
            self._values.computed.budget = nbytes
            self._values.computed.trim()

    @property
    def steps(self) -> tuple[Step, ...]:
        """Every planned step: each node forward, then any loss, backward and update steps."""
        return self._values.program.steps

    @property
    def minimizer(self) -> Minimizer | None:
        return self._values.minimizer

    @property
    def next_step(self) -> Step | None:
        """The step at the cursor, or None at the end."""
        steps, cursor = self.steps, self.cursor
        return steps[cursor] if cursor < len(steps) else None

    @property
    def nbytes(self) -> int:
        """The memory that the computed values take."""
        return self._values.computed.nbytes

    def end_of(self, phase: Phase) -> int:
        """Where the cursor stands once `phase` is over."""
        return self._values.program.ends[phase]

    def before(self, node: str) -> int:
        """The cursor position just before a node's next step, or before its forward step if none lies ahead."""
        numbers = [number for number, step in enumerate(self.steps) if step.node and step.name == node]
        if not numbers:
            raise InputError(f"The graph has no node '{node}'.")
        return next((number for number in numbers if number > self.cursor), numbers[0])

    def after(self, nodes: Collection[str]) -> int:
        """The cursor position just after a group of nodes, in the present phase."""
        if not (first := self.next_step):
            return self.cursor
        by_name = self.graph.by_name
        names = {name for node in nodes for name in by_name[node].reads} if first.phase is Phase.UPDATE else set(nodes)
        ahead = range(self.cursor, self.end_of(first.phase))
        return 1 + max((number for number in ahead if self.steps[number].name in names), default=self.cursor)

    def step_of(self, key: Key) -> int | None:
        """The number of the step that computes `key`, if one does."""
        return self._values.program.producers.get(key, (None,))[0]

    def step(self, control: Control | None = None) -> Step | None:
        """Take the next step and return it; None at the end."""
        with self._lock:
            self._catch_up()
            number, (first, records), steps = self.cursor, self._ahead, self._values.program.steps
            if number >= len(steps):
                return None
            if first < number < first + len(records):
                if control:
                    control.check()
                self._records.add(number, records[number - first])
                self.cursor = number + 1
            else:
                self.run_to(number + 1, control)
            return steps[number]

    def finish(self, phase: Phase = Phase.UPDATE, control: Control | None = None) -> None:
        """Go on to the end of `phase`."""
        self.run_to(self.end_of(phase), control)

    def run_to(self, cursor: int, control: Control | None = None) -> None:
        """Take steps until `cursor` of them have been taken."""
        control, ahead = control or Control(), range(self.cursor, min(cursor, len(self.steps)))
        with self._values.working(control):
            while self.advance(ahead.stop, control, ahead) and self.cursor < ahead.stop:
                pass

    def seek(self, cursor: int) -> None:
        """Move the cursor back. A finished update stays in the model: going forward again makes the next one."""
        with self._lock:
            self.cursor, self._committed = max(0, min(cursor, self.cursor)), None
            self._records.keep(lambda number: number < self.cursor)
            self._forget(self._values.program.written_from(self.cursor))
            self._catch_up()

    def restart(self) -> None:
        """Move the cursor to before the first step."""
        self.seek(0)

    def refresh(self, control: Control | None = None) -> None:
        """Repeat the steps before the cursor that an edit has outdated."""
        control = control or Control()
        while True:
            with self._lock:
                self._catch_up()
                stale = [number for number in range(self.cursor) if number not in self._records.current]
                revision = self._values.revision
            with self._values.working(control):
                for done, number in enumerate(stale):
                    with self._lock:
                        if self.model.revision is not revision and self._committed is not self.model.revision:
                            break
                        if number < self.cursor:
                            control.report(done, len(stale), self.steps[number].name)
                            self._records.add(number, self._take(number, number + 1, control)[0])
                else:
                    return

    def reached(self, key: Key) -> bool:
        """Whether `read` has an answer at the present cursor."""
        if key in self._values.given:
            return True
        if (number := self.step_of(key)) is not None:
            return number < self.cursor
        if key.kind == "saved":
            return bool(self.minimizer and key.part in self.minimizer.auxiliary) and key.name in self.model.tensors
        return key.name in self.model.tensors if key.kind == "value" else key == STEP_NUMBER

    def read(self, key: Key, control: Control | None = None, *, ahead: bool = False) -> Array:
        """A read-only array, computed again first if need be. `ahead` allows one that the cursor has yet to reach."""
        self._values.executor.wanted.add(key)
        if self._is_current() and self.reached(key) and (ready := self._values.computed.get(key)) is not None:
            return _as_read(ready)
        with self._lock:
            self._catch_up()
            if not (self.reached(key) or (ahead and self.step_of(key) is not None)):
                why = "is not part of this run" if self.step_of(key) is None else "has not been computed yet"
                raise InputError(f"'{key}' {why}.")
            return _as_read(self._values.gather([key], control or Control())[key])

    def value(self, name: str) -> Array:
        """An input, a weight or a node's output, by name."""
        return self.read(Key(known_value(self.graph, name)))

    def gradient(self, name: str) -> Array:
        """The loss's gradient for a value, by name."""
        return self.read(Key(known_value(self.graph, name), "gradient"))

    @property
    def loss(self) -> float:
        """The sum of the objectives."""
        return float(self.read(LOSS))

    def read_ahead(self, names: Collection[str], control: Control) -> None:
        """Compute these values in one go, as far as the budget keeps them. That is quicker than one at a time."""
        with self._lock:
            self._catch_up()
            self._values.gather([Key(name) for name in names], control, hold=False)

    def working(self, control: Control) -> AbstractContextManager[object]:
        """For computing outside its steps."""
        return self._values.executor.working(control)

    def recomputed(self, name: str, instead: Mapping[str, Array], control: Control | None = None) -> Array:
        """What a value would be if some of those that it comes from held other numbers. The run stays as it is."""
        with self._lock:
            self._catch_up()
            return _as_read(self._values.recomputed(name, instead, control or Control()))

    def advance(
        self, last: int, control: Control, progress: range, halts: Callable[[int, Record], bool] | None = None
    ) -> bool:
        """While `working`, go towards `last` by a step and those replayed with it. False if the cursor is there.

        The lock is held no longer, so that other threads can read in between. `progress` are all the steps to be taken.
        It goes no further than a step for whose number and record `halts` holds.
        """
        with self._lock:
            self._catch_up()
            steps = (program := self._values.program).steps
            if (number := self.cursor) >= (last := min(last, len(steps))):
                return False
            if self._going_backward is not program and last > program.ends[Phase.FORWARD]:
                self._going_backward = program
                keep_for_backward(self._values)
            control.report(number - progress.start, len(progress), steps[number].name)
            records = self._take(number, last, control)
            if halts and len(records) > 1:
                halting = compress(count(1), map(halts, count(number), records))
                records = records[: next(halting, None)]
            self._records.add_from(number, records)
            if number + 1 == len(steps) and steps[number].phase is Phase.UPDATE:
                self._commit(control)
            self.cursor += len(records)
            return True

    def _take(self, number: int, last: int, control: Control) -> Sequence[Record]:
        """Its record, and those before `last` that have come with it."""
        first, records = self._ahead
        if not first < number < first + len(records):
            first, records = self._ahead = number, take(self._values, number, control, self._records.current)
        return records[number - first : last - first]

    def _commit(self, control: Control) -> None:
        assert self.minimizer
        updates, parameters = self._values.program.updates, self._values.program.parameters
        saved = [Key(name, "next", aux) for name in parameters for aux in self.minimizer.auxiliary]
        found = self._values.gather([LOSS, *updates.values(), *saved], control)
        commit(self.model, self.minimizer, updates, found, f"{self.minimizer.title} step")
        # The run goes on showing the pass that led to the update, until it is moved or the model changes again.
        self._committed = self.model.revision

    def _check_graph(self) -> None:
        if self.model.graph is not self._values.executor.graph:
            raise GraphChanged("The model's graph has changed since this run began. Start a new run.")

    def _is_current(self) -> bool:
        revision = self.model.revision
        return revision is (self._committed or self._values.revision) and revision.graph is self._values.executor.graph

    def _catch_up(self) -> None:
        """Drop what the model's edits have spoiled."""
        if self._is_current():
            return
        self._check_graph()
        new = self.model.revision
        changed = self._values.changed_in(new)
        if self._committed:
            self.cursor, self._committed = self.end_of(Phase.BACKWARD), None
            changed.add(STEP_NUMBER)
        self._forget(self._values.downstream_of(changed))
        self._values.revision = new

    def _forget(self, keys: Iterable[Key]) -> None:
        gone, self._ahead = set(keys), (0, ())
        self._values.computed.drop(gone)
        self._records.keep(lambda number: gone.isdisjoint(self.steps[number].results))


def _as_read(value: Any) -> Array:
    """A sequence is a list, and so is its gradient, which has None for a tensor that the loss does not depend on."""
    if isinstance(value, SequenceGradient):
        value = [value.parts.get(place) for place in range(value.length)]
    if isinstance(value, TensorSequence | list):
        value = [*map(_as_read, value)]
    return read_only(value) if isinstance(value, np.ndarray) else value
