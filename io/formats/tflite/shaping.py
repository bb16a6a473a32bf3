"""Operators that reshape, join, split, pad and fill."""

from collections.abc import Sequence

from netloupe.io.formats.tflite.operands import LOWEST, as_declared, known, vector
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext


def reshape(node: NodeContext, x: str, shape: str = "") -> str:
    if shape and node.rank_of(shape) == 1:
        return node.emit("Reshape", x, vector(node, shape), allowzero=1)
    sizes = node.integers("new_shape")
    # Old files spell a scalar's shape as [0].
    return node.emit("Reshape", x, node.emit.integers(() if sizes == (0,) else sizes), allowzero=1)


def squeeze(node: NodeContext, x: str) -> str:
    axes = node.integers("squeeze_dims")
    return node.emit("Squeeze", x, node.emit.integers(axes)) if axes else node.emit("Squeeze", x)


def transpose(node: NodeContext, x: str, perm: str) -> str:
    order = tuple(axis + len(values) * (axis < 0) for values in [known(node, perm)] for axis in values)
    if sorted(order) != list(range(len(order))):
        raise CannotLower(f"{list(order)} is no order of its axes")
    return node.emit("Transpose", x, perm=order)


def rank(node: NodeContext, x: str) -> str:
    return as_declared(node, node.emit("Size", node.emit("Shape", x)))


def concatenation(node: NodeContext, *parts: str) -> str:
    node.require(fused_activation_function="NONE")
    return node.emit("Concat", *node.alike(parts), axis=node.integer("axis", 0))


def pack(node: NodeContext, *parts: str) -> str:
    emit, axis = node.emit, node.integer("axis", 0)
    return emit("Concat", *(emit("Unsqueeze", each, emit.integers([axis])) for each in node.alike(parts)), axis=axis)


def unpack(node: NodeContext, x: str) -> Sequence[str]:
    emit, axis, count = node.emit, node.integer("axis", 0), len(node.outputs)
    parts = emit.several(count, "Split", x, axis=axis, num_outputs=count)
    return [emit("Squeeze", each, emit.integers([axis])) for each in parts]


def split(node: NodeContext, axis: str, x: str) -> Sequence[str]:
    return node.emit.several(len(node.outputs), "Split", x, axis=known(node, axis, 1)[0], num_outputs=len(node.outputs))


def split_v(node: NodeContext, x: str, sizes: str, axis: str) -> Sequence[str]:
    emit, (along,), given = node.emit, known(node, axis, 1), vector(node, sizes)
    rest = emit("Sub", emit.size(x, along), emit("Add", emit("ReduceSum", given), emit.integers([1])))
    given = emit("Where", emit("Less", given, emit.integers([0])), rest, given)
    return emit.several(len(node.outputs), "Split", x, given, axis=along)


def reverse(node: NodeContext, x: str, axes: str) -> str:
    emit, count = node.emit, len(known(node, axes))
    back = emit.integers([-1] * count)
    return emit("Slice", x, back, emit.integers([LOWEST] * count), vector(node, axes), back)


def _pads(node: NodeContext, pads: str) -> str:
    """From a row for each axis to all befores, then all afters."""
    if (values := node.type_of(pads).values) is not None:
        return node.emit.integers((*values[::2], *values[1::2]))
    return vector(node, node.emit("Transpose", pads, perm=(1, 0)))


def pad(node: NodeContext, x: str, pads: str, filling: str = "") -> str:
    scalar = [node.emit("Reshape", filling, node.emit.integers([]))] if filling else []
    return node.emit("Pad", x, _pads(node, pads), *scalar)


def mirror_pad(node: NodeContext, x: str, pads: str) -> str:
    emit = node.emit
    if node.choice("mode", {"REFLECT": True, "SYMMETRIC": False}, "REFLECT"):
        return emit("Pad", x, _pads(node, pads), mode="reflect")
    values, back = known(node, pads, 2 * node.needed_rank(x)), emit.integers([-1])
    for axis, (before, after) in enumerate(zip(values[::2], values[1::2], strict=True)):
        ends = [(before - 1, LOWEST) if before else None, (-1, -1 - after) if after else None]
        head, tail = (
            emit("Slice", x, emit.integers(each[:1]), emit.integers(each[1:]), emit.integers([axis]), back)
            if each
            else ""
            for each in ends
        )
        x = emit("Concat", *filter(None, (head, x, tail)), axis=axis) if head or tail else x
    return x


def zeros_like(node: NodeContext, x: str) -> str:
    return node.emit("Expand", node.scalar(0), node.emit("Shape", x))


def broadcast_args(node: NodeContext, first: str, second: str) -> str:
    emit = node.emit
    both = emit("Expand", emit("Expand", emit.constant(False, bool), vector(node, first)), vector(node, second))
    return as_declared(node, emit("Shape", both))
