"""What the passes know of a run beforehand."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from netloupe.engine.arrays import Shape
from netloupe.engine.cancellation import cancellable
from netloupe.engine.model.graph import ValueType
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.tensors import Tensor
from netloupe.engine.running.program import Goal, Program
from netloupe.engine.running.shapes import Inference
from netloupe.engine.running.steps import Call, pruned


@dataclass(eq=False)
class Facts:
    forward: Sequence[Call]
    goal: Goal
    given: Collection[Key]
    wanted: Collection[Key]
    inference: Inference
    pinned: Collection[str]
    """The values that must stay as they are: they are given or wanted, or their gradients are."""
    measured: list[Key] = field(default_factory=list)
    """Values that served only for their shapes. They are still computed, so that the inferred shapes are checked."""

    @classmethod
    def of(
        cls,
        program: Program,
        tensors: Mapping[str, Tensor],
        types: Mapping[str, ValueType],
        given: Collection[Key],
        wanted: Collection[Key],
    ) -> "Facts":
        """What a file declares of its inner values is often stale, so `types` are those of inputs and weights alone."""
        goal = program.goal
        forward = [call for step in program.steps[: program.ends[Phase.FORWARD]] for call in step.calls]
        inference = Inference(tensors, types, {key.name for key in (*given, *goal.sources) if key.kind == "value"})
        pinned = {key.name for key in (*given, *wanted, *goal.sources, *goal.ends)}
        facts = cls(forward, goal, given, wanted, inference, pinned)
        facts.forward = facts.pruned(forward)
        for call in cancellable(facts.forward):
            if call.primitive:
                inference.add(call.primitive)
                inference.types |= {key.name: types[key.name] for key in call.writes if key in given}
        return facts

    def pruned(self, forward: Sequence[Call]) -> list[Call]:
        return pruned(forward, self.given, [*self.wanted, *self.goal.ends, *self.measured])

    def differentiated(self, forward: Sequence[Call]) -> list[Call]:
        return pruned(
            [*forward, *self.goal.calls(forward, self.inference.types)], self.given, [*self.wanted, *self.measured]
        )

    def shape(self, name: str) -> Shape | None:
        """If the element type is known too."""
        return kind.static_shape if (kind := self.inference.types.get(name)) and kind.dtype is not None else None

    def floats(self, name: str) -> Shape | None:
        """The shape of a value of float32."""
        return kind.static_shape if (kind := self.inference.types.get(name)) and kind.dtype == np.float32 else None

    def number(self, name: str) -> float | None:
        """What a constant of one element holds."""
        value = None if self.floats(name) is None else self.inference.value(name, 1)
        return float(value.item()) if value is not None and value.size else None


def is_built_in(call: Call) -> bool:
    return bool(call.operator and call.operator.is_built_in)


def along(shape: Shape, axis: int, whole: Shape) -> bool:
    """Whether an operand of this shape holds one number, or one for each place along an axis of `whole`."""
    sizes = enumerate(shape, len(whole) - len(shape))
    return len(shape) <= len(whole) and all(
        size == 1 or (place == axis and size == whole[axis]) for place, size in sizes
    )
