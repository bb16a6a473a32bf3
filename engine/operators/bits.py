"""A matrix that is stored as codes of a few bits, several to a byte, with a scale for each block of a row."""

from typing import Any

import ml_dtypes
import numpy as np

from netloupe.engine.arrays import Array, shape_text
from netloupe.engine.kernels.frozen import Quantised
from netloupe.engine.model.graph import ValueType
from netloupe.engine.operators.registry import OWN_DOMAIN, operator

CODE_TYPES: dict[int, Any] = {2: ml_dtypes.uint2, 4: ml_dtypes.uint4, 8: np.uint8}


def _rows(what: str, array: Array, rows: int, columns: int) -> Array:
    if array.size != rows * columns:
        raise ValueError(f"its {what} are {shape_text(array.shape)}, where {rows} rows of {columns} are needed")
    return array.reshape(rows, columns)


def _unpacked(what: str, packed: Array, bits: int, rows: int, columns: int) -> Array:
    """Low bits first, and each row is padded to a whole byte."""
    if packed.dtype != np.uint8:
        raise ValueError(f"its {what} are {packed.dtype}, and not bytes")
    packed, each = _rows(what, packed, rows, -(-columns * bits // 8)), 8 // bits
    codes = np.empty((*packed.shape, each), np.uint8)
    for place in range(each):
        np.bitwise_and(packed >> place * bits, (1 << bits) - 1, out=codes[..., place])
    return codes.reshape(rows, -1)[:, :columns]


def codes_of_bits(
    packed: Array, scales: Array, zeros: Array | None, *, bits: int, block_size: int, shape: tuple[int, int]
) -> Quantised:
    rows, blocks = shape[0], -(-shape[1] // block_size)
    codes = _unpacked("codes", packed, bits, rows, blocks * block_size)[:, : shape[1]]
    if zeros is None:
        zeros = np.full((rows, blocks), 1 << bits - 1)
    elif zeros.dtype.kind in "iu":
        zeros = _unpacked("zero points", zeros, bits, rows, blocks)
    scales, zeros = _rows("scales", scales, rows, blocks), _rows("zero points", zeros, rows, blocks)
    return Quantised(codes.view(CODE_TYPES[bits]), scales.astype(np.float32), zeros.astype(np.float32), block_size)


@operator("DequantizeBits", domain=OWN_DOMAIN, computes=False, grows=True)
def dequantize_bits(
    packed: Array,
    scales: Array,
    zeros: Array | None = None,
    groups: Array | None = None,
    *,
    bits: int,
    block_size: int,
    shape: tuple[int, int],
) -> Array:
    """`groups` gives each column's block, if the columns of a block do not lie side by side."""
    codes, scales, zeros, _ = codes_of_bits(packed, scales, zeros, bits=bits, block_size=block_size, shape=shape)
    blocks = np.arange(shape[1]) // block_size if groups is None else groups.ravel()[: shape[1]]
    if len(blocks) != shape[1] or not 0 <= blocks.min() <= blocks.max() < scales.shape[1]:
        raise ValueError(
            f"its group indices should name one of {scales.shape[1]} blocks for each of {shape[1]} columns"
        )
    real = zeros.take(blocks, 1)
    np.subtract(codes.view(np.uint8), real, out=real)
    return np.multiply(real, scales.take(blocks, 1), out=real)


dequantize_bits.shape(lambda shape: ValueType(np.dtype(np.float32), shape))


@operator("DequantizeLevels", domain=OWN_DOMAIN, computes=False, grows=True)
def dequantize_levels(
    packed: Array, scales: Array, *, levels: tuple[float, ...], block_size: int, shape: tuple[int, int]
) -> Array:
    """Each four bits, the high ones first, choose among 16 levels. Bytes and blocks run on from one row to the next."""
    size = shape[0] * shape[1]
    if packed.dtype != np.uint8:
        raise ValueError(f"its codes are {packed.dtype}, and not bytes")
    packed, scales = _rows("codes", packed, -(-size // 2), 1), _rows("scales", scales, -(-size // block_size), 1)
    pairs = np.array([(high, low) for high in levels for low in levels], np.float32)
    real, whole = pairs.take(packed, 0).ravel()[:size], size // block_size
    blocks = real[: whole * block_size].reshape(whole, block_size)
    blocks *= scales[:whole]
    real[blocks.size :] *= scales[-1]
    return real.reshape(shape)


dequantize_levels.shape(lambda shape: ValueType(np.dtype(np.float32), shape))
