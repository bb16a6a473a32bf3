"""The whole list of steps for a model and a goal: forward, the loss, backward, then one update for each parameter."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, takewhile
from typing import TYPE_CHECKING

import numpy as np

from netloupe.engine.arrays import Array, is_float
from netloupe.engine.cancellation import cancellable
from netloupe.engine.errors import InputError
from netloupe.engine.model.graph import Graph, ValueType
from netloupe.engine.model.keys import LOSS, Key, Phase
from netloupe.engine.model.model import Model
from netloupe.engine.model.names import Names
from netloupe.engine.objectives.activations import final_activation
from netloupe.engine.objectives.losses import Objective
from netloupe.engine.objectives.minimizers import Minimizer
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.running.alterations import Alterations
from netloupe.engine.running.backward import ReverseWalk, upstream_of
from netloupe.engine.running.feeds import float_names
from netloupe.engine.running.forward import forward_step, with_batch_statistics
from netloupe.engine.running.steps import Call, Step
from netloupe.engine.running.updates import update_step
from netloupe.engine.wording import suggestion

if TYPE_CHECKING:
    from netloupe.engine.running.replay.stretches import Stretch


@dataclass(frozen=True, eq=False)
class Goal:
    """What is to be differentiated, and for what. It is planned anew for the calls that passes have rewritten."""

    objectives: tuple[Objective, ...] = ()
    ends: tuple[Key, ...] = ()
    """What each objective reads."""
    sources: frozenset[Key] = frozenset()
    given: frozenset[Key] = frozenset()

    def calls(self, forward: Sequence[Call], types: Mapping[str, ValueType]) -> list[Call]:
        """The loss and the backward pass."""
        if not self.objectives:
            return []
        walk = ReverseWalk(forward, self.ends, self.sources, self.given, types)
        return [*_loss_step(self, walk).calls, *walk.calls(forward)]


@dataclass(frozen=True, eq=False)
class Program:
    steps: tuple[Step, ...]
    differentiated: tuple[str, ...] = ()
    """The inputs, weights and other values whose gradients were asked for."""
    parameters: tuple[str, ...] = ()
    """The weights that a minimizer would change."""
    updates: Mapping[str, Key] = field(default_factory=dict)
    """Where the new values of weights will be: those of parameters, and running statistics."""
    goal: Goal = Goal()
    stretches: dict[int, "Stretch"] = field(default_factory=dict, init=False)
    """Those that its runs have come upon, by the number of their first step."""

    @cached_property
    def calls(self) -> list[Call]:
        return [call for step in self.steps for call in step.calls]

    @cached_property
    def ends(self) -> dict[Phase, int]:
        """Where the cursor stands once each phase is over."""
        counts = Counter(step.phase for step in self.steps)
        return dict(zip(Phase, accumulate(counts[phase] for phase in Phase), strict=True))

    @cached_property
    def producers(self) -> dict[Key, tuple[int, Call]]:
        """For each computed key, the number of its step, and its call."""
        numbered = ((number, call) for number, step in enumerate(self.steps) for call in step.calls)
        return {key: (number, call) for number, call in numbered for key in call.writes}

    @cached_property
    def last_readers(self) -> dict[Key, int]:
        """For each key, the number of the last forward step that needs it."""
        forward = self.steps[: self.ends[Phase.FORWARD]]
        return {key: number for number, step in enumerate(forward) for key in step.needs}

    def written_from(self, number: int) -> list[Key]:
        return [key for step in self.steps[number:] for call in step.calls for key in call.writes]

    def common_start(self, other: "Program", likeness: Callable[[Step], object]) -> int:
        """How many of the first steps are alike in both."""
        pairs = zip(self.steps, other.steps, strict=False)
        return sum(1 for _ in takewhile(lambda two: two[0] is two[1] or likeness(two[0]) == likeness(two[1]), pairs))


class NoGraph(InputError):
    def __init__(self, model: Model) -> None:
        name = model.path.name if model.path else "This model"
        super().__init__(f"{name} holds tensors but no graph. To run it, open a graph with this file as its weights.")
        self.model = model


def graph_of(model: Model) -> Graph:
    if model.graph is None:
        raise NoGraph(model)
    return model.graph


def known_value(graph: Graph, name: str) -> str:
    if (value := graph.resolve(name)) not in graph.values and value not in graph.owners:
        if body := graph.home_of(name):
            raise InputError(f"'{name}' lies inside '{graph.bodies[body][0][0].name}'. Choose a value outside it.")
        known = [*graph.outputs, *graph.values, *(each for node in graph.nodes for each in node.inner_values)]
        raise InputError(f"The graph has no value '{name}'.{suggestion(name, known)}")
    return value


def plan(
    model: Model,
    given: Mapping[Key, Array] = {},
    objectives: Sequence[Objective] = (),
    *,
    wrt: Collection[str] | None = None,
    minimizer: Minimizer | None = None,
    frozen: Collection[str] = (),
    batch_statistics: bool = False,
    alterations: Alterations | None = None,
    earlier: Program | None = None,
) -> Program:
    """`wrt=None` means every float weight and `given` value that has a gradient by nature.

    The forward steps of an `earlier` program are used again where they are the same.
    """
    graph, updates = graph_of(model), dict[str, Key]()
    alterations, forward = alterations or Alterations(), list[Step]()
    alterations.check(graph)
    frozen = frozenset(frozen)
    known = {step.node: step for step in earlier.steps[: earlier.ends[Phase.FORWARD]]} if earlier else {}
    for node in cancellable(graph.nodes):
        lowering = node.lowering
        if batch_statistics:
            lowering = tuple(with_batch_statistics(graph, frozen, updates, each) for each in lowering)
        lowering, step = alterations.applied(graph, node, lowering), known.get(node)
        is_same = step and tuple([call.primitive for call in step.calls]) == lowering
        forward.append(step if step and is_same else forward_step(node, lowering))
    if not objectives:
        return Program(tuple(forward))

    calls = [call for step in forward for call in step.calls]
    ends = [Key(known_value(graph, objective.value)) for objective in objectives]
    float_inputs = Names(float_names(given))
    smooth = upstream_of([*ends, *map(Key, graph.outputs.values())], calls, given)
    weights = Names(name for name in graph.weights if name not in model.tensors or is_float(model.tensors[name].dtype))
    if wrt is None:
        varying = (name for name in weights if not _is_fixed_exponent(model, name))
        wrt = [name for name in dict.fromkeys((*float_inputs, *varying)) if Key(name) in smooth]
    for name in wrt:
        value = known_value(graph, name)
        is_inner = value not in graph.values
        whole_numbers = not (is_inner or value in graph.producers or value in weights or value in float_inputs)
        if whole_numbers or (Key(value) not in smooth and (is_inner or value in graph.consumers)):
            raise InputError(f"'{name}' has no gradient: no output depends on it smoothly.")

    sources = frozenset(Key(graph.resolve(name)) for name in wrt)
    settled = (_settled(objective, final_activation(graph, objective.value)) for objective in objectives)
    goal = Goal(tuple(settled), tuple(ends), sources, frozenset(given))
    walk = ReverseWalk(calls, ends, sources, given)
    steps = [*forward, _loss_step(goal, walk), *walk.steps(forward)]
    for name in frozen:
        known_value(graph, name)
    inner = (forward_step(node, node.lowering) for body in graph.bodies for node in body.nodes)
    untrained = {
        *frozen,
        *graph.fixed,
        *_running_statistics([*calls, *(call for step in inner for call in step.calls)]),
    }
    parameters = tuple(name for name in weights if Key(name) in walk.wanted and name not in untrained)
    if minimizer:
        steps += [update_step(name, minimizer) for name in parameters]
        updates |= {name: Key(name, "updated") for name in parameters}
    return Program(tuple(steps), tuple(wrt), parameters, updates, goal)


def _loss_step(goal: Goal, walk: ReverseWalk) -> Step:
    op = " + ".join(dict.fromkeys(objective.loss for objective in goal.objectives))
    calls, losses, gradients = [], [], {}
    for number, (objective, end) in enumerate(zip(goal.objectives, goal.ends, strict=True)):
        share, sums = walk.share_of(end, "loss", op) if end in walk.wanted else (None, [])
        losses.append(Key(end.name, "loss", number))
        calls += [
            Call("loss", op, objective.measure, (end, Key(end.name, "target", number)), (losses[-1], share)),
            *sums,
        ]
        gradients[end] = sums[-1].outputs[0] if sums else share
    calls.append(Call("loss", op, _total, tuple(losses), (LOSS,)))
    return Step(Phase.LOSS, "loss", op, tuple(calls), (LOSS, *filter(None, gradients.values())))


def _settled(objective: Objective, final: str | None) -> Objective:
    """The objective as a plan keeps it: without its target, and knowing whether the value holds probabilities."""
    probabilities = bool(final) if objective.probabilities is None else objective.probabilities
    return replace(objective.kept(0), probabilities=probabilities, activation=objective.activation or final)


def _total(*losses: Array) -> tuple[Array]:
    return (np.asarray(np.sum(losses)),)


def _is_fixed_exponent(model: Model, name: str) -> bool:
    """Exporters store the 2 of a square as a weight. Its gradient is NaN wherever the base is negative."""
    readers, tensor = list(graph_of(model).readers(name)), model.tensors.get(name)
    if not (tensor and tensor.size == 1 and readers):
        return False
    return all(
        place == traits_of(each).exponent for each in readers for place, read in enumerate(each.inputs) if read == name
    )


def _running_statistics(calls: Sequence[Call]) -> Iterator[str]:
    read = [key for call in calls for at, key in enumerate(call.inputs) if key and at in call.traits.running_statistics]
    # A statistic may reach its node through a cast or a reshape. One that is measured on the data ends at no weight.
    return (key.name for key in upstream_of(read, [call for call in calls if call.traits.passthrough]) if key)
