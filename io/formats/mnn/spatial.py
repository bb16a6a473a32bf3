"""Convolutions, pools, and the patch operators into which converters decompose a 3D convolution."""

import itertools
import math

import numpy as np

from netloupe.io.formats.mnn.kernel import TO_THE_END, Kernel
from netloupe.io.formats.mnn.windows import Window, halves
from netloupe.io.lowering.builder import CannotLower

MAX_TAPS = 256


def convolution(kernel: Kernel) -> str:
    x, window = kernel.image, Window.of(kernel)
    padding = window.padding
    # ONNX Runtime refuses `auto_pad` with dilation, and lets it go negative.
    if not window.fixed_pads and (max(window.dilations) > 1 or window.skips_cells):
        x, padding = window.padded(kernel.emit, x), {}
    return _convolved(kernel, "Conv", x, window, **padding)


def deconvolution(kernel: Kernel) -> str:
    x, window = kernel.image, Window.of(kernel)
    kernel.require(hasOutputShape=False)
    n, pads = len(window.sizes), window.pads
    extra = tuple(kernel.attributes.get("outPads") or (0,) * n)[:n]
    if len(extra) != n or min(extra) < 0:
        raise CannotLower(f"its 'outPads' should begin with {n} numbers, none negative")
    if pads is None:
        if max(window.dilations) > 1 or window.skips_cells or any(extra):
            raise CannotLower("SAME is not implemented with dilation, 'outPads', or a stride beyond the kernel")
        pads = halves([size - stride for size, stride in zip(window.sizes, window.strides, strict=True)])
    return _convolved(kernel, "ConvTranspose", x, window, pads=pads, output_padding=extra)


def _convolved(kernel: Kernel, op: str, x: str, window: Window, **padding: object) -> str:
    if len(window.sizes) == 3:
        # The runtime ignores it, so a file that has one does not mean what it says.
        kernel.require(group=1)
    group = kernel["outputCount" if kernel.record["type"].endswith("Depthwise") else "group"]
    operands = filter(None, (x, kernel.weight("weight"), kernel.weight("bias")))
    geometry = {"kernel_shape": window.sizes, "strides": window.strides, "dilations": window.dilations}
    y = kernel.emit(op, *operands, group=group, **geometry, **padding)
    if kernel["relu6"]:
        return kernel.emit("Clip", y, kernel.scalar(0), kernel.scalar(6))
    return kernel.emit("Relu", y) if kernel["relu"] else y


def pooling(kernel: Kernel) -> str:
    x, emit, op = kernel.image, kernel.emit, kernel.choice("type", {"MAXPOOL": "MaxPool", "AVEPOOL": "AveragePool"})
    flat = kernel.record["type"] == "Pooling"
    if kernel["isGlobal"]:
        if flat and kernel.first.rank not in (None, 4):
            raise CannotLower(f"its input has {kernel.first.rank} axes, not 4")
        return emit(f"Global{op}", x)
    window = Window.of(kernel)
    attributes = {"kernel_shape": window.sizes, "strides": window.strides, **window.padding}
    pads, explicit = window.fixed_pads or (), kernel["padType"] == "CAFFE"
    if not pads and window.skips_cells:
        raise CannotLower("SAME is not implemented with a stride beyond the kernel")
    if any(pad >= size for pad, size in zip(pads, window.sizes * 2, strict=False)):
        raise CannotLower("padding as wide as the kernel is not implemented")
    if flat and explicit and kernel["ceilModel"]:
        # MNN would keep such a window, and ONNX would drop it.
        if any(pad + stride > size for pad, stride, size in zip(pads[2:], window.strides, window.sizes, strict=True)):
            raise CannotLower("'ceilModel' is not implemented where the last window can miss the input")
        attributes["ceil_mode"] = 1
    if op == "AveragePool" and flat:
        default = explicit and "pads" not in kernel.attributes
        counts = {"DEFAULT": default, "INCLUDE_PADDING": True, "EXCLUDE_PADDING": False}
        attributes["count_include_pad"] = int(kernel.choice("countType", counts))
    elif op == "AveragePool" and explicit and any(pads):
        # The padding of height and width counts, and that of depth does not.
        x = emit("Pad", x, emit.integers([0, 0, 0, *pads[1:3], 0, 0, 0, *pads[4:]]))
        attributes["pads"] = (pads[0], 0, 0, pads[3], 0, 0)
    return emit(op, x, **attributes)


def _taps(window: Window) -> int:
    if (count := math.prod(window.sizes)) > MAX_TAPS:
        raise CannotLower(f"it is implemented for kernels of up to {MAX_TAPS} cells")
    return count


def im2col(kernel: Kernel) -> str:
    """A strided slice for each cell of the kernel, stacked as [C, cell, N, y, x]."""
    emit, window = kernel.emit, Window.of(kernel)
    _taps(window)
    x = emit("Unsqueeze", emit("Transpose", window.padded(emit, kernel.image), perm=(1, 0, 2, 3)), emit.integers([1]))
    axes, steps, slices = emit.integers([3, 4]), emit.integers(window.strides), []
    for starts in itertools.product(*map(range, (0, 0), window.extents, window.dilations)):
        ends = [start + 1 - extent or TO_THE_END for start, extent in zip(starts, window.extents, strict=True)]
        slices.append(emit("Slice", x, emit.integers(starts), emit.integers(ends), axes, steps))
    kernel.gives(rank=2)
    return emit("Flatten", emit("Concat", *slices, axis=1), axis=2)


def col2im(kernel: Kernel) -> str:
    """A transposed convolution whose kernel puts each row of a patch in its cell."""
    (x, size), emit = kernel.operands(2), kernel.emit
    # The runtime would read the packed memory of an NC4HW4 tensor as if it were plain.
    if kernel.first.layout == "NC4HW4":
        raise CannotLower("it is not implemented for an input in the format NC4HW4")
    window = Window.of(kernel, over_input=False)
    if (pads := window.pads) is None:
        raise CannotLower("its 'padMode' is SAME, which is not implemented")
    taps, size, strides = _taps(window), kernel.indexes(size), emit.integers(window.strides)
    slack = [pads[axis] + pads[2 + axis] - window.extents[axis] + window.strides[axis] for axis in range(2)]
    grid = emit("Div", emit("Add", size, emit.integers(slack)), strides)
    patches = emit("Reshape", x, emit("Concat", emit.integers([-1, taps]), grid, axis=0))
    placing = emit.constant(np.eye(taps).reshape(taps, 1, *window.sizes), kernel.first.dtype)
    y = emit("ConvTranspose", patches, placing, strides=window.strides, dilations=window.dilations)
    # The patches may stop short of the far edges by less than a stride.
    y, before = emit("Pad", y, emit.integers([0] * 6 + [*window.strides])), emit.integers(pads[:2])
    y = emit("Slice", y, before, emit("Add", before, size), emit.integers([2, 3]))
    return emit("Reshape", y, emit("Concat", emit.size(x, 0), emit.integers([-1]), size, axis=0))
