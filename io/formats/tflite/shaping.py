"""Operators that reshape, join, split, pad and fill."""

from collections.abc import Sequence

from netloupe.io.formats.tflite.operands import as_declared, known
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import flip, pads_of_pairs, stack, unstack
from netloupe.io.lowering.context import END, NodeContext


def reshape(node: NodeContext, x: str, shape: str = "") -> str:
    if shape and node.rank_of(shape) == 1:
        return node.emit("Reshape", x, node.int64_vector(shape), allowzero=1)
    sizes = node.integers("new_shape")
    # Old files spell a scalar's shape as [0].
    return node.emit("Reshape", x, node.emit.integers(() if sizes == (0,) else sizes), allowzero=1)


def squeeze(node: NodeContext, x: str) -> str:
    return node.squeezed(x, *node.integers("squeeze_dims"))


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
    return stack(node, node.alike(parts), node.integer("axis", 0))


def unpack(node: NodeContext, x: str) -> Sequence[str]:
    return unstack(node, x, node.integer("axis", 0))


def split(node: NodeContext, axis: str, x: str) -> Sequence[str]:
    return node.emit.several(len(node.outputs), "Split", x, axis=known(node, axis, 1)[0], num_outputs=len(node.outputs))


def split_v(node: NodeContext, x: str, sizes: str, axis: str) -> Sequence[str]:
    emit, (along,), given = node.emit, known(node, axis, 1), node.int64_vector(sizes)
    rest = emit("Sub", emit.size(x, along), emit("Add", emit("ReduceSum", given), emit.integers([1])))
    given = emit("Where", emit("Less", given, emit.integers([0])), rest, given)
    return emit.several(len(node.outputs), "Split", x, given, axis=along)


def reverse(node: NodeContext, x: str, axes: str) -> str:
    return flip(node, x, known(node, axes))


def pad(node: NodeContext, x: str, pads: str, filling: str = "") -> str:
    scalar = [node.reshaped(filling)] if filling else []
    return node.emit("Pad", x, pads_of_pairs(node, pads), *scalar)


def mirror_pad(node: NodeContext, x: str, pads: str) -> str:
    emit = node.emit
    if node.choice("mode", {"REFLECT": True, "SYMMETRIC": False}, "REFLECT"):
        return emit("Pad", x, pads_of_pairs(node, pads), mode="reflect")
    values = known(node, pads, 2 * node.needed_rank(x))
    for axis, (before, after) in enumerate(zip(values[::2], values[1::2], strict=True)):
        head = node.sliced(x, axis, before - 1, -END, -1) if before else ""
        tail = node.sliced(x, axis, -1, -1 - after, -1) if after else ""
        x = emit("Concat", *filter(None, (head, x, tail)), axis=axis) if head or tail else x
    return x


def zeros_like(node: NodeContext, x: str) -> str:
    return node.emit("Expand", node.scalar(0), node.emit("Shape", x))


def broadcast_args(node: NodeContext, first: str, second: str) -> str:
    emit = node.emit
    both = emit(
        "Expand", emit("Expand", emit.constant(False, bool), node.int64_vector(first)), node.int64_vector(second)
    )
    return as_declared(node, emit("Shape", both))
