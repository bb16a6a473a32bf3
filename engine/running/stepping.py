"""Stepping through a run: a list of steps, a cursor, and the values computed so far."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array, read_only
from netloupe.engine.control import Control
from netloupe.engine.errors import InputError
from netloupe.engine.memory import default_budget
from netloupe.engine.model.graph import ValueType
from netloupe.engine.model.keys import LOSS, STEP_NUMBER, Key, Phase
from netloupe.engine.model.model import Model, Revision
from netloupe.engine.model.records import Record, Records
from netloupe.engine.objectives.losses import Objective
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.objectives.state import commit_update
from netloupe.engine.running.alterations import Alterations
from netloupe.engine.running.cache import Cache
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.feeds import checked_inputs, own_copies, targets_of
from netloupe.engine.running.program import Program, known_value, plan
from netloupe.engine.running.schedule import Schedule
from netloupe.engine.running.steps import Step
from netloupe.engine.running.values import Values


class Stepping:
    """It has forward steps only, until `plan` adds the other phases.

    The steps before `cursor` have been taken, and their results can be read. An edit to the model leaves the cursor
    where it is; what lies downstream is computed again when it is next read, or by `refresh`.

    A step that fails or is stopped leaves the cursor before it, and everything earlier intact. One thread may drive
    the run while others read it; `steps`, `cursor`, `records`, `reached` and `nbytes` never wait.
    """

    def __init__(
        self,
        model: Model,
        executor: Executor,
        inputs: Mapping[str, ArrayLike],
        alterations: Alterations,
        budget: int | None,
    ) -> None:
        self.model, self.alterations = model, alterations
        self.cursor = 0
        self.objectives: tuple[Objective, ...] = ()
        self._executor, self._records = executor, Records()
        cache = Cache(default_budget() if budget is None else budget)
        self._values = Values(executor, plan(model, alterations=alterations), model.revision, cache)
        self._values.given = own_copies(checked_inputs(executor.graph, inputs))
        self._unaltered = self._values.given
        """What was given, before any override."""
        self._options: dict[str, Any] = {}
        self._committed: Revision | None = None
        self._afforded = False
        self._lock = threading.RLock()

    @property
    def records(self) -> Mapping[int, Record]:
        """By step number, for the steps taken whose results are up to date."""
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
        return self._values.program.steps

    @property
    def minimizer(self) -> Minimizer | None:
        return self._values.minimizer

    @property
    def next_step(self) -> Step | None:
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
        """The cursor at which a node's step is the next: the first such ahead, or else its forward one."""
        numbers = [number for number, step in enumerate(self.steps) if step.node and step.name == node]
        if not numbers:
            raise InputError(f"The graph has no node '{node}'.")
        return next((number for number in numbers if number > self.cursor), numbers[0])

    def after(self, nodes: Collection[str]) -> int:
        """The cursor at which a group of nodes is done with in the present phase: its weights too, in the updates."""
        if not (first := self.next_step):
            return self.cursor
        by_name = self._executor.graph.by_name
        names = {name for node in nodes for name in by_name[node].reads} if first.phase is Phase.UPDATE else set(nodes)
        ahead = range(self.cursor, self.end_of(first.phase))
        return 1 + max((number for number in ahead if self.steps[number].name in names), default=self.cursor)

    def step_of(self, key: Key) -> int | None:
        """The number of the step that computes `key`, if one does."""
        return self._values.program.producers.get(key, (None,))[0]

    def plan(
        self,
        objectives: Sequence[Objective],
        minimizer: Minimizer | None = None,
        *,
        wrt: Collection[str] | None = None,
        frozen: Collection[str] = (),
        batch_statistics: bool = False,
    ) -> None:
        """Set what follows the forward steps: the loss and backward steps and, given a minimizer, the updates.

        The cursor moves back no further than it must. Taking the last update changes the model, as one undoable edit.
        """
        # All is copied, since a later change to the run plans again, when the caller's lists may hold something else.
        wrt = None if wrt is None else (wrt,) if isinstance(wrt, str) else tuple(wrt)
        options: dict[str, Any] = {"wrt": wrt, "frozen": tuple(frozen), "batch_statistics": batch_statistics}
        targets = own_copies(targets_of(self._executor.graph, objectives))
        aims = zip(objectives, targets.values(), strict=True)
        objectives = tuple(each.kept(None if each.target is None else target) for each, target in aims)
        with self._lock:
            self._catch_up()
            program = self._planned(self._values.given, self.alterations, objectives, minimizer, options)
            if self._committed:
                self.seek(self.end_of(Phase.BACKWARD))
            same_goal = len(self.objectives) == len(objectives) and all(map(_same_goal, self.objectives, objectives))
            kept = common_start(self.steps, program.steps, _same_work)
            kept = min(kept, self.end_of(Phase.BACKWARD if same_goal else Phase.FORWARD))
            self._forget(self._written_from(kept))
            self._values.given = {
                key: each for key, each in self._values.given.items() if key.kind != "target"
            } | targets
            self.cursor = min(self.cursor, kept)
            self._values.program, self._values.minimizer = program, minimizer
            self.objectives, self._options = objectives, options

    def step(self, control: Control | None = None) -> Step | None:
        """Take the next step and return it; None at the end."""
        with self._lock:
            self._catch_up()
            if step := self.next_step:
                self.run_to(self.cursor + 1, control)
            return step

    def finish(self, phase: Phase = Phase.UPDATE, control: Control | None = None) -> None:
        """Go on to the end of `phase`."""
        self.run_to(self.end_of(phase), control)

    def run_to(self, cursor: int, control: Control | None = None) -> None:
        """Take steps until `cursor` of them have been taken."""
        control, first, last = control or Control(), self.cursor, min(cursor, len(self.steps))
        with self._executor.working(control):
            while self._advance(first, last, control):
                pass

    def seek(self, cursor: int) -> None:
        """Move the cursor back. A finished update stays in the model: going forward again makes the next one."""
        with self._lock:
            self.cursor, self._committed = max(0, min(cursor, self.cursor)), None
            self._records.keep(lambda number: number < self.cursor)
            self._forget(self._written_from(self.cursor))
            self._catch_up()

    def restart(self) -> None:
        self.seek(0)

    def refresh(self, control: Control | None = None) -> None:
        """Take again those steps before the cursor that an edit has spoiled."""
        control = control or Control()
        while True:
            with self._lock:
                self._catch_up()
                stale, revision = (
                    [number for number in range(self.cursor) if number not in self._records.current],
                    self._values.revision,
                )
            for done, number in enumerate(stale):
                with self._lock:
                    if self.model.revision is not revision and self._committed is not self.model.revision:
                        break
                    if number < self.cursor:
                        control.report(done, len(stale), self.steps[number].name)
                        self._take(number, control)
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
        if self._is_current() and self.reached(key) and (ready := self._values.computed.get(key)) is not None:
            return as_read(ready)
        with self._lock:
            self._catch_up()
            if not (self.reached(key) or (ahead and self.step_of(key) is not None)):
                why = "is not part of this run" if self.step_of(key) is None else "has not been computed yet"
                raise InputError(f"'{key}' {why}.")
            return as_read(self._values.gather([key], control or Control())[key])

    def value(self, name: str) -> Array:
        return self.read(Key(known_value(self._executor.graph, name)))

    def gradient(self, name: str) -> Array:
        return self.read(Key(known_value(self._executor.graph, name), "gradient"))

    @property
    def loss(self) -> float:
        return float(self.read(LOSS))

    def _advance(self, first: int, last: int, control: Control) -> bool:
        """The lock is held for one step at a time, so that other threads can read in between."""
        with self._lock:
            self._catch_up()
            if self.cursor >= last or not (step := self.next_step):
                return False
            control.report(self.cursor - first, last - first, step.name)
            self._take(self.cursor, control)
            if step.phase is Phase.UPDATE and self.cursor + 1 == len(self.steps):
                self._commit(control)
            self.cursor += 1
            return True

    def _take(self, number: int, control: Control) -> None:
        from netloupe.engine.kernels.moments import quick_statistics

        if not self._afforded:
            # The values are evicted as the budget says, so it is the forward pass without them that has to fit.
            outputs = [Key(name) for name in self._executor.graph.outputs.values()]
            plain = Schedule.of(self._values.program.calls, self._values.given, outputs)
            plain.check_memory(self._executor, self._values.revision, self._values.given)
            self._afforded = True
        step = self.steps[number]
        calls = self._values.calls_of(step)
        own = {key for call in calls for key in call.writes}
        needed = [*(key for call in calls for key in call.reads), *step.results]
        values = self._values.gather([key for key in needed if key not in own], control)
        with self._executor.working(control) as settings:
            started = time.perf_counter()
            for call in calls:
                values |= self._values.make(call, values)
            seconds = time.perf_counter() - started
            arrays = {key: values[key] for key in step.results if isinstance(values[key], np.ndarray)}
            statistics = {key: quick_statistics(array) for key, array in arrays.items()}
        methods, nbytes = ", ".join(dict.fromkeys(settings.methods)), sum(array.nbytes for array in arrays.values())
        types = {key: ValueType(array.dtype, array.shape) for key, array in arrays.items()}
        self._records.add(number, Record(seconds, methods, statistics, nbytes, types))

    def _planned(
        self,
        given: Mapping[Key, Array],
        alterations: Alterations,
        objectives: Sequence[Objective],
        minimizer: Minimizer | None,
        options: Mapping[str, Any],
    ) -> Program:
        return plan(self.model, given, objectives, minimizer=minimizer, alterations=alterations, **options)

    def _written_from(self, number: int) -> list[Key]:
        return [key for step in self.steps[number:] for call in step.calls for key in call.writes]

    def _commit(self, control: Control) -> None:
        assert self.minimizer
        updates, parameters = self._values.program.updates, self._values.program.parameters
        saved = [Key(name, "next", aux) for name in parameters for aux in self.minimizer.auxiliary]
        found = self._values.gather([LOSS, *updates.values(), *saved], control)
        weights = {name: found[key] for name, key in updates.items()}
        auxiliary = {
            name: {aux: found[Key(name, "next", aux)] for aux in self.minimizer.auxiliary} for name in parameters
        }
        commit_update(
            self.model, self.minimizer, float(found[LOSS]), weights, auxiliary, f"{self.minimizer.title} step"
        )
        # The run goes on showing the pass that led to the update, until it is moved or the model changes again.
        self._committed = self.model.revision

    def _is_current(self) -> bool:
        return self.model.revision is (self._committed or self._values.revision)

    def _catch_up(self) -> None:
        """Drop what the model's edits have spoiled."""
        if self._is_current():
            return
        old, new = self._values.revision, self.model.revision
        changed = {
            Key(name) for name in {*old.tensors, *new.tensors} if old.tensors.get(name) is not new.tensors.get(name)
        }
        if old.training is not new.training:
            changed.add(STEP_NUMBER)
        if self._committed:
            self.cursor, self._committed = self.end_of(Phase.BACKWARD), None
            changed.add(STEP_NUMBER)
        self._forget(self._values.downstream_of(changed))
        self._values.revision = new

    def _forget(self, keys: Iterable[Key]) -> None:
        gone = set(keys)
        self._values.computed.drop(gone)
        self._records.keep(lambda number: gone.isdisjoint(self.steps[number].results))


def common_start(old: Sequence[Step], new: Sequence[Step], same: Callable[[Step, Step], bool]) -> int:
    return sum(1 for _ in takewhile(bool, map(same, old, new)))


def _same_goal(a: Objective, b: Objective) -> bool:
    return a.identity == b.identity and np.array_equal(np.asarray(a.target), np.asarray(b.target))


def _same_work(a: Step, b: Step) -> bool:
    return [(call.inputs, call.outputs) for call in a.calls] == [(call.inputs, call.outputs) for call in b.calls]


def as_read(value: Any) -> Array:
    return read_only(value) if isinstance(value, np.ndarray) else value
