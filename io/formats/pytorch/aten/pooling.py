"""Pooling in one to three dimensions, with or without a batch."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from netloupe.engine.arrays import is_float
from netloupe.io.formats.pytorch.aten.emitter import Emitter
from netloupe.io.formats.pytorch.aten.layers import Numbers, per_axis
from netloupe.io.formats.pytorch.aten.operands import BOOL, INT64, Operand, Size
from netloupe.io.formats.pytorch.aten.table import aten
from netloupe.io.lowering.builder import CannotLower
from netloupe.io.lowering.spatial import SlidingWindow, adaptive_pool


def _window(n: int, kernel_size: Numbers, stride: Numbers, padding: Numbers, dilation: Numbers = 1) -> SlidingWindow:
    """No stride means the kernel's size."""
    return SlidingWindow(
        per_axis(kernel_size, n), per_axis(stride or kernel_size, n), per_axis(padding, n, 0) * 2, per_axis(dilation, n)
    )


def _pooled(
    emit: Emitter, op: str, x: Operand, window: SlidingWindow, ceil_mode: bool, count: int = 1, **more: int
) -> list[Operand]:
    if x.rank == (n := len(window.sizes)) + 1:
        return [emit.squeeze(y, 0) for y in _pooled(emit, op, emit.unsqueeze(x, 0), window, ceil_mode, count, **more)]
    if op == "AveragePool" and not is_float(x.dtype):
        raise CannotLower("an average of integers is not implemented")
    if x.rank != n + 2:
        raise CannotLower(f"it cannot pool {n} of {x.rank} axes")
    sizes, needs_ceil = list[int | None](), False
    for size, extent, stride, pad in zip(x.shape[2:], window.extents, window.strides, window.pads or (), strict=False):
        floor = None if size is None else (size + 2 * pad - extent) // stride + 1
        # A last window that overhangs must still start within the input.
        more_fit = size is None or floor is None or ((size + 2 * pad - extent) % stride and floor * stride < size + pad)
        needs_ceil |= bool(ceil_mode and more_fit)
        sizes.append(None if floor is None else floor + bool(ceil_mode and more_fit))
    found = emit.several(count, op, x, ceil_mode=int(needs_ceil), **window.attributes(), **more)
    return [replace(y, known_shape=(*x.shape[:2], *sizes)) for y in found]


def _max_pool(
    n: int,
    with_indices: bool,
    emit: Emitter,
    x: Operand,
    kernel_size: Numbers,
    stride: Numbers = (),
    padding: Numbers = 0,
    dilation: Numbers = 1,
    ceil_mode: bool = False,
) -> Operand | tuple[Operand, Operand]:
    window = _window(n, kernel_size, stride, padding, dilation)
    [y] = _pooled(emit, "MaxPool", x, window, ceil_mode)
    if not with_indices:
        return y
    # A call of its own finds the places, so that the fast kernel runs when they are not read.
    places = _pooled(emit, "MaxPool", x, window, ceil_mode, 2)[1]
    return y, emit("Mod", places, emit.cast(emit.product(emit.sizes(x)[-n:]), INT64))


def _avg_pool(
    n: int,
    emit: Emitter,
    x: Operand,
    kernel_size: Numbers,
    stride: Numbers = (),
    padding: Numbers = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Operand:
    window = _window(n, kernel_size, stride, padding)
    if divisor_override is None:
        return _pooled(emit, "AveragePool", x, window, ceil_mode, count_include_pad=int(count_include_pad))[0]
    if ceil_mode:
        raise CannotLower("divisor_override is not implemented with ceil_mode")
    [y] = _pooled(emit, "AveragePool", x, window, False, count_include_pad=1)
    return emit.times(y, math.prod(window.sizes) / divisor_override)


def _even_window(x: Operand, sizes: Sequence[int]) -> SlidingWindow | None:
    pairs = list(zip(x.shape[-len(sizes) :], sizes, strict=True))
    if any(old is None or old % new for old, new in pairs):
        return None
    return _window(len(sizes), [(old or 0) // new for old, new in pairs], (), 0)


def _adaptive(op: str, n: int, emit: Emitter, x: Operand, output_size: Numbers) -> Operand:
    if x.rank == n + 1:
        return emit.squeeze(_adaptive(op, n, emit, emit.unsqueeze(x, 0), output_size), 0)
    if (
        isinstance(output_size, Sequence)
        and any(isinstance(each, Operand) for each in output_size)
        and op == "AveragePool"
    ):
        return _averaged(emit, x, output_size)
    sizes = per_axis(output_size, n)
    if set(sizes) != {1} and (window := _even_window(x, sizes)):
        return _pooled(emit, op, x, window, False)[0]
    y = emit.operand(adaptive_pool(emit.lowering, op, emit.name(x), sizes))
    return replace(y, known_shape=(*x.shape[:2], *sizes))


def _is_in_window(emit: Emitter, cells: Operand, starts: Operand, old: Size, new: Size) -> Operand:
    """On an axis of `old * new` steps, a cell is `new` long and an adaptive window `old`. True where they overlap."""
    after_start = emit("Greater", emit.apply("Add", cells, new), starts)
    return emit("And", after_start, emit("Less", cells, emit.apply("Add", starts, old)))


def _averaged(emit: Emitter, x: Operand, sizes: Sequence[Size]) -> Operand:
    """To sizes that only a run knows, by a matrix for each axis."""
    for axis, new in enumerate(sizes, 2):
        old = emit.size(x, axis)
        cells, starts = emit.times(emit.unsqueeze(emit.arange(old), 1), new), emit.times(emit.arange(new), old)
        inside = _is_in_window(emit, cells, starts, old, new)
        shares = emit("Div", ones := emit.cast(inside, x.dtype), emit("ReduceSum", ones, emit.vector([0])))
        x = emit.swap(emit("MatMul", emit.swap(x, axis), shares), axis)
    return x


def _adaptive_max(n: int, emit: Emitter, x: Operand, output_size: Numbers) -> tuple[Operand, Operand]:
    y = _adaptive("MaxPool", n, emit, x, output_size)
    # Each window is masked out of the whole input. This runs only if the places are read.
    count = emit.size(flat := emit.reshape(x, [*emit.sizes(x)[:-n], emit.product(emit.sizes(x)[-n:])]), -1)
    inside = emit.constant(True, BOOL)
    for k, new in enumerate(per_axis(output_size, n)):
        old = emit.size(x, k - n)
        cells, starts = emit.times(emit.arange(old), new), emit.unsqueeze(emit.times(emit.arange(new), old), 1)
        along = _is_in_window(emit, cells, starts, old, new)
        inside = emit("And", inside, emit.unsqueeze(along, *(axis for axis in range(2 * n) if axis % n != k)))
    windows = emit("Where", emit.reshape(inside, [-1, count]), emit.unsqueeze(flat, -2), emit.cast(-math.inf, x.dtype))
    return y, emit.reshape_like(emit("ArgMax", windows, axis=-1), y)


for _n in (1, 2, 3):
    aten(f"max_pool{_n}d", keeps_layout=True)(partial(_max_pool, _n, False))
    aten(f"max_pool{_n}d_with_indices", keeps_layout=True)(partial(_max_pool, _n, True))
    aten(f"avg_pool{_n}d", keeps_layout=True)(partial(_avg_pool, _n))
    aten(f"adaptive_avg_pool{_n}d", f"_adaptive_avg_pool{_n}d")(partial(_adaptive, "AveragePool", _n))
    aten(f"adaptive_max_pool{_n}d")(partial(_adaptive_max, _n))
