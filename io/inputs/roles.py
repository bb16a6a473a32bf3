"""What an input is for, told by the operators that read it, and so which made-up values suit it."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from netloupe.engine import Graph, Model, ValueType
from netloupe.engine.arrays import is_float
from netloupe.engine.model.graph import Primitive
from netloupe.engine.operators.registry import traits_of
from netloupe.engine.operators.traits import Traits
from netloupe.engine.running.program import graph_of
from netloupe.io.inputs.constraints import Operands, ShapeTrial
from netloupe.io.inputs.generators import MOST_BOUND

HIDING = -1e4
"""A score that is lowered by this much is hidden from a softmax."""
MOST_SCALES = 8


@dataclass(frozen=True)
class Use:
    """A primitive that reads an input's values, which may have been moved about on the way."""

    of: Operands
    slot: int
    offset: int = 0
    """What has been added to them."""
    negated: bool = False

    @property
    def op(self) -> str:
        return self.of.primitive.op

    @property
    def traits(self) -> Traits:
        return traits_of(self.of.primitive)

    def constant(self, slot: int) -> float | None:
        """The one number that an operand holds."""
        value = self.of.value(slot)
        return float(value.flat[0]) if value is not None and value.size and (value == value.flat[0]).all() else None


def suitable_generator(graph: Graph, name: str, kind: ValueType, trial: Callable[[], ShapeTrial]) -> str:
    """Ids across their table, lengths that span their sequence, a mask that hides nothing, scales of one."""
    dtype, words = kind.dtype or np.dtype(np.float32), re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    floats, is_called_mask = is_float(dtype), "mask" in words
    is_cast = any(each.op == "Cast" for each in graph.readers(name))  # Some formats keep ids in floats.
    if kind.shape is None or (floats and len(graph.inputs) == 1 and not is_cast):
        return "random"
    uses = list(_uses(trial(), name))
    if dtype.kind != "b" and (rows := [count - use.offset for use in uses if (count := _rows(use))]):
        bound = max(1, min(*rows, np.iinfo(dtype).max + 1 if dtype.kind in "iu" else MOST_BOUND, MOST_BOUND))
        counts = "pos" in words and max(kind.static_shape[-1:] if kind.static_shape else (), default=0) <= bound
        return "ramp" if counts and not floats else f"integers:{bound}"
    if lengths := [length for use in uses if (length := _length(use, name))]:
        return str(min(lengths))
    for use in uses:
        if (showing := _showing(use, likely=is_called_mask or not floats)) is not None:
            return "ones" if showing != use.negated else "zeros"
    if is_called_mask or (floats and uses and all(_is_scale(use, kind) for use in uses)):
        return "ones"
    if dtype.kind in "iu" and re.search(r"(^|_|seq)len(gth)?s?($|_)", words):
        return str(_sequence(trial(), name))
    if dtype.kind in "iu" and "position" in words:
        return "ramp"
    return f"integers:{np.iinfo(dtype).max + 1}" if dtype in (np.uint8, np.int8) else "random"


def ranked(model: Model, name: str, kind: ValueType) -> ValueType:
    """An input that declares no shape has as many axes as the weight of the first convolution or product."""
    graph, reached = graph_of(model), {name}
    for each in (each for node in graph.nodes for each in node.lowering) if kind.shape is None else ():
        traits = traits_of(each)
        if (traits.elementwise or traits.keeps_rank) and not reached.isdisjoint(each.inputs):
            reached.update(each.outputs)
        elif (traits.convolves or each.op == "Gemm") and len(each.inputs) > 1 and each.inputs[0] in reached:
            weight = model.tensors.get(each.inputs[1])
            return ValueType(kind.dtype, (None,) * len(weight.shape)) if weight else kind
    return kind


def _uses(trial: ShapeTrial, name: str) -> Iterator[Use]:
    """The nearest first."""
    waiting, seen = deque([(name, 0, False)]), {name}
    while waiting:
        value, offset, negated = waiting.popleft()
        for primitive, slot in trial.readers.get(value, ()):
            use = Use(Operands(primitive, trial), slot, offset, negated)
            if onward := _handed_on(use):
                waiting += [(each, *onward) for each in primitive.outputs if each and each not in seen]
                seen.update(primitive.outputs)
            elif not use.traits.measures:
                yield use


