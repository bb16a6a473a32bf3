"""A body of a control-flow primitive, planned once for all its turns, forward and backward."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from netloupe.engine.cancellation import Control
from netloupe.engine.model.graph import Graph
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.operators.control_flow import SEED
from netloupe.engine.running.alterations import Alterations, takes_seed
from netloupe.engine.running.backward import ReverseWalk
from netloupe.engine.running.cache import Cache
from netloupe.engine.running.executor import Executor, Scheduled, scheduled
from netloupe.engine.running.forward import forward_step, primitive_call
from netloupe.engine.running.program import Program
from netloupe.engine.running.steps import Call, Step, pruned, varying

Arrays = dict[Key, Any]


class Plan:
    """The steps of one turn, and the calls that get from the values that are `changing` to those that are `wanted`."""

    def __init__(self, executor: Executor, steps: Sequence[Step], changing: Sequence[Key], wanted: Sequence[Key]):
        self.executor, self.program, self.wanted = executor, Program(tuple(steps)), wanted
        self._changing = changing

    @cached_property
    def _schedule(self) -> tuple[list[Scheduled], list[Scheduled]]:
        """What is the same in every turn, and the rest."""
        calls = pruned(self.program.calls, (), self.wanted)
        changing = varying(calls, self._changing)
        each_turn = [call for call in calls if not changing.isdisjoint(call.writes)]
        kept = {*self.wanted, *(key for call in each_turn for key in call.reads)}
        once = [call for call in calls if changing.isdisjoint(call.writes)]
        return scheduled(once, kept), scheduled(each_turn, self.wanted)

    def invariants(self, captured: Arrays, control: Control) -> Arrays:
        """With a cache, the executor remembers what depends on weights alone, and so what is packed from that."""
        self.executor.execute(self._schedule[0], values := dict(captured), {}, control, Cache(0))
        return values

    def results(self, values: Arrays, seed: Sequence[int], control: Control) -> list[Any]:
        """`values` has the invariants and the turn's own, and is used up."""
        calls = [(_seeded(call, seed), dead) for call, dead in self._schedule[1]] if seed else self._schedule[1]
        self.executor.execute(calls, values, {}, control)
        return [values[key] for key in self.wanted]

    def program_for(self, seed: Sequence[int]) -> Program:
        if not seed:
            return self.program
        steps = (replace(step, calls=tuple(_seeded(call, seed) for call in step.calls)) for step in self.program.steps)
        return Program(tuple(steps))


class Body:
    def __init__(self, graph: Graph, parameters: int, alterations: Alterations) -> None:
        self.graph, self.parameters = graph, [Key(name) for name in graph.inputs[:parameters]]
        self.results = [Key(name) for name in graph.outputs.values()]
        steps = [forward_step(node, alterations.applied(graph, node, node.lowering)) for node in graph.nodes]
        self.forward = Plan(Executor(graph, 1, False), steps, self.parameters, self.results)
        self._backward: dict[tuple[tuple[int, ...], frozenset[Key]], Plan] = {}

    def upstream(self, place: int) -> Key:
        """What a backward turn is given for the gradient of a result."""
        return Key(self.results[place].name, "target", place)

    def backward(self, flowing: tuple[int, ...], sources: frozenset[Key]) -> Plan:
        """From the gradients of the results in these places to those of the `sources` that they reach."""
        if (flowing, sources) not in self._backward:
            forward, calls = self.forward.program, list[Call]()
            walk = ReverseWalk(forward.calls, [self.results[place] for place in flowing], sources, ())
            for place in (place for place in flowing if self.results[place] in walk.wanted):
                share, sums = walk.share_of(self.results[place], "results", "Identity")
                calls += [Call("results", "Identity", _handed_on, (self.upstream(place),), (share,)), *sums]
            latest = tuple({key.name: key for call in calls for key in call.writes}.values())
            steps = [*forward.steps, Step(Phase.LOSS, "results", "Identity", tuple(calls), latest)]
            changing = [*self.parameters, *map(self.upstream, flowing)]
            wanted = [Key(key.name, "gradient") for key in sources & walk.wanted if key]
            plan = Plan(self.forward.executor, [*steps, *walk.steps(forward.steps)], changing, wanted)
            self._backward[flowing, sources] = plan
        return self._backward[flowing, sources]


def seed_of(captured: Mapping[Key, Any], turn: int) -> tuple[int, ...]:
    """Empty if the body draws nothing."""
    return (int(captured[Key(SEED)]), turn) if Key(SEED) in captured else ()


def _seeded(call: Call, seed: Sequence[int]) -> Call:
    if not (call.primitive and not call.is_repeatable and takes_seed(call.primitive)):
        return call
    # A seed in the file makes the draws the same in every run, though not in every turn.
    own = call.primitive.attributes.get("seed")
    first = seed[0] if own is None else zlib.crc32(repr(own).encode())
    number = np.random.default_rng([first, *seed[1:], zlib.crc32(call.writes[0].name.encode())]).integers(1 << 24)
    seeded = replace(call.primitive, attributes={**call.primitive.attributes, "seed": int(number)})
    return primitive_call(call.name, call.op, seeded)


def _handed_on(*values: Any) -> Sequence[Any]:
    return values
