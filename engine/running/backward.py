"""The one reverse walk: it sums fan-out, undoes broadcasting, and skips what leads to nothing wanted."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NoReturn

import numpy as np

from netloupe.engine.arrays import Array, widened
from netloupe.engine.cancellation import cancellable
from netloupe.engine.errors import NodeError
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.operators import registry
from netloupe.engine.operators.differentiability import gradient_inputs, gradient_outputs
from netloupe.engine.running.steps import Call, Step


def edges(call: Call, given: Collection[Key]) -> tuple[list[int], list[int]]:
    """The places of the inputs and outputs between which a gradient flows. A given output depends on nothing."""
    inputs = gradient_inputs(call.primitive) if call.primitive else range(len(call.inputs))
    outputs = gradient_outputs(call.primitive) if call.primitive else range(len(call.outputs))
    return (
        [place for place in inputs if call.inputs[place]],
        [place for place in outputs if call.outputs[place] and call.outputs[place] not in given],
    )


def upstream_of(ends: Iterable[Key], calls: Sequence[Call], given: Collection[Key] = ()) -> set[Key | None]:
    """The values that a gradient can reach from `ends`."""
    reached: set[Key | None] = set(ends)
    for call in cancellable(reversed(calls)):
        if not reached.isdisjoint(call.writes):
            inputs, outputs = edges(call, given)
            if any(call.outputs[place] in reached for place in outputs):
                reached.update(call.inputs[place] for place in inputs)
    return reached


class ReverseWalk:
    """Plans the gradients of `ends`, which the loss reads, for `sources` and every value between the two."""

    def __init__(
        self, forward: Sequence[Step], ends: Sequence[Key], sources: Collection[Key], given: Collection[Key]
    ) -> None:
        calls = [call for step in forward for call in step.calls]
        active: set[Key | None] = set(sources)
        for call in cancellable(calls):
            inputs, outputs = edges(call, given)
            if any(call.inputs[place] in active for place in inputs):
                active.update(call.outputs[place] for place in outputs)
        self.wanted = active & upstream_of(ends, calls, given)
        self._forward, self._given = forward, given
        self._shares = Counter(key for key in ends if key in self.wanted)
        self._shares.update(key for call in calls for key in self._operands(call).values())
        self._arrived: Counter[Key] = Counter()

    def share_of(self, value: Key, name: str, op: str) -> tuple[Key, list[Call]]:
        """Where to write the next share of a value's gradient, and the call, if any, that adds it to those before."""
        number, last = self._arrived[value] + 1, self._shares[value]
        self._arrived[value] = number
        whole = Key(value.name, "gradient")
        if last == 1:
            return whole, []
        share = Key(value.name, "partial", number)
        if number == 1:
            return share, []
        before = Key(value.name, "partial", 1 if number == 2 else f"1 to {number - 1}")
        total = whole if number == last else Key(value.name, "partial", f"1 to {number}")
        return share, [Call(name, op, _add, (before, share), (total,))]

    def steps(self) -> Iterator[Step]:
        """Call this after the loss has taken its shares."""
        for step in cancellable(reversed(self._forward)):
            calls = [each for call in reversed(step.calls) for each in self._differentiate(call)]
            if calls and step.node:
                latest = {key.name: key for call in calls for key in call.writes}
                results = tuple(latest[name] for name in step.node.reads if name in latest)
                yield Step(Phase.BACKWARD, step.name, step.op, tuple(calls), results, step.node)

    def _operands(self, call: Call) -> dict[int, Key]:
        """The inputs of a call that get a share from it, by place."""
        if self.wanted.isdisjoint(call.writes):
            return {}
        inputs, outputs = edges(call, self._given)
        if not any(call.outputs[place] in self.wanted for place in outputs):
            return {}
        return {place: key for place in inputs if (key := call.inputs[place]) and key in self.wanted}

    def _differentiate(self, call: Call) -> Iterator[Call]:
        if not (operands := self._operands(call)):
            return
        shares = {place: self.share_of(key, call.name, call.op) for place, key in operands.items()}
        targets = {place: key for place, (key, _) in shares.items()}
        flowing = [key if key in self.wanted and key not in self._given else None for key in call.outputs]
        upstreams = tuple(key and Key(key.name, "gradient") for key in flowing)
        if (operator := call.operator) is None or not operator.knows_gradients:
            yield Call(call.name, call.op, partial(_refuse, call, ""), upstreams, tuple(targets.values()))
        else:
            for rule in operator.rules:
                places = [place for name in rule.operands for place in operator.places(name, len(call.inputs))]
                if not targets.keys().isdisjoint(places):
                    yield _rule_call(call, operator, rule, upstreams, {place: targets.get(place) for place in places})
        for _, sums in shares.values():
            yield from sums


def _rule_call(
    call: Call,
    operator: registry.Operator,
    rule: registry.Rule,
    upstreams: tuple[Key | None, ...],
    targets: dict[int, Key | None],
) -> Call:
    assert call.primitive
    bound, count = operator.bound(rule, call.primitive, rule.parameters[0], "output"), len(call.inputs)
    read = {place for name in rule.parameters for place in operator.places(name, count)}
    if "output" not in rule.parameters:
        read |= targets.keys()  # for their shapes
    inputs = tuple(key if place in read else None for place, key in enumerate(call.inputs))
    output = call.outputs[0] if "output" in rule.parameters else None

    def function(output: Array | None, *arrays: Array | None) -> list[Array]:
        operands, arriving = [None if each is None else widened(each) for each in arrays[:count]], arrays[count:]
        if rule.parameters[0] == "upstream" and any(each is not None for each in arriving[1:]):
            _refuse(call, " for any output but its first")
        keywords = {} if output is None else {"output": widened(output)}
        try:
            result = bound(operands, arriving if rule.parameters[0] == "upstreams" else arriving[0], **keywords)
        except registry.Unsupported as reason:
            _refuse(call, f" {reason}")
        gradients = result if isinstance(result, tuple | list) else (result,)
        found = zip(targets.items(), gradients, strict=False)
        return [_unbroadcast(gradient, operands[place]) if key else gradient for (place, key), gradient in found]

    return Call(call.name, call.op, function, (output, *inputs, *upstreams), tuple(targets.values()))


def _unbroadcast(gradient: Array, operand: Array | None) -> Array:
    gradient = np.asarray(gradient)
    if operand is None:
        return gradient
    if gradient.shape != operand.shape:
        from netloupe.engine.operators.elementwise import sum_to

        gradient = sum_to(gradient, operand.shape)
    return gradient.astype(operand.dtype, copy=False) if operand.dtype.kind == "f" else gradient


def _add(a: Array, b: Array) -> tuple[Array]:
    from netloupe.engine.operators.elementwise import blockwise

    return (blockwise(np.add, a, b),)


def _refuse(call: Call, detail: str, *_: Array) -> NoReturn:
    what = call.primitive.op if call.primitive else "it"
    raise NodeError(
        call.name, call.op, f"{what} has no gradient{detail}. Ask only for gradients that do not pass through it."
    )
