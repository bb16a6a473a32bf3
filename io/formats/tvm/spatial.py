"""Pooling and resizing, and the layouts and windows that convolutions share with them."""

import math
from collections.abc import Sequence

import numpy as np

from netloupe.engine.arrays import limits
from netloupe.io.lowering.attributes import LARGEST_STEP
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import NodeContext
from netloupe.io.lowering.spatial import SlidingWindow, adaptive_pool, pool, resize

METHODS = {"nearest_neighbor": "nearest", "linear": "linear", "bilinear": "linear", "trilinear": "linear"}
COORDINATES = {mode: mode for mode in ("asymmetric", "half_pixel", "align_corners")}
ROUNDINGS = {
    "round": "round_prefer_ceil",
    **{mode: mode for mode in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")},
}


class DataLayout:
    """Takes a node's data into ONNX's channels-first order, and its result back out."""

    def __init__(self, node: NodeContext, n: int, attribute: str = "layout") -> None:
        self.node, self.axes = node, "DHW"[-n:]
        self.standard = "NC" + self.axes
        self.given = node.text(attribute, self.standard)
        self.wanted = node.text("out_layout", self.given)
        for layout in (self.given, self.wanted):
            if sorted(layout) != sorted(self.standard):
                raise CannotLower(f"the layout '{layout}' is not implemented")
        node.gives(rank=n + 2)

    def enter(self, x: str) -> str:
        return self.node.emit.relaid(x, self.given, self.standard)

    def leave(self, result: str) -> str:
        return self.node.emit.relaid(result, self.standard, self.wanted)

    @property
    def input_sizes(self) -> list[int | None]:
        return [self.node.first.size(self.given.index(axis)) for axis in self.axes]

    @property
    def output_sizes(self) -> tuple[int, ...] | None:
        """Those that the file declares, if it declares them all."""
        sizes = tuple(filter(None, (self.node.declared().size(self.wanted.index(axis)) for axis in self.axes)))
        return sizes if len(sizes) == len(self.axes) else None


def window(node: NodeContext, n: int, sizes: tuple[int, ...] = ()) -> SlidingWindow:
    padding = node.integers("padding", 0, LARGEST_STEP) or (0,)
    if len(padding) not in (1, n, 2 * n):
        raise CannotLower(f"its attribute 'padding' should hold {n} or {2 * n} numbers, not {len(padding)}")
    pads = padding * (2 * n // len(padding))
    return SlidingWindow(
        sizes, node.per_axis("strides", n, 1, or_one=True), pads, node.per_axis("dilation", n, 1, or_one=True)
    )


def pooling(op: str, n: int, node: NodeContext) -> str:
    x, layout, sliding = node.x, DataLayout(node, n), window(node, n, node.per_axis("pool_size", n, or_one=True))
    ceil_mode, counts, empty = node.flag("ceil_mode"), node.flag("count_include_pad"), None
    if ceil_mode and _keeps_empty_windows(layout, sliding):
        empty = limits(node.dtype)[0] if op == "MaxPool" else 0
    return layout.leave(
        pool(node, op, layout.enter(x), sliding, ceil_mode=ceil_mode, counts_padding=counts, empty=empty)
    )


def _keeps_empty_windows(layout: DataLayout, sliding: SlidingWindow) -> bool:
    """Relay keeps a last window that starts in the padding. The declared shape tells."""
    axes = zip(layout.input_sizes, layout.output_sizes or (), sliding.strides, sliding.pads or (), strict=False)
    return any(size and (declared - 1) * stride >= size + before for size, declared, stride, before in axes)


def global_average(n: int, node: NodeContext) -> str:
    x, layout = node.x, DataLayout(node, n)
    return layout.leave(node.emit("GlobalAveragePool", layout.enter(x)))


def adaptive_average(n: int, node: NodeContext) -> str:
    x, layout, emit = node.x, DataLayout(node, n), node.emit
    x = layout.enter(x)
    if node.get("output_size") is None and not layout.output_sizes:
        return layout.leave(x)
    sizes = layout.output_sizes or node.per_axis("output_size", n, or_one=True)
    steps = tuple(old // new for old, new in zip(layout.input_sizes, sizes, strict=True) if old and old % new == 0)
    if len(steps) == n and set(sizes) != {1}:
        return layout.leave(emit("AveragePool", x, kernel_shape=steps, strides=steps))
    return layout.leave(adaptive_pool(emit, "AveragePool", x, sizes))


def image_resize(n: int, node: NodeContext) -> str:
    x, layout = node.x, DataLayout(node, n)
    # These matter only to the methods and coordinate modes that are refused.
    node.ignore("roi", "cubic_alpha", "cubic_exclude", "extrapolation_value", "arg_size", "size")
    if node.text("out_dtype", "void") not in ("void", node.dtype.name):
        raise CannotLower("an 'out_dtype' other than the input's is not implemented")
    sizes = layout.output_sizes or node.per_axis(node.spelling("arg_size", "size"), n, or_one=True)
    return _resized(node, layout, layout.enter(x), "linear", node.emit.integers(sizes))


def upsampling3d(node: NodeContext) -> str:
    x, layout, emit = node.x, DataLayout(node, 3), node.emit
    x, scales = layout.enter(x), [node.real(f"scale_{axis}", 1.0) for axis in "dhw"]
    if not all(0 < scale < math.inf for scale in scales):
        raise CannotLower("its scales must be positive")
    if layout.output_sizes:
        return _resized(node, layout, x, "nearest_neighbor", emit.integers(layout.output_sizes))
    if all(scale.is_integer() for scale in scales):
        return _resized(node, layout, x, "nearest_neighbor", scales)
    # TVM rounds the sizes and samples by their ratio; ONNX would round down and sample by the scale.
    exact = emit("Mul", emit.cast(emit("Shape", x, start=2), "float64"), emit.constant(scales, np.float64))
    sizes = emit.cast(emit("Add", exact, emit.constant(0.5, np.float64)), "int64")
    return _resized(node, layout, x, "nearest_neighbor", sizes)


def _resized(node: NodeContext, layout: DataLayout, x: str, method: str, to: Sequence[float] | str) -> str:
    mode = node.choice("method", METHODS, method)
    coordinates = node.choice("coordinate_transformation_mode", COORDINATES, "half_pixel")
    rounding = node.choice("rounding_method", ROUNDINGS, "round" if coordinates == "align_corners" else "floor")
    return layout.leave(resize(node.emit, x, len(layout.axes), to, mode, coordinates, rounding))
