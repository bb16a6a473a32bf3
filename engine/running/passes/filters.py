"""Filters that are made from weights, by a cast, a transpose or dequantising, are only held packed.

So making them is put off until they are packed. A matrix product is told the codes of quantised ones, and keeps those.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from netloupe.engine.arrays import Shape
from netloupe.engine.kernels.frozen import Quantised, Unread
from netloupe.engine.model.graph import Primitive
from netloupe.engine.running.passes.facts import Facts, is_built_in
from netloupe.engine.running.steps import Call, varying
from netloupe.engine.running.weights import may_stay_unread


def defer_filters(calls: Sequence[Call], facts: Facts) -> list[Call]:
    needed, found = {*facts.wanted, *varying(calls, facts.given)}, []
    for call in reversed(calls):
        shape = facts.floats(call.writes[0].name) if is_built_in(call) and len(call.outputs) == 1 else None
        if call.primitive and call.reads and shape and may_stay_unread(shape) and call.writes[0] not in needed:
            codes = _codes(call.primitive, facts)
            traits = replace(call.traits, lazy=True, view=call.traits.view or bool(codes))
            call = replace(call, function=partial(_unread, call, shape, codes), traits=traits)
        needed.update(call.besides_filters)
        found.append(call)
    return found[::-1]


def _codes(primitive: Primitive, facts: Facts) -> Callable[..., Quantised] | None:
    """For one that dequantises, a function from its operands to the codes."""
    from netloupe.engine.operators.bits import codes_of_bits
    from netloupe.engine.operators.quantization import codes_of, is_plainly_quantised

    attributes, types = primitive.attributes, facts.inference.types
    if primitive.op == "DequantizeBits" and not any(primitive.inputs[3:]):
        return lambda packed, scales, zeros=None, _=None: codes_of_bits(packed, scales, zeros, **attributes)
    dtypes = [types[name].dtype for name in primitive.inputs if name in types]
    if primitive.op == "DequantizeLinear" and len(dtypes) > 1 and is_plainly_quantised(*dtypes[:2]):
        return partial(codes_of, axis=attributes.get("axis", 1), block_size=attributes.get("block_size", 0))
    return None


def _unread(call: Call, shape: Shape, codes_of: Callable[..., Quantised] | None, *inputs: Any) -> tuple[Unread]:
    assert call.primitive
    attributes = call.primitive.attributes

    def operands() -> list[Any]:
        return [None if each is None else np.asarray(each) for each in inputs]

    def quantised() -> Quantised:
        if codes_of:
            return codes_of(*operands())
        own: Quantised = inputs[0].quantised()
        return own.changed(lambda each: each.transpose(attributes.get("perm")))

    is_turned = call.primitive.op == "Transpose" and isinstance(inputs[0], Unread) and inputs[0].quantised
    codes = quantised if codes_of or is_turned else None
    return (Unread(shape, np.dtype(np.float32), lambda: call.function(*operands())[0], codes),)
