"""Pooling and interpolation, and the padding that convolutions share with them. No size is fixed before a run."""

import math

import numpy as np

from netloupe.io.formats.paddle.casts import scales_of, tag
from netloupe.io.formats.paddle.shaping import sizes_of
from netloupe.io.lowering.attributes import LARGEST_STEP
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.spatial import SlidingWindow, adaptive_pool, nearest_cells, pool, resize

POOLS = {"max": "MaxPool", "avg": "AveragePool"}
LOWEST = float(np.finfo(np.float32).min)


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
    x, op = node.data(), node.choice("pooling_type", POOLS, "max" if node.op != "pool2d" else None)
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
    # A window beyond the input gives 0 on ARM. On x86 it gives what its kernel starts from, or divides by no cells.
    on_arm, counts = tag(node, 2) == "4", not node.flag("exclusive", True)
    empty = LOWEST if op == "MaxPool" else 0 if on_arm else math.nan
    y = pool(
        node, op, x, window, ceil_mode=ceil_mode, counts_padding=counts, empty=empty, truncates=truncates, mirrors=True
    )
    if on_arm and op == "MaxPool" and (window.can_miss(ceil_mode) or (ceil_mode and pads is None)):
        return node.emit("Where", node.emit("Equal", y, node.scalar(LOWEST)), node.scalar(0), y)
    return y


def bilinear(node: NodeContext) -> str:
    x, scales = node.data(), _scales(node)
    if node.flag("align_corners"):
        return resize(node.emit, x, 2, _output_sizes(node, x), "linear", "align_corners")
    coordinates = "asymmetric" if node.integer("align_mode", 1) == 1 else "pytorch_half_pixel"
    # The ratio comes from the sizes, which a scale with a fraction may not give exactly.
    whole = scales and all(scale.is_integer() for scale in scales)
    return resize(node.emit, x, 2, scales if whole else _output_sizes(node, x), "linear", coordinates)


def nearest(node: NodeContext) -> str:
    emit, x, scales, aligned = node.emit, node.data(), _scales(node), node.flag("align_corners")
    by_scale = scales and node.op.endswith("_v2")
    if scales and not aligned and all(math.log2(scale).is_integer() and (by_scale or scale >= 1) for scale in scales):
        return resize(emit, x, 2, scales, "nearest", "asymmetric")
    sizes, one = _output_sizes(node, x), node.scalar(1)
    old, new = (emit.cast(each, "float32") for each in (emit("Shape", x, start=2), sizes))
    if aligned:
        ratios = emit("Div", emit("Sub", old, one), emit("Max", emit("Sub", new, one), one))
    else:
        ratios = emit("Div", one, emit.constant(scales, np.float32)) if by_scale else emit("Div", old, new)
    return nearest_cells(emit, x, sizes, ratios, rounding=0.5 * aligned)


def _scales(node: NodeContext) -> tuple[float, ...]:
    node.gives(rank=4)
    if "SizeTensor" in node.roles:
        return ()
    if node.op.endswith("_v2"):
        scales = scales_of(node, "scale")
    else:
        scales = (scale, scale) if (scale := node.real("scale", 0)) > 0 else ()
    if scales and "OutSize" in node.roles:
        raise CannotLower("a 'scale' together with an 'OutSize' is not implemented")
    if len(scales) not in (0, 2):
        raise CannotLower(f"its attribute 'scale' should hold 2 numbers, not {len(scales)}")
    return scales


def _output_sizes(node: NodeContext, x: str) -> str:
    emit = node.emit
    if "SizeTensor" in node.roles or "OutSize" in node.roles:
        return sizes_of(node, "", "OutSize", "SizeTensor")[0]
    if not (scales := _scales(node)):
        return emit.integers(node.integer(name, lowest=1) for name in ("out_h", "out_w"))
    exact = emit("Mul", emit.cast(emit("Shape", x, start=2), "float32"), emit.constant(scales, np.float32))
    return emit.cast(exact, "int64")
