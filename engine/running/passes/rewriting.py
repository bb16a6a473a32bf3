"""One sweep that offers each primitive to some patterns.

A pattern looks upstream from a primitive with one output. If it matches, it emits other primitives, and names a value
that equals that output. What nothing reads any longer is pruned afterwards.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netloupe.engine.arrays import DType, Shape
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import Primitive, ValueType
from netloupe.engine.running.forward import keys, primitive_call
from netloupe.engine.running.passes.facts import Facts, is_built_in
from netloupe.engine.running.steps import Call

OPSET = 24
LARGEST_READ = 1 << 16
Pattern = Callable[["Rewriter", Call, Primitive], str | None]
"""The call and its primitive. The shapes of all its operands are known."""


def rewrite(patterns: Sequence[Pattern], calls: Sequence[Call], facts: Facts) -> list[Call]:
    rewriter = Rewriter(patterns, calls, facts)
    for call in cancellable(calls):
        rewriter.take(call)
    return rewriter.calls


class Rewriter:
    def __init__(self, patterns: Sequence[Pattern], calls: Sequence[Call], facts: Facts) -> None:
        self.facts, self.number, self._patterns, self.calls = facts, facts.number, patterns, list[Call]()
        self._readers = Counter(name for call in calls for name in {key.name for key in call.reads})
        self._producers, self._aliases = dict[str, Call](), dict[str, str]()

    def take(self, call: Call) -> None:
        self._current = call
        if (primitive := call.primitive) and not self._aliases.keys().isdisjoint(primitive.inputs):
            call = primitive_call(call.name, call.op, primitive.renamed(self._aliases))
        elif not primitive:
            call = replace(
                call, inputs=keys([self._aliases.get(key.name, key.name) if key else "" for key in call.inputs])
            )
        if equal := self._offer(call):
            name = call.writes[0].name
            self._readers[equal] += self._readers[name] - any(key.name == equal for key in call.reads)
            if name in self.facts.pinned or call.writes[0] in self.facts.measured:
                self.calls.append(primitive_call(call.name, call.op, Primitive("Identity", (equal,), (name,))))
            else:
                self._aliases[name] = equal

    def _offer(self, call: Call, skipping: Pattern | None = None) -> str | None:
        """Keep the call, unless a pattern has another value for it."""
        is_plain = is_built_in(call) and call.writes == call.outputs[:1] and call.is_repeatable
        is_known = is_plain and all(self.facts.shape(key.name) is not None for key in (*call.reads, *call.writes))
        if is_known and (primitive := call.primitive):
            for pattern in self._patterns:
                if equal := pattern is not skipping and pattern(self, call, primitive):
                    return equal
            self._producers[primitive.outputs[0]] = call
        self.calls.append(call)
        return None

    def shape(self, name: str) -> Shape:
        """Of an operand or the output of a primitive that a pattern has been shown."""
        shape = self.facts.shape(name)
        assert shape is not None
        return shape

    def dtype(self, name: str) -> DType | None:
        return self.facts.inference.types[name].dtype

    def call_of(self, name: str) -> Call | None:
        """What makes a value, unless that must stay as it is."""
        return None if name in self.facts.pinned else self._producers.get(name)

    def producer(self, name: str, *ops: str) -> Primitive | None:
        return call.primitive if (call := self.call_of(name)) and call.primitive and call.primitive.op in ops else None

    def inner(self, name: str, *ops: str) -> Primitive | None:
        """The producer of a value that has only one reader."""
        return self.producer(name, *ops) if self._readers[name] <= 1 else None

    def is_all(self, name: str, number: float) -> bool:
        value = self.facts.inference.value(name, LARGEST_READ)
        return value is not None and bool((value == number).all())

    def emit(self, op: str, inputs: Sequence[str], shape: Shape, dtype: DType | None = None, **attributes: Any) -> str:
        """Of the first input's element type by default."""
        return self.add(Primitive(op, tuple(inputs), (), attributes, OPSET), shape, dtype)

    def add(
        self, primitive: Primitive, shape: Shape, dtype: DType | None = None, skipping: Pattern | None = None
    ) -> str:
        """It is offered to the patterns in turn, but for one that would go on for ever."""
        types, current = self.facts.inference.types, self._current
        name = f"{current.name} ({len(types)})"
        while name in types or name in self._readers:
            name += "'"
        types[name], primitive = (
            ValueType(dtype or self.dtype(primitive.inputs[0]), shape),
            replace(primitive, outputs=(name,)),
        )
        if (call := primitive_call(current.name, current.op, primitive)).traits.shape_arithmetic:
            self.facts.inference.work_out(primitive)
        return self._offer(call, skipping) or name

    def filled(self, shape: Shape, number: float) -> str:
        return self.emit("Constant", [], shape, np.dtype(np.float32), value=np.full(shape, number, np.float32))

    def reshaped(self, name: str, shape: Shape) -> str:
        if self.shape(name) == shape:
            return name
        return self.add(Primitive("Reshape", (name,), (), {"shape": shape, "allowzero": 1}, OPSET), shape)

    def transposed(self, name: str, order: Sequence[int]) -> str:
        if list(order) == sorted(order):
            return name
        return self.emit("Transpose", [name], tuple(self.shape(name)[axis] for axis in order), perm=tuple(order))

    def order_of(self, transpose: Primitive) -> list[int]:
        rank = len(self.shape(transpose.inputs[0]))
        return [axis % rank for axis in transpose.attributes.get("perm") or reversed(range(rank))]


def either_way(primitive: Primitive) -> Collection[tuple[str, str]]:
    a, b = primitive.inputs
    return (a, b), (b, a)


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def is_near(number: float | None, wanted: float) -> bool:
    """Exporters round their constants to five digits or more."""
    return number is not None and math.isclose(number, wanted, rel_tol=1e-5)
