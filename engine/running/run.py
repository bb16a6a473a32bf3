"""A run that is stepped through, and the what-ifs that can be put to it."""

import copy
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike

from netloupe.engine.arrays import Array, read_only
from netloupe.engine.control import Control
from netloupe.engine.model.keys import LOSS, Key, Phase
from netloupe.engine.model.model import Model
from netloupe.engine.model.records import Records
from netloupe.engine.model.saved_run import SavedRun, SavedStep
from netloupe.engine.model.tensors import ArrayTensor, Tensor
from netloupe.engine.running.alterations import Alterations, Override, Precision, draws
from netloupe.engine.running.cache import Cache
from netloupe.engine.running.executor import Executor
from netloupe.engine.running.feeds import checked_value
from netloupe.engine.running.program import graph_of, known_value
from netloupe.engine.running.stepping import Stepping, as_read, common_start


class Run(Stepping):
    """Made by `Session.start`. Whatever is changed, the cursor stays, and only what lies downstream is spoiled."""

    @property
    def given(self) -> Mapping[str, Array]:
        """The inputs, and the values that have been supplied, before any override."""
        return {key.name: array for key, array in self._unaltered.items()}

    def supply(self, name: str, array: ArrayLike) -> None:
        """Use `array` for an input, or in place of a node's output. A node that cannot run is then passed over."""
        graph = self._executor.graph
        key = Key(known_value(graph, name))
        with self._lock:
            self._change(
                self._unaltered | {key: read_only(np.array(checked_value(graph, key.name, array)))}, self.alterations
            )

    def withdraw(self, name: str) -> None:
        """Compute a node's output again, in place of what was supplied for it."""
        key = Key(known_value(self._executor.graph, name))
        with self._lock:
            if key.name in self._executor.graph.producers:
                self._change({each: array for each, array in self._unaltered.items() if each != key}, self.alterations)

    def alter(self, precision: Precision | None = None, overrides: Sequence[Override] | None = None) -> None:
        """Go on in another precision, or with other overrides. Like an edit, that spoils only what is downstream."""
        graph, old = self._executor.graph, self.alterations
        resolved = (
            replace(each, value=known_value(graph, each.value))
            for each in (old.overrides if overrides is None else overrides)
        )
        with self._lock:
            self._change(self._unaltered, Alterations(precision or old.precision, tuple(resolved), old.seeds))

    def fix_draws(self) -> None:
        """Seed each random node by its place among them, so that any two runs of one network draw the same."""
        nodes = (node for node in self._executor.graph.nodes if any(map(draws, node.lowering)))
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
            twin, values, executor = copy.copy(self), self._values, self._executor
            present = self._committed or values.revision
            # With the same weights it shares what has been packed and folded from them.
            twin._executor = executor if tensors is None else Executor(executor.graph, executor.threads, executor.exact)
            tensors = present.tensors if tensors is None else tensors
            twin.model = Model(executor.graph, tensors, path=self.model.path, training=present.training)
            twin._values = replace(values, executor=twin._executor, computed=values.computed.copy())
            twin._records, twin._committed, twin._lock = Records(self._records.current), None, threading.RLock()
            if self._committed:
                twin.seek(self.end_of(Phase.BACKWARD))
            return twin

    def recomputed(self, name: str, instead: Mapping[str, Array], control: Control | None = None) -> Array:
        """What a value would be if some of those that it comes from held other numbers. The run stays as it is."""
        with self._lock:
            self._catch_up()
            values, graph, control = self._values, self._executor.graph, control or Control()
            given = values.given | {Key(each): array for each, array in instead.items()}
            # Sizes stay as they are, and to work them out anew would be to run all that lies before them.
            pending, seen = [name], {name}
            while pending:
                if Key(value := pending.pop()) not in given and value in graph.data and value in graph.producers:
                    pending += [each for each in graph.producers[value].reads if each not in seen]
                    seen.update(graph.producers[value].reads)
            given |= values.gather([Key(each) for each in seen - graph.data if Key(each) not in given], control)
            return as_read(replace(values, given=given, computed=Cache(0)).gather([Key(name)], control)[Key(name)])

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
        program = self._planned(given, alterations, self.objectives, self.minimizer, self._options)
        if self._committed:
            self.seek(self.end_of(Phase.BACKWARD))
        changed = {key for key in {*given, *values.given} if given.get(key) is not values.given.get(key)}
        altered = [step for step in self.steps if step.node and old.of(step.node) != alterations.of(step.node)]
        changed.update(key for step in altered for call in step.calls for key in call.writes)
        # Supplying a value may take steps out of the backward pass, or put some in.
        kept = common_start(self.steps, program.steps, lambda a, b: (a.name, a.results) == (b.name, b.results))
        self._afforded &= all(np.shape(given.get(key, 0)) == np.shape(values.given.get(key, 0)) for key in changed)
        values.given = given
        self._forget({*values.downstream_of(changed), *self._written_from(kept)})
        values.program, self.cursor = program, min(self.cursor, kept)
        self._unaltered, self.alterations = unaltered, alterations

    def results(self, values: Collection[str] | None, gradients: Collection[str] | None, control: Control) -> SavedRun:
        """For `SavedRun.of`."""
        graph = graph_of(self.model)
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
