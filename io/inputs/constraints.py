"""What a graph's operators demand of the sizes that reach them, found by shape inference alone."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from netloupe.engine import Model, ValueType
from netloupe.engine.arrays import Array
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import UNKNOWN, Primitive
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.running.program import graph_of
from netloupe.io.inputs.axes import Shape

Size = int | str | None
MOST_OPERANDS = 8


@dataclass(frozen=True)
class Constraint:
    """A size, and what an operator needs it to be."""

    size: Size
    least: float
    most: float
    directed: bool = True
    """Whether the bounds stay as they are when the inputs grow. Those of a U-Net's skip connection do not."""

    @property
    def is_unmet(self) -> bool:
        return isinstance(self.size, int) and not self.least <= self.size <= self.most


class Operands:
    """What is known of a primitive's operands before a run."""

    def __init__(self, primitive: Primitive, trial: "ShapeTrial") -> None:
        self.primitive, self.trial, self.names, self.get = primitive, trial, primitive.inputs, primitive.attributes.get

    def shape(self, slot: int) -> Shape:
        return self.trial.known.types.get(self._name(slot), UNKNOWN).shape or ()

    def size(self, slot: int, axis: int) -> Size:
        shape = self.shape(slot)
        return shape[axis] if -len(shape) <= axis < len(shape) else None

    def value(self, slot: int) -> Array | None:
        """If it is small, and does not depend on what the inputs hold."""
        return self.trial.known.value(self._name(slot))

    def is_data(self, slot: int) -> bool:
        return self._name(slot) in self.trial.data

    def equal(self, *places: tuple[int, int]) -> Iterator[Constraint]:
        """Two places, each a slot and an axis, must have the same size."""
        for place, other in (places, places[::-1]):
            if self.is_data(place[0]) and isinstance(wanted := self.size(*other), int):
                yield Constraint(self.size(*place), wanted, wanted, directed=not self.is_data(other[0]))

    def _name(self, slot: int) -> str:
        return self.names[slot] if slot < len(self.names) else ""


def _windows(of: Operands, kernel: Shape) -> Iterator[Constraint]:
    rank = len(kernel)
    pads, dilations = of.get("pads") or (0,) * 2 * rank, of.get("dilations") or (1,) * rank
    for axis, (taps, gap, before, after) in enumerate(zip(kernel, dilations, pads, pads[rank:], strict=False)):
        if isinstance(taps, int) and not of.get("auto_pad", "").startswith("SAME"):
            yield Constraint(of.size(0, 2 + axis), max(1, gap * (taps - 1) + 1 - before - after), math.inf)


def _convolution(of: Operands, weight: int) -> Iterator[Constraint]:
    if isinstance(channels := of.size(weight, 1), int):
        yield Constraint(of.size(0, 1), channels * of.get("group", 1), channels * of.get("group", 1))
    yield from _windows(of, of.shape(weight)[2:])


def _product(of: Operands, right: int) -> Iterator[Constraint]:
    rows = -1 if of.get("transB") or len(of.shape(right)) < 2 else -2
    return of.equal((0, 0 if of.get("transA") else -1), (right, rows))


def _broadcast(of: Operands) -> Iterator[Constraint]:
    """Before opset 7, an operand that is stored or given an axis may line up otherwise."""
    is_old = not of.primitive.domain and of.primitive.opset < 7
    slots = [slot for slot in range(len(of.names)) if not is_old or (of.is_data(slot) and of.get("axis") is None)]
    for one, other in combinations(slots[:MOST_OPERANDS], 2):
        for axis in range(-min(len(of.shape(one)), len(of.shape(other))), 0):
            if 1 not in (of.size(one, axis), of.size(other, axis)):
                yield from of.equal((one, axis), (other, axis))


def _concatenation(of: Operands) -> Iterator[Constraint]:
    is_cache = of.names[0] in of.trial.inputs and of.primitive.outputs[0] in of.trial.outputs
    for axis in range(rank := len(of.shape(0))):
        if axis != of.get("axis", 1) % rank:
            for slot in range(1, len(of.names)):
                yield from of.equal((0, axis), (slot, axis))
        elif is_cache and isinstance(size := of.size(0, axis), str):
            yield Constraint(size, 0, 0)  # As at the first token, when the mask is as long as the ids.


