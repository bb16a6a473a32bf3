"""Folds what follows a convolution, a product or a norm into its kernel, where nothing else wants the values between.

That is any scaling and shifting by channel, batch norm included, then an addend and an activation in either order.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from netloupe.engine.arrays import Array, Shape
from netloupe.engine.model.keys import Key
from netloupe.engine.operators.registry import Unsupported
from netloupe.engine.operators.traits import Traits
from netloupe.engine.running.passes.facts import Facts, along, is_built_in
from netloupe.engine.running.steps import Call

if TYPE_CHECKING:
    from netloupe.engine.kernels.epilogue import Epilogue

EPILOGUE = "epilogue of"
Stage = Callable[[Sequence[Array | None]], "Epilogue"]


@dataclass(eq=False)
class Fused:
    """The function of a call that stands for several."""

    calls: list[Call]
    shape: Shape
    rules: list[tuple[Stage, tuple[Key | None, ...]]] = field(default_factory=list)
    """For the stages, with the operands that they have besides the kernel's result."""
    addend: Key | None = None
    addend_last: bool = False
    is_activated: bool = False

    @classmethod
    def of(cls, head: Call, facts: Facts) -> "Fused | None":
        if not (
            head.operator and is_built_in(head) and "epilogue" in head.operator.parameters and len(head.outputs) == 1
        ):
            return None
        shapes = [facts.floats(key.name) for key in (*head.writes, *head.reads)]
        return cls([head], shapes[0]) if shapes[0] and len(shapes[0]) > 1 and None not in shapes else None

    @property
    def axis(self) -> int:
        return self.calls[0].traits.channel_axis % len(self.shape)

    @property
    def parameters(self) -> tuple[Key, ...]:
        return tuple(key for _, operands in self.rules for key in operands if key)

    def extend(self, call: Call, facts: Facts) -> bool:
        """Take on the next call, if an epilogue can do its work."""
        operands = tuple(None if key == self.calls[-1].outputs[0] else key for key in call.inputs)
        shapes = {key: shape for key in operands if key and (shape := facts.floats(key.name)) is not None}
        if not (call.operator and call.primitive and is_built_in(call)) or len(shapes) < len(set(operands) - {None}):
            return False
        if len(call.outputs) != 1 or facts.floats(call.writes[0].name) != self.shape:
            return False
        if call.traits.elementwise:
            by_channel = all(along(shape, self.axis, self.shape) for shape in shapes.values())
        else:
            by_channel = call.traits.channel_axis == self.axis and set(shapes.values()) == {(self.shape[self.axis],)}
        if by_channel and (rule := call.operator.epilogue_rule) and not self.is_activated:
            with suppress(Unsupported):
                bound = call.operator.bound(rule, call.primitive)
                trial = bound([key and np.ones(math.prod(shapes[key]), np.float32) for key in operands])
                activates = trial.scale is None and trial.shift is None
                if activates or not self.addend:
                    self.rules.append((bound, operands))
                    self.calls.append(call)
                    self.is_activated = activates
                    return True
        if not call.traits.adds or self.addend:
            return False
        self.calls.append(call)
        self.addend, self.addend_last = next(iter(shapes)), self.is_activated
        return True

    def as_calls(self) -> list[Call]:
        """The first makes the epilogue, and so is usually folded."""
        head, outputs = self.calls[0], self.calls[-1].outputs
        epilogue = Key(self.calls[-1].writes[0].name, "inner", EPILOGUE)
        inputs = (*head.inputs, epilogue, self.addend, *self.parameters)
        traits = Traits(filters=head.traits.filters, replayable=head.traits.replayable)
        return [
            Call(head.name, head.op, self._epilogue, self.parameters, (epilogue,)),
            Call(head.name, head.op, self, inputs, outputs, traits=traits),
        ]

    def _epilogue(self, *parameters: Array) -> tuple["Epilogue | None"]:
        """None if merging the stages would move a NaN or an Inf."""
        from netloupe.engine.kernels.epilogue import Epilogue

        epilogue, arrays = Epilogue(addend_last=self.addend_last), iter(parameters)
        try:
            for rule, operands in self.rules:
                epilogue = epilogue.then(rule([key and next(arrays).ravel() for key in operands]))
        except Unsupported:
            return (None,)
        spread = partial(np.full, self.shape[self.axis], dtype=np.float32)
        scale, shift = (None if each is None else spread(each) for each in (epilogue.scale, epilogue.shift))
        is_finite = all(each is None or np.isfinite(each).all() for each in (scale, shift))
        return (epilogue._replace(scale=scale, shift=shift) if is_finite else None,)

    def __call__(self, *arrays: Any, into: Array | None = None) -> Sequence[Array]:
        head = self.calls[0]
        *operands, epilogue, addend = arrays[: len(head.inputs) + 2]
        if epilogue is not None:
            if addend is not None or into is not None:
                epilogue = epilogue._replace(addend=addend, into=into)
            try:
                return head.function(*operands, epilogue=epilogue)
            except Unsupported:
                pass
        values = dict(zip((*head.inputs, EPILOGUE, self.addend, *self.parameters), arrays, strict=True))
        for call in self.calls:
            values[call.outputs[0]] = result = call.function(*(key and values[key] for key in call.inputs))[0]
        return (result,)


def fuse_epilogues(calls: Sequence[Call], facts: Facts) -> list[Call]:
    readers = Counter(key for call in calls for key in call.reads)
    reader = {key: call for call in calls for key in call.reads if readers[key] == 1 and key.name not in facts.pinned}
    replaced: dict[Call, list[Call]] = {}
    for call in calls:
        if call not in replaced and (fused := Fused.of(call, facts)):
            while (
                (after := reader.get(fused.calls[-1].writes[0]))
                and after not in replaced
                and fused.extend(after, facts)
            ):
                pass
            if len(fused.calls) > 1:
                replaced |= {each: [] for each in fused.calls} | {fused.calls[-1]: fused.as_calls()}
    return [each for call in calls for each in replaced.get(call, [call])]
