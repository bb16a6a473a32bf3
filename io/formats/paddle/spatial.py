"""Pooling and interpolation, and the padding that convolutions share with them. No size is fixed before a run."""

import math

import numpy as np

from netloupe.io.formats.paddle.casts import scales_of
from netloupe.io.lowering.attributes import LARGEST_STEP
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.spatial import SlidingWindow, adaptive_pool, pool, resize


def _pads(node: NodeContext) -> tuple[int, ...] | None:
    """Top, left, bottom and right, or None if they depend on the input's size."""
    match algorithm := node.text("padding_algorithm") or "EXPLICIT", node.integers("paddings", 0, LARGEST_STEP):
        case "SAME", _:
            return None
        case ("VALID", _) | ("EXPLICIT", ()):
            return 0, 0, 0, 0
        case "EXPLICIT", (height, width):
            return height, width, height, width
        case "EXPLICIT", (top, bottom, left, right):
            return top, left, bottom, right
    raise CannotLower(f"its 'paddings' with a 'padding_algorithm' of '{algorithm}' are not implemented")


def window_of(node: NodeContext, sizes: tuple[int, ...] = ()) -> SlidingWindow:
    """A pool, which has `sizes`, is never dilated. Nor is a convolution with SAME padding."""
    node.gives(rank=4)
    pads = _pads(node)
    dilations = () if sizes or pads is None else node.per_axis("dilations", 2, 1)
    return SlidingWindow(sizes, node.per_axis("strides", 2, 1), pads, dilations)


def pooling(node: NodeContext) -> str:
    x, op = node.data(), node.choice("pooling_type", {"max": "MaxPool", "avg": "AveragePool"})
    node.gives(rank=4)
    if node.flag("global_pooling"):
        return node.emit(f"Global{op}", x)
    if node.flag("adaptive"):
        return adaptive_pool(node.emit, op, x, node.per_axis("ksize", 2))
    window, ceil_mode = window_of(node, node.per_axis("ksize", 2)), node.flag("ceil_mode")
    # Whether some size of input is too small for a window, and yet is given one.
    truncates = (pads := window.pads) is None or any(
        window.strides[axis] > 1 and (ceil_mode or window.sizes[axis] > sum(pads[axis::2]) + 1) for axis in (0, 1)
    )
    counts, empty = not node.flag("exclusive", True), -math.inf if op == "MaxPool" else math.nan
    return pool(node, op, x, window, ceil_mode=ceil_mode, counts_padding=counts, empty=empty, truncates=truncates)


def bilinear(node: NodeContext) -> str:
    x, scales = node.data(), _scales(node)
    if node.flag("align_corners"):
        return resize(node.emit, x, 2, _output_sizes(node, x), "linear", "align_corners")
    coordinates = "asymmetric" if node.integer("align_mode", 1) == 1 else "pytorch_half_pixel"
    return resize(node.emit, x, 2, scales or _output_sizes(node, x), "linear", coordinates)


def nearest(node: NodeContext) -> str:
    emit, x, scales, aligned = node.emit, node.data(), _scales(node), node.flag("align_corners")
    if scales and not aligned and all(math.log2(scale).is_integer() for scale in scales):
        return resize(emit, x, 2, scales, "nearest", "asymmetric")
    # Elsewhere the rounding of float32 decides between two cells, so the indices are worked out as Paddle Lite does.
    sizes, one = _output_sizes(node, x), node.scalar(1)
    for axis in (2, 3):
        count = emit("Gather", sizes, emit.integers([axis - 2]))
        old, new = (emit.cast(size, "float32") for size in (emit.size(x, axis), count))
        if aligned:
            ratio = emit("Div", emit("Sub", old, one), emit("Max", emit("Sub", new, one), one))
        else:
            ratio = emit("Div", one, node.scalar(scales[axis - 2])) if scales else emit("Div", old, new)
        ones = emit("ConstantOfShape", count, value=np.ones(1, np.float32))
        places = emit("Mul", emit("Sub", emit("CumSum", ones, emit.constant(0, np.int64)), one), ratio)
        places = emit("Add", places, node.scalar(0.5)) if aligned else places
        x = emit("Gather", x, emit.cast(places, "int64"), axis=axis)
    return x


def _scales(node: NodeContext) -> tuple[float, ...]:
    node.gives(rank=4)
    if len(scales := scales_of(node, "scale")) not in (0, 2):
        raise CannotLower(f"its attribute 'scale' should hold 2 numbers, not {len(scales)}")
    return scales


def _output_sizes(node: NodeContext, x: str) -> str:
    emit = node.emit
    if not (scales := _scales(node)):
        return emit.integers(node.integer(name, lowest=1) for name in ("out_h", "out_w"))
    exact = emit("Mul", emit.cast(emit("Shape", x, start=2), "float32"), emit.constant(scales, np.float32))
    return emit.cast(exact, "int64")