def _reshape(of: Operands, slot: int) -> Iterator[Constraint]:
    shape = ValueType(shape=of.shape(0)).static_shape
    if shape and all(shape) and (target := of.value(slot)) is not None:
        sizes = [size or of.size(0, axis) or 1 for axis, size in enumerate(target.reshape(-1).tolist())]
        count, whole = math.prod(shape), abs(math.prod(map(int, sizes)))
        if -1 in sizes:
            yield Constraint(count % whole, 0, 0, directed=False)
        else:
            yield Constraint(count, whole, whole, directed=of.names[slot] in of.trial.graph.weights)


def _expansion(of: Operands, slot: int) -> Iterator[Constraint]:
    """A slice of a table that has come out too short is spread over the input's shape."""
    target = of.value(slot)
    for size, had in zip(() if target is None else target.tolist()[::-1], of.shape(0)[::-1], strict=False):
        if isinstance(had, int) and 1 not in (size, had):
            yield Constraint(size, had, had, directed=not of.is_data(0))


def _lookup(of: Operands, slot: int, table: int) -> Iterator[Constraint]:
    """Positions that are counted along the input must lie within their table."""
    rows, indices = of.size(table, of.get("axis", 0)), of.value(slot)
    if isinstance(rows, int) and indices is not None and indices.size:
        yield Constraint(int(indices.max()), -math.inf, rows - 1, directed=not of.is_data(table))


def _constraints(of: Operands) -> Iterator[Constraint]:
    traits = traits_of(of.primitive)
    if traits.same_size:
        yield from of.equal(*traits.same_size)
    if traits.windows == "sliding":
        yield from _convolution(of, traits.weight) if traits.weight else _windows(of, of.get("kernel_shape", ()))
    elif traits.weight and not traits.windows:
        yield from _product(of, traits.weight)
    if traits.elementwise:
        yield from _broadcast(of)
    if traits.joins:
        yield from _concatenation(of)
    if traits.shaped_by:
        yield from (_reshape if traits.reshapes else _expansion)(of, traits.shaped_by)
    for indices, table in traits.tables.items():
        yield from _lookup(of, indices, table)


class ShapeTrial:
    """The graph with these sizes. Those that are left out stay symbols."""

    def __init__(self, model: Model, inputs: Mapping[str, ValueType], sizes: Mapping[str, int]) -> None:
        from netloupe.engine.running.shapes import Inference

        self.graph, self.tensors, self.sizes = graph_of(model), model.tensors, sizes
        self.inputs = {name: with_sizes(each, sizes) for name, each in inputs.items()}
        self.known = Inference.of(model, self.inputs)
        self.outputs = set(self.graph.outputs.values())
        self.data = set(self.graph.inputs)
        """The values that depend on what the inputs hold, those inside a lowering included."""
        self.makers: dict[str, Primitive] = {}
        self.readers: dict[str, list[tuple[Primitive, int]]] = {}
        self.constraints: list[tuple[int, Constraint]] = []
        for number, each in enumerate(each for node in cancellable(self.graph.nodes) for each in node.lowering):
            self.makers |= dict.fromkeys(each.outputs, each)
            for slot, name in enumerate(each.inputs):
                self.readers.setdefault(name, []).append((each, slot))
            if not traits_of(each).measures and not self.data.isdisjoint(each.inputs):
                self.data.update(filter(None, each.outputs))
            with suppress(TypeError, ValueError, IndexError):  # The run says what is wrong with the node.
                self.constraints += [(number, constraint) for constraint in _constraints(Operands(each, self))]
        self.unmet = next((each for _, each in self.constraints if each.is_unmet), None)
        self.reach = next((number for number, each in self.constraints if each.is_unmet), math.inf)
        """How many primitives would run."""


def with_sizes(kind: ValueType, sizes: Mapping[str, int]) -> ValueType:
    shape = kind.shape and tuple(sizes.get(size, size) if isinstance(size, str) else size for size in kind.shape)
    return ValueType(kind.dtype, shape)
