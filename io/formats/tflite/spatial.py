"""Convolutions, pools and other operators of images and volumes, all with the channels last."""

import math
from dataclasses import replace

import numpy as np

from netloupe.io.formats.tflite.operands import activated, known, sizes_of
from netloupe.io.formats.tflite.quantization import with_ties_by_level
from netloupe.io.lowering import spatial
from netloupe.io.lowering.attributes import LARGEST_STEP
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.composites import pads_of_pairs
from netloupe.io.lowering.context import FLOAT, NodeContext
from netloupe.io.lowering.spatial import SlidingWindow, channels_first, channels_last

FILTERS = {
    "CONV_2D": ("OHWI", "OIHW"),
    "DEPTHWISE_CONV_2D": ("IHWO", "OIHW"),
    "CONV_3D": ("DHWIO", "OIDHW"),
    "TRANSPOSE_CONV": ("OHWI", "IOHW"),
    "CONV_3D_TRANSPOSE": ("DHWOI", "IODHW"),
}
"""The axes of a filter as it is stored, and as ONNX has them."""


def _window(node: NodeContext, sizes: tuple[int, ...]) -> SlidingWindow:
    axes = "dhw"[-len(sizes) :]
    return SlidingWindow(
        sizes,
        tuple(node.integer(f"stride_{axis}", None, 1, LARGEST_STEP) for axis in axes),
        node.choice("padding", {"SAME": None, "VALID": (0, 0) * len(sizes)}),
        tuple(node.integer(f"dilation_{axis}_factor", 1, 1, LARGEST_STEP) for axis in axes),
    )


def _filter(node: NodeContext, value: str) -> tuple[str, SlidingWindow, dict[str, int]]:
    stored, wanted = FILTERS[node.op]
    sizes = dict(zip(stored, sizes_of(node, value, len(stored)), strict=True))
    return node.emit.relaid(value, stored, wanted), _window(node, tuple(sizes[axis] for axis in wanted[2:])), sizes


