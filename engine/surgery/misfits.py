"""The misfits that ONNX's shape inference lets pass, though no runtime does."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from netloupe.engine.arrays import shape_text
from netloupe.engine.model.graph import Primitive, ValueType

Kinds = Sequence[ValueType]


def misfit(primitive: Primitive, operands: Kinds, results: Kinds) -> str | None:
    rule = None if primitive.domain or not (operands and results) else RULES.get(primitive.op)
    return rule(primitive, operands, results[0]) if rule else None


def _size(kinds: Kinds, place: int, axis: int) -> int | None:
    shape = kinds[place].shape if place < len(kinds) else None
    size = shape[axis] if shape and -len(shape) <= axis < len(shape) else None
    return size if isinstance(size, int) else None


def _differ(a: int | None, b: int | None) -> bool:
    return a is not None and b is not None and a != b


def _window(primitive: Primitive, kinds: Kinds, result: ValueType) -> str | None:
    if primitive.attributes.get("auto_pad", "NOTSET") != "NOTSET" and any(primitive.attributes.get("pads", ())):
        return "it cannot have both pads and auto_pad"
    if any(isinstance(size, int) and size < 1 for size in (result.shape or ())[2:]):
        return "its window is larger than its input"
    return None


def _pooling(primitive: Primitive, kinds: Kinds, result: ValueType) -> str | None:
    kernel, pads = primitive.attributes.get("kernel_shape", ()), primitive.attributes.get("pads", ())
    if any(pad >= size for pad, size in zip(pads, kernel * 2, strict=False)):
        return "its padding must be smaller than its window"
    return _window(primitive, kinds, result)


def _convolution(weight: int, bias: int, primitive: Primitive, kinds: Kinds, result: ValueType) -> str | None:
    groups, given = primitive.attributes.get("group", 1), _size(kinds, 0, 1)
    first, second = _size(kinds, weight, 0), _size(kinds, weight, 1)
    if groups < 1 or (first or 0) % groups:
        return f"its weight cannot be divided into {groups} groups"
    takes, gives = second and second * groups, first
    takes, gives = (gives, takes) if primitive.op == "ConvTranspose" else (takes, gives)
    if _differ(given, takes):
        return f"its weight is for {takes} channels, not {given}"
    if _differ(_size(kinds, bias, 0), gives):
        return f"its bias is not for {gives} channels"
    kernel = primitive.attributes.get("kernel_shape", ())
    if any(_differ(size, _size(kinds, weight, axis)) for axis, size in enumerate(kernel, 2)):
        return f"its kernel_shape, {shape_text(kernel)}, is not that of its weight"
    return _window(primitive, kinds, result)


def _per_channel(primitive: Primitive, kinds: Kinds, result: ValueType) -> str | None:
    for place in range(1, len(kinds)):
        if _differ(takes := _size(kinds, place, 0), given := _size(kinds, 0, 1)):
            return f"its weights are for {takes} channels, not {given}"
    return None


def _broadcast(place: int, primitive: Primitive, kinds: Kinds, result: ValueType) -> str | None:
    """The operands from `place` on must broadcast to the result."""
    for operand in range(place, len(kinds)):
        shape = kinds[operand].shape or ()
        sizes = ((_size(kinds, operand, -axis), _size([result], 0, -axis)) for axis in range(1, len(shape) + 1))
        if (result.shape is not None and len(shape) > len(result.shape)) or any(
            a != 1 and _differ(a, b) for a, b in sizes
        ):
            return f"{shape_text(shape)} does not broadcast to {shape_text(result.shape)}"
    return None


def _gemm(primitive: Primitive, kinds: Kinds, result: ValueType) -> str | None:
    given = _size(kinds, 0, 0 if primitive.attributes.get("transA") else 1)
    takes = _size(kinds, 1, 1 if primitive.attributes.get("transB") else 0)
    if _differ(given, takes):
        return f"its weight is for {takes} features, not {given}"
    return _broadcast(2, primitive, kinds, result)


def _reshape(primitive: Primitive, kinds: Kinds, result: ValueType) -> str | None:
    old, new = kinds[0].static_shape, result.static_shape
    is_wrong = old is not None and new is not None and math.prod(old) != math.prod(new)
    return f"{shape_text(old)} cannot be reshaped to {shape_text(new)}" if is_wrong else None


def _quantising(primitive: Primitive, kinds: Kinds, result: ValueType) -> str | None:
    takes, given = _size(kinds, 1, 0), _size(kinds, 0, primitive.attributes.get("axis", 1))
    is_wrong = takes != 1 and not primitive.attributes.get("block_size") and _differ(takes, given)
    return f"it has {takes} scales for {given} channels" if is_wrong else None


def _scalars(primitive: Primitive, kinds: Kinds, result: ValueType) -> str | None:
    is_wrong = any(math.prod(each.static_shape or ()) > 1 for each in kinds[1:])
    return "its bounds must be single numbers" if is_wrong else None


RULES: dict[str, Callable[[Primitive, Kinds, ValueType], str | None]] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), partial(_convolution, 1, 2)),
    "ConvInteger": partial(_convolution, 1, 4),
    "QLinearConv": partial(_convolution, 3, 8),
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), _pooling),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _per_channel),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "PRelu"), partial(_broadcast, 1)),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantising),
    "Gemm": _gemm,
    "Reshape": _reshape,
    "Clip": _scalars,
}
