"""Convolutions, pools, and the patch operators into which converters decompose a 3D convolution."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from netloupe.io.formats.mnn.shaping import image
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.context import END, NodeContext
from netloupe.io.lowering.spatial import SlidingWindow, conv, conv_transpose, pad, pool

MAX_TAPS = 256


def window_of(node: NodeContext, over_input: bool = True) -> SlidingWindow:
    given = node.attributes
    if "kernelX" in given:
        n, pads = 2, given.get("pads", (given["padY"], given["padX"]))
        steps = [tuple(given.get(key + axis, 1) for axis in "YX") for key in ("kernel", "stride", "dilate")]
        if node.op == "Pooling" and len(given.get("pads", ())) == 2:
            # A pool along one axis: both amounts size the height, and `padY` places the window.
            pads = (given["padY"], given["padX"], sum(pads) - given["padY"], -given["padX"])
    else:
        n, pads = 3, given.get("pads", (0, 0, 0))
        steps = [given.get("kernels", ()), given.get("strides", ()), given.get("dilates", (1, 1, 1))]
    if any(len(each) != n or min(each) < 1 for each in steps):
        raise CannotLower(f"its kernel, strides and dilations should each be {n} positive numbers")
    # The runtime would size the result without the padding, and yet shift the window by it.
    if n == 2 and given.get("padMode") == "VALID" and any(pads):
        raise CannotLower("its 'padMode' is VALID, but it has padding")
    if n == 2 and given.get("padType", "CAFFE") != "CAFFE" and any(pads):
        raise CannotLower(f"its 'padType' is {given['padType']}, but it has padding")
    pads = node.choice(node.spelling("padMode", "padType"), {"CAFFE": pads, "VALID": (0,) * n, "SAME": None})
    if pads is not None and (len(pads) not in (n, 2 * n) or min(pads) < 0):
        raise CannotLower(f"its 'pads' should be {n} or {2 * n} numbers, none negative")
    if over_input and node.first.rank not in (None, n + 2):
        raise CannotLower(f"its input has {node.first.rank} axes, not {n + 2}")
    node.gives(rank=n + 2)
    return SlidingWindow(steps[0], steps[1], pads and pads * (2 * n // len(pads)), steps[2])


def group_of(node: NodeContext) -> int:
    return node.integer("outputCount" if "Depthwise" in node.op else "group")


def convolution(node: NodeContext) -> str:
    return _convolved(node, conv, image(node, 3), window_of(node))


def deconvolution(node: NodeContext) -> str:
    x, window = image(node, 3), window_of(node)
    node.require(hasOutputShape=False)
    n, pads = len(window.sizes), window.pads
    extra = tuple(node.attributes.get("outPads") or (0,) * n)[:n]
    if len(extra) != n or min(extra) < 0:
        raise CannotLower(f"its 'outPads' should begin with {n} numbers, none negative")
    if pads is None:
        return _convolved(node, _same_transposed, x, window)
    return _convolved(node, conv_transpose, x, replace(window, pads=pads), output_padding=extra)


def _same_transposed(node: NodeContext, x: str, weight: str, bias: str, window: SlidingWindow, group: int) -> str:
    """The result is the input's size times the stride. In 3D the runtime starts it at the stored `pads`."""
    emit, n = node.emit, len(window.sizes)
    before = [int((size - stride) / 2) for size, stride in zip(window.sizes, window.strides, strict=True)]
    if n == 3 and len(stored := node.integers("pads", 0)) >= n:
        before = list(stored[:n])
    after = [
        extent - stride - start for extent, stride, start in zip(window.extents, window.strides, before, strict=True)
    ]
    if min(*before, *after) >= 0:
        return conv_transpose(node, x, weight, bias, replace(window, pads=(*before, *after)), group)
    y = conv_transpose(node, x, weight, "", replace(window, pads=(0,) * 2 * n), group)
    y = pad(emit, y, *(emit.integers(-amount for amount in side) for side in (before, after)))
    return emit("Add", y, emit.along(bias, 1, y, n + 2)) if bias else y


def _convolved(node: NodeContext, convolve: Callable[..., str], x: str, window: SlidingWindow, **output: object) -> str:
    if len(window.sizes) == 3:
        # The runtime ignores it, so a file that has one does not mean what it says.
        node.require(group=1)
    # A weight that several ops share comes in as an input.
    _, weight, bias = node.operands(1, 3)
    y = convolve(
        node, x, weight or node.optional("weight"), bias or node.optional("bias"), window, group_of(node), **output
    )
    if node["relu6"]:
        return node.clipped(y, 0, 6)
    return node.emit("Relu", y) if node["relu"] else y


