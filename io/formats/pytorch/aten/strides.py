"""Strides, which decide whether `reshape` and `contiguous` share memory. A stand-in counts for each free size."""

import math
from collections.abc import Sequence

from netloupe.io.formats.pytorch.aten.operands import Operand, Shape

FREE = 5040


def sizes(shape: Shape) -> list[int]:
    return [FREE if size is None else max(size, 1) for size in shape]


def dense(shape: Shape, order: Sequence[int] | None = None) -> tuple[int, ...]:
    """With the axes in this order in memory, outermost first."""
    found, step, lengths = [0] * len(shape), 1, sizes(shape)
    for axis in reversed(order or range(len(shape))):
        found[axis], step = step, step * lengths[axis]
    return tuple(found)


def of(x: Operand) -> tuple[int, ...]:
    return dense(x.shape) if x.strides is None else x.strides


def agree(shape: Shape, a: Sequence[int], b: Sequence[int]) -> bool:
    return all(size == 1 or one == other for size, one, other in zip(shape, a, b, strict=True))


def is_contiguous(x: Operand) -> bool:
    return x.strides is None or agree(x.shape, x.strides, dense(x.shape))


def like(x: Operand, shape: Shape | None) -> tuple[int, ...] | None:
    """Of a new tensor that keeps the order in which the axes of `x` lie."""
    if x.strides is None or shape is None or len(shape) != x.rank or 0 in x.strides:
        return None
    return dense(shape, sorted(range(x.rank), key=lambda axis: -of(x)[axis]))


def even_runs(x: Operand) -> list[list[int]]:
    """The size and stride of each evenly spaced run of axes."""
    runs: list[list[int]] = []
    for size, stride in zip(sizes(x.shape), of(x), strict=True):
        if size > 1 and runs and runs[-1][1] == size * stride:
            runs[-1] = [runs[-1][0] * size, stride]
        elif size > 1:
            runs.append([size, stride])
    return runs


def reshaped(x: Operand, shape: Shape, counted: Shape = ()) -> tuple[int, ...] | None:
    """None if it takes a copy: each new axis must lie within one evenly spaced run of the old ones.

    `counted` is the new shape with the stand-ins of `x`, if that is known.
    """
    if is_contiguous(x):
        return dense(shape)
    runs = even_runs(x)
    wanted, found = sizes(counted or shape), []
    if None in shape and not counted:
        last = max(axis for axis, size in enumerate(shape) if size is None)
        wanted[last] = max(math.prod(sizes(x.shape)) * FREE // math.prod(wanted), 1)
    for size in reversed(wanted):
        if size > 1 and (not runs or runs[-1][0] % size):
            return None
        found.append(runs[-1][1] if runs else 1)
        if size > 1:
            left, stride = runs.pop()
            runs += [[left // size, stride * size]] * (left > size)
    return tuple(reversed(found))
