"""The blocks whose values are (code − zero) · scale, taken apart so that a matrix product can keep them as codes."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from netloupe.engine.arrays import Array

Parts = tuple[Array, Array, Array]
"""The codes as [block, group, code], and the scale and zero of each group."""


def _half(blocks: Array, at: int) -> Array:
    return blocks[:, at : at + 2].view(np.float16).astype(np.float32)


def _fields(data: Array, bits: int, run: int) -> Array:
    """Each `run` bytes give their lowest fields, then their next, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    return np.reshape((data.reshape(len(data), -1, 1, run) >> shifts) & np.uint8((1 << bits) - 1), (len(data), -1))


def _centred(codes: Array, scale: Array, zero: int) -> Parts:
    return codes.reshape(*scale.shape, -1), scale, np.full(scale.shape, zero, np.float32)


def _shifted(codes: Array, scale: Array, shift: Array) -> Parts:
    """code · scale + shift. A group without a scale is all shift."""
    grouped, is_flat = codes.reshape(*scale.shape, -1), scale == 0
    grouped.view(np.uint8)[is_flat] = 0
    return grouped, np.where(is_flat, shift, scale), np.where(is_flat, -1, -shift / scale)


def _nibbles(codes: Array) -> Array:
    return np.asarray(codes.view(ml_dtypes.uint4))


def _five_bits(data: Array) -> Array:
    return np.asarray(_fields(data[:, 4:], 4, 16) | np.unpackbits(data[:, :4], axis=1, bitorder="little") << 4)


def _with_six_bit_factors(codes: Array, blocks: Array) -> Parts:
    """Q4_K and Q5_K have eight scales and eight minima in twelve bytes."""
    first, second, rest = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    scales = np.hstack([first & 63, rest & 15 | first >> 6 << 4])
    minima = np.hstack([second & 63, rest >> 4 | second >> 6 << 4])
    return _shifted(codes, _half(blocks, 0) * scales, -_half(blocks, 2) * minima)


def _q2_k(blocks: Array) -> Parts:
    factors, codes = blocks[:, :16], _nibbles(_fields(blocks[:, 16:80], 2, 32))
    return _shifted(codes, _half(blocks, 80) * (factors & 15), -_half(blocks, 82) * (factors >> 4))


def _q3_k(blocks: Array) -> Parts:
    codes = _fields(blocks[:, 32:96], 2, 32) | _fields(blocks[:, :32], 1, 32) << 2
    scales = (_fields(blocks[:, 96:104], 4, 8) | _fields(blocks[:, 104:108], 2, 4) << 4).view(np.int8) - 32
    return _centred(_nibbles(codes), _half(blocks, 108) * scales, 4)


def _q6_k(blocks: Array) -> Parts:
    codes = _fields(blocks[:, :128], 4, 64) | _fields(blocks[:, 128:192], 2, 32) << 4
    return _centred(codes, _half(blocks, 208) * blocks[:, 192:208].view(np.int8), 32)


PARTS: dict[str, Callable[[Array], Parts]] = {
    "Q4_0": lambda b: _centred(_nibbles(_fields(b[:, 2:], 4, 16)), _half(b, 0), 8),
    "Q4_1": lambda b: _shifted(_nibbles(_fields(b[:, 4:], 4, 16)), _half(b, 0), _half(b, 2)),
    "Q5_0": lambda b: _centred(_five_bits(b[:, 2:]), _half(b, 0), 16),
    "Q5_1": lambda b: _shifted(_five_bits(b[:, 4:]), _half(b, 0), _half(b, 2)),
    "Q8_0": lambda b: _centred(b[:, 2:].view(np.int8), _half(b, 0), 0),
    "Q2_K": _q2_k,
    "Q3_K": _q3_k,
    "Q4_K": lambda b: _with_six_bit_factors(_nibbles(_fields(b[:, 16:], 4, 32)), b),
    "Q5_K": lambda b: _with_six_bit_factors(_fields(b[:, 48:], 4, 32) | _fields(b[:, 16:48], 1, 32) << 4, b),
    "Q6_K": _q6_k,
}
