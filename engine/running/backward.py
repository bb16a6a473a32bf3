"""The one reverse walk: it sums fan-out, undoes broadcasting, and skips what leads to nothing wanted."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from netloupe.engine.arrays import Array, as_array, widened
from netloupe.engine.cancellation import cancellable
from netloupe.engine.errors import NodeError
from netloupe.engine.model.graph import ValueType
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.sequences import SequenceGradient, is_tensor
from netloupe.engine.operators import registry
from netloupe.engine.operators.traits import NO_TRAITS, Traits
from netloupe.engine.running.steps import Call, Step

ELEMENTWISE, CONTROL_FLOW, REPLAYABLE = Traits(elementwise=True), Traits(control_flow=True), Traits(replayable=True)


def upstream_of(ends: Iterable[Key], calls: Sequence[Call], given: Collection[Key] = ()) -> set[Key | None]:
    """The values that a gradient can reach from `ends`. One that is `given` depends on nothing."""
    reached, given = set[Key | None](ends), frozenset(given)
    for call in cancellable(reversed(calls)):
        for inputs, outputs in call.links:
            if not reached.isdisjoint(outputs.difference(given)):
                reached.update(inputs.values())
    return reached


class ReverseWalk:
    """Plans the gradients of `ends`, which the loss reads, for `sources` and every value between the two.

    An operand whose type is in `types` need not be kept just for its shape.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        ends: Sequence[Key],
        sources: Collection[Key],
        given: Collection[Key],
        types: Mapping[str, ValueType] = {},
    ) -> None:
        active, given = set[Key | None](sources), frozenset(given)
        for call in cancellable(calls):
            for inputs, outputs in call.links:
                if not active.isdisjoint(inputs.values()):
                    active.update(outputs.difference(given))
        self.wanted = active & upstream_of(ends, calls, given)
        self._flowing, self._types = self.wanted.difference(given), types
        self._operands = {call: self._operands_of(call) for call in cancellable(calls)}
        self._shares = Counter(key for key in ends if key in self.wanted)
        self._shares.update(key for each in self._operands.values() for key in each.values())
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
        return share, [Call(name, op, _add, (before, share), (total,), traits=ELEMENTWISE)]

    def calls(self, forward: Sequence[Call]) -> list[Call]:
        """Call this, or `steps`, after the loss has taken its shares."""
        return [each for call in cancellable(reversed(forward)) for each in self._differentiate(call)]

    def steps(self, forward: Sequence[Step]) -> Iterator[Step]:
        for step in cancellable(reversed(forward)):
            calls = self.calls(step.calls)
            if calls and step.node:
                latest = {key.name: key for call in calls for key in call.writes}
                results = tuple(latest[name] for name in step.node.reads if name in latest)
                yield Step(Phase.BACKWARD, step.name, step.op, tuple(calls), results, step.node)

    def _operands_of(self, call: Call) -> dict[int, Key]:
        """The inputs of a call that get a share from it, by place."""
        flowing = (inputs for inputs, outputs in call.links if not self._flowing.isdisjoint(outputs))
        return {place: key for inputs in flowing for place, key in inputs.items() if key in self.wanted}

    def _differentiate(self, call: Call) -> Iterator[Call]:
        if not (operands := self._operands[call]):
            return
        shares = {place: self.share_of(key, call.name, call.op) for place, key in operands.items()}
        targets = {place: key for place, (key, _) in shares.items()}
        upstreams = tuple([Key(key.name, "gradient") if key and key in self._flowing else None for key in call.outputs])
        if (operator := call.operator) is None or not operator.knows_gradients:
            yield Call(call.name, call.op, partial(_refuse, call, ""), upstreams, tuple(targets.values()))
        elif call.traits.control_flow:
            from netloupe.engine.running.turns import Backward, Forward

            assert isinstance(call.function, Forward)
            function, outputs = Backward(call.function, list(targets)), tuple(targets.values())
            yield Call(call.name, call.op, function, (*call.inputs, *upstreams), outputs, traits=CONTROL_FLOW)
        else:
            assert call.primitive
            for rule in operator.rules_for(call.primitive):
                places = _roles(operator, rule, len(call.inputs)).targets
                if not targets.keys().isdisjoint(places):
                    own = {place: targets.get(place) for place in places}
                    yield _rule_call(call, operator, rule, upstreams, own, self._types)
        for _, sums in shares.values():
            yield from sums