def _moves(primitive: Primitive) -> bool:
    return (traits := traits_of(primitive)).passthrough or traits.picks


def _handed_on(use: Use) -> tuple[int, bool] | None:
    """The offset and the negation of the primitive's results, if they are still the input's values."""
    other = use.constant(1 - use.slot) if len(use.of.names) == 2 else None
    if (
        (_moves(use.of.primitive) and not use.slot)
        or use.traits.joins
        or use.op in ("Min", "Max")
        or (use.op == "Where" and use.slot)
    ):
        return use.offset, use.negated
    if use.op == "Not" or (use.op, use.slot, other) == ("Sub", 1, 1) or (use.op, other) == ("Equal", 0):
        return use.offset, not use.negated
    if other is not None and other.is_integer() and (use.op == "Add" or (use.op, use.slot) == ("Sub", 0)):
        return use.offset + int(other if use.op == "Add" else -other), use.negated
    return None


def _rows(use: Use) -> int | None:
    """Of the table that the values index."""
    if (use.op, use.slot) == ("OneHot", 0):
        return int(use.constant(1) or 0)
    table = use.traits.tables.get(use.slot)
    rows = None if table is None else use.of.size(table, use.of.get("gather_axis", use.of.get("axis", 0)))
    return rows if isinstance(rows, int) else None


def _length(use: Use, name: str) -> int | None:
    """Of the sequence whose length the values give."""
    of, size = use.of, None
    if (lengths := use.traits.lengths) and use.slot == lengths[0]:
        size = of.size(0, of.get(lengths[1], 0))
    elif use.traits.compares and use.op != "Equal" and len(of.names) == 2 and _counts(of.trial, of.names[1 - use.slot]):
        size = max(ValueType(shape=of.shape(1 - use.slot)).static_shape or (), default=None)
    else:
        return None
    return size if isinstance(size, int) else _sequence(of.trial, name)


def _counts(trial: ShapeTrial, name: str) -> bool:
    """Whether a value is the positions along an axis."""
    maker: Primitive | None
    while (maker := trial.makers.get(name)) and _moves(maker) and maker.inputs:
        name = maker.inputs[0]
    if maker and maker.op == "Range":
        return True
    tensor = trial.tensors.get(name)
    return bool(tensor and 1 < tensor.size <= 1 << 16 and (tensor.read().ravel() == np.arange(tensor.size)).all())


def _sequence(trial: ShapeTrial, name: str) -> int:
    """The length of another input: its first free axis after the batch, or else its second."""
    axes = [
        (isinstance(declared, int), size)
        for other, kind in trial.inputs.items()
        if other != name and kind.static_shape
        for declared, size in zip(
            (trial.graph.types.get(other, kind).shape or ())[1:], kind.static_shape[1:], strict=False
        )
    ]
    return min(axes, key=lambda each: each[0], default=(True, 1))[1]


def _showing(use: Use, likely: bool) -> bool | None:
    """If the values are used as a mask, the one that hides nothing. Weak signs count only for a `likely` mask."""
    if (use.op, use.slot) == ("Where", 0):
        is_fill = (use.constant(1) or 0) <= HIDING or (use.of.is_data(2) and not use.of.is_data(1))
        return not is_fill
    if use.op == "Mul" and (factor := use.constant(1 - use.slot)) and (-factor if use.offset else factor) <= HIDING:
        return bool(use.offset)  # Either mask * -1e9 or (mask - 1) * 1e9.
    if not likely:
        return None
    if use.op == "Add" and any(
        each.op == "Softmax" for each, _ in use.of.trial.readers.get(use.of.primitive.outputs[0], ())
    ):
        return bool(use.offset)
    is_mask = use.op == "And" or (use.op == "Mul" and use.of.is_data(1 - use.slot)) or use.slot == use.traits.mask
    return True if is_mask else None


def _is_scale(use: Use, kind: ValueType) -> bool:
    """One of a few numbers that a whole array is multiplied by, such as a voice's speed."""
    shape, other = kind.static_shape or (), use.of.shape(1 - use.slot) if use.slot < 2 else ()
    return use.op in ("Mul", "Div") and len(shape) < 2 and sum(shape) <= MOST_SCALES and len(other) != len(shape)
