"""Folds an addition and an activation into the operator before them, where nothing else wants the values between."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.model.keys import Key
from netloupe.engine.operators import registry
from netloupe.engine.running.forward import apply
from netloupe.engine.running.steps import Call

ACTIVATIONS = ("Relu", "LeakyRelu", "Clip")


@dataclass(frozen=True)
class _Chain:
    head: Call
    add: Call | None
    activation: Call | None

    @property
    def calls(self) -> list[Call]:
        return [call for call in (self.head, self.add, self.activation) if call]

    def as_call(self) -> Call:
        inside = {call.outputs[0] for call in self.calls[:-1]}
        inputs = tuple(dict.fromkeys(key for call in self.calls for key in call.reads if key not in inside))
        return Call(self.head.name, self.head.op, partial(self.compute, inputs), inputs, self.calls[-1].outputs)

    def compute(self, keys: Sequence[Key], *arrays: Array) -> Sequence[Array]:
        from netloupe.engine.kernels.epilogue import Epilogue

        values: dict[Key | None, Array | None] = {None: None, **dict(zip(keys, arrays, strict=True))}
        assert self.head.primitive
        if all(array.dtype == np.float32 for array in arrays):
            addend = next(values[key] for key in self.add.reads if key in values) if self.add else None
            try:
                epilogue = Epilogue(addend, *self._rectifier(values))
                return apply(self.head.primitive, *(values[key] for key in self.head.inputs), epilogue=epilogue)
            except registry.Unsupported:
                pass
        for call in self.calls:
            values[call.outputs[0]] = result = call.function(*(values[key] for key in call.inputs))[0]
        return (result,)

    def _rectifier(self, values: dict[Key | None, Array | None]) -> tuple[float, float, float]:
        """The slope below zero, and the lowest and highest result."""
        if not (self.activation and (primitive := self.activation.primitive)):
            return 1.0, -np.inf, np.inf
        if primitive.op == "Relu":
            return 1.0, 0.0, np.inf
        if primitive.op == "LeakyRelu":
            return primitive.attributes.get("alpha", 0.01), -np.inf, np.inf
        low, high = (values[key] for key in (*self.activation.inputs, None, None)[1:3])
        if any(bound is not None and (bound.size != 1 or np.isnan(bound).any()) for bound in (low, high)):
            raise registry.Unsupported
        return (
            1.0,
            primitive.attributes.get("min", -np.inf) if low is None else low.item(),
            primitive.attributes.get("max", np.inf) if high is None else high.item(),
        )


def fused(calls: Sequence[Call], keep: Collection[Key]) -> list[Call]:
    readers = Counter(key for call in calls for key in call.reads)
    reader = {key: call for call in calls for key in call.reads}
    replaced: dict[Call, Call | None] = {}

    def follower(call: Call, ops: Sequence[str]) -> Call | None:
        key = call.outputs[0]
        if key is None or key in keep or readers[key] != 1 or (after := reader[key]) in replaced:
            return None
        if not (after.primitive and after.primitive.op in ops and registry.find(after.primitive)):
            return None
        return after if after.primitive.op == "Add" or after.inputs[0] == key else None

    for call in calls:
        operator = registry.find(call.primitive) if call.primitive and len(call.outputs) == 1 else None
        if operator and "epilogue" in operator.parameters and call not in replaced:
            add = follower(call, ("Add",))
            chain = _Chain(call, add, follower(add or call, ACTIVATIONS))
            if len(chain.calls) > 1:
                replaced |= dict.fromkeys(chain.calls) | {chain.calls[-1]: chain.as_call()}
    return [kept for call in calls if (kept := replaced.get(call, call))]
