"""Elementwise NumPy expressions on the pool, with the operands' layout kept."""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, Shape, as_array, memory_order
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.channels import channel_sums
from netloupe.engine.kernels.elementwise.functions import Function
from netloupe.engine.kernels.elementwise.interpreter import interpret
from netloupe.engine.kernels.elementwise.tracing import FLOAT, Program, Traced, Untraceable
from netloupe.engine.kernels.workers import for_each

SMALLEST_TRACED = 1 << 12
"""With fewer elements, NumPy is done before an expression has been traced."""
TRACES_KEPT = 1024

_traces: dict[Hashable, tuple[Program | None, Shape]] = {}


def blockwise(function: Callable[..., Any], *operands: Array) -> Array:
    """`function(*operands)` for an elementwise function, with broadcasting."""
    for each in operands:
        if not isinstance(each, Traced) and each.size >= SMALLEST_TRACED:
            break
    else:
        return as_array(function(*operands))
    if all(each.dtype == FLOAT for each in operands):
        key = _identity(function), *[(each.shape, each.size == 1 and each.tobytes()) for each in operands]
        if not (known := _traces.get(key)):
            known = _trace(function, operands)
            if len(_traces) >= TRACES_KEPT:
                _traces.clear()
            if key[0]:
                _traces[key] = known
        if program := known[0]:
            return interpret(program, known[1], [each for each in operands if each.size > 1])
    return _in_blocks(function, operands, np.broadcast_shapes(*(each.shape for each in operands)))


def _identity(function: Callable[..., Any]) -> Hashable:
    """Equal for two functions that compute the same. None if that depends on more than numbers."""
    if not isinstance(function, FunctionType):
        return function if isinstance(function, np.ufunc | Function) else None
    captured = [*(each.cell_contents for each in function.__closure__ or ()), *(function.__defaults__ or ())]
    is_plain = all(type(each) in (float, int, bool) for each in captured) and not function.__kwdefaults__
    return (function.__module__, function.__code__, repr(captured)) if is_plain else None


def _trace(function: Callable[..., Any], operands: tuple[Array, ...]) -> tuple[Program | None, Shape]:
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    if all(shape):
        with suppress(Untraceable):
            stand_ins = [each if each.size == 1 else Traced(each.shape) for each in operands]
            return Program.of([each for each in stand_ins if isinstance(each, Traced)], function(*stand_ins)), shape
    return None, shape


def _in_blocks(function: Callable[..., Any], operands: tuple[Array, ...], shape: tuple[int, ...]) -> Array:
    """By NumPy, on pieces that stay in the cache."""
    if math.prod(shape) <= 2 * layout.NUMPY_JOB_ELEMENTS:
        return np.asarray(function(*operands))
    whole = [each for each in operands if _is_whole(each, shape)]
    order = memory_order(whole[0]) if whole else list(range(len(shape)))
    # NumPy is several times slower at walking two layouts together than the kernel is at changing one.
    alike = (layout.arranged(each, order) if _lies_otherwise(each, shape, order) else each for each in operands)
    spread = [np.broadcast_to(each, shape).transpose(order) for each in alike]
    corner = (slice(1),) * len(shape)
    result = buffers.empty(shape, function(*(each[corner] for each in spread)).dtype, order)
    target = result.transpose(order)
    parts = layout.slices(target.shape)

    def compute(job: int) -> None:
        blocks = [each[parts[job]] for each in spread]
        if isinstance(function, np.ufunc):
            function(*blocks, out=target[parts[job]])
        else:
            target[parts[job]] = function(*blocks)

    for_each(compute, len(parts))
    return result


def _is_whole(array: Array, shape: tuple[int, ...]) -> bool:
    """Not broadcast. An axis of one, such as a single sample's, may have any stride."""
    return array.shape == shape and all(stride or size == 1 for stride, size in zip(array.strides, shape, strict=True))


def _lies_otherwise(array: Array, shape: tuple[int, ...], order: list[int]) -> bool:
    innermost = next(axis for axis in reversed(order) if shape[axis] > 1)
    return _is_whole(array, shape) and abs(array.strides[innermost]) > 8 * array.itemsize


def times_slope(upstream: Array, slope: Callable[[Array], Any], x: Array) -> Array:
    return blockwise(lambda upstream, x: upstream * slope(x), upstream, x)


def sum_to(array: Array, shape: tuple[int, ...]) -> Array:
    """Undo broadcasting: sum over the axes that `shape` lacks or has only one of."""
    padded = (1,) * (array.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != array.shape[axis])
    kept = [axis for axis, size in enumerate(padded) if size > 1]
    if array.size < layout.SMALLEST_FOR_KERNELS or not axes:
        total = array.sum(axes, np.float64)
    elif len(kept) <= 1:
        order = [axis for axis in memory_order(array) if array.shape[axis] > 1]
        axis = (kept or order)[-1]
        order = [axis, *(each for each in memory_order(array) if each != axis)]
        total = channel_sums(array.transpose(order)[None])[0].sum(() if kept else 0)
    elif kept == [0, 1]:
        total = channel_sums(array)
    else:
        total = array.sum(axes, np.float64)
    return np.asarray(total, array.dtype).reshape(shape)
