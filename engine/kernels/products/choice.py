"""The ways into the matrix kernel: a linear map along one axis of an array, and the product of two batches."""

import math

import numpy as np

from netloupe.engine.arrays import Array
from netloupe.engine.kernels import buffers, layout
from netloupe.engine.kernels.blocks import steps_of
from netloupe.engine.kernels.epilogue import NOTHING, Epilogue
from netloupe.engine.kernels.frozen import Unread, derived, is_frozen
from netloupe.engine.kernels.products.codes import Codes
from netloupe.engine.kernels.products.matrices import Finish, Matrix, Panels, multiply, stretches
from netloupe.engine.kernels.settings import is_noting, unnoted

Packed = Panels | Codes


def right_operand(weights: Array | Unread, *, turned: bool) -> Array | Packed:
    """With all axes but the first as one. It is packed for good if it is met again: in training it is not."""

    def matrix(array: Array) -> Array:
        return array.reshape(len(array), -1).T if turned else array.reshape(len(array), -1)

    def packed() -> Packed:
        codes = isinstance(weights, Unread) and weights.quantised and Codes.of(weights.quantised().changed(matrix))
        return codes or Panels.of(matrix(np.asarray(weights)))

    known: list[Packed | None] = derived(weights, turned, list)
    # What is being recorded is expected to be met again.
    if not known and not isinstance(weights, Unread) and not (is_frozen(weights) and is_noting()):
        known.append(None)
        return matrix(weights)
    if not known or known[0] is None:
        known[:] = [unnoted(packed)]
    assert known[0]
    return known[0]


def linear(x: Array, axis: int, b: Array | Packed, bias: Array | None = None, epilogue: Epilogue = NOTHING) -> Array:
    """Each vector along `axis` times the matrix `b`. In the result's memory that axis is the innermost."""
    axis, depth = axis % x.ndim, x.shape[axis]
    right, columns = (b, b.columns) if isinstance(b, Packed) else (_matrix(b, b.shape), b.shape[1])
    shape, rows, left = (*x.shape[:axis], columns, *x.shape[axis + 1 :]), x.size // depth, _vectors(x, axis)
    if (count := stretches(rows, depth, columns)) > 1:
        sums = _in_stretches((rows, columns), depth, left, right, count)
        sums = np.moveaxis(sums.reshape(*x.shape[:axis], *x.shape[axis + 1 :], columns), -1, axis)
        scale, shift = epilogue.factors(bias, columns)
        return epilogue._replace(scale=scale, shift=shift).apply(sums, axis)
    addend, addend_pitch = epilogue.addend, 0
    if addend is not None:
        addend, addend_pitch = layout.as_rows(addend if addend.shape == shape else np.broadcast_to(addend, shape), axis)
    y, pitch = layout.result_rows(shape, axis, epilogue.into)
    finish = Finish(*epilogue.factors(bias, columns), addend, addend_pitch, epilogue.activation)
    multiply((rows, columns), depth, left, right, y, pitch, finish)
    return y


def outer_sums(x: Array, y: Array, axis: int) -> Array:
    """The gradient of `linear` for its matrix: the sum of the outer products of the two arrays' vectors."""
    left, rows, columns = _vectors(x, axis % x.ndim), x.shape[axis], y.shape[axis]
    return _product((rows, columns), x.size // rows, Matrix(left.data, left.steps[::-1]), _vectors(y, axis % y.ndim))


def batched(a: Array, b: Array) -> Array:
    """`a @ b`"""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    left, right = _matrix(a, (*batch, *a.shape[-2:])), _matrix(b, (*batch, *b.shape[-2:]))
    return _product((*batch, a.shape[-2], b.shape[-1]), a.shape[-1], left, right)


def _matrix(array: Array, shape: tuple[int, ...]) -> Matrix:
    return Matrix(array, steps_of(shape, array.shape, array.strides))


def _vectors(x: Array, axis: int) -> Matrix:
    """With a row for each vector. If the axis is the outermost in memory, the jobs transpose what they need."""
    if x.flags.c_contiguous and x.shape[axis] < x.size and math.prod(x.shape[:axis]) == 1:
        return Matrix(x, (1, x.size // x.shape[axis]))
    x, pitch = layout.as_rows(x, axis)
    return Matrix(x, (pitch, 1))


def _product(shape: tuple[int, ...], depth: int, a: Matrix, b: Matrix) -> Array:
    return _in_stretches(shape, depth, a, b, stretches(shape[-2], depth, shape[-1]))


def _in_stretches(shape: tuple[int, ...], depth: int, a: Matrix, b: Matrix | Packed, count: int) -> Array:
    sums = buffers.empty((count, *shape))
    multiply(
        shape, depth, a, b, sums, shape[-1], Finish(*NOTHING.factors(None, shape[-1]), None, 0, NOTHING.activation)
    )
    total: Array = sums[0] if count == 1 else sums.sum(0)
    return total
