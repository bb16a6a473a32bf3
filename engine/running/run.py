"""A run that is stepped through: its plan, the what-ifs that can be put to it, and the runs that derive from it."""

import copy
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array, read_only
from netloupe.engine.cancellation import Control
from netloupe.engine.memory import default_budget
from netloupe.engine.model.keys import LOSS, Key, Phase
from netloupe.engine.model.model import Model
from netloupe.engine.model.records import Records
from netloupe.engine.model.saved_run import SavedRun, SavedStep
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.objectives.losses import Objective
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.running.alterations import Alterations, Override, Precision, draws
from netloupe.engine.running.cache import Cache
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.feeds import checked_inputs, checked_value, own_copies, targets_of
from netloupe.engine.running.program import Program, known_value, plan
from netloupe.engine.running.stepper import Stepper
from netloupe.engine.running.turns import Turn, Turns, TurnTaker
from netloupe.engine.running.values import Values


class Run(Stepper):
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
        program = program or plan(model, alterations=alterations)
        self._unaltered = own_copies(checked_inputs(executor.graph, inputs))
        """What was given, before any override."""
        cache = Cache(default_budget() if budget is None else budget)
        super().__init__(model, Values(executor, program, model.revision, cache, given=self._unaltered))
        self.alterations = alterations
        self.objectives: tuple[Objective, ...] = ()
        self._options: dict[str, Any] = {}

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
        options = {"wrt": wrt, "frozen": tuple(frozen), "batch_statistics": batch_statistics}
        targets = own_copies(targets_of(self.graph, objectives))
        aims = zip(objectives, targets.values(), strict=True)
        objectives = tuple(each.kept(None if each.target is None else target) for each, target in aims)
        with self._lock:
            self._catch_up()
            program = self._replanned(self._values.given, objectives, minimizer, self.alterations, options)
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

    def seed_bodies(self) -> None:
        """Have random bodies draw the same whenever they run, so that stepping into one shows what its node gives."""
        nodes = (node for node in self.graph.nodes if node.subgraphs and any(map(draws, node.lowering)))
        if seeds := {node.name: secrets.randbits(24) for node in nodes}:
            with self._lock:
                self._change(self._unaltered, replace(self.alterations, seeds={**seeds, **self.alterations.seeds}))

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
            model = Model(executor.graph, tensors, path=self.model.path, training=present.training)
            Stepper.__init__(twin, model, replace(values, executor=executor, computed=values.computed.copy()))
            twin.cursor, twin._records = self.cursor, Records(self._records.current)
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
        model = Model(graph, {name: tensors[name] for name in graph.weights if name in tensors})
        values = Values(
            executor, turn.program, model.revision, Cache(self.budget // 4), given=turn.given, afforded=True
        )
        values.budget = self._values.room.budget
        Stepper.__init__(child, model, values)
        child._unaltered = {Key(name): turn.given[Key(name)] for name in graph.inputs}
        child.alterations = turn.alterations
        if child.end_of(Phase.LOSS) > child.end_of(Phase.FORWARD):
            child.finish(Phase.LOSS, control)
        else:
            child.objectives = ()
        return child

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

    def _replanned(
        self,
        given: Mapping[Key, Array],
        objectives: Sequence[Objective],
        minimizer: Minimizer | None,
        alterations: Alterations,
        options: Mapping[str, Any],
    ) -> Program:
        """Once there is a plan, the run steps back from an update that it has made."""
        how = {**options, "minimizer": minimizer, "alterations": alterations}
        program = plan(self.model, given, objectives, earlier=self._values.program, **how)
        if self._committed:
            self.seek(self.end_of(Phase.BACKWARD))
        return program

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
        program = self._replanned(given, self.objectives, self.minimizer, alterations, self._options)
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


def _same_goal(a: Objective, b: Objective) -> bool:
    return a.identity == b.identity and np.array_equal(np.asarray(a.target), np.asarray(b.target))
