"""NumPy expressions run on the pool, in blocks that stay in the cache, with the operands' layout kept."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netloupe.engine.arrays import Array, memory_order
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.channels import channel_sums
from netloupe.engine.kernels.workers import for_each


def blockwise(function: Callable[..., Any], *operands: Array) -> Array:
    """`function(*operands)` for an elementwise function, with broadcasting."""
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    if math.prod(shape) <= 2 * layout.JOB_ELEMENTS:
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
    if array.ndim > 2 and set(padded[2:]) == {1} and array.strides[1] == array.itemsize:
        total = channel_sums(array).sum(tuple(axis for axis in axes if axis < 2))
    else:
        total = array.sum(axes, np.float64)
    return np.asarray(total, array.dtype).reshape(shape)
