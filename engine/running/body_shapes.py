"""Shape inference through the bodies of a control-flow primitive."""

from collections.abc import Mapping, Sequence
from functools import reduce

from netloupe.engine.arrays import Array
from netloupe.engine.model.graph import UNKNOWN, Graph, Primitive, ValueType
from netloupe.engine.operators.control_flow import kind_of, misfit
from netloupe.engine.running.shapes import LARGEST_KNOWN, Inference

MOST_REPEATS = 2
"""A body is gone through again when its state changes shape. In nested loops that must not multiply without end."""


class BodyInference(Inference):
    def __init__(
        self, outer: Inference, primitive: Primitive, body: Graph, parameters: Sequence[ValueType], repeats: int
    ) -> None:
        self._outer, self.repeats = outer, repeats
        self._captured: Mapping[str, str] = primitive.captured
        types = {name: outer.types.get(source, UNKNOWN) for name, source in self._captured.items()}
        super().__init__({}, types | dict(zip(body.inputs, parameters, strict=False)))
        self.add_graph(body)
        self.results = [self.types.get(name, UNKNOWN) for name in body.outputs.values()]
        outer.inner_types |= self.types | self.inner_types

    def value(self, name: str, largest: int = LARGEST_KNOWN) -> Array | None:
        if name in self._captured:
            return self._outer.value(self._captured[name], largest)
        return super().value(name, largest)


def output_types(outer: Inference, primitive: Primitive) -> list[ValueType]:
    """They hold whichever branch is taken, and after any number of turns."""
    if not (kind := kind_of(primitive)) or misfit(primitive):
        return []
    operands, carried = [outer.types.get(name, UNKNOWN) for name in primitive.operands], kind.carried(primitive)
    found, state = [], slice(carried.start, carried.stop)
    try:
        for name in kind.bodies:
            parameters, before = kind.parameter_types(primitive, operands), None
            repeats = outer.repeats if isinstance(outer, BodyInference) else 0
            if repeats >= MOST_REPEATS:
                parameters[state] = [ValueType(each.dtype) for each in parameters[state]]
            while [each.shape for each in parameters[state]] != before:
                results = BodyInference(outer, primitive, primitive.bodies[name], parameters, repeats).results
                before, repeats = [each.shape for each in parameters[state]], repeats + 1
                parameters[state] = list(map(_either, parameters[state], results))
            pieces = enumerate(results[len(carried) :])
            gathered = (kind.gathered_type(primitive, operands, k, each) for k, each in pieces)
            found.append([*parameters[state][kind.hidden :], *gathered])
    except (ValueError, IndexError):
        return []  # The run says what is wrong with its attributes.
    return [reduce(_either, each) for each in zip(*found, strict=False)]


def _either(a: ValueType, b: ValueType) -> ValueType:
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return ValueType(a.dtype or b.dtype)
    return ValueType(a.dtype or b.dtype, tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)))
