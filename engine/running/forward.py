"""The forward steps: a call for each primitive, to our own operator or else to onnx.reference."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np

from netloupe.engine.arrays import Array, as_array, is_float, widened
from netloupe.engine.errors import InputError, NodeError
from netloupe.engine.kernels.frozen import Unread, derived, freeze, is_frozen
from netloupe.engine.model.graph import Graph, Node, Primitive
from netloupe.engine.model.keys import Key, Phase
from netloupe.engine.model.sequences import is_tensor
from netloupe.engine.operators import registry
from netloupe.engine.operators.traits import Traits
from netloupe.engine.running.steps import Call, Step

_shared_key = lru_cache(maxsize=1 << 12)(Key)
"""A dict is quickest to find the very object that it holds."""


def keys(names: Sequence[str]) -> tuple[Key | None, ...]:
    return tuple([_shared_key(name) if name else None for name in names])


def forward_step(node: Node, lowering: Sequence[Primitive]) -> Step:
    if node.problem:
        calls = [Call(node.name, node.op, partial(_refuse, node), keys(node.reads), keys(node.outputs))]
    else:
        calls = [primitive_call(node.name, node.op, primitive) for primitive in _with_seeds(node, lowering)]
    return Step(Phase.FORWARD, node.name, node.op, tuple(calls), tuple(filter(None, keys(node.outputs))), node)


def apply(primitive: Primitive, *inputs: Any) -> Sequence[Array]:
    """The outputs of a primitive that no plan has bound."""
    return _bound(registry.find(primitive), primitive)(*inputs)


def _bound(operator: registry.Operator | None, primitive: Primitive) -> Callable[..., Sequence[Any]]:
    if not operator:
        return partial(_by_reference, primitive)
    counted = {"outputs": len(primitive.outputs)} if "outputs" in operator.parameters else {}
    forward = partial(operator.forward, **{**primitive.attributes, **counted})
    return partial(_by_operator, forward if forward.keywords else operator.forward, operator.traits, primitive)


def _by_reference(primitive: Primitive, *inputs: Any) -> Sequence[Array]:
    from netloupe.engine.operators import reference

    return reference.apply(primitive, inputs)


def _by_operator(
    forward: Callable[..., Any], traits: Traits, primitive: Primitive, *inputs: Any, **extras: Any
) -> Sequence[Any]:
    operands: Sequence[Any] = inputs
    for each in inputs if traits.computes else ():
        if each is not None and each.itemsize < 4:
            operands = [None if each is None else _widened(each) for each in inputs]
            break
    try:
        result = forward(*operands, **extras)
    except registry.Unsupported:
        if extras:
            raise
        return _by_reference(primitive, *inputs)
    if type(result) is np.ndarray or (traits.containers and not is_tensor(result)):
        outputs = [result]
    elif isinstance(result, tuple | list):
        outputs = [*map(as_array, result[: len(primitive.outputs)])]
    else:
        outputs = [as_array(result)]
    if operands is not inputs and operands[0] is not inputs[0]:
        count = len(outputs) if traits.uniform else 1
        outputs[:count] = [each.astype(inputs[0].dtype) for each in outputs[:count]]
    return outputs


def with_batch_statistics(
    graph: Graph, frozen: Collection[str], updates: dict[str, Key], primitive: Primitive
) -> Primitive:
    """Batch normalisation in training mode; `updates` learns where its new running statistics will be.

    One whose statistics are frozen goes on using them: the layers after it must learn what they will be given later.
    """
    if not (places := registry.traits_of(primitive).running_statistics) or len(primitive.outputs) > 1:
        return primitive
    statistics = [name for place, name in enumerate(primitive.inputs) if place in places]
    stored = [_stored_as(graph, name) for name in statistics]
    if None in stored or any(name in frozen for name in stored):
        return primitive
    for name, weight in zip(statistics, stored, strict=True):
        if name != weight or len(graph.consumers[name]) > 1:
            raise InputError(
                f"The running statistic '{weight}' is shared or converted on the way to its batch norm, so it cannot "
                "follow the batches. Freeze it, or train with the running statistics."
            )
    result = primitive.outputs[0]
    outputs = (result, f"{result} (running mean)", f"{result} (running variance)")
    updates |= {old: Key(new) for old, new in zip(statistics, outputs[1:], strict=True)}
    return replace(primitive, outputs=outputs, attributes={**primitive.attributes, "training_mode": 1})


def _stored_as(graph: Graph, name: str) -> str | None:
    """The weight that a value is made from. None for one that is measured on the data, or is a lowering's own."""
    while name not in graph.weights:
        if name in graph.data or not ((node := graph.producers.get(name)) and node.inputs):
            return None
        name = node.inputs[0]
    return name


def cannot_run(name: str, op: str, problem: str) -> NodeError:
    return NodeError(name, op, f"{problem.rstrip('.')}. To go on, supply its output from a file.")


def primitive_call(name: str, op: str, primitive: Primitive) -> Call:
    operator = registry.find(primitive)
    function = _bound(operator, primitive)
    if operator and operator.traits.control_flow:
        from netloupe.engine.running.turns import Forward

        function = Forward(name, op, primitive)
    traits = operator.traits if operator else registry.traits_of(primitive)
    return Call(name, op, function, keys(primitive.inputs), keys(primitive.outputs), primitive, operator, traits)


def _with_seeds(node: Node, lowering: Sequence[Primitive]) -> Iterator[Primitive]:
    """Random bodies draw from one seed, which is drawn before. So their gradients are those of the same draws."""
    for place, each in enumerate(lowering):
        if each.bodies and (traits := registry.traits_of(each)).control_flow and traits.draws(each):
            from netloupe.engine.operators.control_flow import SEED

            seed, fixed = f"{node.name} (seed {place})", {"seed": each.attributes.get("seed")}
            yield Primitive("Seed", (), (seed,), fixed if "seed" in each.attributes else {}, domain=registry.OWN_DOMAIN)
            attributes = {**each.attributes, "captures": (*each.captured, SEED)}
            yield replace(each, inputs=(*each.inputs, seed), attributes=attributes)
        else:
            yield each


def _refuse(node: Node, *_: Array) -> NoReturn:
    raise cannot_run(node.name, node.op, str(node.problem))


def _widened(array: Any) -> Any:
    """A half-precision weight is widened once, so that what is packed from it lasts too."""
    if array.itemsize >= 4 or not is_float(array.dtype):
        return array
    if isinstance(array, Unread):
        return array.widened
    return derived(array, "wide", lambda: freeze(widened(array))) if is_frozen(array) else widened(array)
