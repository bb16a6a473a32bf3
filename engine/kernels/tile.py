"""The register tile: the one matrix product under the direct, pointwise and Winograd paths, and all weight gradients.

    sums[row, :] (+)= Σ over taps t and steps k of  a[rows[row] + taps[t] + k·a_step] · b[t, k, :]

`b` is a panel: a matrix `width` floats wide, stored densely. The tables say where `a` is, so nothing is unfolded.
"""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from netloupe.engine.kernels.simd import LANES, Pointer, routine
from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic
from netloupe.engine.kernels.simd.pointers import FLOATS, INDICES, Address
from netloupe.engine.kernels.simd.target import TARGET
from netloupe.engine.kernels.simd.vectors import VECTOR, ZERO, emit_fma, emit_load, emit_splat, emit_store

# Fewer loads go with each multiplication in a wide tile than in a narrow one.
RELATIVE_SPEED = {1: 0.8, 2: 1.0, 3: 0.97}


class Tile(NamedTuple):
    rows: int
    width: int
    lanewise: bool
    """For depthwise gradients: each column of `b` meets its own column of `a`, not one number that they all share."""

    def padded_rows(self, count: int) -> int:
        """Row tables and sums must have room for this many."""
        return -(-count // self.rows) * self.rows

    def panels(self, columns: int) -> int:
        return -(-columns // self.width)

    def effort(self, columns: int) -> float:
        """As many columns at full speed would take as long."""
        return self.panels(columns) * self.width / RELATIVE_SPEED[self.width // LANES]


TILES = [Tile(rows, vectors * LANES, False) for vectors, rows in enumerate(TARGET.tile_rows, 1)]
LANEWISE = Tile(6, 2 * LANES, True)


def tile_for(columns: int, rows: int = 12) -> Tile:
    return min(TILES, key=lambda tile: tile.effort(columns) * tile.padded_rows(rows))


def _product(tile: Tile) -> Any:
    columns = range(0, tile.width, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, rows, taps, b, sums = (Address(context, builder, each) for each in args[:5])
        row_count, tap_count, depth, a_step, accumulate = args[5:]
        registers = [[cgutils.alloca_once(builder, VECTOR) for _ in columns] for _ in range(tile.rows)]
        # The next panel follows this one in memory. Each pass over this one fetches its share of that.
        passes = builder.sdiv(builder.add(row_count, INDEX(tile.rows - 1)), INDEX(tile.rows))
        share = builder.sdiv(builder.add(passes, INDEX(tile.width - 1)), passes)
        ahead = cgutils.alloca_once_value(builder, builder.mul(builder.mul(tap_count, depth), INDEX(tile.width)))

        def add_products(starts: list[Address], offset: Any, weights: Address) -> None:
            factors = [emit_load(weights + column) for column in columns]
            for start, row in zip(starts, registers, strict=True):
                shared = None if tile.lanewise else emit_splat(builder, (start + offset).read())
                for column, factor, register in zip(columns, factors, row, strict=True):
                    value = shared or emit_load(start + offset + column)
                    builder.store(emit_fma(builder, value, factor, builder.load(register)), register)

        with cgutils.for_range_slice(builder, INDEX(0), row_count, INDEX(tile.rows)) as (first, _):
            results = sums + builder.mul(first, INDEX(tile.width))
            cells = [results + place for place in range(0, tile.rows * tile.width, LANES)]
            places = list(zip((register for row in registers for register in row), cells, strict=True))
            for register, _ in places:
                builder.store(ZERO, register)
            starts = [a + (rows + first + row).read() for row in range(tile.rows)]
            with cgutils.for_range(builder, tap_count) as tap:
                origin = (taps + tap.index).read()
                with cgutils.for_range(builder, depth) as step:
                    line = builder.add(builder.mul(tap.index, depth), step.index)
                    weights = b + builder.mul(line, INDEX(tile.width))
                    add_products(starts, builder.add(origin, builder.mul(step.index, a_step)), weights)
                    if not tile.lanewise:
                        (b + builder.load(ahead)).prefetch(level=2)
                        builder.store(builder.add(builder.load(ahead), share), ahead)
            with builder.if_then(accumulate):
                for register, cell in places:
                    builder.store(builder.fadd(builder.load(register), emit_load(cell)), register)
            for register, cell in places:
                emit_store(cell, builder.load(register))

    def typed(_: Any, a: Any, r: Any, t: Any, b: Any, s: Any, rc: Any, tc: Any, d: Any, step: Any, more: Any) -> Any:
        return types.void(FLOATS, INDICES, INDICES, FLOATS, FLOATS, *[types.int64] * 4, types.boolean), emit

    return intrinsic(typed)


_narrow, _middle, _wide, _lanewise = map(_product, (*TILES, LANEWISE))


@routine
def multiply(
    tile: Tile,
    a: Pointer,
    rows: Pointer,
    taps: Pointer,
    b: Pointer,
    sums: Pointer,
    row_count: int,
    tap_count: int,
    depth: int,
    a_step: int,
    accumulate: bool,
) -> None:
    if tile.lanewise:
        _lanewise(a, rows, taps, b, sums, row_count, tap_count, depth, a_step, accumulate)
    elif tile.width == LANES:
        _narrow(a, rows, taps, b, sums, row_count, tap_count, depth, a_step, accumulate)
    elif tile.width == 2 * LANES:
        _middle(a, rows, taps, b, sums, row_count, tap_count, depth, a_step, accumulate)
    else:
        _wide(a, rows, taps, b, sums, row_count, tap_count, depth, a_step, accumulate)
