"""Folds an addition and an activation into the operator before them, where nothing else wants the values between."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.model.keys import Key
from netloupe.engine.operators import registry
from netloupe.engine.running.steps import Call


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
        return Call(
            self.head.name,
            self.head.op,
            partial(self.compute, inputs, self._rectifier()),
            inputs,
            self.calls[-1].outputs,
        )

    def compute(self, keys: Sequence[Key], rectifier: Callable[..., Any], *arrays: Array) -> Sequence[Array]:
        values: dict[Key | None, Array | None] = {None: None, **dict(zip(keys, arrays, strict=True))}
        if all(array.dtype == np.float32 for array in arrays):
            addend = next(values[key] for key in self.add.reads if key in values) if self.add else None
            try:
                epilogue = rectifier([values.get(key) for key in self.calls[-1].inputs])._replace(addend=addend)
                return self.head.function(*(values[key] for key in self.head.inputs), epilogue=epilogue)
            except registry.Unsupported:
                pass
        for call in self.calls:
            values[call.outputs[0]] = result = call.function(*(values[key] for key in call.inputs))[0]
        return (result,)

    def _rectifier(self) -> Callable[..., Any]:
        """From the activation's inputs to its `Epilogue`."""
        from netloupe.engine.kernels.epilogue import NOTHING

        if (call := self.activation) and call.primitive and call.operator and call.operator.epilogue_rule:
            return call.operator.bound(call.operator.epilogue_rule, call.primitive)
        return lambda _: NOTHING


def fused(calls: Sequence[Call], keep: Collection[Key]) -> list[Call]:
    readers = Counter(key for call in calls for key in call.reads)
    reader = {key: call for call in calls for key in call.reads}
    replaced: dict[Call, Call | None] = {}

    def follower(call: Call) -> Call | None:
        key = call.outputs[0]
        return None if key is None or key in keep or readers[key] != 1 or reader[key] in replaced else reader[key]

    for call in calls:
        if call.operator and "epilogue" in call.operator.parameters and len(call.outputs) == 1 and call not in replaced:
            add = after if (after := follower(call)) and after.operator and after.traits.adds else None
            after = follower(last := add or call)
            activates = after and after.operator and after.operator.epilogue_rule and after.inputs[0] == last.outputs[0]
            chain = _Chain(call, add, after if activates else None)
            if len(chain.calls) > 1:
                replaced |= dict.fromkeys(chain.calls) | {chain.calls[-1]: chain.as_call()}
    return [kept for call in calls if (kept := replaced.get(call, call))]
