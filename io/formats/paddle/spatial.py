"""Pooling and interpolation, and the padding that convolutions share with them. No size is fixed before a run."""

import math

import numpy as np

from netloupe.io.formats.paddle.kernel import Kernel
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.idioms import adaptive_pool, cast, same_pads

POOLS = {"max": ("MaxPool", "ReduceMax"), "avg": ("AveragePool", "ReduceMean")}


def fixed_pads(kernel: Kernel) -> tuple[int, ...] | None:
    """Top, left, bottom and right, or None if they depend on the input's size."""
    match algorithm := kernel.text("padding_algorithm") or "EXPLICIT", kernel.integers("paddings", lowest=0):
        case "SAME", _:
            return None
        case ("VALID", _) | ("EXPLICIT", ()):
            return 0, 0, 0, 0
        case "EXPLICIT", (height, width):
            return height, width, height, width
        case "EXPLICIT", (top, bottom, left, right):
            return top, left, bottom, right
    raise CannotLower(f"its 'paddings' with a 'padding_algorithm' of '{algorithm}' are not implemented")


def pads_at_run_time(kernel: Kernel, size: str, window: str) -> tuple[str, str]:
    """Before and after. Like `size` and `window`, each is a vector for the height and the width."""
    emit = kernel.emit
    if (pads := fixed_pads(kernel)) is not None:
        return emit.integers(pads[:2]), emit.integers(pads[2:])
    return same_pads(emit, size, window, kernel.pair("strides", 1))


def pool(kernel: Kernel) -> str:
    emit, x = kernel.emit, kernel.data()
    kernel.rank = 4
    if (kind := kernel.text("pooling_type")) not in POOLS:
        raise CannotLower(f"a 'pooling_type' of '{kind}' is not implemented")
    op, reduction = POOLS[kind]
    if kernel.flag("global_pooling") or (kernel.flag("adaptive") and kernel.pair("ksize") == (1, 1)):
        return emit(f"Global{op}", x)
    if kernel.flag("adaptive"):
        return adaptive_pool(emit, reduction, x, kernel.pair("ksize"))
    window, strides, pads = kernel.pair("ksize"), kernel.pair("strides", 1), fixed_pads(kernel)
    if pads is None or any(_can_overhang(kernel, window[axis], strides[axis], pads[axis::2]) for axis in (0, 1)):
        return _overhanging(kernel, op, x)
    counting = {"count_include_pad": int(not kernel.flag("exclusive", True))} if kind == "avg" else {}
    return emit(op, x, kernel_shape=window, strides=strides, pads=pads, **counting)


def _can_overhang(kernel: Kernel, window: int, stride: int, pads: tuple[int, ...]) -> bool:
    """Whether some size of input gives a window that ONNX would not have: Paddle Lite's division rounds toward zero."""
    return max(pads) >= window or (stride > 1 and (kernel.flag("ceil_mode") or window > sum(pads) + 1))


def _overhanging(kernel: Kernel, op: str, x: str) -> str:
    """Pads as far as the windows reach, with cells that do not count."""
    emit, window, strides = kernel.emit, kernel.pair("ksize"), kernel.pair("strides", 1)
    size, extent, steps, none = emit("Shape", x, start=2), *map(emit.integers, (window, strides, (0, 0)))
    before, after = pads_at_run_time(kernel, size, extent)
    padded = emit("Add", size, emit("Add", before, after))
    slack = [length - (step - 1) * kernel.flag("ceil_mode") for length, step in zip(window, strides, strict=True)]
    reach = emit("Add", emit("Mul", emit("Div", emit("Sub", padded, emit.integers(slack)), steps), steps), extent)

    def pooled(cells: str, size: str, before: str, filling: float) -> str:
        after = emit("Max", emit("Sub", reach, emit("Add", size, before)), none)
        cells = emit("Pad", cells, emit("Concat", none, before, none, after, axis=0), kernel.scalar(filling))
        return emit(op, cells, kernel_shape=window, strides=strides)

    if op == "MaxPool":
        return pooled(x, size, before, -math.inf)
    counted, start = (size, before) if kernel.flag("exclusive", True) else (padded, none)
    ones = emit("ConstantOfShape", emit("Concat", emit.integers([1, 1]), counted, axis=0), value=np.ones(1, np.float32))
    return emit("Div", pooled(x, size, before, 0), pooled(ones, counted, start, 0))


def bilinear(kernel: Kernel) -> str:
    x, scales = kernel.data(), _scales(kernel)
    if kernel.flag("align_corners"):
        return _resized(kernel, x, (), mode="linear", coordinate_transformation_mode="align_corners")
    coordinates = "asymmetric" if kernel.integer("align_mode", 1) == 1 else "pytorch_half_pixel"
    return _resized(kernel, x, scales, mode="linear", coordinate_transformation_mode=coordinates)


def nearest(kernel: Kernel) -> str:
    emit, x, scales, aligned = kernel.emit, kernel.data(), _scales(kernel), kernel.flag("align_corners")
    if scales and not aligned and all(math.log2(scale).is_integer() for scale in scales):
        return _resized(
            kernel, x, scales, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
    # Elsewhere the rounding of float32 decides between two cells, so the indices are worked out as Paddle Lite does.
    sizes, one = _output_sizes(kernel, x), kernel.scalar(1)
    for axis in (2, 3):
        count = emit("Gather", sizes, emit.integers([axis - 2]))
        old, new = (cast(emit, size, "float32") for size in (emit.size(x, axis), count))
        if aligned:
            ratio = emit("Div", emit("Sub", old, one), emit("Max", emit("Sub", new, one), one))
        else:
            ratio = emit("Div", one, kernel.scalar(scales[axis - 2])) if scales else emit("Div", old, new)
        ones = emit("ConstantOfShape", count, value=np.ones(1, np.float32))
        places = emit("Mul", emit("Sub", emit("CumSum", ones, emit.constant(0, np.int64)), one), ratio)
        places = emit("Add", places, kernel.scalar(0.5)) if aligned else places
        x = emit("Gather", x, cast(emit, places, "int64"), axis=axis)
    return x


def _scales(kernel: Kernel) -> tuple[float, ...]:
    kernel.rank = 4
    if len(scales := kernel.scales("scale")) not in (0, 2):
        raise CannotLower(f"its attribute 'scale' should hold 2 numbers, not {len(scales)}")
    return scales


def _output_sizes(kernel: Kernel, x: str) -> str:
    emit = kernel.emit
    if not (scales := _scales(kernel)):
        return emit.integers(kernel.integer(name, lowest=1) for name in ("out_h", "out_w"))
    exact = emit("Mul", cast(emit, emit("Shape", x, start=2), "float32"), emit.constant(scales, np.float32))
    return cast(emit, exact, "int64")


def _resized(kernel: Kernel, x: str, scales: tuple[float, ...], **attributes: str) -> str:
    """Samples by `scales` if there are any, and else by the ratio of the sizes."""
    emit = kernel.emit
    if scales:
        return emit("Resize", x, "", emit.constant((1, 1, *scales), np.float32), **attributes)
    return emit("Resize", x, "", "", _output_sizes(kernel, x), axes=(2, 3), **attributes)
