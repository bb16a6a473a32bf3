"""Layers with one to three spatial axes: convolution, pooling, resizing, padding and cropping."""

import numpy as np

from netloupe.io.formats.keras.activations import finished
from netloupe.io.formats.keras.context import LayerContext
from netloupe.io.lowering.attributes import LARGEST, LARGEST_STEP
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.spatial import SlidingWindow, conv, conv_transpose, pool, resize


def window_of(node: LayerContext, role: str = "kernel") -> SlidingWindow:
    n = node.n
    node.ignore("filters", "depth_multiplier")
    if (sizes := node.per_axis("kernel_size", n, or_one=True)) != node.shape_of(role)[:-2]:
        raise CannotLower(f"its kernel_size is not that of its {role}")
    strides, dilations = (node.per_axis(key, n, 1, or_one=True) for key in ("strides", "dilation_rate"))
    causal = (*((size - 1) * step for size, step in zip(sizes, dilations, strict=True)), *[0] * n)
    pads = node.choice("padding", {"valid": (0,) * 2 * n, "same": None, "causal": causal}, "valid")
    return SlidingWindow(sizes, strides, pads, dilations)


def filters(node: LayerContext, kernel: str) -> str:
    """`[*window, a, b]` as `[b, a, *window]`."""
    return node.emit("Transpose", kernel, perm=(node.n + 1, node.n, *range(node.n)))


def convolution(node: LayerContext) -> str:
    x, kernel = node.to_onnx(node.floats), filters(node, node.weight("kernel"))
    y = conv(node, x, kernel, node.weight("bias", 1), window_of(node), node.integer("groups", 1, 1, LARGEST_STEP))
    return finished(node, node.from_onnx(y))


def _depthwise(node: LayerContext, x: str, role: str, bias: str) -> str:
    node.require(groups=1)
    window = window_of(node, role)
    kernel = filters(node, node.reshaped(node.weight(role), *window.sizes, 1, -1))
    return conv(node, node.to_onnx(x), kernel, bias, window, node.shape_of(role)[-2])


def depthwise(node: LayerContext) -> str:
    return finished(node, node.from_onnx(_depthwise(node, node.floats, "kernel", node.weight("bias", 1))))


def separable(node: LayerContext) -> str:
    y, n = _depthwise(node, node.floats, "depthwise_kernel", ""), node.n
    kernel = filters(node, node.weight("pointwise_kernel", n + 2))
    point = SlidingWindow((1,) * n, (1,) * n, (0,) * 2 * n)
    return finished(node, node.from_onnx(conv(node, y, kernel, node.weight("bias", 1), point, 1)))


def transposed(node: LayerContext) -> str:
    """The gradient of a convolution, whose input is as long as the output here."""
    node.require(groups=1)
    x, window, n = node.to_onnx(node.floats), window_of(node), node.n
    extents, strides = np.array(window.extents), np.array(window.strides)
    is_same = node.choice("padding", {"valid": False, "same": True}, "valid")
    # What the output has beyond (size - 1) * stride.
    if node.get("output_padding") is None:
        rest = strides if is_same else np.maximum(extents, strides)
    else:
        rest = np.array(node.per_axis("output_padding", n, lowest=0, or_one=True)) + (
            extents % 2 if is_same else extents
        )
    before = np.maximum(extents - rest, 0) // 2
    after = extents - rest - before
    window = SlidingWindow(window.sizes, window.strides, (*before.tolist(), *after.clip(0).tolist()), window.dilations)
    more = {"output_padding": tuple((-after).clip(0).tolist())} if after.min() < 0 else {}
    y = conv_transpose(node, x, filters(node, node.weight("kernel")), node.weight("bias", 1), window, 1, **more)
    return finished(node, node.from_onnx(y))


def pooling(node: LayerContext) -> str:
    n, is_max = node.n, "Max" in node.op
    sizes = node.per_axis("pool_size", n, 2, or_one=True)
    strides = sizes if node.get("strides") is None else node.per_axis("strides", n, or_one=True)
    window = SlidingWindow(sizes, strides, node.choice("padding", {"valid": (0,) * 2 * n, "same": None}, "valid"))
    op, empty = ("MaxPool", -np.inf) if is_max else ("AveragePool", 0)
    return node.from_onnx(pool(node, op, node.to_onnx(node.floats), window, empty=empty))


def global_pooling(node: LayerContext) -> str:
    y = node.emit("GlobalMaxPool" if "Max" in node.op else "GlobalAveragePool", node.to_onnx(node.floats))
    if node.flag("keepdims"):
        return node.from_onnx(y)
    node.gives(rank=2)
    return node.emit("Flatten", y, axis=1)


def upsampling(node: LayerContext) -> str:
    modes = {"nearest": ("nearest", "asymmetric"), "bilinear": ("linear", "half_pixel")}
    scales = node.per_axis("size", node.n, 2, or_one=True)
    y = resize(node.emit, node.to_onnx(node.x), node.n, scales, *node.choice("interpolation", modes, "nearest"))
    return node.from_onnx(y)


def resizing(node: LayerContext) -> str:
    node.refuse("crop_to_aspect_ratio", "pad_to_aspect_ratio", "antialias")
    node.ignore("fill_mode", "fill_value")
    modes = {"nearest": ("nearest", "half_pixel", "round_prefer_ceil"), "bilinear": ("linear", "half_pixel", "floor")}
    sizes = node.emit.integers(node.integer(key, lowest=1) for key in ("height", "width"))
    y = resize(node.emit, node.to_onnx(node.floats), 2, sizes, *node.choice("interpolation", modes, "bilinear"))
    return node.from_onnx(y)


def _margins(node: LayerContext, name: str) -> tuple[list[int], list[int]]:
    """Before and after each spatial axis."""
    try:
        pairs = np.array(node[name]).reshape(node.n, 2)
        if pairs.dtype.kind == "i" and 0 <= pairs.min() <= pairs.max() <= LARGEST_STEP:
            return pairs[:, 0].tolist(), pairs[:, 1].tolist()
    except ValueError:
        pass
    raise CannotLower(f"its attribute '{name}' should hold two sizes for each spatial axis")


def zero_padding(node: LayerContext) -> str:
    node.gives(rank=node.n + 2)
    front = node.spatial_axes[0]
    pads = [size for side in _margins(node, "padding") for size in (*[0] * front, *side, *[0] * (2 - front))]
    return node.emit("Pad", node.x, node.emit.integers(pads))


def cropping(node: LayerContext) -> str:
    node.gives(rank=node.n + 2)
    before, after = _margins(node, "cropping")
    bounds = before, [-size or LARGEST for size in after], node.spatial_axes
    return node.emit("Slice", node.x, *map(node.emit.integers, bounds))
