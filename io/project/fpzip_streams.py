"""fpzip streams. The package's decoder checks no bounds, so it runs in a child process, where a crash harms nothing."""

import importlib.util
import math
import pickle
from pathlib import Path

import numpy as np

from netloupe.engine import children
from netloupe.engine.arrays import Array, DType
from netloupe.io.errors import FormatError

INSTALL = "fpzip needs a package of its own. Install it with: pip install fpzip"
SIGNATURE = [*b"fpz\0", 0x0110, 1]
MOST_ELEMENTS_PER_BYTE = 25_000
"""The coder's model never gives a symbol a probability that would allow more."""
WORD = 0xFFFFFFFF

_worker = children.Worker(Path(__file__).with_name("fpzip_worker.py"))


def is_available() -> bool:
    return importlib.util.find_spec("fpzip") is not None


def decode(stream: bytes | memoryview, count: int, dtype: DType) -> Array:
    wide = np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    header = _RangeDecoder(stream)
    if [header.raw(bits) for bits in (8, 8, 8, 8, 16, 8)] != SIGNATURE:
        raise FormatError("it does not start as an fpzip stream")
    is_double, precision = header.raw(1), header.raw(7)
    elements = math.prod(header.raw(16) | header.raw(16) << 16 for _ in range(4))
    if is_double != (wide.itemsize == 8) or precision > 8 * wide.itemsize or elements != count:
        raise FormatError("its fpzip header does not fit its type and shape")
    if count > len(stream) * MOST_ELEMENTS_PER_BYTE:
        raise FormatError("it has too few bytes for its shape")
    with _worker.turn() as ask:
        data = ask(pickle.dumps((bytes(stream), precision, 10 + count / 200_000)))
        if data is None or len(data) != count * wide.itemsize:  # This ends the child, whose memory may be harmed.
            raise FormatError("its fpzip stream is not sound")
    with np.errstate(all="ignore"):
        return np.frombuffer(data, wide).astype(dtype, copy=False)


class _RangeDecoder:
    """As much of fpzip's range coder as its header needs."""

    def __init__(self, stream: bytes | memoryview) -> None:
        self._bytes, self._low, self._range, self._code = iter(stream), 0, WORD, 0
        self._take(4)

    def raw(self, bits: int) -> int:
        self._range >>= bits
        if not self._range or (value := ((self._code - self._low) & WORD) // self._range) >> bits:
            raise FormatError("its fpzip header makes no sense")
        self._low = (self._low + self._range * value) & WORD
        while not (self._low ^ (self._low + self._range) & WORD) >> 24:
            self._take(1)
            self._range = self._range << 8 & WORD
        if self._range < 1 << 16:
            self._take(2)
            self._range = -self._low & WORD
        return value

    def _take(self, count: int) -> None:
        for _ in range(count):
            if (byte := next(self._bytes, None)) is None:
                raise FormatError("its fpzip header is incomplete")
            self._code, self._low = (self._code << 8 | byte) & WORD, self._low << 8 & WORD
