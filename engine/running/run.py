"""A run that is stepped through: a list of steps, a cursor, and the what-ifs that can be put to it."""

import copy
import secrets
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array, read_only
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import GraphChanged, InputError
from netloupe.engine.memory import default_budget
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.keys import LOSS, STEP_NUMBER, Key, Phase
from netloupe.engine.model.model import Model, Revision
from netloupe.engine.model.records import Record, Records
from netloupe.engine.model.saved_run import SavedRun, SavedStep
from netloupe.engine.model.sequences import SequenceGradient, TensorSequence
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.objectives.losses import Objective
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.running.alterations import Alterations, Override, Precision, draws
from netloupe.engine.running.cache import Cache
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.feeds import checked_inputs, checked_value, own_copies, targets_of
from netloupe.engine.running.program import Program, known_value, plan
from netloupe.engine.running.steps import Step
from netloupe.engine.running.turns import Turn, Turns, TurnTaker
from netloupe.engine.running.updates import commit
from netloupe.engine.running.values import Values


class Run:
    """Made by `Session.start`. It has forward steps only, until `plan` adds the other phases.

    The steps before `cursor` have been taken, and their results can be read. An edit to the model leaves the cursor
    where it is; what lies downstream is computed again when it is next read, or by `refresh`. A run belongs to
    one graph: while the model has another, it refuses to step or be read.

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
        program: Program | None = None,
    ) -> None:
        self.model, self.alterations = model, alterations
        self.cursor = 0
        self.objectives: tuple[Objective, ...] = ()
        self._records = Records()
        cache = Cache(default_budget() if budget is None else budget)
        self._values = Values(executor, program or plan(model, alterations=alterations), model.revision, cache)
        self._values.given = own_copies(checked_inputs(executor.graph, inputs))
        self._unaltered = self._values.given
        """What was given, before any override."""
        self._options: dict[str, Any] = {}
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
        targets = own_copies(targets_of(self.graph, objectives))
        aims = zip(objectives, targets.values(), strict=True)
        objectives = tuple(each.kept(None if each.target is None else target) for each, target in aims)
        with self._lock:
            self._catch_up()
            program = plan(
                self.model, self._values.given, objectives, minimizer=minimizer, alterations=self.alterations, **options
            )
            if self._committed:
                self.seek(self.end_of(Phase.BACKWARD))
            same_goal = len(self.objectives) == len(objectives) and all(map(_same_goal, self.objectives, objectives))
            kept = program.common_start(
                self._values.program, lambda step: [(each.inputs, each.outputs) for each in step.calls]
            )
            kept = min(kept, self.end_of(Phase.BACKWARD if same_goal else Phase.FORWARD))
            self._forget(self._values.program.written_from(kept))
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
        with self._values.working(control):
            while self._advance(first, last, control):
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
                stale, revision = (
                    [number for number in range(self.cursor) if number not in self._records.current],
                    self._values.revision,
                )
            with self._values.working(control):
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

    @property
    def given(self) -> Mapping[str, Array]:
        """The inputs, and the values that have been supplied, before any override."""
        return {key.name: array for key, array in self._unaltered.items()}

    def supply(self, name: str, array: ArrayLike) -> None:
        """Use `array` for an input, or in place of a node's output. A node that cannot run is then passed over."""
        graph = self.graph
        key = Key(known_value(graph, name))
        with self._lock:
            self._change(
                self._unaltered | {key: read_only(np.array(checked_value(graph, key.name, array)))}, self.alterations
            )

    def withdraw(self, name: str) -> None:
        """Compute a node's output again, in place of what was supplied for it."""
        key = Key(known_value(self.graph, name))
        with self._lock:
            if key.name in self.graph.producers or key.name in self.graph.owners:
                self._change({each: array for each, array in self._unaltered.items() if each != key}, self.alterations)

    def alter(self, precision: Precision | None = None, overrides: Sequence[Override] | None = None) -> None:
        """Go on in another precision, or with other overrides. Like an edit, that spoils only what is downstream."""
        graph, old = self.graph, self.alterations
        resolved = (
            each if graph.home_of(each.value) in graph.bodies else replace(each, value=known_value(graph, each.value))
            for each in (old.overrides if overrides is None else overrides)
        )
        with self._lock:
            self._change(self._unaltered, Alterations(precision or old.precision, tuple(resolved), old.seeds))

    def fix_draws(self) -> None:
        """Seed each random node by its place among them, so that any two runs of one network draw the same."""
        nodes = (node for node in self.graph.nodes if any(map(draws, node.lowering)))
        if (seeds := {node.name: place for place, node in enumerate(nodes)}) != self.alterations.seeds:
            with self._lock:
                self._change(self._unaltered, replace(self.alterations, seeds=seeds))

    def read_ahead(self, names: Collection[str], control: Control) -> None:
        """Compute these values in one go, as far as the budget keeps them. That is quicker than one at a time."""
        with self._lock:
            self._catch_up()
            self._values.gather([Key(name) for name in names], control, hold=False)

    def twin(self, tensors: Mapping[str, Tensor] | None = None) -> "Run":
        """Another run at the same place, on a model of its own with these tensors, by default the present ones.

        It starts with the values that this one has, so it computes only what comes out otherwise.
        """
        with self._lock:
            self._catch_up()
            twin, values, executor = copy.copy(self), self._values, self._values.executor
            present = self._committed or values.revision
            # With the same weights it shares what has been packed and folded from them.
            executor = executor if tensors is None else Executor(executor.graph, executor.threads, executor.exact)
            tensors = present.tensors if tensors is None else tensors
            twin.model = Model(executor.graph, tensors, path=self.model.path, training=present.training)
            twin._values = replace(values, executor=executor, computed=values.computed.copy())
            twin._records, twin._committed, twin._lock = Records(self._records.current), None, threading.RLock()
            if self._committed:
                twin.seek(self.end_of(Phase.BACKWARD))
            return twin

    def take_over(self, old: "Run", cursor: int) -> None:
        """Stand at `cursor`, with the forward values of a run from before an edit of the graph, where they hold."""
        with self._lock, old._lock:
            is_plain = self.alterations == old.alterations == Alterations()
            taken = ((old.steps[number], record) for number, record in old.records.items())
            records = {
                step.node: record
                for step, record in taken
                if step.phase is Phase.FORWARD
                and step.node
                and (is_plain or self.alterations.of(step.node) == old.alterations.of(step.node))
            }
            steps = self.steps[: min(cursor, self.end_of(Phase.FORWARD))]
            for number, node in self._values.take_over(old._values, steps, records.keys()):
                self._records.add(number, records[node])
            self.cursor = cursor

    @property
    def basis(self) -> tuple[object, ...]:
        """The very same objects for as long as its steps give the same values."""
        return self._values.program, self._values.given, self.model.revision

    def working(self, control: Control) -> AbstractContextManager[object]:
        """For computing outside its steps."""
        return self._values.executor.working(control)

    def turns(self, number: int, which: int, control: Control) -> Turns | None:
        """Those of one of a step's control-flow calls, if it has so many. They take a quarter of the budget."""
        with self._lock:
            self._catch_up()
            calls = [call for call in self._values.calls_of(self.steps[number]) if call.traits.control_flow]
            if which >= len(calls) or not isinstance(function := (call := calls[which]).function, TurnTaker):
                return None
            values, spare = self._values.gather(call.reads, control), self._values.computed.spare_half()
        room = self._values.room._replace(cache=Cache(spare // 2))  # The turns outlive the lock on ours.
        try:
            with self.working(control), room.applied():
                return function.turns([key and values[key] for key in call.inputs], room.half * 2)
        except (ValueError, TypeError, IndexError, AttributeError):
            return None  # Its operands do not fit. Taking the step says so, and names them.

    def child(self, turn: Turn, control: Control) -> "Run":
        """A run of one turn, on a quarter of the budget. A backward turn comes with its forward steps taken."""
        child, graph, executor = copy.copy(self), turn.graph, copy.copy(turn.executor)
        executor.threads, executor.exact = self._values.executor.threads, self._values.executor.exact
        tensors = self._values.revision.tensors
        child.model = Model(graph, {name: tensors[name] for name in graph.weights if name in tensors})
        cache = Cache(self.budget // 4)
        child._values = Values(executor, turn.program, child.model.revision, cache, given=turn.given, afforded=True)
        child._values.budget = self._values.room.budget
        child._unaltered = {Key(name): turn.given[Key(name)] for name in graph.inputs}
        child._records, child._committed, child._lock = Records(), None, threading.RLock()
        child.alterations, child.cursor = turn.alterations, 0
        if child.end_of(Phase.LOSS) > child.end_of(Phase.FORWARD):
            child.finish(Phase.LOSS, control)
        else:
            child.objectives = ()
        return child

    def seed_bodies(self) -> None:
        """Have random bodies draw the same whenever they run, so that stepping into one shows what its node gives."""
        nodes = (node for node in self.graph.nodes if node.subgraphs and any(map(draws, node.lowering)))
        if seeds := {node.name: secrets.randbits(24) for node in nodes}:
            with self._lock:
                self._change(self._unaltered, replace(self.alterations, seeds={**seeds, **self.alterations.seeds}))

    def recomputed(self, name: str, instead: Mapping[str, Array], control: Control | None = None) -> Array:
        """What a value would be if some of those that it comes from held other numbers. The run stays as it is."""
        with self._lock:
            self._catch_up()
            return _as_read(self._values.recomputed(name, instead, control or Control()))

    def results(self, values: Collection[str] | None, gradients: Collection[str] | None, control: Control) -> SavedRun:
        """For `SavedRun.of`."""
        graph = self.graph
        self.refresh(control)
        computed = [each for each in graph.producers if each not in self.model.tensors]
        keys = [Key(each) for each in (*graph.inputs, *graph.outputs.values(), *(computed if values is None else ()))]
        keys += [Key(each, "gradient") for each in (*graph.inputs, *computed, *graph.weights) if gradients is None]
        keys = [key for key in keys if self.reached(key)]
        keys += [Key(known_value(graph, each)) for each in values or ()]
        keys += [Key(known_value(graph, each), "gradient") for each in gradients or ()]
        arrays: dict[Key, Tensor] = {}
        for done, key in enumerate(keys):
            control.report(done, len(keys), str(key))
            if isinstance(array := self.read(key, control), np.ndarray):
                arrays[key] = ArrayTensor.of(array)
        taken = [(self.steps[number], record) for number, record in sorted(self.records.items())]
        precision, overrides = self.alterations.precision, self.alterations.overrides
        how = {"precision": precision.default, "node_precisions": dict(precision.nodes)}
        steps = tuple(SavedStep(step.phase, step.name, step.op, record) for step, record in taken)
        loss, settings = self.loss if self.reached(LOSS) else None, {**how, "overrides": list(map(str, overrides))}
        return SavedRun("", datetime.now(UTC), arrays, steps, loss, settings=settings)

    def _change(self, unaltered: dict[Key, Array], alterations: Alterations) -> None:
        """If the new inputs or alterations are refused, nothing changes."""
        self._catch_up()
        values, old = self._values, self.alterations
        given = {key: array for key, array in values.given.items() if key.kind == "target"} | unaltered
        for each in alterations.overrides:
            if (key := Key(each.value)) in given:
                given[key] = read_only(each.applied(given[key]))
            elif each not in old.overrides and self.reached(key):
                each.applied(self.read(key))
        program = plan(
            self.model, given, self.objectives, minimizer=self.minimizer, alterations=alterations, **self._options
        )
        if self._committed:
            self.seek(self.end_of(Phase.BACKWARD))
        changed = {key for key in {*given, *values.given} if given.get(key) is not values.given.get(key)}
        altered = [step for step in self.steps if step.node and old.of(step.node) != alterations.of(step.node)]
        changed.update(key for step in altered for call in step.calls for key in call.writes)
        # Supplying a value may take steps out of the backward pass, or put some in.
        kept = program.common_start(values.program, lambda step: (step.name, step.results))
        values.afforded &= all(np.shape(given.get(key, 0)) == np.shape(values.given.get(key, 0)) for key in changed)
        values.given = given
        self._forget({*values.downstream_of(changed), *self._values.program.written_from(kept)})
        values.program, self.cursor = program, min(self.cursor, kept)
        self._unaltered, self.alterations = unaltered, alterations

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
        self._records.add(number, self._values.take(self.steps[number], control))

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
        return self.model.graph is self._values.executor.graph and self.model.revision is (
            self._committed or self._values.revision
        )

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
        gone = set(keys)
        self._values.computed.drop(gone)
        self._records.keep(lambda number: gone.isdisjoint(self.steps[number].results))


def _same_goal(a: Objective, b: Objective) -> bool:
    return a.identity == b.identity and np.array_equal(np.asarray(a.target), np.asarray(b.target))


def _as_read(value: Any) -> Array:
    """A sequence is a list, and so is its gradient, which has None for a tensor that the loss does not depend on."""
    if isinstance(value, SequenceGradient):
        value = [value.parts.get(place) for place in range(value.length)]
    if isinstance(value, TensorSequence | list):
        value = [*map(_as_read, value)]
    return read_only(value) if isinstance(value, np.ndarray) else value
