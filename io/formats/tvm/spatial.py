"""Pooling and resizing, and the layouts and windows that convolutions share with them."""

import math
from typing import Any

import numpy as np

from netloupe.engine.arrays import limits
from netloupe.io.formats.tvm.kernel import Kernel
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.idioms import adaptive_pool, cast

METHODS = {"nearest_neighbor": "nearest", "linear": "linear", "bilinear": "linear", "trilinear": "linear"}
COORDINATES = {mode: mode for mode in ("asymmetric", "half_pixel", "align_corners")}
ROUNDINGS = {
    "round": "round_prefer_ceil",
    **{mode: mode for mode in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")},
}


class Layout:
    """Takes a node's data into ONNX's channels-first order, and its result back out."""

    def __init__(self, kernel: Kernel, n: int, attribute: str = "layout") -> None:
        self.kernel, self.axes = kernel, "DHW"[-n:]
        self.standard = "NC" + self.axes
        self.given = kernel.text(attribute, self.standard)
        self.wanted = kernel.text("out_layout", self.given)
        for layout in (self.given, self.wanted):
            if sorted(layout) != sorted(self.standard):
                raise CannotLower(f"the layout '{layout}' is not implemented")
        kernel.rank = n + 2

    def enter(self, x: str) -> str:
        return self.kernel.emit.relaid(x, self.given, self.standard)

    def leave(self, result: str) -> str:
        return self.kernel.emit.relaid(result, self.standard, self.wanted)

    @property
    def input_sizes(self) -> list[int | None]:
        return [self.kernel.size_of(self.kernel.inputs[0], self.given.index(axis)) for axis in self.axes]

    @property
    def output_sizes(self) -> tuple[int, ...] | None:
        """Those that the file declares, if it declares them all."""
        sizes = tuple(filter(None, (self.kernel.declared_size(self.wanted.index(axis)) for axis in self.axes)))
        return sizes if len(sizes) == len(self.axes) else None


def window(kernel: Kernel, n: int) -> dict[str, Any]:
    padding = kernel.integers("padding", lowest=0) or (0,)
    if len(padding) not in (1, n, 2 * n):
        raise CannotLower(f"its attribute 'padding' should hold {n} or {2 * n} numbers, not {len(padding)}")
    return {
        "strides": kernel.per_axis("strides", count=n, default=1),
        "dilations": kernel.per_axis("dilation", count=n, default=1),
        "pads": padding * (2 * n // len(padding)),
    }


def pool(op: str, n: int, kernel: Kernel) -> str:
    (x,) = kernel.operands(1)
    layout, emit = Layout(kernel, n), kernel.emit
    attributes = window(kernel, n)
    attributes |= {"kernel_shape": kernel.per_axis("pool_size", count=n), "ceil_mode": int(kernel.flag("ceil_mode"))}
    counts_padding = kernel.flag("count_include_pad")
    if op == "AveragePool":
        attributes["count_include_pad"] = int(counts_padding)
    result = emit(op, layout.enter(x), **attributes)
    if attributes["ceil_mode"] and any(empty := _empty_windows(layout, attributes)):
        filling = kernel.scalar(limits(kernel.dtype)[0] if op == "MaxPool" else 0)
        result = emit("Pad", result, emit.integers([0] * (n + 4) + empty), filling)
    return layout.leave(result)


def _empty_windows(layout: Layout, attributes: dict[str, Any]) -> list[int]:
    """Relay keeps a last window that starts in the padding, which ONNX drops. The declared shape tells."""
    n, empty = len(layout.axes), []
    for axis, (size, declared) in enumerate(zip(layout.input_sizes, layout.output_sizes or [0] * n, strict=True)):
        before, after, stride = attributes["pads"][axis], attributes["pads"][n + axis], attributes["strides"][axis]
        extent = attributes["dilations"][axis] * (attributes["kernel_shape"][axis] - 1) + 1
        rounded_up = size and math.ceil((size + before + after - extent) / stride) + 1
        empty.append(int(size is not None and declared == rounded_up and (declared - 1) * stride >= size + before))
    return empty


def global_average(n: int, kernel: Kernel) -> str:
    (x,) = kernel.operands(1)
    layout = Layout(kernel, n)
    return layout.leave(kernel.emit("GlobalAveragePool", layout.enter(x)))


def adaptive_average(n: int, kernel: Kernel) -> str:
    (x,) = kernel.operands(1)
    layout, emit = Layout(kernel, n), kernel.emit
    x = layout.enter(x)
    if kernel.get("output_size") is None and not layout.output_sizes:
        return layout.leave(x)
    sizes = layout.output_sizes or kernel.per_axis("output_size", count=n)
    if set(sizes) == {1}:
        return layout.leave(emit("GlobalAveragePool", x))
    steps = tuple(old // new for old, new in zip(layout.input_sizes, sizes, strict=True) if old and old % new == 0)
    if len(steps) == n:
        return layout.leave(emit("AveragePool", x, kernel_shape=steps, strides=steps))
    return layout.leave(adaptive_pool(emit, "ReduceMean", x, sizes))


def resize(n: int, kernel: Kernel) -> str:
    (x,) = kernel.operands(1)
    layout = Layout(kernel, n)
    # These matter only to the methods and coordinate modes that are refused.
    kernel.get("roi", "cubic_alpha", "cubic_exclude", "extrapolation_value", "arg_size", "size")
    if kernel.text("out_dtype", "void") not in ("void", kernel.dtype.name):
        raise CannotLower("an 'out_dtype' other than the input's is not implemented")
    sizes = layout.output_sizes or kernel.per_axis("arg_size", "size", count=n)
    return _resized(kernel, layout, layout.enter(x), "linear", sizes=kernel.emit.integers(sizes))


def upsampling3d(kernel: Kernel) -> str:
    (x,) = kernel.operands(1)
    layout, emit = Layout(kernel, 3), kernel.emit
    x, scales = layout.enter(x), [kernel.real(f"scale_{axis}", default=1.0) for axis in "dhw"]
    if not all(0 < scale < math.inf for scale in scales):
        raise CannotLower("its scales must be positive")
    if layout.output_sizes:
        return _resized(kernel, layout, x, "nearest_neighbor", sizes=emit.integers(layout.output_sizes))
    if all(scale.is_integer() for scale in scales):
        return _resized(kernel, layout, x, "nearest_neighbor", scales=emit.constant(scales, np.float32))
    # TVM rounds the sizes and samples by their ratio; ONNX would round down and sample by the scale.
    exact = emit("Mul", cast(emit, emit("Shape", x, start=2), "float64"), emit.constant(scales, np.float64))
    sizes = cast(emit, emit("Add", exact, emit.constant(0.5, np.float64)), "int64")
    return _resized(kernel, layout, x, "nearest_neighbor", sizes=sizes)


def _resized(kernel: Kernel, layout: Layout, x: str, method: str, scales: str = "", sizes: str = "") -> str:
    coordinates = _choice(kernel, "coordinate_transformation_mode", "half_pixel", COORDINATES)
    result = kernel.emit(
        "Resize",
        *((x, "", scales) if scales else (x, "", "", sizes)),
        axes=tuple(range(2, len(layout.standard))),
        mode=_choice(kernel, "method", method, METHODS),
        coordinate_transformation_mode=coordinates,
        nearest_mode=_choice(
            kernel, "rounding_method", "round" if coordinates == "align_corners" else "floor", ROUNDINGS
        ),
    )
    return layout.leave(result)


def _choice(kernel: Kernel, name: str, default: str, choices: dict[str, str]) -> str:
    if (value := kernel.text(name, default)) not in choices:
        raise CannotLower(f"a '{name}' of '{value}' is not implemented")
    return choices[value]
