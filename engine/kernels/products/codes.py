"""A quantised matrix stays as codes of four or eight bits. Each job makes floats of its own part, in the cache."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from netloupe.engine.arrays import Array, limits
from netloupe.engine.kernels import buffers
from netloupe.engine.kernels.frozen import Quantised
from netloupe.engine.kernels.simd import LANES, Pointer, inlined, load, store
from netloupe.engine.kernels.simd.compiler import intrinsic
from netloupe.engine.kernels.simd.vectors import VECTOR, WORDS, emit_splat, vec
from netloupe.engine.kernels.tile import tile_for

SMALLEST_BLOCK = 8
"""With fewer codes to a scale, floats take no more room."""


class Codes(NamedTuple):
    words: Pointer
    """[panel, row, column]. Each holds the codes of several rows, from the lowest bits up."""
    factors: Pointer
    """[panel, block of rows, scale or zero, column]"""
    bits: int
    block: int
    columns: int

    @classmethod
    def of(cls, matrix: Quantised) -> "Codes | None":
        """None if the rows do not share their scales."""
        (depth, columns), (blocks, across) = matrix.codes.shape, matrix.scale.shape
        block = depth if blocks == 1 else 1 if blocks == depth else matrix.block
        if block < SMALLEST_BLOCK or across not in (1, columns):
            return None
        lowest, highest = map(int, limits(matrix.codes.dtype))
        bits, width = (highest - lowest).bit_length(), tile_for(columns).width
        panels, each = -(-columns // width), 32 // bits
        words, factors = (
            buffers.lasting((panels, -(-depth // each), width)),
            buffers.lasting((panels, blocks, 2, width)),
        )
        both = np.broadcast_to(np.stack([matrix.scale, matrix.zero - lowest], 1), (blocks, 2, columns))
        for panel in range(panels):
            own = slice(panel * width, (panel + 1) * width)
            codes = (matrix.codes[:, own].astype(np.int32) - lowest).view(np.uint32)
            factors[panel, ..., : codes.shape[1]] = both[..., own]
            for place in range(each):
                part: Array = codes[place::each]
                words[panel].view(np.uint32)[: len(part), : part.shape[1]] |= part << place * bits
        return cls(words, factors, bits, block, columns)


NO_CODES = Codes(None, None, 0, 0, 0)


@intrinsic
def _code(_: Any, words: Any, shift: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def spread(number: Any) -> Any:
            as_float = builder.bitcast(builder.trunc(number, WORDS.element), VECTOR.element)
            return builder.bitcast(emit_splat(builder, as_float), WORDS)

        shifted = builder.lshr(builder.bitcast(args[0], WORDS), spread(args[1]))
        return builder.sitofp(builder.and_(shifted, spread(args[2])), VECTOR)

    return vec(vec, types.int64, types.int64), emit


@inlined
def decode_panel(target: Pointer, codes: Codes, depth: int, width: int, panel: int, first: int, rows: int) -> None:
    each, mask = 32 // codes.bits, (1 << codes.bits) - 1
    (word, place), (block, inside) = divmod(first, each), divmod(first, codes.block)
    words = codes.words + (panel * -(-depth // each) + word) * width
    factors = codes.factors + (panel * -(-depth // codes.block) + block) * 2 * width
    for _ in range(rows):
        for c in range(0, width, LANES):
            code = _code(load(words + c), place * codes.bits, mask)
            store(target + c, (code - load(factors + (width + c))) * load(factors + c))
        target, place, inside = target + width, place + 1, inside + 1
        if place == each:
            words, place = words + width, 0
        if inside == codes.block:
            factors, inside = factors + 2 * width, 0