def convolution(node: NodeContext, x: str, filter: str, bias: str = "") -> str:
    weight, window, sizes = _filter(node, filter)
    channels, n = node.type_of(x).size(-1), len(window.sizes)
    if not channels:
        channels = sizes["O"] // node.integer("depth_multiplier", 1, 1) if "DEPTHWISE" in node.op else sizes["I"]
    if channels % sizes["I"] or not channels or sizes["O"] % (groups := channels // sizes["I"]):
        raise CannotLower(f"its filter does not fit an input of {channels} channels")
    y = spatial.conv(node, channels_first(node.emit, x, n), weight, bias, window, groups)
    return channels_last(node.emit, activated(node, y), n)


def transposed_convolution(node: NodeContext, shape: str, filter: str, x: str, bias: str = "") -> str:
    """The leading padding is that of a forward convolution of the output. The rest is cut or filled to fit."""
    weight, window, _ = _filter(node, filter)
    emit, n, first = node.emit, len(window.sizes), channels_first(node.emit, x, len(window.sizes))
    if fixed := _fixed_padding(window, node.type_of(x).shape, node.type_of(shape).values):
        y = spatial.conv_transpose(
            node, first, weight, bias, replace(window, pads=fixed[0]), 1, output_padding=fixed[1]
        )
        return channels_last(emit, activated(node, y), n)
    y = spatial.conv_transpose(node, first, weight, "", replace(window, pads=(0, 0) * n), 1)
    wanted = emit("Gather", node.int64_vector(shape), emit.integers(range(1, n + 1)))
    cut = emit.integers([0] * n)
    if window.pads is None:
        last = emit("Mod", emit("Sub", wanted, emit.integers([1])), emit.integers(window.strides))
        total = emit("Max", emit("Sub", emit.integers(each - 1 for each in window.extents), last), cut)
        cut = emit("Div", total, emit.integers([2]))
    y = spatial.pad(emit, y, emit("Neg", cut), emit("Sub", emit("Add", wanted, cut), emit("Shape", y, start=2)))
    y = channels_last(emit, y, n)
    return activated(node, node.plus(y, bias))


def _fixed_padding(
    window: SlidingWindow, given: tuple[int | str | None, ...] | None, wanted: tuple[int, ...] | None
) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """ONNX's `pads` and `output_padding`, if the sizes are known and those can say it."""
    if not (given and wanted and len(given) == len(wanted) == len(window.sizes) + 2):
        return None
    befores, afters = [], []
    for size, out, extent, stride in zip(given[1:], wanted[1:], window.extents, window.strides, strict=False):
        if not isinstance(size, int):
            return None
        befores.append(max(extent - 1 - (out - 1) % stride, 0) // 2 if window.pads is None else 0)
        afters.append((size - 1) * stride + extent - befores[-1] - out)
        if afters[-1] <= -stride:
            return None
    return (*befores, *(max(each, 0) for each in afters)), tuple(max(-each, 0) for each in afters)


def pool(op: str, node: NodeContext, x: str) -> str:
    window = _window(node, tuple(node.integer(f"filter_{side}", None, 1, LARGEST_STEP) for side in ("height", "width")))
    empty = -math.inf if op == "MaxPool" else 0
    y = spatial.pool(node, op, channels_first(node.emit, x, 2), window, empty=empty)
    if op == "AveragePool" and "scale" in (result := node.record.results[0]):
        y = with_ties_by_level(node.emit, y, result)
    return channels_last(node.emit, activated(node, y), 2)


def local_response_normalization(node: NodeContext, x: str) -> str:
    emit, size = node.emit, 2 * node.integer("radius", 0, 0) + 1
    factors = {"alpha": node.real("alpha") * size, "beta": node.real("beta"), "bias": node.real("bias")}
    return channels_last(emit, emit("LRN", channels_first(emit, x, 2), size=size, **factors), 2)


def _coordinates(node: NodeContext) -> str:
    if node.flag("align_corners") and node.flag("half_pixel_centers"):
        raise CannotLower("it has both 'align_corners' and 'half_pixel_centers'")
    return (
        "align_corners"
        if node.flag("align_corners")
        else "half_pixel"
        if node.flag("half_pixel_centers")
        else "asymmetric"
    )


def resize_bilinear(node: NodeContext, x: str, size: str) -> str:
    y = spatial.resize(
        node.emit, channels_first(node.emit, x, 2), 2, node.int64_vector(size), "linear", _coordinates(node)
    )
    return channels_last(node.emit, y, 2)


def resize_nearest(node: NodeContext, x: str, size: str) -> str:
    """Unless it enlarges by a power of two, the runtime's float32 decides between two cells."""
    emit, coordinates, sizes = node.emit, _coordinates(node), node.int64_vector(size)
    corners, given = coordinates == "align_corners", [node.type_of(x).size(axis) for axis in (1, 2)]
    wanted = node.type_of(size).values or ()
    factors = [new / old for old, new in zip(given, wanted, strict=False) if old and new >= old]
    if not corners and len(factors) == 2 and all(np.frexp(each)[0] == 0.5 for each in factors):
        rounding = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
        y = spatial.resize(emit, channels_first(emit, x, 2), 2, sizes, "nearest", coordinates, rounding)
        return channels_last(emit, y, 2)
    one, half = emit.integers([1]), emit.constant(0.5, FLOAT)
    for axis in (1, 2):
        count, last = emit("Gather", sizes, emit.integers([axis - 1])), emit("Sub", emit.size(x, axis), one)
        spans = (last, emit("Max", emit("Sub", count, one), one)) if corners else (emit.size(x, axis), count)
        places = spatial.positions(emit, count)
        places = emit("Add", places, half) if coordinates == "half_pixel" else places
        places = emit("Mul", places, emit("Div", *(emit.cast(each, "float32") for each in spans)))
        cells = emit.cast(emit("Add", places, half) if corners else places, "int64")
        x = emit("Gather", x, emit("Min", cells, last), axis=axis)
    return x


def by_blocks(op: str, node: NodeContext, x: str) -> str:
    y = node.emit(op, channels_first(node.emit, x, 2), blocksize=node.integer("block_size", None, 1))
    return channels_last(node.emit, y, 2)


def _blocks(node: NodeContext, block: str, margins: str) -> tuple[tuple[int, ...], str]:
    """The sides of a block, and the margins as ONNX's pads of the axes that it spans."""
    if min(sides := known(node, block), default=0) < 1:
        raise CannotLower(f"its block cannot be {list(sides)}")
    return sides, pads_of_pairs(node, margins)


def space_to_batch(node: NodeContext, x: str, block: str, pads: str) -> str:
    emit, (sides, margins) = node.emit, _blocks(node, block, pads)
    n, rank = len(sides), node.needed_rank(x)
    x = emit("Pad", x, margins, "", emit.integers(range(1, n + 1)))
    counts = [emit("Div", emit.size(x, axis), emit.integers([side])) for axis, side in enumerate(sides, 1)]
    pairs = (each for count, side in zip(counts, sides, strict=True) for each in (count, emit.integers([side])))
    rest = emit("Shape", x, start=n + 1)
    y = emit("Reshape", x, emit("Concat", emit.size(x, 0), *pairs, rest, axis=0))
    y = emit("Transpose", y, perm=(*range(2, 2 * n + 1, 2), 0, *range(1, 2 * n, 2), *range(2 * n + 1, rank + n)))
    return emit("Reshape", y, emit("Concat", emit.integers([-1]), *counts, rest, axis=0))


def batch_to_space(node: NodeContext, x: str, block: str, crops: str) -> str:
    emit, (sides, margins) = node.emit, _blocks(node, block, crops)
    n, rank = len(sides), node.needed_rank(x)
    y = emit("Reshape", x, emit("Concat", emit.integers([*sides, -1]), emit("Shape", x, start=1), axis=0))
    pairs = (each for axis in range(n) for each in (n + 1 + axis, axis))
    y = emit("Transpose", y, perm=(n, *pairs, *range(2 * n + 1, rank + n)))
    sizes = emit("Mul", emit("Shape", x, start=1), emit.integers([*sides, *[1] * (rank - n - 1)]))
    y = emit("Reshape", y, emit("Concat", emit.integers([-1]), sizes, axis=0))
    return emit("Pad", y, emit("Neg", margins), "", emit.integers(range(1, n + 1)))
