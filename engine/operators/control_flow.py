"""If, Loop, Scan and SequenceMap: which body runs, how often, and on what. `running/bodies.py` runs it.

Each is a class, made from the operands and the attributes. A body's parameters lie in the places of the operands that
they come from. Its first results are the state, which the next turn gets, and the others are gathered over the turns.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.model.graph import UNKNOWN, Graph, Primitive, ValueType
from netloupe.engine.model.sequences import SequenceGradient, TensorSequence, is_tensor
from netloupe.engine.operators import registry
from netloupe.engine.operators.sequences import sequence_of, zero_gradient

SEED = "(seed)"
"""What a body with random nodes captures, so that a turn draws the same when it is run again."""
GROWTH = 16
"""A stack that is full grows by one part in so many."""

Kind = TypeVar("Kind", bound="type[ControlFlow]")


class Gatherer(Protocol):
    def append(self, piece: Any, /) -> None: ...


class ControlFlow:
    bodies: ClassVar[tuple[str, ...]] = ("body",)
    repeats: ClassVar[bool] = True
    steering: ClassVar[int] = 0
    """How many of the first operands only decide what runs."""
    hidden: ClassVar[int] = 0
    """How many of the body's first results are no outputs."""

    def __init__(self, *operands: Any, **attributes: Any) -> None:
        self.operands, self.attributes = list(operands), attributes
        self.body = self.bodies[0]
        self.most: float = 1
        """Of turns."""
        self.may_end_early = False

    @staticmethod
    def parameters(primitive: Primitive) -> int:
        return len(primitive.operands)

    @classmethod
    def carried(cls, primitive: Primitive) -> range:
        """The places of the parameters that are the state."""
        return range(0)

    @classmethod
    def parameter_types(cls, primitive: Primitive, operands: Sequence[ValueType]) -> list[ValueType]:
        return [ValueType()] * cls.parameters(primitive)

    @classmethod
    def gathered_type(cls, primitive: Primitive, operands: Sequence[ValueType], k: int, piece: ValueType) -> ValueType:
        return ValueType()

    def goes_on(self, turn: int, state: Sequence[Any]) -> bool:
        return turn < self.most

    def argument(self, place: int, turn: int) -> Any:
        """For a parameter that is not carried."""
        return self.operands[place]

    def add_gradient(self, total: Any, place: int, turn: int, gradient: Any) -> Any:
        """The operand's gradient with that of its `argument` added. `total` starts as None, and may be written to."""
        raise NotImplementedError

    def gatherer(self) -> Gatherer:
        return []

    def gathered(self, k: int, pieces: Any, declared: ValueType) -> Any:
        """The output that the k-th of the results after the state makes."""
        return pieces[0]

    def piece(self, k: int, gradient: Any, turn: int) -> Any:
        """One turn's part of that output's gradient."""
        return gradient


_kinds: dict[str, type[ControlFlow]] = {}


def kind_of(primitive: Primitive) -> type[ControlFlow] | None:
    """Without the registry, whose first lookup loads Numba."""
    return None if primitive.domain else _kinds.get(primitive.op)


def misfit(primitive: Primitive) -> str | None:
    """Why a primitive and its bodies do not fit together, if they do not."""
    if (kind := kind_of(primitive)) is None:
        return None
    given, captured = kind.parameters(primitive), primitive.captured
    for name in kind.bodies:
        if (body := primitive.bodies.get(name)) is None:
            return f"it has no {name}"
        if (takes := sum(each not in captured for each in body.inputs)) != given:
            return f"its {name} takes {takes} inputs, and is given {given}"
        if len(body.outputs) < (needed := max(len(primitive.outputs) + kind.hidden, len(kind.carried(primitive)))):
            return f"its {name} gives {len(body.outputs)} outputs, and {needed} are needed"
    return None


def _draws(primitive: Primitive) -> bool:
    inner = (each for body in primitive.bodies.values() for node in body.nodes for each in node.lowering)
    return SEED not in primitive.captured and any(registry.traits_of(each).draws(each) for each in inner)


def _control_flow(name: str, since: int = 1) -> Callable[[Kind], Kind]:
    def register(kind: Kind) -> Kind:
        registry.operator(name, since=since, control_flow=True, computes=False, containers=True, random=_draws)(kind)
        _kinds[name] = kind
        return kind

    return register


@registry.operator("Seed", domain=registry.OWN_DOMAIN, computes=False, random=True)
def _seed(*, seed: int | None = None) -> Array:
    return np.array(np.random.default_rng(seed).integers(1 << 62))