class _Roles(NamedTuple):
    """The places of a rule's operands."""

    read: frozenset[int]
    targets: tuple[int, ...]
    """Those whose gradients it gives."""


@lru_cache(maxsize=1024)
def _roles(operator: registry.Operator, rule: registry.Rule, count: int) -> _Roles:
    read = frozenset(place for name in rule.parameters for place in operator.places(name, count))
    return _Roles(read, tuple(place for name in rule.operands for place in operator.places(name, count)))


def _rule_call(
    call: Call,
    operator: registry.Operator,
    rule: registry.Rule,
    upstreams: tuple[Key | None, ...],
    targets: dict[int, Key | None],
    types: Mapping[str, ValueType],
) -> Call:
    count, shapes = len(call.inputs), dict[int, tuple[int, ...] | None]()
    for place, key in targets.items() if types else ():
        if key and (kind := types.get(key.name)) and kind.dtype == np.float32:
            shapes[place] = kind.static_shape
    read, output = _roles(operator, rule, count).read, call.outputs[0] if "output" in rule.parameters else None
    if "output" not in rule.parameters or "operand_shape" in rule.parameters:
        read |= {place for place, key in targets.items() if key and shapes.get(place) is None}
    inputs = [key if place in read else None for place, key in enumerate(call.inputs)]
    keywords: dict[str, Any] = {}
    if "wanted" in rule.parameters:
        keywords["wanted"] = [name for name in rule.operands if any(map(targets.get, operator.places(name, count)))]
    bound: Callable[..., Any] | None = None  # Not until it is called: the debugger plans far more than it takes.

    def function(output: Array | None, *arrays: Array | None) -> list[Array]:
        nonlocal bound
        assert call.primitive
        bound = bound or operator.bound(rule, call.primitive, rule.parameters[0], "output", "wanted", "operand_shape")
        operands, arriving = [_widened(each) for each in arrays[:count]], arrays[count:]
        if rule.parameters[0] == "upstream" and any(each is not None for each in arriving[1:]):
            _refuse(call, " for any output but its first")
        more = keywords if output is None else {"output": widened(output), **keywords}
        if "operand_shape" in rule.parameters:
            (place,) = targets
            more = {"operand_shape": shapes[place] if operands[place] is None else operands[place].shape, **more}
        try:
            result = bound(operands, arriving if rule.parameters[0] == "upstreams" else arriving[0], **more)
        except registry.Unsupported as reason:
            _refuse(call, f" {reason}")
        found = zip(targets.items(), result if isinstance(result, tuple | list) else (result,), strict=False)
        return [_fitted(each, operands[place], shapes.get(place)) if key else each for (place, key), each in found]

    is_elementwise = operator.is_built_in and call.traits.elementwise and call.traits.computes
    traits = ELEMENTWISE if is_elementwise else REPLAYABLE if rule.replayable else NO_TRAITS
    return Call(call.name, call.op, function, (output, *inputs, *upstreams), tuple(targets.values()), traits=traits)


def _widened(value: Any) -> Any:
    return widened(value) if is_tensor(value) else value


def _fitted(gradient: Array, operand: Array | None, shape: tuple[int, ...] | None) -> Array:
    """With broadcasting undone, and of the operand's type. `shape` stands for a float32 operand that is not at hand."""
    if isinstance(gradient, SequenceGradient) and isinstance(operand, np.ndarray):
        parts, gradient = gradient.items(), np.zeros_like(operand)  # A sequence that is fed comes as an array.
        for place, each in parts:
            gradient[place] = each
    if not is_tensor(gradient):
        return gradient
    gradient, dtype = as_array(gradient), np.dtype[Any](np.float32)
    if operand is not None:
        shape, dtype = operand.shape, operand.dtype
    if shape is None:
        return gradient
    if gradient.shape != shape:
        from netloupe.engine.operators.elementwise import sum_to

        gradient = sum_to(gradient, shape)
    return gradient.astype(dtype, copy=False) if dtype.kind == "f" else gradient


def _add(a: Array, b: Array) -> tuple[Array]:
    from netloupe.engine.operators.elementwise import blockwise

    return (blockwise(np.add, a, b) if is_tensor(a) else a + b,)


def _refuse(call: Call, detail: str, *_: Array) -> NoReturn:
    what = call.primitive.op if call.primitive else "it"
    raise NodeError(
        call.name, call.op, f"{what} has no gradient{detail}. Ask only for gradients that do not pass through it."
    )
