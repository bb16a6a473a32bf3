"""The training loop: batches, their gradients, and an update of the model after each."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.errors import InputError
from netloupe.engine.kernels.workers import for_each
from netloupe.engine.model.declaring import follow_inputs, types_of
from netloupe.engine.model.keys import LOSS, STEP_NUMBER, Key
from netloupe.engine.model.model import Model, Revision
from netloupe.engine.objectives.activations import activation_of, by_output, remember
from netloupe.engine.objectives.losses import OVER_CLASSES, Objective
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.objectives.state import steps_taken
from netloupe.engine.running.executor import thread_count
from netloupe.engine.running.feeds import checked_inputs, targets_of
from netloupe.engine.running.program import Program, graph_of, plan
from netloupe.engine.running.runtime import Runtime
from netloupe.engine.running.updates import commit, stored, update_step
from netloupe.engine.training.defaults import Defaults
from netloupe.engine.training.examples import ArrayExamples, Examples
from netloupe.engine.training.setup import TrainingSetup
from netloupe.engine.wording import counted, suggestion

PASS_ELEMENTS = 1 << 21
"""A batch with more input than this goes through the model in several passes, to bound the memory."""
LARGEST_BATCH = 1 << 20
"""For one that is larger than the examples, and so repeats them."""


@dataclass(frozen=True)
class TrainingStep:
    number: int
    """Counted from 1, over all of the model's training with this minimizer."""
    loss: float
    """Of the batch, before the update."""
    gradient_norms: Mapping[str, float]