class StackBuffer:
    """Arrays along a new first axis. It grows in place, so that it is never there twice."""

    def __init__(self, most: float) -> None:
        self._most, self._count, self._room = most, 0, np.empty(0)

    def append(self, piece: Any, /) -> None:
        if not is_tensor(piece):
            raise ValueError("only tensors can be stacked over the turns")
        if self._count and piece.shape != self._room.shape[1:]:
            shapes = f"{shape_text(self._room.shape[1:])} in turn 0, and {shape_text(piece.shape)}"
            raise ValueError(f"a result to be stacked is {shapes} in turn {self._count}")
        if not self._count:
            self._room = np.empty((1, *piece.shape), piece.dtype)
        elif self._count == len(self._room):
            self._resize(int(min(self._most, self._count + 1 + self._count // GROWTH)))
        self._room[self._count, ...] = piece
        self._count += 1

    def array(self, declared: ValueType) -> Array:
        """Without any turn, only the file can tell its type."""
        if self._count:
            self._resize(self._count)
            return self._room
        sizes = (size if isinstance(size, int) else 0 for size in declared.shape or ())
        return np.empty((0, *sizes), declared.dtype or np.float32)

    def _resize(self, length: int) -> None:
        self._room.resize((length, *self._room.shape[1:]), refcheck=False)


@_control_flow("If")
class If(ControlFlow):
    bodies, repeats, steering = ("then_branch", "else_branch"), False, 1

    def __init__(self, *operands: Any, **attributes: Any) -> None:
        super().__init__(*operands, **attributes)
        self.body = self.bodies[not _one(operands[0], "condition")]

    @staticmethod
    def parameters(primitive: Primitive) -> int:
        return 0

    @classmethod
    def gathered_type(cls, primitive: Primitive, operands: Sequence[ValueType], k: int, piece: ValueType) -> ValueType:
        return piece


@_control_flow("Loop")
class Loop(ControlFlow):
    """As in ONNX Runtime, the body's condition ends it even if the node has none of its own."""

    steering, hidden = 2, 1

    def __init__(self, *operands: Any, **attributes: Any) -> None:
        super().__init__(*operands, *[None] * (2 - len(operands)), **attributes)
        trips, condition = self.operands[:2]
        self.most = math.inf if trips is None else _one(trips, "trip count")
        self._counter, shape = _scalar_shapes(attributes["body"])
        self.operands[1] = np.full(shape, condition is None or _one(condition, "condition"), bool)
        self.may_end_early = not (self.operands[1].all() and _keeps_condition(attributes["body"]))

    @staticmethod
    def parameters(primitive: Primitive) -> int:
        return max(2, ControlFlow.parameters(primitive))

    @classmethod
    def carried(cls, primitive: Primitive) -> range:
        return range(1, cls.parameters(primitive))

    @classmethod
    def parameter_types(cls, primitive: Primitive, operands: Sequence[ValueType]) -> list[ValueType]:
        counter, condition = _scalar_shapes(primitive.bodies["body"])
        return [ValueType(np.dtype(np.int64), counter), ValueType(np.dtype(bool), condition), *operands[2:]]

    @classmethod
    def gathered_type(cls, primitive: Primitive, operands: Sequence[ValueType], k: int, piece: ValueType) -> ValueType:
        return ValueType(piece.dtype, None if piece.shape is None else (None, *piece.shape))

    def goes_on(self, turn: int, state: Sequence[Any]) -> bool:
        return turn < self.most and bool(_one(state[0], "condition"))

    def argument(self, place: int, turn: int) -> Array:
        return np.array(turn, np.int64).reshape(self._counter)

    def gatherer(self) -> StackBuffer:
        return StackBuffer(self.most)

    def gathered(self, k: int, pieces: StackBuffer, declared: ValueType) -> Array:
        return pieces.array(declared)

    def piece(self, k: int, gradient: Array, turn: int) -> Array:
        return gradient[turn, ...]


@_control_flow("Scan", since=9)
class Scan(ControlFlow):
    def __init__(self, *operands: Any, **attributes: Any) -> None:
        super().__init__(*operands, **attributes)
        if not 0 < (scanned := attributes.get("num_scan_inputs", 0)) <= len(operands):
            raise ValueError(f"num_scan_inputs cannot be {scanned}")
        self._states = len(operands) - scanned
        self._scanned: list[Array] = [
            self._by_turn("input", k, each) for k, each in enumerate(operands[self._states :])
        ]
        if len(lengths := {len(each) for each in self._scanned}) > 1:
            raise ValueError("the inputs that it scans differ in length")
        self.most = lengths.pop()

    def _by_turn(self, side: str, k: int, array: Array) -> Array:
        """A view whose first axis is the turns."""
        view: Array = np.moveaxis(array, _entry(self.attributes, f"scan_{side}_axes", k), 0)
        return view[::-1] if _entry(self.attributes, f"scan_{side}_directions", k) else view

    @classmethod
    def carried(cls, primitive: Primitive) -> range:
        return range(cls.parameters(primitive) - primitive.attributes.get("num_scan_inputs", 0))

    @classmethod
    def parameter_types(cls, primitive: Primitive, operands: Sequence[ValueType]) -> list[ValueType]:
        kinds, states = list(operands), len(cls.carried(primitive))
        for k, kind in enumerate(operands[states:]):
            if kind.shape is not None:
                axis = normalize_axis_index(_entry(primitive.attributes, "scan_input_axes", k), len(kind.shape))
                kinds[states + k] = ValueType(kind.dtype, (*kind.shape[:axis], *kind.shape[axis + 1 :]))
        return kinds

    @classmethod
    def gathered_type(cls, primitive: Primitive, operands: Sequence[ValueType], k: int, piece: ValueType) -> ValueType:
        if piece.shape is None:
            return piece
        scanned = operands[len(cls.carried(primitive))].shape
        length = scanned[_entry(primitive.attributes, "scan_input_axes", 0)] if scanned else None
        axis = normalize_axis_index(_entry(primitive.attributes, "scan_output_axes", k), len(piece.shape) + 1)
        return ValueType(piece.dtype, (*piece.shape[:axis], length, *piece.shape[axis:]))

    def argument(self, place: int, turn: int) -> Any:
        return self._scanned[place - self._states][turn, ...]

    def add_gradient(self, total: Any, place: int, turn: int, gradient: Array) -> Any:
        total = zero_gradient(self.operands[place]) if total is None else total
        self._by_turn("input", place - self._states, total)[turn] = gradient
        return total

    def gatherer(self) -> StackBuffer:
        return StackBuffer(self.most)

    def gathered(self, k: int, pieces: StackBuffer, declared: ValueType) -> Array:
        stacked = pieces.array(declared)[:: -1 if _entry(self.attributes, "scan_output_directions", k) else 1]
        return np.moveaxis(stacked, 0, _entry(self.attributes, "scan_output_axes", k))

    def piece(self, k: int, gradient: Array, turn: int) -> Array:
        return self._by_turn("output", k, gradient)[turn, ...]


@_control_flow("SequenceMap")
class SequenceMap(ControlFlow):
    def __init__(self, *operands: Any, **attributes: Any) -> None:
        super().__init__(sequence_of(operands[0]), *operands[1:], **attributes)
        if len(lengths := {len(each) for each in self.operands if isinstance(each, TensorSequence)}) > 1:
            raise ValueError("its sequences differ in length")
        self.most = lengths.pop()

    def argument(self, place: int, turn: int) -> Any:
        return operand[turn] if isinstance(operand := self.operands[place], TensorSequence) else operand

    def add_gradient(self, total: Any, place: int, turn: int, gradient: Array) -> Any:
        total = zero_gradient(self.operands[place]) if total is None else total
        if isinstance(total, SequenceGradient) and isinstance(total.parts, dict):
            total.parts[turn] = gradient
            return total
        return total + gradient

    def gathered(self, k: int, pieces: list[Array], declared: ValueType) -> TensorSequence:
        return TensorSequence(pieces)

    def piece(self, k: int, gradient: SequenceGradient, turn: int) -> Array | None:
        return gradient.parts.get(turn)


def _one(array: Array, what: str) -> Any:
    if array.size != 1:
        raise ValueError(f"its {what} is {shape_text(array.shape)}, and not one element")
    return array.item()


def _entry(attributes: Any, name: str, k: int) -> int:
    return int(values[k]) if (values := attributes.get(name)) else 0


def _keeps_condition(body: Graph) -> bool:
    """As a for loop's body does."""
    result = next(iter(body.outputs.values()))
    maker = body.producers.get(result)
    return (maker.inputs[0] if maker and maker.op == "Identity" else result) == body.inputs[1]


def _scalar_shapes(body: Graph) -> list[tuple[int, ...]]:
    """Of a loop's counter and condition, which some bodies declare as vectors of one."""
    return [(1,) * len(body.types.get(name, UNKNOWN).shape or ()) for name in body.inputs[:2]]
