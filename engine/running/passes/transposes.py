"""A transpose is only a view, but it stands between operators that could be fused. So it is moved downstream.

A channels-last graph has one on each side of every layer. They meet and cancel, which leaves the calls of the same
network with its channels first.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netloupe.engine.model.graph import Primitive
from netloupe.engine.running.passes.rewriting import Pattern, Rewriter, inverse
from netloupe.engine.running.steps import Call


def one_transpose(r: Rewriter, _: Call, second: Primitive) -> str | None:
    if second.op != "Transpose" or not (first := r.producer(second.inputs[0], "Transpose")):
        return None
    return r.transposed(first.inputs[0], [r.order_of(first)[axis] for axis in r.order_of(second)])


def transpose_last(r: Rewriter, call: Call, primitive: Primitive) -> str | None:
    """f(Transpose(a), b) is Transpose(f(a, b turned back))."""
    if not (call.traits.elementwise and call.traits.computes):
        return None
    shape = r.shape(primitive.outputs[0])
    transposes = (r.producer(name, "Transpose") for name in primitive.inputs if name and r.shape(name) == shape)
    if not (transpose := next(filter(None, transposes), None)):
        return None
    back = inverse(r.order_of(transpose))

    def turned_back(name: str) -> str:
        if not name or not (own := r.shape(name)):
            return name
        return r.transposed(r.reshaped(name, (*[1] * (len(shape) - len(own)), *own)), back)

    moved = replace(primitive, inputs=tuple(map(turned_back, primitive.inputs)))
    result = r.add(moved, tuple(shape[axis] for axis in back), r.dtype(primitive.outputs[0]), skipping=transpose_last)
    return r.transposed(result, r.order_of(transpose))


def _channels_moved(r: Rewriter, names: Sequence[str]) -> list[int] | None:
    """The order of the transpose that has put the channels of one of these values last."""
    orders = (r.order_of(each) for name in names if (each := r.producer(name, "Transpose")))
    return next((each for each in orders if len(each) > 2 and each == [0, *range(2, len(each)), 1]), None)


def _beneath(r: Rewriter, primitive: Primitive, order: list[int], count: int, pattern: Pattern) -> str:
    """A primitive whose first `count` inputs are turned back, and whose result is then transposed."""
    back, shape = inverse(order), r.shape(primitive.outputs[0])
    inputs = (*(r.transposed(name, back) for name in primitive.inputs[:count]), *primitive.inputs[count:])
    turned = tuple(shape[axis] for axis in back)
    result = r.add(replace(primitive, inputs=inputs), turned, r.dtype(primitive.outputs[0]), skipping=pattern)
    return r.transposed(result, order)


def _integers(r: Rewriter, values: Sequence[int]) -> str:
    return r.emit("Constant", [], (len(values),), np.dtype(np.int64), value=np.array(values, np.int64))


def _operand(r: Rewriter, primitive: Primitive, place: int) -> list[int] | None:
    """Empty if it is left out, and None if only a run can tell."""
    if not any(primitive.inputs[place : place + 1]):
        return []
    return None if (value := r.facts.inference.value(primitive.inputs[place])) is None else value.ravel().tolist()


def join_first(r: Rewriter, _: Call, join: Primitive) -> str | None:
    """So the layers before it can write their results in place."""
    if join.op != "Concat" or not (order := _channels_moved(r, join.inputs)):
        return None
    return _beneath(
        r, replace(join, attributes={"axis": order[join.attributes["axis"]]}), order, len(join.inputs), join_first
    )


def pad_first(r: Rewriter, _: Call, pad: Primitive) -> str | None:
    """So the convolution after it can take the padding on. A model's own input is padded before any transpose."""
    if pad.op == "Transpose" and (inner := r.inner(pad.inputs[0], "Pad")):
        order = r.order_of(pad)
        if len(order) > 2 and order == [0, len(order) - 1, *range(1, len(order) - 1)]:
            return _padded(r, inner, order)
    elif pad.op == "Pad" and (order := _channels_moved(r, pad.inputs[:1]) or []):
        return (padded := _padded(r, pad, inverse(order))) and r.transposed(padded, order)
    return None


def _padded(r: Rewriter, pad: Primitive, order: list[int]) -> str | None:
    """The transpose of what a Pad gives."""
    if not (pads := _operand(r, pad, 1)) or any(pad.inputs[3:]):
        return None
    moved = _integers(r, [pads[side + axis] for side in (0, len(order)) for axis in order])
    shape = tuple(r.shape(pad.outputs[0])[axis] for axis in order)
    inputs = r.transposed(pad.inputs[0], order), moved, *pad.inputs[2:]
    return r.add(replace(pad, inputs=inputs), shape, skipping=pad_first)


def mean_first(r: Rewriter, _: Call, mean: Primitive) -> str | None:
    """A mean over the spatial axes is a pool, which has a kernel."""
    if mean.op != "ReduceMean" or not (order := _channels_moved(r, mean.inputs[:1])):
        return None
    axes, shape = _operand(r, mean, 1) or mean.attributes.get("axes", ()), r.facts.floats(mean.inputs[0])
    if not shape or sorted(axis % len(shape) for axis in axes) != list(range(1, len(shape) - 1)):
        return None
    x = r.transposed(mean.inputs[0], inverse(order))
    pooled = r.emit("GlobalAveragePool", [x], (shape[0], shape[-1], *[1] * len(axes)))
    return (
        r.transposed(pooled, order) if mean.attributes.get("keepdims", 1) else r.reshaped(pooled, (shape[0], shape[-1]))
    )


def rounding_first(r: Rewriter, _: Call, rounding: Primitive) -> str | None:
    """With one scale for all, it is as good as elementwise."""
    if rounding.op not in ("QuantizeLinear", "DequantizeLinear") or r.shape(rounding.inputs[1]):
        return None
    order = _channels_moved(r, rounding.inputs[:1])
    return _beneath(r, rounding, order, 1, rounding_first) if order else None


PATTERNS = (one_transpose, transpose_last, join_first, pad_first, mean_first, rounding_first)
