"""What the graph can be coloured by. A colouring gives a number for each node that it knows one for. No Qt."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netloupe.engine import Graph, Phase, ValueType
from netloupe.engine.arrays import Array
from netloupe.engine.memory import size_text
from netloupe.engine.model.graph import UNKNOWN
from netloupe.engine.model.records import Record
from netloupe.engine.model.statistics import Statistics
from netloupe.engine.running.costs import Cost
from netloupe.engine.running.steps import Step
from netloupe.gui.widgets.wording import amount_text, number_text, time_text

Numbers = Iterable[tuple[str, float]]
LARGEST_ERROR = 2
"""No relative error of finite values is larger, so this also stands for NaN and Inf."""
RUN_FIRST = "Run the model (F5)"


@dataclass(frozen=True)
class Evidence:
    """What is known of the nodes. It is read on a queue."""

    graph: Graph
    types: Mapping[str, ValueType]
    costs: Mapping[str, Cost]
    helpers: Collection[str]
    """The nodes that compute on constants or shapes alone."""
    taken: Sequence[tuple[str, Step, Record]]
    """Each step that has been taken, with the name of the node that stands for it."""
    errors: Mapping[str, float]
    """Relative to the reference, if there is a comparison."""
    damage: Mapping[str, float]
    """Of a narrow layer's nodes, that layer's share of the error at the outputs."""

    def results(self, phase: Phase) -> Iterator[tuple[str, Statistics]]:
        for name, step, record in self.taken:
            if step.phase is phase and record.statistics:
                yield name, record.summary


@dataclass(frozen=True)
class NodeColouring:
    id: str
    title: str
    measure: Callable[[Evidence], Numbers]
    """Node names and their numbers."""
    text: Callable[[float], str]
    combine: Callable[[list[float]], float] = sum
    """The number of a box that has several."""
    logarithmic: bool = False
    absence: str = RUN_FIRST
    """What the legend says while there are no numbers."""


@dataclass(frozen=True)
class Heat:
    colouring: NodeColouring
    numbers: Mapping[int, float]
    """By box."""
    low: float
    high: float

    @cached_property
    def boxes(self) -> Array:
        return np.fromiter(self.numbers, int)

    @cached_property
    def shares(self) -> Array:
        return np.fromiter(map(self.share, self.numbers.values()), float)

    def share(self, number: float) -> float:
        """From 0 to 1."""
        if number <= self.low:
            return float(number >= self.high > 0)
        if self.colouring.logarithmic:
            return math.log(number / self.low) / math.log(self.high / self.low)
        return number / self.high


def heat_of(colouring: NodeColouring, evidence: Evidence, box_of_node: Mapping[str, int]) -> Heat:
    gathered = defaultdict(list)
    for name, number in colouring.measure(evidence):
        if name in box_of_node and math.isfinite(number):
            gathered[box_of_node[name]].append(number)
    numbers = {box: colouring.combine(each) for box, each in gathered.items()}
    low = min(filter(None, numbers.values()), default=0) if colouring.logarithmic else 0
    if 0 in numbers.values():  # The least that is something must not look like nothing.
        low /= 10
    return Heat(colouring, numbers, low, max(numbers.values(), default=0))


def _memory(evidence: Evidence) -> Numbers:
    for name, node in evidence.graph.producers.items():
        known = evidence.types.get(name, UNKNOWN)
        if known.dtype is not None and (shape := known.static_shape) is not None:
            yield node.name, math.prod(shape) * known.dtype.itemsize


def _computed(evidence: Evidence) -> Iterator[tuple[str, Statistics]]:
    """Without constants and shapes, whose numbers would drown those of the nodes that they are tucked into."""
    return (each for each in evidence.results(Phase.FORWARD) if each[0] not in evidence.helpers and each[1].count)


def _gradient_norms(evidence: Evidence) -> Numbers:
    """Without a sum that holds other nodes' shares, by which a dead branch would seem to live."""
    for name, step, record in evidence.taken:
        if step.phase is Phase.BACKWARD:
            shared = {key.name for key in step.reads if key.kind == "partial"}
            yield from ((name, each.norm) for key, each in record.statistics.items() if key.name not in shared)


BY_RANGE = NodeColouring(
    "range",
    "Value range",
    lambda known: ((name, each.magnitude) for name, each in _computed(known)),
    lambda number: f"±{number_text(number)}",
    max,
    logarithmic=True,
)
BY_GRADIENT = NodeColouring(
    "gradient",
    "Gradient norm",
    _gradient_norms,
    number_text,
    lambda norms: math.hypot(*norms),
    logarithmic=True,
    absence="Run backward (F6)",
)
COLOURINGS = (
    NodeColouring("time", "Time", lambda known: ((name, record.seconds) for name, _, record in known.taken), time_text),
    NodeColouring(
        "flops",
        "FLOPs",
        lambda known: ((name, cost.flops) for name, cost in known.costs.items() if cost.flops is not None),
        lambda number: amount_text(number, "FLOPs"),
        absence="The shapes are not known",
    ),
    NodeColouring("memory", "Memory of outputs", _memory, size_text, absence="The shapes are not known"),
    BY_RANGE,
    NodeColouring(
        "zeros",
        "Zeros",
        lambda known: ((name, each.zeros / each.count) for name, each in _computed(known)),
        lambda share: "<1%" if 0 < share < 0.01 else f"{share:.0%}",
        max,
    ),
    BY_GRADIENT,
    NodeColouring(
        "error",
        "Error",
        lambda known: ((name, min(error, LARGEST_ERROR)) for name, error in known.errors.items()),
        lambda number: number_text(number, 2),
        max,
        logarithmic=True,
        absence="Compare with something first",
    ),
    NodeColouring(
        "damage",
        "Share of the output's error",
        lambda known: known.damage.items(),
        lambda number: f"{number:.{0 if number >= 0.1 else 1}%}",
        lambda shares: min(sum(set(shares)), 1),  # Each node of a layer bears the whole layer's share.
        absence="Find the layers that quantising hurt",
    ),
)
