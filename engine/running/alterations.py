"""What a run does otherwise than the file says: a simulated precision, and values that the user overrides.

Both only add primitives to a node's lowering, so stepping, gradients and recomputing need know nothing of them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np

from netloupe.engine.arrays import Array, is_float, shape_text
from netloupe.engine.errors import EditError, InputError
from netloupe.engine.expressions.evaluator import evaluate, parse_index
from netloupe.engine.model.fitting import fitted
from netloupe.engine.model.graph import Graph, Node, Primitive
from netloupe.engine.model.saved_run import SavedRun
from netloupe.engine.operators.differentiability import gradient_inputs
from netloupe.engine.operators.registry import OWN_DOMAIN, find, operator, traits_of
from netloupe.engine.wording import counted, suggestion

PRECISIONS = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
FULL = "float32"

Lowering = tuple[Primitive, ...]


@dataclass(frozen=True)
class Precision:
    """Simulates float16 or bfloat16: nodes compute in float32, but weights, inputs and results are rounded."""

    default: str = FULL
    nodes: Mapping[str, str] = field(default_factory=dict)
    """The exceptions, by node name."""

    @classmethod
    def of_saved_run(cls, saved: SavedRun) -> "Precision":
        nodes = saved.settings.get("node_precisions")
        exceptions = {name: str(each) for name, each in nodes.items()} if isinstance(nodes, dict) else {}
        return cls(str(saved.settings.get("precision", FULL)), exceptions)

    def __post_init__(self) -> None:
        for name in (self.default, *self.nodes.values()):
            if name not in PRECISIONS:
                raise InputError(f"There is no precision '{name}'. Choose one of {', '.join(PRECISIONS)}.")

    def of(self, node: str) -> str:
        return self.nodes.get(node, self.default)

    @property
    def reduced(self) -> set[str]:
        """The types other than float32 that it uses."""
        return {self.default, *self.nodes.values()} - {FULL}

    def __str__(self) -> str:
        exceptions = sum(each != self.default for each in self.nodes.values())
        return self.default + (f" but for {counted(exceptions, 'node')}" if exceptions else "")


@dataclass(frozen=True)
class Override:
    """Sets cells of an input or of a node's output each time it is computed. No gradient flows back through them."""

    value: str
    expression: str
    """In `x`, which is those cells."""
    index: str = ""
    """As between NumPy's brackets; empty for the whole value."""

    def __str__(self) -> str:
        return f"{self.value}{f'[{self.index}]' if self.index else ''} = {self.expression}"

    def applied(self, array: Array) -> Array:
        index = parse_index(self.index, array)
        try:
            cells = array[index]
        except IndexError as error:
            raise EditError(f"'{self.value}' ({shape_text(array.shape)}) cannot be overridden: {error}.") from error
        if not cells.size:
            raise EditError(f"'{self.value}' ({shape_text(array.shape)}) cannot be overridden: the selection is empty.")
        result = array.copy("K")
        result[index] = fitted(self.value, evaluate(self.expression, cells), cells.shape, array.dtype, broadcast=True)
        return result


@dataclass(frozen=True)
class Alterations:
    precision: Precision = field(default_factory=Precision)
    overrides: tuple[Override, ...] = ()
    seeds: Mapping[str, int] = field(default_factory=dict)
    """For nodes that draw random values, by name."""

    def __post_init__(self) -> None:
        # Plans are made from this later, and compared with it, so it must not follow the caller's mapping.
        object.__setattr__(self, "precision", replace(self.precision, nodes=dict(self.precision.nodes)))

    def of(self, node: Node) -> "tuple[str, tuple[Override, ...], int | None, Alterations | None]":
        """All that bears on one node. The last is for its bodies."""
        overrides = self.overrides and tuple(each for each in self.overrides if each.value in _made_by(node))
        inner = self._within(node) if node.subgraphs else None
        return self.precision.of(node.name), overrides, self.seeds.get(node.name), inner

    def _within(self, node: Node) -> "Alterations":
        nodes = {name: each for body in node.subgraphs.values() for name, each in body.all_nodes.items()}
        made = {name for each in nodes.values() for name in _made_by(each)} if self.overrides else ()
        exceptions = {name: each for name, each in self.precision.nodes.items() if name in nodes}
        overrides = tuple(each for each in self.overrides if each.value in made)
        return Alterations(Precision(self.precision.of(node.name), exceptions), overrides)

    def check(self, graph: Graph) -> None:
        for name in self.precision.nodes:
            if name not in graph.all_nodes:
                raise InputError(f"The graph has no node '{name}'.{suggestion(name, graph.all_nodes)}")
        for each in self.overrides:
            if each.value in graph.weights and each.value not in graph.inputs:
                raise InputError(f"'{each.value}' is a weight, so it cannot be overridden. Edit it instead.")
            if each.value not in graph.inputs and all(
                each.value not in one.producers and each.value not in one.owners for one in (graph, *graph.bodies)
            ):
                raise InputError(f"'{each.value}' is neither an input nor a node's output, so it cannot be overridden.")

    def applied(self, graph: Graph, node: Node, lowering: Lowering) -> Lowering:
        """A node's lowering, altered. Sizes and scales are left exact, as converters leave them."""
        precision, overrides, seed, inner = self.of(node)
        if inner and inner != Alterations():
            lowering = tuple(
                replace(each, attributes={**each.attributes, "alterations": inner}) if each.bodies else each
                for each in lowering
            )
        if seed is not None:
            lowering = tuple(
                replace(each, attributes={**each.attributes, "seed": seed}) if takes_seed(each) else each
                for each in lowering
            )
        rounds = precision != FULL and not graph.data.isdisjoint(node.outputs)
        if rounds:
            lowering = tuple(_rounding(node, lowering, precision, graph))
        for value in dict.fromkeys(each.value for each in overrides):
            for number, override in enumerate(each for each in overrides if each.value == value):
                alter = _then if value in node.outputs else _at_once
                lowering = alter(lowering, value, unoverridden(value, number), override=override)
            if rounds and value in node.outputs:
                lowering = _then(lowering, value, f"{value} (overridden, before rounding)", precision=precision)
        return lowering