def pooling(node: NodeContext) -> str:
    x = image(node)
    if node.op != "Pooling" or node.first.rank != 3:
        return _pooled(node, x, node.first.rank)
    # One axis is pooled as a height, with a width of 1.
    y = _pooled(node, node.unsqueezed(x, 3), 4)
    node.gives(rank=3)
    return node.squeezed(y, 3)


def _pooled(node: NodeContext, x: str, rank: int | None) -> str:
    emit, op = node.emit, node.choice("type", {"MAXPOOL": "MaxPool", "AVEPOOL": "AveragePool"})
    flat = node.op == "Pooling"
    if node["isGlobal"]:
        if flat and rank not in (None, 4):
            raise CannotLower(f"its input has {rank} axes, not 4")
        return emit(f"Global{op}", x)
    window = window_of(node, over_input=rank == node.first.rank)
    pads, explicit = window.fixed_pads or (), node["padType"] == "CAFFE"
    ceil_mode, counts = flat and explicit and node.flag("ceilModel"), False
    if not flat and (window.can_miss(ceil_mode) or (not pads and window.skips_cells)):
        raise CannotLower("padding with which a window can miss the input, or skip cells, is not implemented")
    if op == "MaxPool" and window.can_miss(ceil_mode):
        # A window beyond the input takes the cells at its edge.
        after = [amount + (stride - 1) * ceil_mode for amount, stride in zip(pads[2:], window.strides, strict=True)]
        x = pad(emit, x, emit.integers(pads[:2]), emit.integers(after), mode="edge")
        return emit(op, x, **window.attributes(padded=False))
    if op == "AveragePool" and flat:
        default = explicit and "pads" not in node.attributes
        counts = node.choice("countType", {"DEFAULT": default, "INCLUDE_PADDING": True, "EXCLUDE_PADDING": False})
    elif op == "AveragePool" and explicit and any(pads):
        # The padding of height and width counts, and that of depth does not.
        x = replace(window, pads=(0, *pads[1:3], 0, *pads[4:])).padded(emit, x)
        window = replace(window, pads=(pads[0], 0, 0, pads[3], 0, 0))
    empty = -math.inf if op == "MaxPool" else 0
    return pool(node, op, x, window, ceil_mode=ceil_mode, counts_padding=counts, empty=empty, mirrors=True)


def _taps(window: SlidingWindow) -> int:
    if (count := math.prod(window.sizes)) > MAX_TAPS:
        raise CannotLower(f"it is implemented for kernels of up to {MAX_TAPS} cells")
    return count


def im2col(node: NodeContext) -> str:
    """A strided slice for each cell of the kernel, stacked as [C, cell, N, y, x]."""
    emit, window = node.emit, window_of(node)
    _taps(window)
    x = emit("Unsqueeze", emit("Transpose", window.padded(emit, image(node)), perm=(1, 0, 2, 3)), emit.integers([1]))
    axes, steps, slices = emit.integers([3, 4]), emit.integers(window.strides), []
    for starts in itertools.product(*map(range, (0, 0), window.extents, window.dilations)):
        ends = [start + 1 - extent or END for start, extent in zip(starts, window.extents, strict=True)]
        slices.append(emit("Slice", x, emit.integers(starts), emit.integers(ends), axes, steps))
    node.gives(rank=2)
    return emit("Flatten", emit("Concat", *slices, axis=1), axis=2)


def col2im(node: NodeContext) -> str:
    """A transposed convolution whose kernel puts each row of a patch in its cell."""
    (x, size), emit = node.operands(2), node.emit
    # The runtime would read the packed memory of an NC4HW4 tensor as if it were plain.
    if node.first.layout == "NC4HW4":
        raise CannotLower("it is not implemented for an input in the format NC4HW4")
    window = window_of(node, over_input=False)
    if (pads := window.pads) is None:
        raise CannotLower("its 'padMode' is SAME, which is not implemented")
    taps, size, strides = _taps(window), node.int64_vector(size), emit.integers(window.strides)
    slack = [pads[axis] + pads[2 + axis] - window.extents[axis] + window.strides[axis] for axis in range(2)]
    grid = emit("Div", emit("Add", size, emit.integers(slack)), strides)
    patches = emit("Reshape", x, emit("Concat", emit.integers([-1, taps]), grid, axis=0))
    placing = emit.constant(np.eye(taps).reshape(taps, 1, *window.sizes), node.dtype)
    y = emit("ConvTranspose", patches, placing, strides=window.strides, dilations=window.dilations)
    # The patches may stop short of the far edges by less than a stride.
    y, before = emit("Pad", y, emit.integers([0] * 6 + [*window.strides])), emit.integers(pads[:2])
    y = emit("Slice", y, before, emit("Add", before, size), emit.integers([2, 3]))
    return emit("Reshape", y, emit("Concat", emit.size(x, 0), emit.integers([-1]), size, axis=0))
