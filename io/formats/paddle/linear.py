"""Convolutions, matrix products and normalisations."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.formats.paddle.casts import real_input, stored_output
from netloupe.io.formats.paddle.elementwise import ACTIVATIONS, hard_swish
from netloupe.io.formats.paddle.spatial import window_of
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import transposed_if
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.spatial import conv, conv_transpose, pad

CONV_ACTIVATIONS: dict[str, Callable[[NodeContext, str], str]] = {
    "relu": lambda node, y: node.emit("Relu", y),
    "relu6": lambda node, y: node.clipped(y, 0, node.real("fuse_brelu_threshold")),
    "leaky_relu": lambda node, y: node.emit("LeakyRelu", y, alpha=node.real("leaky_relu_alpha")),
    "hard_swish": lambda node, y: hard_swish(node, y, "hard_swish_"),
}
FC_ACTIVATIONS = {name: ACTIVATIONS[name] for name in ("", "relu", "relu6")}


def convolution(node: NodeContext) -> str:
    x, weight, bias = real_input(node), node.operand("Filter"), node.flat(node.optional("Bias"))
    y = conv(node, x, weight, bias, window_of(node), node.integer("groups", 1, lowest=1))
    return stored_output(node, _activated(node, y))


def transposed_convolution(node: NodeContext) -> str:
    emit, x, weight, bias = node.emit, node.data("Input"), node.operand("Filter"), node.flat(node.optional("Bias"))
    window, groups = window_of(node), node.integer("groups", 1, lowest=1)
    extra, sized = node.per_axis("output_padding", 2, 0, lowest=0), node.integers("output_size")
    if window.pads and not sized and all(more < stride for more, stride in zip(extra, window.strides, strict=True)):
        return _activated(node, conv_transpose(node, x, weight, bias, window, groups, output_padding=extra))
    # Crop or extend the whole result, by amounts that depend on its size.
    y = conv_transpose(node, x, weight, "", replace(window, pads=(0,) * 4), groups)
    before, after = window.pads_at_run_time(emit, x, emit("Shape", weight, start=2))
    if sized:
        wanted = emit.integers(node.per_axis("output_size", 2))
        end = emit("Sub", emit("Add", wanted, before), emit("Shape", y, start=2))
    else:
        end = emit("Sub", emit.integers(extra), after)
    y = pad(emit, y, emit("Sub", emit.integers([0]), before), end)
    return _activated(node, emit("Add", y, emit.along(bias, 1, y, 4)) if bias else y)


def _activated(node: NodeContext, y: str) -> str:
    node.refuse("fuse_elementwise_op_type", "scale_activation_type")
    return node.choice("act_type", CONV_ACTIVATIONS)(node, y) if node.flag("with_act") else y


def fc(node: NodeContext) -> str:
    node.refuse("padding_weights")
    emit, x = node.emit, real_input(node)
    if node.text("op_type") not in ("matmul", "matmul_v2"):
        x = _rows(node, x, node.integer("in_num_col_dims", 1, 1, MAX_RANK))
    y = node.plus(emit("MatMul", x, _matrix(node, "W")), node.flat(node.optional("Bias")))
    return stored_output(node, node.choice("activation_type", FC_ACTIVATIONS, "")(node, y))


def mul(node: NodeContext) -> str:
    node.integer("y_num_col_dims", 1, 1, 1)
    x = _rows(node, node.data(), node.integer("x_num_col_dims", 1, 1, MAX_RANK))
    return node.emit("MatMul", x, _matrix(node, "Y"))


def _matrix(node: NodeContext, role: str) -> str:
    if (rank := node.rank_of(value := node.operand(role))) not in (2, None):
        raise CannotLower(f"its input '{role}' should be a matrix, but has rank {rank}")
    return value


def _rows(node: NodeContext, x: str, kept: int) -> str:
    """The data with its first axes kept, and the rest as one."""
    rank = node.rank
    node.gives(rank=kept + 1)
    return x if rank == kept + 1 else node.emit("Reshape", x, node.emit.integers([0] * kept + [-1]))


def matmul(node: NodeContext) -> str:
    x, y = node.data(), node.operand("Y")
    ranks = [rank for value in (x, y) if (rank := node.rank_of(value)) is not None]
    node.gives(rank=max(ranks) - (1 in ranks) if len(ranks) == 2 else None)
    x, y = transposed_if(node, x, "trans_x", "transpose_X"), transposed_if(node, y, "trans_y", "transpose_Y")
    return node.times(node.emit("MatMul", x, y), node.real("alpha", 1))


def batch_norm(node: NodeContext) -> str:
    x, operands = node.data(), [node.operand(role) for role in ("Scale", "Bias", "Mean", "Variance")]
    node.fixed += operands[2:]
    return node.emit("BatchNormalization", x, *map(node.flat, operands), epsilon=node.real("epsilon"))


def group_norm(node: NodeContext) -> str:
    """An instance norm is one with a group for each channel."""
    emit, x = node.emit, node.data()
    groups = node.integer("groups", lowest=1) if node.op == "group_norm" else 0
    rows = node.reshaped(x, 0, groups, -1)
    ones = emit("ConstantOfShape", emit.size(rows, -1), value=np.ones(1, np.float32))
    y = emit("Reshape", emit("LayerNormalization", rows, ones, axis=-1, epsilon=node.real("epsilon")), emit("Shape", x))
    for op, role in (("Mul", "Scale"), ("Add", "Bias")):
        if vector := node.optional(role):
            y = emit(op, y, emit.along(vector, 1, x, node.rank))
    return y


def layer_norm(node: NodeContext) -> str:
    emit, x, rank = node.emit, node.data(), node.rank
    rows = _rows(node, x, node.integer("begin_norm_axis", 1, 0, (rank or MAX_RANK) - 1))
    node.gives(rank=rank)
    scale, bias = (node.flat(node.optional(role)) for role in ("Scale", "Bias"))
    scale = scale or emit("ConstantOfShape", emit.size(rows, -1), value=np.ones(1, np.float32))
    y = emit("LayerNormalization", rows, scale, *filter(None, [bias]), axis=-1, epsilon=node.real("epsilon"))
    return y if rows == x else emit("Reshape", y, emit("Shape", x))