def _made_by(node: Node) -> set[str]:
    return {*node.outputs, *(name for each in node.lowering for name in each.outputs)}


def draws(primitive: Primitive) -> bool:
    return traits_of(primitive).draws(primitive)


def takes_seed(primitive: Primitive) -> bool:
    return draws(primitive) and (not (found := find(primitive)) or found.takes("seed"))


def unoverridden(value: str, number: int = 0) -> str:
    """The name of a node's output as it was before one of its overrides, by default the first."""
    return f"{value} (before override {number + 1})"


def unrounded(value: str) -> str:
    """The name of a node's output as it was before it was rounded."""
    return f"{value} (before rounding)"


def rounded(array: Array, precision: str) -> Array:
    from netloupe.engine.kernels.halves import as_half
    from netloupe.engine.operators.elementwise import blockwise

    if not is_float(array.dtype):
        return array
    if precision == "float16" and array.dtype == np.float32:
        return as_half(np.asarray(array))
    with np.errstate(over="ignore"):
        return blockwise(lambda x: x.astype(PRECISIONS[precision]).astype(x.dtype), array)


@operator("Alter", domain=OWN_DOMAIN, computes=False, elementwise=True, passthrough=True)
def _alter(x: Array, *, precision: str = FULL, override: Override | None = None) -> Array:
    if not isinstance(x, np.ndarray):
        return x
    return override.applied(x) if override else rounded(x, precision)


@_alter.gradient("x")
def _(upstream: Array, x: Array, override: Override | None) -> Array:
    if override:
        upstream = upstream.copy("K")
        upstream[parse_index(override.index, x)] = 0
    return upstream


def _rounding(node: Node, lowering: Lowering, precision: str, graph: Graph) -> Iterator[Primitive]:
    read = dict[str, str]()
    for name in filter(None, node.outputs):
        lowering = _then(lowering, name, unrounded(name), precision=precision)
    for primitive in lowering:
        smooth, inputs = set(gradient_inputs(primitive)), list(primitive.inputs)
        for place, name in enumerate(inputs):
            if place in smooth and name in node.reads and (name not in graph.data or name in graph.inputs):
                if name not in read:
                    read[name] = f"{name} (as {precision} in {node.name})"
                    yield Primitive("Alter", (name,), (read[name],), {"precision": precision}, domain=OWN_DOMAIN)
                inputs[place] = read[name]
        yield replace(primitive, inputs=tuple(inputs))


def _then(lowering: Lowering, value: str, before: str, **how: object) -> Lowering:
    """The lowering with `value` altered at its end. Until then it goes by the name `before`."""

    if not any(value in each.outputs for each in lowering):
        return lowering
    earlier = (each.renamed({value: before}) for each in lowering)
    return (*earlier, Primitive("Alter", (before,), (value,), how, domain=OWN_DOMAIN))


def _at_once(lowering: Lowering, value: str, before: str, **how: object) -> Lowering:
    """The lowering with an inner value altered before the rest of the node reads it."""
    end = 1 + next(place for place, each in enumerate(lowering) if value in each.outputs)
    return (*_then(lowering[:end], value, before, **how), *lowering[end:])
