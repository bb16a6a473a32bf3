"""Winograd's minimal filtering F(m, k) along one axis: m outputs of a k-tap filter from m + k − 1 products.

    y = Aᵀ[(G w) ⊙ (Bᵀ x)]          ∂w = Gᵀ[(A ∂y) ⊙ (Bᵀ x)]

The matrices follow from evaluating polynomials at 0, at pairs of points ±p, and at infinity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from netloupe.engine.arrays import Array
from netloupe.engine.kernels.simd import LANES, Pointer, bulky
from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic
from netloupe.engine.kernels.simd.pointers import FLOATS, Address
from netloupe.engine.kernels.simd.vectors import VECTOR, ZERO, emit_fma, emit_load, emit_store

# ±5/8 and ±3/2 are exact in binary, and lose several times less to rounding than the usual ±1 and ±2.
POINTS = {4: (0.0, 1.0, -1.0), 5: (0.0, 1.0, -1.0, 0.5), 6: (0.0, 0.625, -0.625, 1.5, -1.5)}
MATRICES: list[Array] = []


class Scheme(NamedTuple):
    """F(outputs, taps). The last five are places in `MATRICES`."""

    outputs: int
    taps: int
    stride: int
    points: int
    spread_input: int
    gather_output: int
    spread_gradient: int
    gather_filter: int
    spread_filter: int

    @property
    def filter_matrix(self) -> Array:
        return MATRICES[self.spread_filter]


def _number(matrix: Array) -> int:
    if not any(np.array_equal(matrix, known) for known in MATRICES):
        MATRICES.append(matrix)
    return next(place for place, known in enumerate(MATRICES) if np.array_equal(matrix, known))


def _matrices(outputs: int, taps: int) -> tuple[Array, Array, Array]:
    """Bᵀ, A and G."""
    points = np.array(POINTS.get(outputs + taps - 1, ()))

    def powers(columns: int) -> Array:
        return np.vstack([np.vander(points, columns, increasing=True), np.eye(columns)[-1]])

    others = [np.delete(points, place) for place in range(len(points))]
    spread = np.array([*(np.append(np.poly(each)[::-1], 0) for each in others), np.atleast_1d(np.poly(points))[::-1]])
    scales = np.array([*(np.prod(point - each) for point, each in zip(points, others, strict=True)), 1])
    return spread, powers(outputs), powers(taps) / scales[:, None]


def _scheme(outputs: int, taps: int, stride: int = 1) -> Scheme:
    """With a stride, each phase of the inputs meets its own taps, and has points of its own."""
    count = (outputs - 1) * stride + taps
    spread, gradients, filters = np.zeros((count, count)), np.zeros((count, outputs)), np.zeros((count, taps))
    end = 0
    for phase in range(stride):
        own, inputs = len(range(phase, taps, stride)), slice(phase, None, stride)
        rows = slice(end, end := end + outputs + own - 1)
        found = _matrices(outputs, own) if own > 1 else (np.eye(outputs), np.eye(outputs), 1)
        spread[rows, inputs], gradients[rows], filters[rows, inputs] = found
    return Scheme(outputs, taps, stride, count, *map(_number, (spread, gradients.T, gradients, filters.T, filters)))


PLAIN = _scheme(1, 1)
SCHEMES = {
    (1, 1): [PLAIN],
    (2, 1): [_scheme(5, 2)],
    (3, 1): [_scheme(4, 3), _scheme(2, 3)],
    (3, 2): [_scheme(4, 3, 2)],
    (4, 1): [_scheme(3, 4)],
    (5, 1): [_scheme(2, 5)],
}
"""By the number of taps and the stride."""


@dataclass(frozen=True)
class _Algebra:
    """Emits a matrix times a list of vectors, sharing the work between the points p and −p."""

    builder: Any

    def combination(self, factors: Array, vectors: Sequence[Any]) -> Any:
        terms = sorted(((f, v) for f, v in zip(factors, vectors, strict=True) if f), key=lambda term: term[0] != 1)
        result = None
        for factor, vector in terms:
            constant = ir.Constant(VECTOR, [float(np.float32(factor))] * LANES)
            if result is None:
                result = vector if factor == 1 else self.builder.fmul(constant, vector)
            else:
                result = emit_fma(self.builder, constant, vector, result)
        return result

    def apply(self, matrix: Array, vectors: list[Any]) -> list[Any]:
        matrix, add, subtract = matrix.copy(), self.builder.fadd, self.builder.fsub
        for j in range(1, matrix.shape[1] - 2, 2):
            left, right = matrix[:, j].copy(), matrix[:, j + 1].copy()
            if np.allclose(abs(left), abs(right)):
                vectors[j : j + 2] = add(*vectors[j : j + 2]), subtract(*vectors[j : j + 2])
                alike = left * right > 0
                matrix[:, j], matrix[:, j + 1] = left * alike, left * ~alike
        results = [self.combination(row, vectors) for row in matrix]  # LLVM drops those that are replaced below
        for i in range(1, len(matrix) - 2, 2):
            if np.allclose(abs(matrix[i]), abs(matrix[i + 1])) and min(matrix[i] * matrix[i + 1]) < 0:
                alike = matrix[i] * matrix[i + 1] > 0
                even, odd = matrix[i] * alike, matrix[i] * ~alike
                scale = odd[np.flatnonzero(odd)[-1]]
                parts = self.combination(even, vectors), self.combination(odd / scale, vectors)
                results[i : i + 2] = (self.combination(np.array([1, sign * scale]), parts) for sign in (1, -1))
        return results


def _emit_pass(context: Any, builder: Any, matrix: Array, args: Sequence[Any], *, whole: bool) -> None:
    source, target = Address(context, builder, args[0]), Address(context, builder, args[5])
    source_step, source_next, first, end, _, target_step, target_next, length, repeats = args[1:]

    def read(place: int, at: Any, left: Any) -> Any:
        address = source + builder.mul(source_step, INDEX(place)) + at
        if whole:
            return emit_load(address)
        value = cgutils.alloca_once_value(builder, ZERO)
        inside = builder.icmp_signed("<=", first, INDEX(place)), builder.icmp_signed("<", INDEX(place), end)
        with builder.if_then(builder.and_(*inside)):
            builder.store(emit_load(address, left), value)
        return builder.load(value)

    with (
        cgutils.for_range(builder, repeats) as repeat,
        cgutils.for_range_slice(builder, INDEX(0), length, INDEX(LANES)) as (column, _),
    ):
        at, to = (builder.add(builder.mul(repeat.index, step), column) for step in (source_next, target_next))
        vectors = [read(place, at, builder.sub(length, column)) for place in range(matrix.shape[1])]
        for place, result in enumerate(_Algebra(builder).apply(matrix, vectors)):
            emit_store(target + builder.mul(target_step, INDEX(place)) + to, result)


@intrinsic
def _transform(_: Any, matrix: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands = cgutils.unpack_tuple(builder, args[1])
        first, end, length = operands[3], operands[4], operands[8]
        even = builder.icmp_signed("==", builder.or_(first, builder.and_(length, INDEX(LANES - 1))), INDEX(0))
        done = builder.append_basic_block()
        switch = builder.switch(args[0], done)
        spreading = {n for each in SCHEMES.values() for s in each for n in (s.spread_input, s.spread_gradient)}
        for number, matrix in enumerate(MATRICES):
            switch.add_case(number, case := builder.append_basic_block())
            builder.position_at_end(case)
            if number in spreading:
                complete = builder.and_(even, builder.icmp_signed("==", end, INDEX(matrix.shape[1])))
                with builder.if_else(complete) as branches:
                    for branch, whole in zip(branches, (True, False), strict=True):
                        with branch:
                            _emit_pass(context, builder, matrix, operands, whole=whole)
            else:
                _emit_pass(context, builder, matrix, operands, whole=True)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.int64, types.Tuple([FLOATS, *[types.int64] * 4] * 2)), emit


@bulky
def transform(
    matrix: int,
    source: Pointer,
    source_step: int,
    source_next: int,
    first: int,
    end: int,
    target: Pointer,
    target_step: int,
    target_next: int,
    length: int,
    repeats: int,
) -> None:
    """Apply a matrix to runs of `length` floats that lie a step apart; then again, further on by `next`.

    When spreading, only the runs from `first` to `end` are read: the others are padding. Whole vectors are written.
    The target may be the source.
    """
    operands = (source, source_step, source_next, first, end, target, target_step, target_next, length, repeats)
    _transform(matrix, operands)
