"""The ways in which ccv and s4nnc encode a row's payload, and their decoders. Each checks sizes before it allocates."""

import math
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

from netloupe.engine.arrays import Array, DType, is_float
from netloupe.io.binary.archives import DEFLATE_RATIO
from netloupe.io.errors import FormatError
from netloupe.io.project import fpzip_streams, palettes

Payload = bytes | memoryview
Decoder = Callable[[Payload, tuple[int, ...], DType], Array]

ZIP, FPZIP, EZM7, I8X = 0x217, 0xF7217, 0x511, 0x8A1E9B
PALETTE_BITS = {0x8A1E0B + (bits << 4): bits for bits in palettes.BLOCK_SIZES}
PACKED = ("q4k", "q3k", "q2k", "iq2s", "iq2xs", "iq3s", "iq3xxs", "iq2xxs", "q5k", "q6k")
CODECS = {
    0: "plain",
    ZIP: "zip",
    FPZIP: "fpzip",
    EZM7: "ezm7",
    I8X: "i8x",
    **{codec: f"q{bits}p" for codec, bits in PALETTE_BITS.items()},
    **{0x8A1EAB + place: f"i8x {name}" for place, name in enumerate(PACKED)},
}


def encoding_name(codec: int) -> str:
    return CODECS.get(codec, f"codec {codec:#x}")


def decoder_for(codec: int, dtype: DType) -> Decoder | None:
    """What turns a payload into flat elements, if the codec is known and is defined for this type."""
    if codec == ZIP:
        return _zip
    if codec == EZM7:
        return _ezm7 if dtype == np.float16 else None
    if not is_float(dtype):
        return None
    if codec in PALETTE_BITS:
        return partial(_palette_codec, PALETTE_BITS[codec])
    if codec == FPZIP:
        return _fpzip if dtype.kind == "f" else None
    return _i8x if codec == I8X else None


def palettized(bits: int, block: int, data: Payload, shape: tuple[int, ...], dtype: DType) -> Array:
    return palettes.decode(data, math.prod(shape), dtype, bits, block)


def _palette_codec(bits: int, data: Payload, shape: tuple[int, ...], dtype: DType) -> Array:
    return palettized(bits, int.from_bytes(data[:4], "little"), memoryview(data)[4:], shape, dtype)


def _inflated(data: Payload, length: int) -> bytes:
    if length > len(data) * DEFLATE_RATIO:
        raise FormatError("it has too few bytes for its shape")
    inflater = zlib.decompressobj(-15)
    try:
        plain = inflater.decompress(data, length + 1)
    except zlib.error as error:
        raise FormatError("it cannot be unpacked") from error
    if len(plain) != length or not inflater.eof:
        raise FormatError(f"it does not unpack to the {length} bytes that its shape needs")
    return plain


def _zip(data: Payload, shape: tuple[int, ...], dtype: DType) -> Array:
    return np.frombuffer(_inflated(data, math.prod(shape) * dtype.itemsize), dtype)


def _fpzip(data: Payload, shape: tuple[int, ...], dtype: DType) -> Array:
    return fpzip_streams.decode(data, math.prod(shape), dtype)


def _ezm7(data: Payload, shape: tuple[int, ...], dtype: DType) -> Array:
    count, end = math.prod(shape), 4 + int.from_bytes(data[:4], "little")
    if len(data) != end + count:
        raise FormatError(f"it has {len(data)} bytes, but its shape needs {end + count}")
    exponents = np.frombuffer(_inflated(memoryview(data)[4:end], count), np.uint8)
    if exponents.max(initial=0) > 31:
        raise FormatError("it has an exponent that no half has")
    rest = np.frombuffer(data, np.uint8, count, end).astype(np.uint16)
    halves: Array = (rest >> 7) << 15 | exponents.astype(np.uint16) << 10 | (rest & 127) << 3
    return halves.view(dtype)


def _i8x(data: Payload, shape: tuple[int, ...], dtype: DType) -> Array:
    count, rows = math.prod(shape), math.prod(shape[:-1])
    start = count + -count % 128
    if len(data) != start + rows * dtype.itemsize:
        raise FormatError(f"it has {len(data)} bytes, but its shape needs {start + rows * dtype.itemsize}")
    integers = np.frombuffer(data, np.int8, count).reshape(rows, shape[-1])
    scales: Array = np.frombuffer(data, dtype, rows, start).astype(np.float64 if dtype.itemsize == 8 else np.float32)
    values, step = np.empty(integers.shape, dtype), max(1, palettes.ELEMENTS_AT_ONCE // max(shape[-1], 1))
    with np.errstate(all="ignore"):
        for first in range(0, rows, step):
            products = integers[first : first + step] * scales[first : first + step, None]
            values[first : first + step] = _cut_to_half(products) if dtype == np.float16 else products
    return values.reshape(-1)


def _cut_to_half(values: Array) -> Array:
    """Toward zero, as ccv does. What overflows is infinite."""
    halves = values.astype(np.float16)
    halves.view(np.uint16)[...] -= (np.abs(halves) > np.abs(values)) & (np.abs(values) < 1 << 16)
    return halves
