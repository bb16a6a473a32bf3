"""Rows of a matrix times one panel of another, with the epilogue applied in the registers."""

import math
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from netloupe.engine.kernels.blocks import copy_block
from netloupe.engine.kernels.epilogue import ADDEND_FIRST, ADDEND_LAST, NO_ADDEND, Activation, Rows
from netloupe.engine.kernels.simd import LANES, Pointer, bulky, splat, store
from netloupe.engine.kernels.simd.compiler import INDEX, intrinsic
from netloupe.engine.kernels.simd.functions import Lanes, at_least, at_most, fma
from netloupe.engine.kernels.simd.pointers import CACHE_LINE, Address
from netloupe.engine.kernels.simd.vectors import VECTOR, ZERO, emit_fma, emit_load, emit_splat, emit_store
from netloupe.engine.kernels.tile import TILES, Tile

UNROLLED = 4
TILES_AHEAD = 3
"""The results and addends of so many tiles further down are fetched meanwhile."""


def _product(tile: Tile) -> Any:
    columns = range(0, tile.width, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def rows_of(pair: Any, first: Any) -> list[Address]:
            """A row beyond the end is the last one again."""
            start, pitch = cgutils.unpack_tuple(builder, pair)
            numbers = [builder.add(first, INDEX(row)) for row in range(tile.rows)]
            kept = [builder.select(builder.icmp_signed("<", each, last), each, last) for each in numbers]
            return [Address(context, builder, start) + builder.mul(each, pitch) for each in kept]

        def add_products(starts: list[Address], step: Any) -> None:
            factors = [emit_load(b + builder.mul(step, INDEX(tile.width)) + column) for column in columns]
            for start, row in zip(starts, registers, strict=True):
                shared = emit_splat(builder, (start + step).read())
                for factor, register in zip(factors, row, strict=True):
                    builder.store(emit_fma(builder, shared, factor, builder.load(register)), register)

        def stage(condition: Any, change: Callable[[Lanes, int, int], Lanes]) -> None:
            with builder.if_then(condition):
                for number, row in enumerate(registers):
                    for column, register in zip(columns, row, strict=True):
                        builder.store(change(Lanes(builder, builder.load(register)), number, column).value, register)

        def read(address: Address) -> Lanes:
            return Lanes(builder, emit_load(address))

        def fetch_later_rows(pair: Any, first: Any) -> None:
            start, pitch = cgutils.unpack_tuple(builder, pair)
            for row in range(TILES_AHEAD * tile.rows, (TILES_AHEAD + 1) * tile.rows):
                for column in range(0, tile.width, CACHE_LINE):
                    place = builder.mul(builder.add(first, INDEX(row)), pitch)
                    (Address(context, builder, start) + place + column).prefetch(level=2)

        a, count, b, depth, following, y, accumulate, addend, scale, shift, activation = cgutils.unpack_tuple(
            builder, args[0]
        )
        b, following, scale, shift = (Address(context, builder, each) for each in (b, following, scale, shift))
        *bounds, curve, when = cgutils.unpack_tuple(builder, activation)
        slope, low, high = (
            Lanes(builder, emit_splat(builder, builder.fptrunc(each, VECTOR.element))) for each in bounds
        )
        leaks, has_floor, has_ceiling = (
            builder.fcmp_unordered("!=", each, each.type(usual))
            for each, usual in zip(bounds, (1, -math.inf, math.inf), strict=True)
        )
        adds_first, adds_last = (builder.icmp_signed("==", when, INDEX(each)) for each in (ADDEND_FIRST, ADDEND_LAST))
        adds_last = builder.and_(adds_last, builder.icmp_signed("==", curve, INDEX(0)))
        finishes = cgutils.is_not_null(builder, scale.raw)
        registers = [[cgutils.alloca_once(builder, VECTOR) for _ in columns] for _ in range(tile.rows)]
        last, unrolled = builder.sub(count, INDEX(1)), builder.and_(depth, INDEX(-UNROLLED))
        # Each pass over this panel fetches its share of the next, a cache line at a time at most.
        fetched, passes = (
            cgutils.alloca_once_value(builder, INDEX(0)),
            builder.add(builder.sdiv(last, INDEX(tile.rows)), INDEX(1)),
        )
        share = builder.sdiv(builder.add(passes, INDEX(UNROLLED * tile.width - 1)), passes)
        share = builder.select(builder.icmp_signed("<", share, INDEX(CACHE_LINE)), share, INDEX(CACHE_LINE))

        with cgutils.for_range_slice(builder, INDEX(0), count, INDEX(tile.rows)) as (first, _):
            with builder.if_then(finishes):
                fetch_later_rows(y, first)
                with builder.if_then(builder.icmp_signed("!=", when, INDEX(NO_ADDEND))):
                    fetch_later_rows(addend, first)
            for register in (register for row in registers for register in row):
                builder.store(ZERO, register)
            starts = rows_of(a, first)
            a_start, a_pitch = cgutils.unpack_tuple(builder, a)
            later = Address(context, builder, a_start) + builder.mul(builder.add(first, INDEX(2 * tile.rows)), a_pitch)
            with cgutils.for_range_slice(builder, INDEX(0), unrolled, INDEX(UNROLLED)) as (step, _):
                for further in range(UNROLLED):
                    add_products(starts, builder.add(step, INDEX(further)))
                # A narrow product does little with each row, and would wait for the next ones.
                for line in range(0, UNROLLED * tile.rows if tile is not TILES[-1] else 0, CACHE_LINE):
                    (later + builder.mul(step, INDEX(tile.rows)) + line).prefetch(level=2)
                (following + builder.load(fetched)).prefetch(level=2)
                builder.store(builder.add(builder.load(fetched), share), fetched)
            with cgutils.for_range_slice(builder, unrolled, depth, INDEX(1)) as (step, _):
                add_products(starts, step)
            results = rows_of(y, first)
            stage(accumulate, lambda value, row, column: value + read(results[row] + column))
            with builder.if_then(finishes):
                addends = rows_of(addend, first)
                stage(finishes, lambda value, _, column: fma(value, read(scale + column), read(shift + column)))
                stage(adds_first, lambda value, row, column: value + read(addends[row] + column))
                stage(leaks, lambda value, *_: value.choose("<", 0, value * slope, value))
                stage(has_floor, lambda value, *_: at_least(value, low))
                stage(has_ceiling, lambda value, *_: at_most(value, high))
                stage(adds_last, lambda value, row, column: value + read(addends[row] + column))
            for result, row in zip(results, registers, strict=True):
                for column, register in zip(columns, row, strict=True):
                    emit_store(result + column, builder.load(register))

    return intrinsic(lambda _, arguments: (types.void(arguments), emit))


_narrow, _middle, _wide = map(_product, TILES)


@bulky
def multiply_panel(
    width: int,
    a: Rows,
    rows: int,
    b: Pointer,
    depth: int,
    following: Pointer,
    y: Rows,
    accumulate: bool,
    addend: Rows,
    scale: Pointer,
    shift: Pointer,
    activation: Activation,
) -> None:
    """y (+)= a·b for `width` columns. Unless `scale` is null, what `write_rows` does follows."""
    arguments = (a, rows, b, depth, following, y, accumulate, addend, scale, shift, activation)
    if width == LANES:
        _narrow(arguments)
    elif width == 2 * LANES:
        _middle(arguments)
    else:
        _wide(arguments)


@bulky
def pack_panels(
    target: Pointer, panel_size: int, width: int, source: Pointer, steps: tuple[int, int], depth: int, columns: int
) -> None:
    """From a matrix with any steps. Columns beyond its last are zeros."""
    if columns % width:
        for at in range(0, depth * width, LANES):
            store(target + (columns // width * panel_size + at), splat(0))
    # Rows that lie along the columns are dealt out a few at a time, so that memory is read nearly in order.
    band = 8 if steps[1] == 1 else depth
    for k in range(0, depth, band):
        for column in range(0, columns, width):
            to, start = target + (column // width * panel_size + k * width), source + (k * steps[0] + column * steps[1])
            copy_block(to, width, start, steps[0], steps[1], min(band, depth - k), min(width, columns - column))
