"""The registers of the depthwise path: a strip of neighbouring outputs along W, for one vector of channels.

With one load for each multiplication, the loads would be the limit. So neighbouring taps along W share theirs.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from netloupe.engine.kernels.simd import LANES
from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic
from netloupe.engine.kernels.simd.pointers import FLOATS, INDICES, Address
from netloupe.engine.kernels.simd.vectors import ZERO, emit_fma, emit_load, emit_store

CELLS = 8
MOST_SHARING = 5
"""So many weights, the cells' sums and an input fit in 16 registers."""


def _emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
    x, weights, lines, taps, sums = (Address(context, builder, args[place]) for place in (0, 3, 4, 6, 8))
    lanes, line_count, tap_count, pitch = (args[place] for place in (1, 5, 7, 9))
    start, stride, size, step = cgutils.unpack_tuple(builder, args[2])
    registers = [cgutils.alloca_once_value(builder, ZERO) for _ in range(CELLS)]

    def after(first: Any, count: int, distance: Any) -> Any:
        return builder.add(first, builder.mul(INDEX(count), distance))

    def is_inside(position: Any) -> Any:
        return builder.icmp_unsigned("<", position, size)

    def add_products(value: Any, cell: int, factors: list[Any]) -> None:
        for tap, factor in enumerate(factors):
            if 0 <= cell - tap < CELLS:
                register = registers[cell - tap]
                builder.store(emit_fma(builder, value, factor, builder.load(register)), register)

    def add_lines(first: Any, weight: Any, weight_step: Any, sharing: int, *, guarded: bool) -> None:
        with cgutils.for_range(builder, line_count) as line:
            row = lines + builder.mul(line.index, INDEX(2))
            source, filters = x + row.read() + builder.mul(first, step), weights + (row + 1).read()
            factors = [emit_load(filters + after(weight, tap, weight_step)) for tap in range(sharing)]
            for cell in range(CELLS + sharing - 1):
                if guarded:
                    with builder.if_then(is_inside(after(first, cell, stride)), likely=True):
                        add_products(emit_load(source, lanes), cell, factors)
                else:
                    add_products(emit_load(source), cell, factors)
                source += builder.mul(stride, step)

    with cgutils.for_range(builder, tap_count) as tap:
        shift, weight, weight_step, count = ((taps + builder.mul(tap.index, INDEX(4)) + n).read() for n in range(4))
        first = builder.add(start, shift)
        for sharing in range(1, MOST_SHARING + 1):
            with builder.if_then(builder.icmp_signed("==", count, INDEX(sharing))):
                inside = builder.and_(is_inside(first), is_inside(after(first, CELLS + sharing - 2, stride)))
                whole = builder.and_(inside, builder.icmp_signed(">=", lanes, INDEX(LANES)))
                with builder.if_else(whole) as branches:
                    for branch, guarded in zip(branches, (False, True), strict=True):
                        with branch:
                            add_lines(first, weight, weight_step, sharing, guarded=guarded)
    for cell, register in enumerate(registers):
        emit_store(sums + builder.mul(INDEX(cell), pitch), builder.load(register))


@intrinsic
def sum_strip(
    _: Any,
    x: Any,
    lanes: Any,
    along: Any,
    weights: Any,
    lines: Any,
    line_count: Any,
    taps: Any,
    tap_count: Any,
    sums: Any,
    pitch: Any,
) -> Any:
    """`along` is (the first cell's input but for the shift, the stride, the line's length, the floats to a voxel)."""
    number = types.int64
    tables = INDICES, number, INDICES, number
    return types.void(FLOATS, number, types.UniTuple(number, 4), FLOATS, *tables, FLOATS, number), _emit
