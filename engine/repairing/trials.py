"""Runs graphs that differ in a few nodes. Each starts from the values of another, so only what lies downstream runs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import Control
from netloupe.engine.memory import default_budget
from netloupe.engine.model.graph import Graph, Node
from netloupe.engine.model.keys import Key
from netloupe.engine.model.model import Revision
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.running.cache import Cache
from netloupe.engine.running.executor import Executor, thread_count
from netloupe.engine.running.feeds import checked_inputs
from netloupe.engine.running.forward import forward_step
from netloupe.engine.running.program import Program
from netloupe.engine.running.steps import Step
from netloupe.engine.running.values import Values


class Evaluator:
    """For any graphs over one table of tensors. They share its packed weights."""

    def __init__(self, tensors: Mapping[str, Tensor], threads: int | None) -> None:
        self._revision = Revision("", None, tensors)
        self._executor = Executor(Graph((), (), {}), thread_count(threads), exact=False)
        self._steps: dict[Node, Step] = {}

    def start(self, graph: Graph, inputs: Mapping[str, Array]) -> Values:
        """Its values are computed when they are first read."""
        cache = Cache(default_budget() // 2)
        return Values(self._executor, self._program(graph), self._revision, cache, given=checked_inputs(graph, inputs))

    def branch(self, graph: Graph, base: Values, *, keep: bool = True) -> Values:
        """The same for the inputs of `base`, which lends what still holds. Without `keep`, it is for reading once."""
        known, spoiled = {step.node for step in base.program.steps}, set[Key]()
        for step in (program := self._program(graph)).steps:
            if step.node not in known or not spoiled.isdisjoint(step.reads):
                spoiled.update(key for call in step.calls for key in call.writes)
        (cache := base.computed.copy()).drop(spoiled | (base.program.producers.keys() - program.producers.keys()))
        cache.budget *= keep
        return replace(base, program=program, computed=cache)

    def _program(self, graph: Graph) -> Program:
        self._steps |= {node: forward_step(node, node.lowering) for node in graph.nodes if node not in self._steps}
        return Program(tuple(self._steps[node] for node in graph.nodes))


def outputs_of(graph: Graph, values: Values, control: Control) -> dict[str, Array]:
    found = values.gather(list(map(Key, graph.outputs.values())), control)
    return {name: found[Key(value)] for name, value in graph.outputs.items()}


def named_for(names: Iterable[tuple[str, str]], inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The inputs by the first name of each pair, if they go by the second."""
    own = {other: name for name, other in names}
    return (
        dict(inputs) if inputs.keys() <= set(own.values()) else {own.get(name, name): inputs[name] for name in inputs}
    )
