"""Operators that make elements: constants, ranges, repeats and padding."""

import math

import numpy as np

from netloupe.engine.model.graph import MAX_RANK
from netloupe.io.formats.paddle.casts import named_type
from netloupe.io.formats.paddle.shaping import sizes_of
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext

MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "edge": "edge", "circular": "wrap"}
VALUES = {"float32": "fp32_values", "int32": "int32_values", "int64": "int64_values", "bool": "bool_values"}


def constant(node: NodeContext) -> str:
    shape, rank = sizes_of(node, "shape", "ShapeTensor", "ShapeTensorList")
    node.gives(dtype=named_type(node, "dtype"), rank=rank)
    return node.emit("Expand", node.scalar(node.real("value")), shape)


def like(node: NodeContext) -> str:
    x = node.data(dtype=None)
    node.gives(dtype=named_type(node, "dtype", node.dtype))
    return node.emit("Expand", node.scalar(node.real("value", 0)), node.emit("Shape", x))


def listed(node: NodeContext) -> str:
    shape, dtype = node.integers("shape", lowest=0), named_type(node, "dtype")
    values = node.get(name := VALUES[dtype.name]) or ()
    numbers = isinstance(values, tuple) and all(isinstance(value, int | float) for value in values)
    if not numbers or len(values) != math.prod(shape) or len(shape) > MAX_RANK or not values:
        raise CannotLower(f"its attribute '{name}' does not fill its 'shape'")
    node.gives(dtype=dtype, shape=shape)
    return node.emit.constant(np.reshape(values, shape), dtype)


def arange(node: NodeContext) -> str:
    bounds = node.data("Start", None), node.operand("End", None), node.operand("Step", None)
    node.gives(rank=1)
    return node.emit("Range", *(node.reshaped(bound) for bound in node.alike(bounds)))


def meshgrid(node: NodeContext) -> list[str]:
    emit, vectors = node.emit, node.alike(node.role("X"))
    if (count := len(vectors)) > MAX_RANK:
        raise CannotLower(f"its results would have {count} axes")
    node.gives(dtype=node.type_of(vectors[0]).dtype, rank=count)
    shape = emit("Concat", *(emit("Shape", vector) for vector in vectors), axis=0)
    return [emit("Expand", emit.along(vector, axis, vector, count), shape) for axis, vector in enumerate(vectors)]


def expand(node: NodeContext) -> str:
    x = node.data(dtype=None)
    shape, rank = sizes_of(node, "shape", "Shape", "expand_shapes_tensor")
    node.gives(rank=rank)
    # -1 keeps an axis, as 1 does in ONNX.
    return node.emit("Expand", x, node.emit("Abs", shape))


def tile(node: NodeContext) -> str:
    emit, x = node.emit, node.data(dtype=None)
    (repeats, count), rank = sizes_of(node, "repeat_times", "RepeatTimes", "repeat_times_tensor"), node.needed_rank(x)
    if count is None:
        raise CannotLower("it needs the length of 'RepeatTimes', which cannot be told before a run")
    node.gives(rank=max(rank, count))
    x = emit("Unsqueeze", x, emit.integers(range(count - rank))) if count > rank else x
    return emit("Tile", x, emit("Concat", emit.integers([1] * (rank - count)), repeats, axis=0))


def pad(node: NodeContext) -> str:
    """`pad` has a pair for every axis, `pad2d` for the last two, and `pad3d` for the last three, backwards."""
    x, amounts = node.data(), node.integers("paddings", lowest=0)
    if not amounts or len(amounts) % 2 or len(amounts) != {"pad2d": 4, "pad3d": 6}.get(node.op, len(amounts)):
        raise CannotLower(f"its attribute 'paddings' cannot hold {len(amounts)} numbers")
    node.require(data_format="NCDHW" if node.op == "pad3d" else "NCHW")
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))[:: -1 if node.op == "pad3d" else 1]
    before, after = zip(*([] if node.op == "pad" else [(0, 0)] * 2), *pairs, strict=True)
    mode, value = node.choice("mode", MODES, "constant"), node.real(node.spelling("pad_value", "value"), 0)
    if node.op == "pad3d" and mode == "constant" and value:
        raise CannotLower("a 'value' other than 0, which Paddle Lite does not write as it is, is not implemented")
    return node.emit("Pad", x, node.emit.integers(before + after), node.scalar(value), mode=mode)