class Trainer:
    """Changes a model one batch at a time. Its steps, unless other edits come between, are one entry in the history.

    `batch` defaults to all the examples. They are taken in order, round and round, or given a `shuffle` seed in a new
    order each round. Which come next depends only on the step count that is kept with the model, so a training that is
    saved and taken up again goes on exactly. A model with a fixed batch size takes any batch, in several passes.

    `loss` defaults to mse, or to cross-entropy for class indices. `activation` is "softmax" or "sigmoid", for all
    outputs or by name. It defaults to what the model remembers, ends in, or the examples show, and holds for all steps.
    """

    def __init__(
        self,
        model: Model,
        examples: Examples | Mapping[str, Array],
        minimizer: Minimizer,
        loss: str | None = None,
        *,
        activation: str | Mapping[str, str] | None = None,
        batch: int | None = None,
        frozen: Collection[str] = (),
        batch_statistics: bool = False,
        shuffle: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.model, self.minimizer = model, minimizer
        self.examples = ArrayExamples(examples) if isinstance(examples, Mapping) else examples
        self.batch = len(self.examples) if batch is None else batch
        if not 1 <= self.batch <= (most := max(len(self.examples), LARGEST_BATCH)):
            raise InputError(f"A batch needs at least one sample, and at most {most:,}, not {self.batch}.")
        if shuffle is not None and shuffle < 0:
            raise InputError(f"The seed for shuffling must be 0 or more, not {shuffle}.")
        if graph_of(model).for_inputs:
            follow_inputs(model, types_of(self.examples.take([0])))
        self._graph = graph = graph_of(model)
        self._threads = thread_count(threads)
        self._frozen, self._batch_statistics, self._shuffle = frozenset(frozen), batch_statistics, shuffle
        defaults, chosen = Defaults(model, self.examples, graph.fixed_batch or 1), by_output(graph, activation)
        self.losses = {name: defaults.loss(name) if loss is None else loss for name in self._checked_targets()}
        self.loss = next(iter(self.losses.values())) if len(set(self.losses.values())) == 1 else None
        """None if the targets call for different ones."""
        self.activations = chosen | {
            name: activation_of(model, name, each, partial(defaults.activation, name)) or "softmax"
            for name, each in self.losses.items()
            if each in OVER_CLASSES and name not in chosen and defaults.has_classes(name)
        }
        source = getattr(self.examples, "source", None)
        self._setup = TrainingSetup(minimizer, self.loss, batch, shuffle, self._frozen, batch_statistics, source)
        self._last: Revision | None = None
        self._taken = 0
        self._rebuild()

    @property
    def parameters(self) -> tuple[str, ...]:
        """The weights that it changes."""
        self._follow_graph()
        return self._parameters

    @property
    def steps_taken(self) -> int:
        """With this kind of minimizer, those that were saved with the model included."""
        return steps_taken(self.model.revision, self.minimizer)

    def train(self, steps: int, control: Control | None = None) -> Iterator[TrainingStep]:
        """Make this many updates, and yield each one's loss and gradient norms."""
        control = control or Control()
        for done in range(steps):
            with control.part(done, steps):
                step = self.step(control)
            control.activity = f"step {step.number}, loss {step.loss:.4g}"
            yield step

    def step(self, control: Control | None = None) -> TrainingStep:
        """Raises `Diverged`, with the weights as they were, if the loss or an update is not finite."""
        from netloupe.engine.kernels.moments import quick_statistics

        self._follow_graph()
        control, revision, minimizer = control or Control(), self.model.revision, self.minimizer
        number, executor, parameters = steps_taken(revision, minimizer) + 1, self._runtime.executor, self._parameters
        values, updates = self._gradients(self._samples(number - 1), revision, control)
        values[STEP_NUMBER] = np.asarray(number)

        def update(job: int) -> None:
            (call,) = update_step(parameters[job], minimizer).calls
            inputs = [
                values[key] if key in values else stored(key, executor, revision, minimizer) for key in call.reads
            ]
            values.update(zip(call.writes, executor.compute(call, inputs), strict=True))

        with executor.working(control):
            for_each(update, len(parameters))
            norms = {name: quick_statistics(values[Key(name, "gradient")]).norm for name in parameters}
        updates |= {name: Key(name, "updated") for name in parameters}
        continued = revision is self._last
        taken = self._taken + 1 if continued else 1
        label = f"Train {counted(taken, 'step')} with {minimizer.title}"
        commit(self.model, minimizer, updates, values, label, amend=continued)
        replace(self._setup, minimizer=minimizer).remember(self.model)
        remember(self.model, self.activations)
        self._last, self._taken = self.model.revision, taken
        return TrainingStep(number, float(values[LOSS]), norms)

    def _follow_graph(self) -> None:
        if self._graph is not self._runtime.graph or not self._runtime.serves(self.model.graph):
            self._rebuild()

    def _rebuild(self) -> None:
        """If the graph no longer fits the examples, the old runtime stays, and the next step checks again."""
        self._graph = graph_of(self.model)
        self._checked_targets()
        self._parameters = self._plan(self._objectives(), None).parameters
        if not self._parameters:
            raise InputError("There is nothing to train: no weight that is not frozen has a gradient.")
        self._runtime = Runtime(self._graph, self._threads)

    def _plan(self, objectives: Sequence[Objective], wrt: Collection[str] | None) -> Program:
        return plan(self.model, {}, objectives, wrt=wrt, frozen=self._frozen, batch_statistics=self._batch_statistics)

    def _checked_targets(self) -> list[str]:
        graph, names = self._graph, self.examples.names
        for name in names:
            if name not in graph.inputs and name not in graph.outputs and name not in graph.producers:
                known = [*graph.inputs, *graph.outputs]
                listed = ", ".join(f"'{each}'" for each in known)
                raise InputError(
                    f"The data holds '{name}', but the model takes and gives {listed}.{suggestion(name, known)}"
                )
        if not (targets := [name for name in names if name not in graph.inputs]):
            listed = " or ".join(f"'{name}'" for name in graph.outputs)
            raise InputError(f"The data holds no target. Add an array called {listed}.")
        return targets

    def _objectives(self, arrays: Mapping[str, Array] | None = None, count: int | None = None) -> list[Objective]:
        """With a `count`, only so many samples are real: the rest only fill a fixed batch."""
        index = ... if count is None else slice(count)
        return [
            Objective(
                name, loss, arrays[name][index] if arrays else 0, index=index, activation=self.activations.get(name)
            )
            for name, loss in self.losses.items()
        ]

    def _samples(self, steps_before: int) -> list[int]:
        rounds, places = np.divmod(steps_before * self.batch + np.arange(self.batch), len(self.examples))
        for each in np.unique(rounds) if self._shuffle is not None else ():
            order = np.random.default_rng([self._shuffle or 0, each]).permutation(len(self.examples))
            places[rounds == each] = order[places[rounds == each]]
        return [int(place) for place in places]

    def _pass_size(self) -> tuple[int, bool]:
        """How many samples go through the model at once, and whether it insists on that many."""
        if fixed := self._graph.fixed_batch:
            return fixed, True
        if self._batch_statistics or self.batch == 1:
            return self.batch, False
        elements = sum(array.size for name, array in self.examples.take([0]).items() if name in self._graph.inputs)
        return max(1, PASS_ELEMENTS // max(elements, 1)), False

    def _gradients(
        self, samples: Sequence[int], revision: Revision, control: Control
    ) -> tuple[dict[Key, Array], dict[str, Key]]:
        """The batch's loss, its gradients and the running statistics after it; and the keys of the last, by weight."""
        (size, fixed), loss, totals = self._pass_size(), 0.0, dict[Key, Array]()
        gradients, carried = [Key(name, "gradient") for name in self._parameters], dict[Key, Array]()
        starts = range(0, len(samples), size)
        for done, start in enumerate(starts):
            real = list(samples[start : start + size])
            count = len(real) if fixed and len(real) < size else None
            arrays = self.examples.take(np.resize(real, size).tolist() if count else real)
            given = checked_inputs(self._graph, {name: arrays[name] for name in self._graph.inputs if name in arrays})
            given |= targets_of(self._graph, objectives := self._objectives(arrays, count))
            program = self._runtime.program(count, partial(self._plan, objectives, self._parameters))
            with control.part(done, len(starts)):
                wanted = [LOSS, *gradients, *program.updates.values()]
                values = self._runtime.run(program, revision, given | carried, wanted, control)
            share = 1.0 if self.loss == "sum" else len(real) / len(samples)
            loss += share * float(values[LOSS])
            for key in gradients:
                part = values[key] if share == 1 else share * values[key]
                totals[key] = totals[key] + part if done else part
            carried = {Key(name): values[key] for name, key in program.updates.items()}
        return values | totals | {LOSS: np.asarray(loss)}, dict(program.updates)
